"""A training step as a CUDA graph, since launching its small kernels one by one takes longer than running them."""

from collections.abc import Callable
from typing import Any

import torch

# Libraries set themselves up in their first calls, which a graph cannot hold.
_WARM_UP = 3


def start_up_calls(device: str) -> int:
    """How many of the first calls of a `repeatable` step also set up the libraries or capture the graph."""
    return 1 if device == "cpu" else _WARM_UP + 1


def repeatable(work: Callable[[], None], device: str) -> Callable[[], None]:
    """`work` must read and write the same tensors each time: a graph keeps no Python value up to date."""
    return work if device == "cpu" else _Replay(work)


class _Replay:
    def __init__(self, work: Callable[[], None]) -> None:
        self.work, self.calls, self.stream = work, 0, torch.cuda.Stream()
        self.graph: Any = None

    def __call__(self) -> None:
        self.calls += 1
        if self.calls <= _WARM_UP:
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                self.work()
            torch.cuda.current_stream().wait_stream(self.stream)
            return
        if self.graph is None:
            self.graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph, stream=self.stream, capture_error_mode="thread_local"):
                self.work()
        self.graph.replay()
