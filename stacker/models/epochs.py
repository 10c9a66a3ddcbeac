"""Early stopping of a user's generator: all folds advance an epoch at a time, and keep the same one."""

import io
import pickle
import random
import sys
import time
from collections.abc import Callable, Generator
from contextlib import ExitStack
from functools import partial
from threading import RLock
from types import ModuleType
from typing import Any, TypeVar

import cloudpickle
import numpy as np

from stacker.core import Context, FitResult, FoldData, Predictor, StackerError
from stacker.models.early_stopping import MAX_ROUNDS, ValidationCurve, valid_weight
from stacker.models.learner import checked_predictions, with_fewer_valid_rows

T = TypeVar("T")
# The global random generators serve one fold at a time, also where jobs are threads of one process.
_GLOBALS_LOCK = RLock()


class _GlobalState:
    """A private copy of the global state of `random`, NumPy and PyTorch, which starts from a seed."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.setters: dict[str, Any] = {}

    def run(self, work: Callable[[], T]) -> T:
        """Do the work under this state, and then put the process's own back."""
        with _GLOBALS_LOCK:
            outer = _state_setters()
            seeders = {"random": partial(random.seed, self.seed), "numpy": partial(np.random.seed, self.seed % 2**32)}
            if "torch" in outer and "torch" not in self.setters:
                sys.modules["torch"].manual_seed(self.seed)
            for setter in (seeders | self.setters).values():
                setter()
            try:
                return work()
            finally:
                self.setters = _state_setters()
                # If the work imported PyTorch, gradients were on before it.
                if "grad" in self.setters:
                    self.setters["grad"](mode=True)
                for setter in outer.values():
                    setter()


def _state_setters() -> dict[str, Any]:
    """Functions that put the global state back as it is now. A generator may yield inside `torch.no_grad()`."""
    found: dict[str, Any] = {"random": partial(random.setstate, random.getstate())}
    found["numpy"] = partial(np.random.set_state, np.random.get_state())
    if torch := sys.modules.get("torch"):
        found["torch"] = partial(torch.set_rng_state, torch.get_rng_state())
        found["grad"] = partial(torch.set_grad_enabled, mode=torch.is_grad_enabled())
        if torch.cuda.is_initialized():
            found["cuda"] = partial(torch.cuda.set_rng_state, torch.cuda.get_rng_state())
    return found


def _snapshot(predictor: Predictor) -> Predictor:
    """A deep copy that, unlike `deepcopy`, includes what its functions enclose. Classes and modules are shared."""
    shared: dict[int, Any] = {}

    class SnapshotPickler(cloudpickle.Pickler):
        def persistent_id(self, thing: Any) -> int | None:
            # cloudpickle would rewrite a script's classes in place, and cannot copy its cached functions.
            if isinstance(thing, type | ModuleType) or hasattr(type(thing), "cache_info"):
                shared[id(thing)] = thing
            return id(thing) if id(thing) in shared else None

    class SnapshotUnpickler(pickle.Unpickler):
        def persistent_load(self, key: int) -> Any:
            return shared[key]

    SnapshotPickler(stream := io.BytesIO()).dump(predictor)
    return SnapshotUnpickler(io.BytesIO(stream.getvalue())).load()


class EpochRun:
    """One fold's generator, with a copy of the latest predictor that it yielded."""

    latest: Predictor

    def __init__(self, predictors: Generator[Predictor, None, None], fold: FoldData, context: Context) -> None:
        self.predictors, self.context, self.state = predictors, context, _GlobalState(context.seed)
        self.weight, fold = valid_weight(fold), with_fewer_valid_rows(fold, 20_000)
        self.valid, self.valid_target, self.row_seconds = fold.valid, fold.valid_target, 0.0

    def advance(self) -> bool:
        """Train one more epoch. If the generator has ended, return `False` and keep its last predictor."""
        if predictor := self.state.run(lambda: next(self.predictors, None)):
            self.latest = _snapshot(predictor)
        elif not hasattr(self, "latest"):
            raise StackerError("Your generator ended without a yield. Yield a predictor after each epoch.")
        return predictor is not None

    def loss(self, predictor: Predictor) -> float:
        """A predictor's validation loss; NaN if there are no validation rows or training has diverged."""
        if self.valid is None or self.valid_target is None:
            return np.nan
        began, task = time.time(), self.valid_target.task
        predictions = _GlobalState(self.context.seed).run(partial(predictor.predict, self.valid))
        self.row_seconds = (time.time() - began) / len(self.valid)
        if not np.isfinite(predictions).all():
            return np.nan
        return self.valid_target.loss(checked_predictions(predictions, len(self.valid), task), self.context.absolute)


def train_epochs(runs: list[EpochRun], patience: int, context: Context) -> FitResult:
    """Train `context.rounds` epochs, or else until the mean validation loss has not fallen for `patience` epochs."""
    curve, scored = ValidationCurve(0.0, context.absolute), [run for run in runs if run.weight]

    def mean_loss() -> float:
        losses = [run.loss(run.latest) for run in scored]
        return float(np.average(losses, weights=[run.weight for run in scored])) if scored else np.nan

    best: list[Predictor] = []
    done, cut_short, began, max_rounds = 0, False, time.time(), context.rounds or MAX_ROUNDS
    with ExitStack() as closing:
        for run in runs:
            closing.callback(run.state.run, run.predictors.close)
        while done < max_rounds and not cut_short and sum(run.advance() for run in runs):
            curve.add(done := done + 1, mean_loss())
            if context.rounds or curve.best_round == done:
                best = [run.latest for run in runs]
            if not context.rounds and done - curve.gained_at >= patience:
                break
            reserve = 1.15 * context.n_predicted * sum(run.row_seconds for run in runs)
            cut_short = done < max_rounds and context.seconds_left < reserve + (time.time() - began) / done
    if not best:
        raise ArithmeticError("in every epoch, some validation predictions are missing or infinite")
    for run, predictor in zip(runs, best, strict=True):
        run.latest = predictor
    rounds = done if context.rounds else curve.best_round
    if (loss := dict(curve.points).get(rounds)) is not None and not np.isclose(mean_loss(), loss, rtol=1e-4, atol=0):
        raise StackerError(
            f"The predictors that your generator yielded in epoch {rounds} no longer predict what they did then. "
            "Keep the network in a local variable, not in a global or a file, and predict without randomness."
        )
    return FitResult(best, rounds, curve.points, cut_short)
