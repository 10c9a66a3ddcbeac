"""How train writes its labels, so that a submission writes them the same way."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from stacker.data.arrow_columns import ArrowColumn, as_text, is_text
from stacker.data.raw_table import RawTable

# Pairs of a label's value and what train has for it, such as (10, "10%").
Spelling: TypeAlias = tuple[tuple[Any, Any], ...]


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
    cells = [*sample.columns.values()][-1]
    shown = set(pc.unique(cells if is_text(cells) else as_text(cells)).drop_null().to_pylist())
    plain = {str(value).lower() for value in written}
    alike = plain == {text.strip().lower().removesuffix(".0") for text in written.values()}
    return alike and not shown <= set(written.values()) and {text.lower() for text in shown} <= plain


def spelled(values: Sequence[Any], spelling: Spelling) -> list[Any]:
    written = dict(spelling)
    return [written.get(value, value) for value in values]
