"""From the user's `jobs`, `client` and `device` to the workers and the device to train on."""

from typing import Any

from stacker.core import StackerError, log
from stacker.parallel.processes import local_workers
from stacker.parallel.workers import Workers


def choose_workers(jobs: int | None = None, client: Any = None) -> Workers:
    """A Dask cluster if `client` is a client or a scheduler's address, else this machine's cores."""
    if client is None:
        return local_workers(jobs)
    from stacker.parallel.cluster import ClusterWorkers

    return ClusterWorkers(client)


def choose_device(device: str, workers: Workers) -> str:
    """Resolve "auto" to "cuda" or "cpu", and refuse "cuda" where no GPU works."""
    if device not in ("auto", "cpu", "cuda"):
        raise StackerError(f"The device must be 'auto', 'cpu' or 'cuda', not {device!r}.")
    if device != "cpu" and workers.has_gpu():
        log.info("Training on the GPU where a learner can (--device cpu, or device='cpu' in Python, turns that off).")
        return "cuda"
    if device == "cuda":
        raise StackerError(
            "No GPU works where the jobs run: NVIDIA's driver shows no card, or no learner's library can use it. "
            "Use the device 'cpu'."
        )
    return "cpu"
