"""macOS's OpenMP clash. Every process is told that the libraries clash, and the test looks at what it loads."""

import os
import subprocess
import sys

import pytest

from tests.samples import write_folder

pytest.importorskip("torch")

AS_ON_MACOS = """
from types import SimpleNamespace
from stacker.core import openmp
openmp.sys = SimpleNamespace(platform="darwin", modules=openmp.sys.modules)
"""
RECIPE = """
import sys
import numpy as np
from stacker import Competition, blends, models, tracking
from stacker.core import Context
from stacker.engine.spec import Spec
from stacker.parallel.processes import local_workers
from stacker.parallel.threads import thread_workers

def in_worker(model):
    look = lambda _, spec, context: (context.threads, set(sys.modules))
    threads, modules = local_workers(1).submit(look, None, Spec.of(model), Context(threads=2), threads=2).result()
    return threads, modules & {"torch", "lightgbm"}

tracking.Tracker.notify = lambda self: None
comp = Competition.from_dir("data", folds=2, jobs=thread_workers(1))
comp.train_all({"lgb": models.LightGBM(n_estimators=3), "net": (network := models.Network(epochs=1, width=8))})
mean = comp.blend(blends.Mean())
np.testing.assert_allclose(mean.predict("data/test.csv"), mean.test, rtol=1e-5)
assert "lightgbm" in sys.modules and "torch" not in sys.modules

assert in_worker(models.LightGBM()) == (2, {"lightgbm"})
# The network ranks its columns with LightGBM.
assert in_worker(network) == (1, {"torch", "lightgbm"})
"""


def test_pytorch_and_lightgbm_are_kept_apart_or_else_get_one_thread(tmp_path):
    write_folder(tmp_path / "data")
    (tmp_path / "sitecustomize.py").write_text(AS_ON_MACOS)
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    subprocess.run([sys.executable, "-c", RECIPE], cwd=tmp_path, env=os.environ | {"PYTHONPATH": path}, check=True)
