"""Limiting the threads of OpenMP and BLAS to those that a job was granted."""

import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import Any

_LOCK = threading.Lock()
_JOBS: list[Any] = []


@lru_cache(maxsize=1)
def _libraries(n_modules: int) -> Any:
    """The loaded thread pools. Finding them is slow, so it is done again only after an import."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def limit_threads(threads: int) -> Iterator[None]:
    """Limit OpenMP and BLAS for a block. The BLAS limit is the whole process's, so the last job to end restores it."""
    with _LOCK:
        libraries = _libraries(len(sys.modules))
        # threadpoolctl heeds only the thread that first limited BLAS, so one thread does it for all jobs.
        keeper, limits = _JOBS[0] if _JOBS else (ThreadPoolExecutor(1), ExitStack())
        keeper.submit(lambda: limits.enter_context(libraries.select(user_api="blas").limit(limits=threads))).result()
        _JOBS.append((keeper, limits))
    try:
        with libraries.select(user_api="openmp").limit(limits=threads):
            yield
    finally:
        with _LOCK:
            _JOBS.pop()
            if not _JOBS:
                with keeper:
                    keeper.submit(limits.close).result()
