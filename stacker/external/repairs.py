"""Converting shared predictions on any scale and in any class order to the target's."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from stacker.core import StackerError, Target, Task, log, suggest
from stacker.diagnostics.scale import scale_mismatch
from stacker.external.prediction_columns import output_names

# The number of standard errors that counts as clear evidence.
MIN_Z = 4.0
_CHECK = "Check the files and scale=, or pass trust=True if they are right."

_UNDO: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "raw": lambda values: values,
    "log1p": lambda values: np.expm1(np.minimum(values, 80)),
    "log": lambda values: np.exp(np.minimum(values, 80)),
}


def repair(
    name: str, oof_frame: pd.DataFrame, test_frame: pd.DataFrame, target: Target, scale: str | None, where: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """One model's OOF and test predictions, in the target's units and class order. `where` names their sources."""
    task = target.task
    frames = oof_frame, test_frame[list(oof_frame)] if set(test_frame) == set(oof_frame) else test_frame
    oof, test = (_to_array(frame, task, scale, source) for frame, source in zip(frames, where, strict=True))
    if task.kind == "binary" and correlations(target.matrix, oof).item() * np.sqrt(len(oof)) < -MIN_Z:
        log.warning("%s holds the probabilities of %r, so they are turned into %r's.", name, *task.classes)
        oof, test = 1 - oof, 1 - test
    elif task.n_outputs > 1 and (np.diff(order := _class_order(oof, target)) != 1).any():
        log.warning("%s has its columns in another order; they are read as %s.", name, order.tolist())
        named = [output_names(task, list(frame)) is not None for frame in frames]
        oof, test = oof[:, order], test if named == [False, True] else test[:, order]
    return _undo_log(oof, test, target, scale, name) if task.is_regression else (oof, test)


def repair_test(
    name: str, frame: pd.DataFrame, target: Target, guide: np.ndarray | None, scale: str | None, where: str
) -> np.ndarray:
    """As `repair`, without OOF predictions. Sound test predictions, if there are any, `guide` it as the truth does."""
    guide = np.tile(target.mean, (len(frame), 1)) if guide is None else guide.astype(np.float64)
    values = guide.argmax(axis=1, keepdims=True).astype(np.float64) if target.task.kind == "multiclass" else guide
    return repair(name, frame, frame[:0], Target(target.task, values), scale, [where, where])[0]


def labels_as_probabilities(frame: pd.DataFrame, task: Task) -> pd.DataFrame:
    """A submission that holds one class for each row, as certain predictions. Any other frame as it is."""
    if task.kind not in ("binary", "multiclass") or frame.shape[1] != 1:
        return frame
    codes = pd.Index(map(str, task.classes)).get_indexer(frame.iloc[:, 0].astype(str))
    proba = np.eye(len(task.classes))[codes][:, -task.n_outputs :]
    return frame if (codes < 0).any() else pd.DataFrame(proba).rename(columns=str)


def _to_array(frame: pd.DataFrame, task: Task, scale: str | None, where: str) -> np.ndarray:
    """Values or probabilities, `(n_rows, n_outputs)`, in the task's order if the columns' names tell it."""
    frame = frame[output_names(task, list(frame)) or list(frame)] if task.n_outputs > 1 else frame
    if labels := [name for name in frame if frame[name].dtype.kind not in "iuf"]:
        raise StackerError(f"Column {labels[0]!r} of {where} holds labels. Give numbers or probabilities.")
    values = frame.to_numpy(np.float64)
    if bad := int((~np.isfinite(values).all(axis=1)).sum()):
        raise StackerError(f"{bad:,} predictions in {where} are missing or infinite. Give one for each row.")
    return values if task.is_regression or not len(values) else _to_proba(values, task, scale, where)


def correlations(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The correlation of each column of `left` with each of `right`; 0 for a constant."""
    left, right = (values - values.mean(axis=0, dtype=np.float64) for values in (left, right))
    sizes = np.outer(np.linalg.norm(left, axis=0), np.linalg.norm(right, axis=0))
    return left.T @ right / np.where(sizes > 0, sizes, np.inf)


def check_scale_name(scale: str | None, task: Task) -> None:
    known = list(_UNDO) if task.is_regression else ["probability", "logit"]
    if scale not in (None, *known):
        raise StackerError(f"There is no scale {scale!r} for a {task.kind} task. {suggest(scale, known)}")


def _to_proba(values: np.ndarray, task: Task, scale: str | None, where: str) -> np.ndarray:
    """Convert logits and log probabilities, which their range shows. What can be probabilities is taken as such."""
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


def _undo_log(
    oof: np.ndarray, test: np.ndarray, target: Target, scale: str | None, name: str
) -> tuple[np.ndarray, np.ndarray]:
    """Undo a logarithm. The test file is often a submission, and so in the target's units already."""
    if (scale := scale or _scale_of(oof, target.values)) == "raw":
        return oof, test
    undone = _UNDO[scale](oof)
    logged = not len(test) or abs(np.median(test) - np.median(oof)) <= abs(np.median(test) - np.median(undone))
    which = "" if not len(test) else "OOF and test " if logged else "OOF "
    log.info("%s: the %spredictions are read as %s of the target.", name, which, scale)
    return undone, _UNDO[scale](test) if logged else test


def _scale_of(oof: np.ndarray, truth: np.ndarray) -> str:
    """The logarithm whose inverse brings the predictions much closer to the target, or else "raw"."""
    if truth.min() < 0:
        return "raw"

    def error(scale: str) -> float:
        return float(np.square(np.log1p(np.maximum(_UNDO[scale](oof), 0)) - np.log1p(truth)).mean())

    logarithm = min(("log1p", "log") if truth.min() > 0 else ("log1p",), key=error)
    return logarithm if error(logarithm) < 0.5 * error("raw") else "raw"


def _class_order(oof: np.ndarray, target: Target) -> np.ndarray:
    """The column that predicts each output. The given order is kept unless it is clearly wrong."""
    from scipy.optimize import linear_sum_assignment

    evidence, standing = correlations(target.matrix, oof) * np.sqrt(len(oof)), np.arange(oof.shape[1])
    order = linear_sum_assignment(evidence, maximize=True)[1]
    gain = evidence[standing, order].sum() - evidence.trace()
    return order if gain > MIN_Z * (order != standing).sum() else standing


def check_scales(oof: np.ndarray, test: np.ndarray, target: Target, name: str) -> None:
    """Refuse OOF predictions that lie far from the target, and test predictions that lie far from them."""
    _check_mean(oof, target.values, target, f"The OOF predictions of {name!r} average {oof.mean():.4g} and the target")
    if mismatch := scale_mismatch(oof, test, target):
        raise StackerError(f"The test predictions of {name!r} {mismatch}. {_CHECK}")


def check_test(test: np.ndarray, target: Target, guide: np.ndarray | None, name: str) -> None:
    """Refuse test predictions that lie far from `guide` or else from the target, or that do not follow `guide`."""
    opening = f"The test predictions of {name!r} average {test.mean():.4g} and "
    if guide is None:
        return _check_mean(test, target.values, target, opening + "the target")
    _check_mean(test, guide, target, opening + "your best candidate's")
    agreement = correlations(guide, test).diagonal().mean()
    if np.ptp(guide, axis=0).any() and len(test) >= 100 and agreement * np.sqrt(len(test)) < 3:
        raise StackerError(
            f"The test predictions of {name!r} do not follow your best candidate's (correlation {agreement:.2f}), "
            f"as if their rows were in another order. {_CHECK}"
        )


def _check_mean(values: np.ndarray, expected: np.ndarray, target: Target, opening: str) -> None:
    gaps = np.abs(values.mean(axis=0) - expected.mean(axis=0))
    if target.task.is_regression and (gaps > target.values.std(axis=0)).any():
        raise StackerError(f"{opening} {expected.mean():.4g}. {_CHECK}")
