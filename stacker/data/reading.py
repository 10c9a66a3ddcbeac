"""Reading a competition's tables before their roles are known, and any other table as a typed frame."""

from collections.abc import Collection, Sequence

import pandas as pd

from stacker.core import StackerError
from stacker.data.arrow_columns import ArrowColumn, as_text, count, is_text, matching, to_frame
from stacker.data.composite_ids import same_values
from stacker.data.fields import infer_field
from stacker.data.ids import are_row_numbers
from stacker.data.raw_table import RawTable, Source, is_saved_index, match_names, read_raw_table


def read_frame(source: Source, encoding: str = "utf-8", text: Collection[str] = ()) -> pd.DataFrame:
    """Read any table with its columns typed. Those named in `text`, and codes such as `007`, stay text."""
    raw = read_raw_table(source, encoding)
    verbatim, columns = match_names(text, raw.columns).values(), {}
    for name, column in raw.columns.items():
        if is_saved_index(name, column) and are_row_numbers(as_text(column)):
            continue
        is_code = is_text(column) and count(matching(column, r"^\s*(0\d+|\d{19,})\s*$")) > 0
        columns[name] = as_text(column) if name in verbatim or is_code else infer_field(raw, name, [])[1]
    return to_frame(columns, raw.n_rows)


def read_tables(
    train: Source, test: Source | None, sample: Source | None, encoding: str, id_columns: Sequence[object]
) -> tuple[RawTable, RawTable, RawTable | None]:
    """Read the three tables without saved row numbers, and with test's columns spelled as in train.

    A missing test is one without rows.
    """

    def is_id(name: str, column: ArrowColumn, sample: RawTable | None) -> bool:
        ids = sample and as_text(next(iter(sample.columns.values())))
        return name in id_columns or bool(ids and not are_row_numbers(ids) and same_values(as_text(column), ids))

    def read(source: Source, role: str, sample: RawTable | None = None) -> RawTable:
        raw = read_raw_table(source, encoding, role)
        raw = raw.keep(n for n, c in raw.columns.items() if not is_saved_index(n, c) or is_id(n, c, sample))
        if not raw.columns or not (raw.n_rows or role == "test"):
            lacking = "named columns" if raw.n_rows else "rows"
            raise StackerError(f"There are no {lacking} in {raw.label}. It should hold a header and rows.")
        return raw

    raw_train = read(train, "train")
    raw_sample = None if sample is None else read(sample, "the sample submission")
    if test is None:
        return raw_train, RawTable("test", {n: column[:0] for n, column in raw_train.columns.items()}, 0), raw_sample
    return raw_train, read(test, "test", raw_sample).spelled_as(raw_train.columns), raw_sample
