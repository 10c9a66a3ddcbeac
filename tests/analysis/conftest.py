import pytest

from stacker import Competition
from stacker.parallel.threads import thread_workers


@pytest.fixture
def compete(tmp_path):
    """Makes competitions, each in a new workspace unless one is named."""
    made = []

    def make(train, test=None, workspace=None, **keywords):
        made.append(place := tmp_path / (workspace or f"workspace{len(made)}"))
        return Competition(train, test, **{"folds": 3, "jobs": thread_workers(1)} | keywords, workspace=place)

    return make
