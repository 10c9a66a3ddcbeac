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
from stacker.store.code import dumps

# By the module of a built-in learner: what it imports when it is first fitted, and its library for the GPU.
_LEARNERS = {
    "stacker.models.lightgbm": ("lightgbm", None),
    "stacker.models.xgboost": ("xgboost", "xgboost"),
    "stacker.models.catboost": ("catboost", "catboost"),
    "stacker.models.network": ("torch", "torch"),
    "stacker.models.kernel": ("scipy.linalg", "torch"),
    "stacker.models.linear": ("scipy.optimize", None),
    "stacker.models.forests": ("sklearn.ensemble", None),
    "stacker.models.knn": ("sklearn.neighbors", None),
}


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
        pickled = dumps((function, arguments))
        learners = [needs for module, needs in _LEARNERS.items() if module.encode() in pickled]
        imports, libraries = tuple(module for module, _ in learners), {name for _, name in learners if name}
        gpu_users = (libraries or _own_models(arguments)) if on_gpu(arguments) else set()
        return cls(pickled, threads, imports, openmp_libraries(pickled), frozenset(gpu_users))

    def load(self, sent: float) -> Callable[[Any], Any]:
        """In the worker: unpickle, import and probe the GPU, and return the job as a function of the shared data.

        The time from `sent` until that function is called is start-up, and puts off the job's deadline.
        """
        from stacker.parallel.threads import limit_threads

        function, arguments = pickle.loads(self.pickled)
        # Only libraries that are loaded can be given threads.
        for module in (*self.imports, *(["scipy.linalg"] if self.threads > 1 else [])):
            # The learner itself says how to install what it lacks.
            with suppress(ImportError):
                import_module(module)
        for library in sorted(self.gpu_users & devices.PROBES.keys()):
            devices.probe(library)
        threads = safe_threads(self.threads, self.openmp)

        def here(context: Context) -> Context:
            delay = self.clock_ahead + min(context.grace, self.waited + time.time() - sent)
            deadline = context.deadline and context.deadline + delay
            device = context.device if self.gpu_users else "cpu"
            return replace(context, threads=min(context.threads, threads), deadline=deadline, device=device)

        def run(shared: Any) -> Any:
            with limit_threads(threads) if threads > 1 else nullcontext():
                return function(shared, *(here(each) if isinstance(each, Context) else each for each in arguments))

        return run


def on_gpu(arguments: tuple[Any, ...]) -> bool:
    """Whether a job with these arguments is granted the GPU."""
    return any(isinstance(argument, Context) and argument.device != "cpu" for argument in arguments)


def _own_models(arguments: tuple[Any, ...]) -> set[str]:
    """The user's models in a spec, which may do anything with the device. A job without a spec may too."""
    if not (layers := [layer for argument in arguments for layer in getattr(argument, "layers", ())]):
        return {"A job"}
    return {type(layer).__name__ for layer in layers if not type(layer).__module__.startswith("stacker.")}
