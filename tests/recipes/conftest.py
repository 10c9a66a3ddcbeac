import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

RECIPES = Path(__file__).parents[2] / "recipes"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a recipe as a script in an empty folder, and returns its variables."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(RECIPES)

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        return SimpleNamespace(**runpy.run_path(str(RECIPES / f"{name}.py")))

    return run
