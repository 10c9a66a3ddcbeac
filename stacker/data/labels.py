"""Class labels: how train spells them, and which of a submission's columns are named after them."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from stacker.data import limits
from stacker.data.arrow_columns import ArrowColumn, as_text, is_text, unique_text
from stacker.data.raw_table import RawTable, name_key

# Pairs of a label's value and what train has for it, such as (10, "10%").
Spelling: TypeAlias = tuple[tuple[Any, Any], ...]


def class_columns(classes: Sequence[object], names: Sequence[str]) -> list[str] | None:
    """Each class's column: its label, bare or with the prefix or suffix that all share. `None` if one lacks it."""
    for key in (str, lambda name: name_key(name).removesuffix(".0")):
        columns, labels = {key(name): name for name in names}, [key(str(label)) for label in classes]
        first = labels[0]
        around = [(c[:i], c[i + len(first) :]) for c in columns for i in range(len(c) + 1) if c.startswith(first, i)]
        for prefix, suffix in sorted(around, key=lambda pair: len(pair[0] + pair[1])):
            if all(prefix + label + suffix in columns for label in labels) and len(set(labels)) == len(labels):
                return [columns[prefix + label + suffix] for label in labels]
    return None


def has_class_columns(sample: RawTable | None, target: ArrowColumn) -> bool:
    """Whether the sample has a column for each value of the target."""
    if sample is None or not 1 < len(labels := unique_text(target)) <= min(len(sample.columns), limits.MAX_CLASSES):
        return False
    return bool(class_columns(labels.to_pylist(), list(sample.columns)))


def find_spelling(
    train: RawTable, names: Sequence[str], columns: Sequence[ArrowColumn], sample: RawTable | None
) -> Spelling:
    """The commonest spelling of each value in `columns`; empty if the values are best written as they are."""
    uses = []
    for name, values in zip(names, columns, strict=True):
        raw = train.columns[name]
        table = pa.table({"value": values, "text": raw if is_text(raw) and is_text(values) else as_text(raw)})
        uses += table.group_by(["value", "text"]).aggregate([([], "count_all")]).to_pylist()
    uses.sort(key=lambda use: (use["count_all"], use["text"]))
    written = {use["value"]: use["text"] for use in uses}
    if train.strings.issuperset(names) and not is_text(columns[0]):
        return tuple(written.items())
    if all(text == str(value) for value, text in written.items()) or _sample_is_plainer(written, sample):
        return ()
    return tuple((value, float(value) if text == f"{value}.0" else text) for value, text in written.items())


def _sample_is_plainer(written: dict[Any, str], sample: RawTable | None) -> bool:
    """Whether the sample has the same labels but for padding, a boolean's letter case or a closing `.0`."""
    if sample is None:
        return False
    column = sample.last_column
    shown = set(pc.unique(column if is_text(column) else as_text(column)).drop_null().to_pylist())
    plain = {str(value).lower() for value in written}
    alike = plain == {text.strip().lower().removesuffix(".0") for text in written.values()}
    return alike and not shown <= set(written.values()) and {text.lower() for text in shown} <= plain


def spelled(values: Sequence[Any], spelling: Spelling) -> list[Any]:
    """The values as train spells them."""
    written = dict(spelling)
    return [written.get(value, value) for value in values]
