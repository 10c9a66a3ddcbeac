"""A user's bare arrays, checked and put in the package's own forms."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stacker import metrics
from stacker.core import Splits, StackerError, Table, Target, Task
from stacker.metrics import Metric

MetricLike = str | Callable[..., float] | Metric | None


class BlendArrays(NamedTuple):
    """A user's arrays, read. `stack` is `P` in three dimensions, and `members` is what `BlendInputs` takes."""

    stack: np.ndarray
    members: Any
    names: tuple[str, ...]
    target: Target
    metric: Metric


def read(P: Any, y: Any, metric: MetricLike = None, sample_weight: Any = None) -> BlendArrays:
    """Check the arrays, and infer the task from their shapes, values and metric (by default log loss or RMSE)."""
    stack = read_stack(P)
    chosen = None if metric is None else metrics.get(metric)
    target = _read_target(stack, np.asarray(y), chosen, read_weight(sample_weight, len(stack)))
    chosen = chosen or metrics.get("rmse" if target.task.is_regression else "logloss")
    chosen.check(target)
    return BlendArrays(stack, members_of(stack, target.task), names_of(P, stack.shape[1]), target, chosen)


def names_of(P: Any, n_members: int) -> tuple[str, ...]:
    return tuple(map(str, P.columns if isinstance(P, pd.DataFrame) else range(n_members)))


def numbers(values: Any, name: str) -> np.ndarray:
    """Convert to finite floats. Float32 stays as it is."""
    try:
        array = np.asarray(values)
        array = array if array.dtype == np.float32 else array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise StackerError(f"{name} must be an array of numbers: {error}") from error
    if not np.isfinite(array).all():
        raise StackerError(f"{name} has missing or infinite values. Drop or fill those rows.")
    return array


def read_stack(P: Any) -> np.ndarray:
    """Check `P`, and shape it as `(n_rows, n_members, n_outputs)`."""
    stack = numbers(P, "P")
    if stack.ndim not in (2, 3) or not stack.size:
        raise StackerError(f"P has shape {stack.shape}; give (n_rows, n_members) or (n_rows, n_members, n_outputs).")
    return np.atleast_3d(stack)


def read_weight(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    return None if sample_weight is None else _weights(sample_weight, "sample_weight", n_rows, "rows")


def read_shares(weights: Any, n_members: int) -> np.ndarray:
    """The members' weights, equal by default, summing to one."""
    given = np.ones(n_members) if weights is None else _weights(weights, "weights", n_members, "members")
    return given / given.sum()


def _weights(values: Any, name: str, count: int, of: str) -> np.ndarray:
    weights = numbers(values, name).astype(np.float64)
    if weights.shape != (count,) or weights.min() < 0 or not weights.any():
        raise StackerError(f"{name} must be a number for each of the {count} {of}, none negative and not all zero.")
    return weights


def read_meta(meta: Any, n_rows: int, known: Sequence[str] = ()) -> Table | None:
    """Read meta-features as a table. Columns without names take those `known` from fitting."""
    if meta is None:
        return None
    try:
        frame = pd.DataFrame(meta).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise StackerError(f"meta must be numbers, (n_rows, n_features): {error}") from error
    if len(frame) != n_rows:
        raise StackerError(f"meta has {len(frame)} rows, but P has {n_rows}.")
    names = [name if isinstance(name, str) else f"x{name}" for name in frame.columns]
    if known and not any(isinstance(name, str) for name in frame.columns):
        if len(names) != len(known):
            raise StackerError(f"The blend was fitted with {len(known)} meta-features, but meta has {len(names)}.")
        names = list(known)
    return Table.of_numbers(np.empty((n_rows, 0))).append(np.where(np.isinf(frame), np.nan, frame), names)


def read_folds(folds: Any, n_rows: int) -> Splits:
    """Make splits from a number of shuffled folds, or from each row's fold."""
    if isinstance(folds, Splits) and folds.n_rows == n_rows:
        return folds
    ids = np.asarray(folds)
    if isinstance(folds, int | np.integer):
        ids = np.random.default_rng(0).permutation(n_rows) % max(int(folds), 1)
    if ids.shape != (n_rows,) or len(found := pd.unique(ids)) < 2 or pd.isna(found).any():
        raise StackerError(f"folds must be a number of 2 or more, or a fold for each of the {n_rows} rows.")
    pairs = tuple((np.flatnonzero(ids != fold), np.flatnonzero(ids == fold)) for fold in np.sort(found))
    return Splits(n_rows, pairs, pairs)


def members_of(stack: np.ndarray, task: Task) -> Any:
    """The members as `BlendInputs` takes them, without a copy. Of a binary task's two columns the second is kept."""
    if not task.is_regression and not _are_probabilities(stack):
        raise StackerError(
            f"For a {task.kind} task P must hold probabilities, but it runs from {stack.min():g} to {stack.max():g}."
        )
    kept = stack[..., 1:] if task.kind == "binary" and stack.shape[2] == 2 else stack
    return kept if stack.flags.c_contiguous else list(kept.transpose(1, 0, 2))


def shaped_like(stack: np.ndarray, blended: np.ndarray) -> np.ndarray:
    """Give blended predictions the shape of one of the user's members."""
    if stack.shape[2] == 1:
        return blended[:, 0]
    return np.hstack([1 - blended, blended]) if blended.shape[1] == 1 else blended


def _are_probabilities(stack: np.ndarray) -> bool:
    return bool(stack.min() >= 0 and stack.max() <= 1 + 1e-6)


def _read_target(stack: np.ndarray, y: np.ndarray, metric: Metric | None, weight: np.ndarray | None) -> Target:
    n_rows, _, n_outputs = stack.shape
    if y.ndim not in (1, 2) or len(y) != n_rows or (y := y.reshape(n_rows, -1)).shape[1] not in (1, n_outputs):
        raise StackerError(f"y has shape {y.shape}, which does not fit P's {n_rows} rows and {n_outputs} outputs.")
    if pd.isna(y).any():
        raise StackerError("y has missing values. Drop those rows.")
    names = ("target",) if y.shape[1] == 1 else tuple(f"y{i}" for i in range(n_outputs))
    kinds = set(metric.kinds if metric else ("regression", "binary"))
    if y.shape[1] == n_outputs and "regression" in kinds:
        two_valued = kinds != {"regression"} and len(pd.unique(y.ravel())) == 2
        if not (two_valued and (y.dtype.kind in "OUS" or _are_probabilities(stack))):
            return Target(Task("regression", names=names), numbers(y, "y").astype(np.float64), weight)
    size = n_outputs if n_outputs > y.shape[1] else 2
    classes = np.sort(pd.unique(y.ravel()))
    if 1 < len(classes) < size and np.isin(classes, np.arange(size)).all():
        classes = np.arange(size)
    if len(classes) != size:
        raise StackerError(
            f"y has {len(classes)} classes, but P holds probabilities for {size}. For classes, P is "
            "(n_rows, n_members, n_classes), in sorted class order; for values, choose a metric such as 'rmse'."
        )
    task = Task("multilabel" if len(names) > 1 else "multiclass" if size > 2 else "binary", (*classes.tolist(),), names)
    return Target(task, classes.searchsorted(y).astype(np.float64), weight)
