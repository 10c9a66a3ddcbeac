"""Ids that are made of several columns, such as `1_2_2012-11-02`."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from stacker.core import StackerError
from stacker.data.arrow_columns import ArrowColumn, as_text, count, matching, to_frame
from stacker.data.dates import looks_like_dates, parse_dates
from stacker.data.raw_table import RawTable, listed, name_key, read_raw_table

_PROBE_ROWS = 30
_MAX_FIELDS = 8
_MAX_TRIES = 200_000


@dataclass(frozen=True)
class IdField:
    """One column of an id, after the fixed text `before`: as it is written, padded with zeros, or as a date."""

    column: str
    before: str = ""
    width: int = 0
    date_format: str | None = None
    day_first: bool = False

    def spell(self, column: ArrowColumn) -> ArrowColumn:
        text = as_text(column)
        if self.date_format:
            text = pc.strftime(parse_dates(text, self.day_first), self.date_format)
        return pc.utf8_lpad(text, self.width, "0").fill_null("")


@dataclass(frozen=True)
class CompositeId:
    """How an id is made of columns. If they stand `apart` in a submission, the id can be split into them again."""

    fields: tuple[IdField, ...]
    after: str = ""
    apart: bool = False

    @classmethod
    def of_columns(cls, columns: Sequence[str]) -> "CompositeId":
        return cls(tuple(IdField(name, "_" if i else "") for i, name in enumerate(columns)), apart=True)

    @property
    def columns(self) -> list[str]:
        return [field.column for field in self.fields]

    def join(self, raw: RawTable) -> ArrowColumn | None:
        """Each row's id; `None` if the table lacks one of the columns."""
        columns, texts = raw.spelled_as(self.columns).columns, []
        for field in self.fields:
            if field.column not in columns:
                return None
            text = field.spell(columns[field.column])
            if self.apart:
                text = pc.replace_substring(pc.replace_substring(text, "%", "%25"), "_", "%5F")
            texts += [field.before, text]
        return pc.binary_join_element_wise(*texts, self.after, "")

    def merge(self, frame: pd.DataFrame, name: str) -> pd.DataFrame:
        """Replace the id's columns by one first column `name`, if the frame has them all."""
        if (joined := self.join(raw := read_raw_table(frame))) is None:
            return frame
        others = frame.drop(columns=[name, *map(raw.find, self.columns)], errors="ignore")
        return to_frame({name: joined}, raw.n_rows).join(others)

    def split(self, ids: np.ndarray) -> dict[str, np.ndarray]:
        """Split `apart` ids into the columns that they were joined from."""
        values = np.array([[*map(unquote, text.split("_"))] for text in ids], dtype=str)
        return dict(zip(self.columns, values.reshape(-1, len(self.fields)).T, strict=True))


def find_key(test: RawTable, ids: ArrowColumn, header: str, given: Sequence[str] = ()) -> CompositeId | None:
    """The key that makes exactly these ids of test's rows, from the `given` columns or else from any."""
    if len(ids) != test.n_rows or len(pc.unique(ids).drop_null()) != len(ids):
        return None
    for keys in _search(test.keep(given) if given else test, sorted(ids.to_pylist())):
        found: dict[tuple[str, ...], CompositeId] = {}
        for key in keys:
            joined = key.join(test)
            if len(key.fields) >= len(given) and joined is not None and same_values(joined, ids):
                found.setdefault(tuple(joined.to_pylist()), key)
        if fitting := list(found.values()):
            return _choose(fitting, test, ids, header, given) if len(fitting) > 1 else fitting[0]
    return None


def same_values(left: ArrowColumn, right: ArrowColumn) -> bool:
    """Whether two columns of text hold the same values, in any order."""
    return len(left) == len(right) and all(pc.all(pc.is_in(a, b)).as_py() for a, b in ((left, right), (right, left)))


def _choose(
    keys: list[CompositeId], test: RawTable, ids: ArrowColumn, header: str, given: Sequence[str]
) -> CompositeId:
    """Choose among keys that make the same set of ids, as stores 1 to 9 by items 1 to 9 do in either order.

    The `given` order decides, then the order of the names in the sample's header, then test's own row order.
    """
    for key in keys:
        if key.columns == list(given):
            return key
        places = [name_key(header).find(name_key(name)) for name in key.columns]
        if not given and min(places) >= 0 and places == sorted(places):
            return key
    for key in keys:
        is_in_order = key.columns == [name for name in test.columns if name in key.columns]
        if is_in_order and pc.all(pc.equal(key.join(test), ids)).as_py():
            return key
    first, second, *_ = keys
    raise StackerError(
        f"The sample submission's ids may be made of {listed(first.columns)} or of {listed(second.columns)}. "
        f"Name the columns in order, with --id for each, or id={first.columns} in Python."
    )


def _search(test: RawTable, ids: list[str]) -> Iterator[list[CompositeId]]:
    """Yield the keys of one field, then of two and so on, that spell one of the sorted ids for each of a few rows."""
    rows = np.unique(np.linspace(0, test.n_rows - 1, _PROBE_ROWS).astype(np.intp))
    options = [option for name, column in test.columns.items() for option in _spellings(name, column.take(rows))]
    literals, whole = _literals([ids[row] for row in rows]), set(ids)

    def starts_an_id(text: str) -> bool:
        return ids[min(bisect_left(ids, text), len(ids) - 1)].startswith(text)

    level: list[tuple[tuple[IdField, ...], list[str]]] = [((), [""] * len(rows))]
    for _ in range(_MAX_FIELDS + 1):
        keys, longer = [], []
        for fields, heads in level[: _MAX_TRIES // len(options) + 1]:
            for literal in literals:
                if not all(starts_an_id(head + literal) for head in heads):
                    continue
                if fields and all(head + literal in whole for head in heads):
                    keys.append(CompositeId(fields, literal))
                for field, values in options:
                    is_new = all(field.column != other.column for other in fields)
                    if is_new and all(starts_an_id(a + literal + b) for a, b in zip(heads, values, strict=True)):
                        texts = [a + literal + b for a, b in zip(heads, values, strict=True)]
                        longer.append(((*fields, replace(field, before=literal)), texts))
        yield keys
        # Columns that vary tell more than constants, of which a wide table may hold hundreds.
        level = sorted(longer, key=lambda entry: -len(set(entry[1])))


def _spellings(name: str, column: ArrowColumn) -> Iterator[tuple[IdField, list[str]]]:
    """Each way in which an id may hold this column, with the values spelled that way."""
    text, fields = as_text(column), []
    if text.null_count:
        return
    if count(matching(text, r"^\d{1,9}$")) == len(text):
        fields = [IdField(name, width=width) for width in range(2, 11)]
    elif looks_like_dates(text):
        formats = ("%Y-%m-%d", "%Y%m%d", "%Y-%m-%d %H:%M:%S")
        fields = [IdField(name, date_format=form, day_first=order) for form in formats for order in (False, True)]
    yield IdField(name), (written := text.to_pylist())
    for field in fields:
        if (spelled := field.spell(text).to_pylist()) != written:
            yield field, spelled


def _literals(ids: list[str]) -> list[str]:
    """The texts without digits that all these ids hold, shortest first."""
    first = ids[0][:200]
    texts = {first[start : start + length] for start in range(len(first)) for length in range(21)}
    shared = (text for text in texts if not any(map(str.isdigit, text)) and all(text in other for other in ids))
    return sorted(shared, key=lambda text: (len(text), text))
