"""Choosing the joined columns to keep, without looking at the target."""

import hashlib
import heapq
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from stacker.data.arrow_columns import ArrowColumn, as_text, count, distinct, is_numeric, to_floats
from stacker.data.key_codes import as_codes
from stacker.data.schema import is_free_text
from stacker.joins.aggregates import Measure
from stacker.joins.side_table import is_label

MAX_COLUMNS, MAX_CELLS, MIN_COLUMNS = 300, 60_000_000, 50
_SAMPLE_ROWS = 20_000
# The share of rows in which a column must say something: more, if it only refines what another column says.
_MIN_SUPPORT, _MIN_REFINING_SUPPORT = 0.001, 0.02
# How much a statistic usually tells, beside others that apply to as many rows.
_WORTH = {
    "value": 4.0,
    "text": 4.0,
    "count": 2.0,
    "sum": 2.0,
    "mean": 1.5,
    "latest": 1.5,
    "since last": 2.0,
    "std": 0.6,
}


class Offer(NamedTuple):
    """A column that the link of this name could give, from a table so many `hops` away."""

    link: str
    measure: Measure
    hops: int
    column: ArrowColumn


def max_columns(n_rows: int) -> int:
    return int(np.clip(MAX_CELLS // n_rows, MIN_COLUMNS, MAX_COLUMNS))


def choose_columns(offers: Iterable[Offer], own: Iterable[ArrowColumn], n_train: int, n_kept: int) -> list[Offer]:
    """The best `n_kept` offers, in their order. None is constant in train, or repeats another or one of our `own`."""
    best = heapq.nlargest(n_kept, _scored(offers, own, n_train), key=lambda scored: scored[0])
    return [offer for _, _, offer in sorted(best, key=lambda scored: scored[1])]


def _scored(offers: Iterable[Offer], own: Iterable[ArrowColumn], n_train: int) -> Iterator[tuple[float, int, Offer]]:
    """Score each column by the share of training rows in which it says something new."""
    rows = np.sort(np.random.default_rng(0).permutation(n_train)[:_SAMPLE_ROWS])
    seen, neighbours = {_digest(_numbers(column.take(rows))) for column in own}, deque[np.ndarray](maxlen=4)
    for position, offer in enumerate(offers):
        values = _numbers(offer.column.take(rows))
        support, measure = 1 - np.bincount(pd.factorize(values)[0]).max() / len(values), offer.measure
        is_refining = measure.statistic != "value" and measure.level is None and bool(measure.column)
        if is_refining:
            # Where most rows have one record, its sum, mean and extremes are the same, and its spread is zero.
            spread = [np.mean((values > 0) & (values < np.inf))] if measure.statistic == "std" else []
            support = min([support, *spread, *(np.mean(values != other) for other in neighbours)])
            is_refining = measure != Measure("sum", measure.column)
        is_telling = support >= (_MIN_REFINING_SUPPORT if is_refining else _MIN_SUPPORT)
        if is_telling and (digest := _digest(values)) not in seen:
            seen.add(digest)
            neighbours.append(values)
            yield _WORTH.get(measure.statistic, 1.0) * np.sqrt(support) * 0.7**offer.hops, position, offer


def _numbers(column: ArrowColumn) -> np.ndarray:
    """Numbers that are equal where the values are. Labels are numbered as they come, so two spellings are alike.

    Free text says more than which rows share it, so it is alike only to the same text.
    """
    if is_label(column):
        levels, positions = distinct(text := as_text(column))
        if is_free_text(levels, count(text)):
            return pd.util.hash_array(text.fill_null("").to_numpy(zero_copy_only=False)).astype(float)
        return pd.factorize(as_codes(positions))[0] + 0.5
    return np.nan_to_num(to_floats(column if is_numeric(column) else column.cast(pa.int64())), nan=np.inf)


def _digest(values: np.ndarray) -> bytes:
    return hashlib.sha256(values.tobytes()).digest()
