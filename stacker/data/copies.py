"""Which rows of another table copy a competition's rows, exactly or nearly. Targets play no part in it."""

from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from stacker.data.arrow_columns import as_text, distinct, from_series, is_numeric, to_floats

_DECIMALS = range(7)
# A near copy is this many times as close to one row as to any other.
_CLOSER = 4.0
# Beyond this share of a table, rows that all but equal the competition's are no accident. A generator that has
# learnt a small original by heart repeats up to about a third of it.
_SYSTEMATIC = 0.4
# The same, for rows that are near those of only train or only test. A generator treats both alike.
_ONE_SIDED = 0.05
_MAX_DIMENSIONS = 12
# Few quantiles, or a little noise would carry a number past all the rows that share a round value.
_KNOTS = 9


def find_copies(rows: pd.DataFrame, train: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    """A mask of the rows that copy a known one, of train or test, in the columns that they fill.

    A copy may be rounded, jittered or edited. Rows that are equal by chance count too, as nothing tells them apart.
    """
    known = pd.concat([train, test] if len(test) else [train], ignore_index=True)
    pairs = [_as_numbers(rows[name], known[name]) for name in rows if rows[name].notna().any()]
    new, old = (np.array(side) for side in zip(*pairs, strict=True))
    firsts = np.flatnonzero(~pd.Index(sum(_hashes(old))).duplicated())
    old = old[:, firsts]
    copies = _equal_when_rounded(new, old)
    for search in (_equal_but_for_one_column, partial(_near, is_train=firsts < len(train))):
        if len(rest := np.flatnonzero(~copies)):
            copies[rest] = search(new[:, rest], old)
    return copies


def _as_numbers(new: pd.Series, old: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Both columns as floats. Labels and texts are numbered, regardless of letter case and punctuation."""
    columns = from_series(new), from_series(old)
    if pa.types.is_timestamp(columns[1].type):
        return to_floats(columns[0].cast(pa.int64())), to_floats(columns[1].cast(pa.int64()))
    if is_numeric(columns[1]):
        return to_floats(columns[0]), to_floats(columns[1])
    texts, positions = distinct(pa.chunked_array([as_text(column) for column in columns]))
    plain = pc.replace_substring_regex(pc.utf8_lower(texts), r"[^\pL\pN]", "")
    codes = to_floats(distinct(plain)[1].take(positions))
    return codes[: len(new)], codes[len(new) :]


def _hashes(columns: np.ndarray) -> list[np.ndarray]:
    """A hash of each value, which depends on its column. A row's hash is their sum."""
    return [pd.util.hash_array(_hash(column) + np.uint64(i)) for i, column in enumerate(columns)]


def _hash(column: np.ndarray) -> np.ndarray:
    return pd.util.hash_array(np.where(np.isnan(column), np.inf, column + 0.0))


def _equal_when_rounded(new: np.ndarray, old: np.ndarray) -> np.ndarray:
    """Rows that equal a known one as it is, rounded to some decimals, or rounded as each of their columns is."""
    inexact = np.flatnonzero([_decimals(column) > 0 for column in old])
    whole = [sum(_hashes(np.delete(side, inexact, axis=0))) for side in (new, old)]
    new, old = new[inexact], old[inexact]

    def keys(columns: np.ndarray, side: int) -> pd.Index:
        return pd.Index(whole[side] + np.uint64(3) * sum(_hashes(columns)))

    own, by_column = keys(new, 0), [_decimals(column) for column in new]
    copies = own.isin(keys(old, 1))
    uniform = ([decimals] * len(new) for decimals in _DECIMALS if (new.round(decimals) == new).all(axis=0).any())
    for decimals in (by_column, *uniform) if len(new) else ():
        copies |= own.isin(keys(np.array([*map(_rounded, old, decimals)]), 1))
    return np.array(copies)


def _rounded(column: np.ndarray, decimals: int) -> np.ndarray:
    return column.round(decimals) if decimals in _DECIMALS else column


def _decimals(column: np.ndarray) -> int:
    """The fewest decimals that hold all values of a column, or one more than are tried."""
    return next((n for n in _DECIMALS if np.array_equal(column.round(n), column, equal_nan=True)), len(_DECIMALS))


def _equal_but_for_one_column(new: np.ndarray, old: np.ndarray) -> np.ndarray:
    """Rows that differ from a known one in a single column: by a gap, or far more often than the known rows do."""
    own, theirs = _hashes(new), _hashes(old)
    own_total, their_total = sum(own), sum(theirs)
    edited, by_gap, by_chance = (np.zeros(side.shape[1], dtype=bool) for side in (new, new, old))
    for i in range(len(new)):
        keys, known = pd.Index(own_total - own[i]), pd.Index(their_total - theirs[i])
        edited |= (is_equal := keys.isin(known))
        by_gap |= (is_equal & np.isnan(new[i])) | keys.isin(known[np.isnan(old[i])])
        by_chance |= known.duplicated(keep=False)
    return edited if edited.mean() > by_chance.mean() + _SYSTEMATIC else by_gap


def _near(new: np.ndarray, old: np.ndarray, is_train: np.ndarray) -> np.ndarray:
    """Rows that are much closer to one known row than to any other, and if that is no accident, all as close."""
    from scipy.spatial import KDTree

    points, known = _points(new, old)
    tree = KDTree(known, leafsize=32, balanced_tree=False)
    # A rough search is sure to find a row that is so much closer than the rest, but may overrate the second distance.
    distances, nearest = tree.query(points, k=2, eps=_CLOSER - 1)
    suspects = _CLOSER * distances[:, 0] < distances[:, 1]
    distances[suspects], nearest[suspects] = tree.query(points[suspects], k=2)
    copies = _CLOSER * distances[:, 0] < distances[:, 1]
    if copies.mean() <= (_ONE_SIDED if _is_one_sided(is_train[nearest[copies, 0]], is_train.mean()) else _SYSTEMATIC):
        return copies
    reach = 2 * np.quantile(distances[copies, 0], 0.99) + 1e-12
    return copies | np.isfinite(tree.query(points, distance_upper_bound=reach)[0])


def _is_one_sided(are_of_train: np.ndarray, share: float) -> bool:
    """Whether copies come from train far more or less often than its share of the known rows explains."""
    n = len(are_of_train)
    return bool(abs(are_of_train.sum() - n * share) > 4 * np.sqrt(n * share * (1 - share)))


def _points(new: np.ndarray, old: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows as rough quantiles of the known columns, with the median where missing, projected to few dimensions."""
    sides, levels = (np.zeros(new.shape), np.zeros(old.shape)), np.linspace(0, 1, _KNOTS)
    for i, column in enumerate(old):
        if len(filled := column[~np.isnan(column)]):
            knots = pd.Series(levels).groupby(np.quantile(filled, levels)).mean()
            for points, given in zip(sides, (new[i], column), strict=True):
                points[i] = np.interp(np.nan_to_num(given, nan=np.median(filled)), knots.index, knots)
    if len(old) <= _MAX_DIMENSIONS:
        return sides[0].T, sides[1].T
    projection = np.random.default_rng(0).normal(size=(len(old), _MAX_DIMENSIONS))
    return sides[0].T @ projection, sides[1].T @ projection
