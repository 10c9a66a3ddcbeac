"""Whether a GPU works here, found without importing a learner."""

import ctypes
import sys
from functools import cache

from stacker.store.origins import versions


@cache
def gpu_works() -> bool:
    """Whether NVIDIA's driver starts and shows a card, and PyTorch, if installed, is no CPU-only build."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    started = driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0
    return started and count.value > 0 and not versions().get("torch", "").endswith("+cpu")
