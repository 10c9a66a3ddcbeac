"""Settings that every test shares."""

import pytest

from stacker.tracking import Tracker


def pytest_configure(config):
    config.addinivalue_line("markers", "tracked: the module's competitions log to MLflow, as they do outside tests")


@pytest.fixture(autouse=True, scope="module")
def tracking_only_where_tested(request):
    """A new MLflow database takes seconds. Outside tests/tracking, `pytestmark = pytest.mark.tracked` asks for it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        if request.path.parent.name != "tracking" and not request.node.get_closest_marker("tracked"):
            patch.setattr(Tracker, "notify", lambda self: None)
        yield
