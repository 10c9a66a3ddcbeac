"""A job as it travels to a worker process."""

import pickle
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any, Self

from stacker.core import Context
from stacker.core.openmp import openmp_libraries, safe_threads
from stacker.parallel import devices
from stacker.parallel.thread_limits import limit_threads
from stacker.store.code import dumps


@dataclass(frozen=True)
class JobCall:
    """A pickled function and its arguments, with what can be known of it without loading it.

    imports : modules to import before its clock starts
    openmp : its libraries that clash on macOS
    gpu_users : the libraries, or else the user's model, that may use the GPU; empty for a job on the CPU
    clock_ahead : the seconds by which the worker's clock is ahead of the caller's
    waited : the seconds that it has already waited for the data to reach its machine
    """

    pickled: bytes
    threads: int = 1
    imports: tuple[str, ...] = ()
    openmp: frozenset[str] = frozenset()
    gpu_users: frozenset[str] = frozenset()
    clock_ahead: float = 0.0
    waited: float = 0.0

    @classmethod
    def of(cls, function: Callable[..., Any], *arguments: Any, threads: int = 1) -> Self:
        """Pickle a job. What it needs is read from the declarations of any spec among its arguments."""
        pickled = dumps((function, arguments))
        specs = [each for each in arguments if hasattr(each, "model") and hasattr(each, "features")]
        # A model's first library is its main one. Any others are for special cases, and load when those arise.
        layers = [layer for spec in specs for layer in spec.model.layers]
        imports = tuple(main.module for layer in layers for main in layer.libraries[:1])
        libraries = {library.name for spec in specs for library in spec.model.libraries}
        if any(spec.features for spec in specs):
            libraries.add("lightgbm")  # Some steps rank columns with it.
        gpu_users = {name for spec in specs for name in spec.model.gpu_users} if specs else {"A job"}
        openmp = openmp_libraries(pickled, libraries)
        return cls(pickled, threads, imports, openmp, frozenset(gpu_users if on_gpu(arguments) else ()))

    def load(self, sent: float) -> Callable[[Any], Any]:
        """In the worker: unpickle, import and probe the GPU, and return the job as a function of the shared data.

        The time from `sent` until that function is called is start-up, and puts off the job's deadline.
        """
        function, arguments = pickle.loads(self.pickled)
        # Only libraries that are loaded can be given threads.
        for module in (*self.imports, *(["scipy.linalg"] if self.threads > 1 else [])):
            # The learner itself says how to install what it lacks.
            with suppress(ImportError):
                import_module(module)
        for library in sorted(self.gpu_users & devices.PROBES.keys()):
            devices.probe(library)
        threads = safe_threads(self.threads, self.openmp)

        def adjusted(context: Context) -> Context:
            delay = self.clock_ahead + min(context.grace, self.waited + time.time() - sent)
            deadline = context.deadline and context.deadline + delay
            device = context.device if self.gpu_users else "cpu"
            return replace(context, threads=min(context.threads, threads), deadline=deadline, device=device)

        def run(shared: Any) -> Any:
            with limit_threads(threads) if threads > 1 else nullcontext():
                given = [adjusted(each) if isinstance(each, Context) else each for each in arguments]
                return function(shared, *given)

        return run


def on_gpu(arguments: tuple[Any, ...]) -> bool:
    """Whether a job with these arguments is granted the GPU."""
    return any(isinstance(argument, Context) and argument.device != "cpu" for argument in arguments)
