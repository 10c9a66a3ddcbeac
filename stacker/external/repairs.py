"""From numbers on any scale and in any class order to predictions in the target's units."""

from collections.abc import Callable

import numpy as np

from stacker.core import StackerError, Target, Task, log, suggest
from stacker.diagnostics.scale import scale_mismatch

# How many standard errors make evidence.
SURE = 4.0

_UNDO: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "raw": lambda values: values,
    "log1p": lambda values: np.expm1(np.minimum(values, 80)),
    "log": lambda values: np.exp(np.minimum(values, 80)),
}


def correlations(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Of each column of one with each column of the other; 0 for a constant."""
    left, right = (values - values.mean(axis=0, dtype=np.float64) for values in (left, right))
    sizes = np.outer(np.linalg.norm(left, axis=0), np.linalg.norm(right, axis=0))
    return left.T @ right / np.where(sizes > 0, sizes, np.inf)


def check_scale_name(scale: str | None, task: Task) -> None:
    known = list(_UNDO) if task.is_regression else ["probability", "logit"]
    if scale not in (None, *known):
        raise StackerError(f"There is no scale {scale!r} for a {task.kind} task. {suggest(scale, known)}")


def as_probabilities(values: np.ndarray, task: Task, scale: str | None, where: str) -> np.ndarray:
    """Logits and log probabilities are recognised by their range. A file of probabilities is always taken as such."""
    low, high, sums = values.min(), values.max(), values.sum(axis=1, keepdims=True)
    in_range = low >= -1e-6 and high <= 1 + 1e-6
    adds_up = task.kind != "multiclass" or np.allclose(sums, 1, atol=0.02)
    if scale == "probability" or (in_range and adds_up):
        values = np.clip(values, 1e-12 * (task.kind == "multiclass"), None if task.kind == "multiclass" else 1)
        return values / values.sum(axis=1, keepdims=True) if task.kind == "multiclass" else values
    if scale == "logit" or low < -1 or (low < 0 and high > 2):
        log.info("The values in %s are read as logits.", where)
        return task.inverse_link(values)
    seen = (
        f"rows that sum to {sums.min():.3g} to {sums.max():.3g}" if in_range else f"values of {low:.3g} to {high:.3g}"
    )
    raise StackerError(
        f"There are {seen} in {where}, which are neither probabilities nor clearly logits. "
        "Say which with scale='probability' (they are clipped and normalised) or scale='logit'."
    )


def as_values(
    oof: np.ndarray, test: np.ndarray, target: Target, scale: str | None, name: str
) -> tuple[np.ndarray, np.ndarray]:
    """Undo a logarithm. The test file is often a submission, and so in the target's units already."""
    if (scale := scale or _scale_of(oof, target.values)) == "raw":
        return oof, test
    undone = _UNDO[scale](oof)
    logged = not len(test) or abs(np.median(test) - np.median(oof)) <= abs(np.median(test) - np.median(undone))
    log.info("%s: the OOF%s predictions are read as %s of the target.", name, " and test" if logged else "", scale)
    return undone, _UNDO[scale](test) if logged else test


def _scale_of(oof: np.ndarray, truth: np.ndarray) -> str:
    if truth.min() < 0:
        return "raw"

    def error(scale: str) -> float:
        return float(np.square(np.log1p(np.maximum(_UNDO[scale](oof), 0)) - np.log1p(truth)).mean())

    logarithm = min(("log1p", "log") if truth.min() > 0 else ("log1p",), key=error)
    return logarithm if error(logarithm) < 0.5 * error("raw") else "raw"


def class_order(oof: np.ndarray, target: Target) -> np.ndarray:
    """For each output, the column that clearly predicts it; they are taken as they stand unless that is wrong."""
    from scipy.optimize import linear_sum_assignment

    evidence, standing = correlations(target.matrix, oof) * np.sqrt(len(oof)), np.arange(oof.shape[1])
    order = linear_sum_assignment(evidence, maximize=True)[1]
    gain = evidence[standing, order].sum() - evidence.trace()
    return order if gain > SURE * (order != standing).sum() else standing


def is_inverted(oof: np.ndarray, target: Target) -> bool:
    """Whether these are clearly the chances of the negative class."""
    return target.task.kind == "binary" and correlations(target.matrix, oof).item() * np.sqrt(len(oof)) < -SURE


def check_scales(oof: np.ndarray, test: np.ndarray, target: Target, name: str) -> None:
    """Refuse OOF predictions that lie far from the target, and test predictions that lie far from them."""
    fix = "Check the files and scale=, or pass trust=True if they are right."
    truth = target.matrix
    if target.task.is_regression and (np.abs(oof.mean(axis=0) - truth.mean(axis=0)) > truth.std(axis=0)).any():
        raise StackerError(
            f"The OOF predictions of {name!r} average {oof.mean():.4g} and the target {truth.mean():.4g}. {fix}"
        )
    if mismatch := scale_mismatch(oof, test, target):
        raise StackerError(f"The test predictions of {name!r} {mismatch}. {fix}")
