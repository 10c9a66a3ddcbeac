"""A training step as a CUDA graph, since launching its small kernels one by one takes longer than running them."""

from collections.abc import Callable, Iterator
from functools import partial

import torch

# Libraries set themselves up in their first calls, which a graph cannot hold.
_WARM_UP = 3


def start_up_calls(device: str) -> int:
    """How many of the first calls of a `repeatable` step also set up the libraries or capture the graph."""
    return 1 if device == "cpu" else _WARM_UP + 1


def repeatable(work: Callable[[], None], device: str) -> Callable[[], None]:
    """`work` must read and write the same tensors each time: a graph keeps no Python value up to date."""
    return work if device == "cpu" else partial(next, _replays(work))


def _replays(work: Callable[[], None]) -> Iterator[None]:
    """Do the work once for each item: at first on a side stream, and then by replaying its captured graph."""
    stream = torch.cuda.Stream()
    for _ in range(_WARM_UP):
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            work()
        torch.cuda.current_stream().wait_stream(stream)
        yield
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
        work()
    while True:
        graph.replay()
        yield
