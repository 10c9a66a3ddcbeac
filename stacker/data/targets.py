"""Reading the target's values, and inferring the task from them."""

from collections.abc import Collection, Sequence
from typing import Any, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stacker.core import StackerError, Target, Task, suggest
from stacker.core.task import Kind
from stacker.data import limits
from stacker.data.arrow_columns import ArrowColumn, as_text, count, is_numeric, is_text, matching, to_floats
from stacker.data.fields import find_strays
from stacker.data.labels import Spelling, find_spelling, has_class_columns, spelled
from stacker.data.numbers import parse_numbers
from stacker.data.raw_table import RawTable, listed, name_key, rows

KINDS: tuple[Kind, ...] = get_args(Kind)

# With nothing else to go by, whole numbers with at most this many values are classes.
_MAX_INFERRED_CLASSES = 20


def allowed_kinds(task: str | None, kinds: Collection[Kind] | None) -> Collection[Kind]:
    """The forced `task`, or else the `kinds` that the metric can serve, or else all."""
    if task is not None and task not in KINDS:
        raise StackerError(f"There is no task {task!r}. {suggest(task, KINDS)}")
    return [task] if task else kinds or KINDS


def read_target(
    train: RawTable, names: Sequence[str], sample: RawTable | None, task: str | None, kinds: Collection[Kind] | None
) -> tuple[Target, Spelling, str]:
    """The target, the spelling of its labels, and a sentence on the task. Every row of `train` has a target."""
    wanted = allowed_kinds(task, kinds)
    columns = [_read_column(train, name, task) for name in names]
    if len(names) == 1 and _are_labels(train.columns[names[0]], columns[0], sample, wanted):
        columns = [as_text(train.columns[names[0]])]
    levels = [pc.unique(column).sort() for column in columns]
    if all(len(values) < 2 for values in levels):
        raise StackerError(
            f"{train.where(names[0])}, the target, has only one value or class, {levels[0][0].as_py()!r}, so there is "
            "nothing to learn. Check the rows, or name another column with --target, or target= in Python."
        )
    possible = _possible_kinds(levels, names)
    if task is not None and task not in possible:
        raise StackerError(
            f"The task cannot be {task}: the target {listed(names)} holds {listed(levels[0][:3].to_pylist())} among "
            f"{len(levels[0]):,} values. Use the task {' or '.join(possible)}, or another target."
        )
    allowed = [kind for kind in possible if kind in wanted] or possible
    ordinal = {"regression", "multiclass"} <= set(kinds or ()) != set(KINDS)
    by_class = has_class_columns(sample, levels[0]) or has_class_columns(sample, train.columns[names[0]])
    kind, reason = _choose(allowed, levels[0], sample, ordinal, by_class)
    if kind == "regression":
        values = np.column_stack([to_floats(column) for column in columns])
        spelling = find_spelling(train, names, columns, sample) if ordinal else ()
        return Target(Task(kind, (), tuple(names)), values), spelling, f"Task: regression on {listed(names)}{reason}."
    classes = _shared_classes(levels)
    columns = [column.cast(classes.type) for column in columns]
    spelling = find_spelling(train, names, columns, sample)
    if kind == "binary" and sample is not None and _asks_for(classes[0].as_py(), spelling, names[0], sample):
        classes = classes[::-1]
    _check_classes(classes, train.n_rows, train.where(names[0]), forced=task is not None)
    values = np.column_stack([to_floats(pc.index_in(column, classes)) for column in columns])
    labels = tuple(classes.to_pylist())
    about = f"{spelled(labels, spelling)[1]!r} as the positive class"
    about = f"{len(labels)} classes" if kind == "multiclass" else about
    target = Target(Task(kind, labels, tuple(names)), values)
    return target, spelling, f"Task: {kind} on {listed(names)}, with {about}{reason}."


def _are_labels(written: ArrowColumn, numbers: ArrowColumn, sample: RawTable | None, kinds: Collection[Kind]) -> bool:
    """Whether these are classes that numbers would merge, as `1.1` and `1.10`, or negate, as `(1)`."""
    if is_numeric(written) or is_text(numbers) or ("regression" in kinds and set(kinds) != set(KINDS)):
        return False
    text, values = pc.unique(as_text(written)), pc.unique(numbers)
    if "regression" in kinds and len(text) > _MAX_INFERRED_CLASSES and not has_class_columns(sample, text):
        return False
    if len(values) == 2 and set(values.to_pylist()) == {0, 1}:
        return False
    # Files that were joined, or rounded, hold `1` beside `1.0` and `0` beside `-0`.
    plain = pc.replace_substring_regex(pc.utf8_lower(text), r"^-(0)(\.0+)?$|\.0+$", r"\1")
    return len(pc.unique(plain)) > len(values) or (_is_whole(values) and count(matching(text, r"^\(|-$")) > 0)


def _read_column(train: RawTable, name: str, task: str | None) -> ArrowColumn:
    """Read one target as booleans, integers, floats or labels. A missing or infinite value is refused."""
    column, where = train.columns[name], train.where(name)
    if not is_numeric(column):
        column = _parse(as_text(column), train.decimal, where, task)
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_finite(column), column, None)
    if column.null_count:
        row = pc.index(pc.is_null(column), True).as_py()
        written = as_text(train.columns[name])[row].as_py() or ""
        raise StackerError(
            f"{where}, the target, is infinite or no number in {rows(column.null_count)}; the first is row "
            f"{train.row_numbers[row] + 1}, which holds {written!r}. Correct those rows, or leave the target empty. "
            "If that is a class, set the task to multiclass."
        )
    if pa.types.is_floating(column.type) and pc.max(pc.abs(column)).as_py() < 2**53 and _is_whole(column):
        return column.cast(pa.int64())
    return column


def _parse(text: ArrowColumn, decimal: str | None, where: str, task: str | None) -> ArrowColumn:
    """Parse as numbers, unless the values are labels: words, codes such as 007, or numbers mixed with words."""
    numbers = parse_numbers(text, decimal, where)
    if task == "regression":
        return numbers if count(numbers) else text
    n_values = pc.count_distinct(numbers).as_py()
    if count(numbers) < count(text):
        words = find_strays(text, numbers)
        are_typos = 0 < len(words) <= max(1, 0.02 * len(text)) or (
            0 < len(words) < count(numbers) and n_values > _MAX_INFERRED_CLASSES
        )
        return numbers if task is None and are_typos and n_values > 1 else text
    is_code = n_values <= limits.MAX_CLASSES and count(matching(text, r"^0\d+$|^\d{19,}$")) > 0
    return text if is_code else numbers


def _possible_kinds(levels: list[pa.Array], names: Sequence[str]) -> list[Kind]:
    """The tasks that these targets' distinct values allow, the likeliest first."""
    numeric: list[Kind] = [] if any(map(is_text, levels)) else ["regression"]
    if len(levels) == 1:
        return ["binary", "multiclass", *numeric] if len(levels[0]) == 2 else ["multiclass", *numeric]
    if len({is_text(values) for values in levels}) == 1 and len(_shared_classes(levels)) == 2:
        return ["multilabel", *numeric]
    if not numeric:
        raise StackerError(
            f"The targets {listed(names)} are neither all numbers nor all the same two labels. Predict one at a time."
        )
    return numeric


def _shared_classes(levels: list[pa.Array]) -> pa.Array:
    """The sorted union of the targets' distinct values."""
    if len({values.type for values in levels}) > 1:
        common = pa.int64() if all(map(_is_whole, levels)) else pa.float64()
        levels = [values.cast(common, safe=False) for values in levels]
    return pc.unique(pa.concat_arrays(levels)).sort()


def _asks_for(label: object, spelling: Spelling, target: str, sample: RawTable) -> bool:
    """Whether the sample's one value column is named after this class, which is then the positive one."""
    last = name_key(list(sample.columns)[-1])
    names = [name_key(f"{prefix}{text}") for text in (label, *spelled([label], spelling)) for prefix in ("", target)]
    return len(sample.columns) == 2 and last in names


def _choose(
    allowed: list[Kind], levels: pa.Array, sample: RawTable | None, ordinal: bool, by_class: bool
) -> tuple[Kind, str]:
    """The kind, and why if the values alone do not settle it. An `ordinal` metric serves classes and numbers."""
    if allowed[0] != "multiclass" or "regression" not in allowed:
        return allowed[0], ""
    other = "; set the task to choose otherwise"
    if ordinal:
        return "regression", f", since the metric orders the values{other}"
    if by_class:
        return "multiclass", ", since the sample has a column for each"
    if not _is_whole(levels):
        return "regression", ""
    if sample is not None and not _is_whole(_sample_numbers(sample)):
        return "regression", f", since the sample holds fractions{other}"
    if len(levels) <= _MAX_INFERRED_CLASSES:
        return "multiclass", f", since it holds few whole numbers{other}"
    return "regression", f", since it holds {len(levels):,} different numbers{other}"


def _sample_numbers(sample: RawTable) -> ArrowColumn:
    """The first values of the sample's last column, as numbers."""
    return parse_numbers(as_text(sample.last_column[:1000]), sample.decimal or ".", sample.label)


def _is_whole(column: ArrowColumn) -> bool:
    values = to_floats(column.drop_null())
    return bool((values == np.floor(values)).all())


def _check_classes(classes: pa.Array, n_rows: int, where: str, forced: bool) -> None:
    """Refuse too many classes and, unless the task was `forced`, labels that look like mistakes."""
    fix = "If it is a quantity, write it as numbers and use a regression metric such as rmse."
    limits.check_count(len(classes), limits.MAX_CLASSES, "classes", f"{where}, the target,", fix)
    limits.check_memory(8 * n_rows * len(classes), f"Predicting {len(classes):,} classes", limits.free_memory())
    if forced:
        return
    if len(classes) > max(_MAX_INFERRED_CLASSES, n_rows / 2):
        raise StackerError(f"{where}, the target, has {len(classes):,} classes in only {n_rows:,} rows. {fix}")
    seen: dict[str, Any] = {}
    for label in classes.to_pylist() if is_text(classes) else ():
        if (first := seen.setdefault(label.casefold(), label)) != label:
            raise StackerError(
                f"{where}, the target, holds both {first!r} and {label!r}. "
                "Spell them alike, or set the task if they are different classes."
            )
