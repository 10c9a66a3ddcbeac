"""Finding the columns of predictions in a shared table, and grouping them by model."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from stacker.core import StackerError, Target, Task, suggest
from stacker.data import read_frame
from stacker.data.labels import class_columns
from stacker.data.raw_table import listed, name_key

_FOLD = re.compile(r"(k|cv)?fold(id|idx|index|no|num|number)?")
_TRUTH = ("y", "target", "label", "true", "truth", "actual", "ytrue")
_ROLES = {"oof", "oofs", "test", "sub", "submission", "pred", "preds", "prediction", "predictions"}


def without_role(name: str) -> str:
    """A file's or column's name without words such as `oof`, `test` and `preds`."""
    return "_".join(word for word in re.split(r"[\s_\-]+", name) if word and word.lower() not in _ROLES)


def fold_column(frame: pd.DataFrame) -> str | None:
    """The column of fold numbers, if there is one."""
    names = (name for name in frame if _FOLD.fullmatch(name_key(name)))
    return next((name for name in names if frame[name].nunique() < len(frame) / 2), None)


def _truths(target: Target) -> list[pd.Series]:
    """Each way that a file may spell a target column."""
    spellings = list(target.values.T)
    if not target.task.is_regression:
        labels = [np.array(target.task.classes)[codes.astype(np.intp)] for codes in spellings]
        spellings += [*labels, *(read_frame(pd.DataFrame({"y": column}))["y"].to_numpy() for column in labels)]
    elif target.values.min() >= 0:
        spellings += [np.log1p(values) for values in spellings]
    return list(map(pd.Series, spellings))


def _equal(column: pd.Series, truth: pd.Series) -> bool:
    if column.dtype.kind in "biuf" and truth.dtype.kind in "biuf":
        return np.allclose(column.to_numpy(float), truth.to_numpy(float), rtol=1e-6, atol=0)
    return bool((column.astype(str).to_numpy() == truth.astype(str).to_numpy()).all())


def drop_target(oof: pd.DataFrame, target: Target, where: str) -> pd.DataFrame:
    """Drop the columns that hold the true target, which also prove the row order."""
    truths, named = _truths(target), {*_TRUTH, *map(name_key, target.task.names)}
    kept = [name for name in oof if not any(_equal(oof[name], truth) for truth in truths)]
    for name in (name for name in kept if name_key(name) in named and len(kept) > 1):
        if any(_equal(oof[name].sort_values(), truth.sort_values()) for truth in truths):
            raise StackerError(
                f"Column {name!r} of {where} holds the target in another row order. Save the file with the right ids."
            )
    if not kept:
        raise StackerError(f"There is nothing in {where} but the true target. Give out-of-fold predictions.")
    return oof[kept]


def select(frame: pd.DataFrame, columns: Sequence[str], where: str) -> pd.DataFrame:
    """The columns that the user named. A table that is just that wide may call them something else."""
    if missing := [name for name in columns if name not in frame]:
        if frame.shape[1] == len(columns):
            return frame
        raise StackerError(f"There is no column {missing[0]!r} in {where}. {suggest(missing[0], frame.columns)}")
    return frame[list(columns)]


def output_names(task: Task, names: Sequence[str]) -> list[str] | None:
    """The columns in the task's output order, or `None` if their names do not tell it, as an array's do not."""
    if list(names) == [str(position) for position in range(len(names))]:
        return None
    return class_columns(task.classes if task.kind in ("binary", "multiclass") else task.names, names)


def _is_pair_of_classes(frame: pd.DataFrame, task: Task) -> bool:
    if task.kind != "binary" or frame.shape[1] != 2 or any(dtype.kind not in "iuf" for dtype in frame.dtypes):
        return False
    return np.allclose(frame.sum(axis=1), 1, atol=0.01)


def split_models(frame: pd.DataFrame, task: Task, where: str) -> dict[str, pd.DataFrame]:
    """Each model's columns by its name, which is "" in a table of one model."""
    if _is_pair_of_classes(frame, task):
        return {"": frame[(output_names(task, list(frame)) or list(frame))[1:]]}
    if frame.shape[1] == task.n_outputs:
        return {"": frame}
    if task.n_outputs == 1:
        names = [without_role(name) or name for name in frame]
        return {name if names.count(name) == 1 else c: frame[[c]] for name, c in zip(names, frame, strict=True)}
    labels = sorted(map(str, task.classes if task.kind == "multiclass" else task.names), key=len, reverse=True)
    groups: dict[str, list[str]] = {}
    for name in frame:
        if label := next((label for label in labels if name.endswith(label)), None):
            groups.setdefault(without_role(name.removesuffix(label)), []).append(name)
    if not (whole := {name: frame[some] for name, some in groups.items() if len(some) == task.n_outputs}):
        raise StackerError(
            f"The task needs {task.n_outputs} columns of predictions, and {where} has {listed(frame.columns)}. "
            "Give probabilities rather than labels, or name the columns with columns=."
        )
    return whole if len(whole) > 1 else {"": next(iter(whole.values()))}


def match_models(oof: dict[str, pd.DataFrame], test: dict[str, pd.DataFrame], where: str) -> dict[str, pd.DataFrame]:
    """The test columns of each model in the OOF table."""
    if list(oof) == [""] and len(test) > 1:
        names = list(oof[""])
        alike = [frame for frame in test.values() if list(frame) == names and names != ["0"]]
        test = {"": alike[0]} if alike else test
    if set(oof) - set(test):
        oof_names, test_names = (listed(name for frame in some.values() for name in frame) for some in (oof, test))
        raise StackerError(
            f"The OOF columns {oof_names} do not pair up with {test_names} in {where}. "
            "Name them alike, or choose one model's with columns=."
        )
    return {name: test[name] for name in oof}
