"""Probes of the GPU. They run in a worker, since a failed start can break CUDA for the whole process."""

import ctypes
import faulthandler
import json
import sys
from functools import cache
from typing import Any

# A broken driver can hang, so a probe's process ends after this many seconds.
_TIMEOUT = 60


def load_driver() -> Any:
    """Load NVIDIA's driver library without starting CUDA, which is safe in any process; `None` if it is absent."""
    try:
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None


def gpu_works() -> bool:
    """Whether NVIDIA's driver starts and shows a card. A library may still be unable to use it."""
    driver, count = load_driver(), ctypes.c_int()
    started = driver is not None and driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0
    return started and count.value > 0


@cache
def probe(library: str) -> None:
    """Run a real operation of the library on the GPU, and raise if it fails. It also starts CUDA in this process."""
    faulthandler.dump_traceback_later(_TIMEOUT, exit=True)
    try:
        PROBES[library]()
    finally:
        faulthandler.cancel_dump_traceback_later()


def _probe_driver() -> None:
    if not gpu_works():
        raise RuntimeError("NVIDIA's driver shows no card")


def _probe_xgboost() -> None:
    """Train one round. XGBoost moves to the CPU without an error, and only its configuration shows it."""
    import numpy as np
    import xgboost

    data = xgboost.QuantileDMatrix(np.eye(4), label=np.arange(4))
    booster = xgboost.train({"device": "cuda", "verbosity": 0}, data, 1)
    if not json.loads(booster.save_config())["learner"]["generic_param"]["device"].startswith("cuda"):
        raise RuntimeError("XGBoost trained on the CPU instead")


def _probe_torch() -> None:
    """Multiply on the card. `torch.cuda.is_available()` is true even where the build has no kernels for it."""
    import torch

    ones = torch.ones(2, 2, device="cuda")
    (ones @ ones).sum().item()


def _probe_catboost() -> None:
    import catboost
    import numpy as np

    params = {"task_type": "GPU", "gpu_ram_part": 0.25, "iterations": 1, "allow_writing_files": False, "silent": True}
    catboost.CatBoost(params).fit(np.arange(40.0).reshape(20, 2), np.arange(20.0))


PROBES = {"driver": _probe_driver, "xgboost": _probe_xgboost, "torch": _probe_torch, "catboost": _probe_catboost}
LIBRARIES = ("xgboost", "torch", "catboost")
