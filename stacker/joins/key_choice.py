"""Choosing the keys by which a side table is joined to a parent."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pyarrow as pa

from stacker.data.key_codes import match_keys, pick
from stacker.data.raw_table import match_names
from stacker.joins.column_names import is_key_name
from stacker.joins.key_pairs import KeyEvidence, KeyPair, key_pairs
from stacker.joins.keyed_table import IS_TRAIN, KeyedTable

_MAX_PAIRS, _MAX_KEY_COLUMNS, _MAX_GROUPINGS = 6, 4, 2
_TEST_ONLY = "covers test but not train"


@dataclass(frozen=True, eq=False)
class Parent:
    """A table that others may be joined to, by its columns `offered`. The main table has no `name`.

    is_train : for each row, whether it belongs to a training row; `None` where that is not known
    reused_id : the id column, if test numbers its rows anew, so that only paired files can be joined by it
    """

    name: str
    table: KeyedTable
    offered: list[str]
    is_train: np.ndarray | None = None
    reused_id: str | None = None


@dataclass(frozen=True, eq=False)
class JoinKey:
    """Pairs of columns as one key between a parent and a table."""

    parent: Parent
    table: KeyedTable
    pairs: tuple[KeyPair, ...]

    @cached_property
    def _part(self) -> tuple[str, ...]:
        """The further column that keeps paired files apart, if both have some of the same keys."""
        if not (IS_TRAIN in self.table.columns and IS_TRAIN in self.parent.table.columns):
            return ()
        is_train, keys = np.asarray(self.table[IS_TRAIN]) > 0, self.table.keys([pair.right for pair in self.pairs])
        halves = ([key.take(np.flatnonzero(rows)) for key in keys] for rows in (is_train, ~is_train))
        return (IS_TRAIN,) if (match_keys(*halves)[1] >= 0).any() else ()

    @property
    def left(self) -> tuple[str, ...]:
        return (*(pair.left for pair in self.pairs), *self._part)

    @property
    def right(self) -> tuple[str, ...]:
        return (*(pair.right for pair in self.pairs), *self._part)

    @property
    def evidence(self) -> KeyEvidence:
        return min(pair.evidence for pair in self.pairs)

    @property
    def is_doubtful(self) -> bool:
        """Whether it may match by chance, as whole numbers do, and as any events do by their date alone."""
        is_only_date = len(self.pairs) == 1 and self.has_date and not self.is_lookup
        return is_only_date or max(pair.evidence for pair in self.pairs) == KeyEvidence.NUMBERS

    @cached_property
    def is_lookup(self) -> bool:
        return self.table.is_unique(*self.right)

    @cached_property
    def is_per_row(self) -> bool:
        """Whether each of the parent's rows has a key of its own."""
        return self.parent.table.is_unique(*self.left)

    @property
    def has_date(self) -> bool:
        return any(pa.types.is_timestamp(self.table.columns[name].type) for name in self.right)

    @cached_property
    def is_found(self) -> np.ndarray:
        """A mask of the parent's rows that find a row."""
        ours, theirs = match_keys(self.parent.table.keys(self.left), self.table.keys(self.right))
        return pick(np.bincount(theirs[theirs >= 0], minlength=ours.max(initial=-1) + 1) > 0, ours, False)

    @property
    def coverage(self) -> float:
        """The share of the parent's rows that find a row."""
        return float(self.is_found.mean()) if len(self.is_found) else 0.0

    @cached_property
    def flaw(self) -> str | None:
        """Why it is no use: models would learn from what test lacks, or could not learn what test has."""
        is_train = self.parent.is_train
        if not self.coverage:
            return "matches no row"
        if is_train is None or is_train.all() or not is_train.any():
            return None
        train, test = self.is_found[is_train].mean(), self.is_found[~is_train].mean()
        if test < 0.1 * train and train * np.count_nonzero(~is_train) > 3:
            return "covers train but not test"
        return _TEST_ONLY if train < 0.1 * test else None

    @property
    def is_lopsided(self) -> bool:
        """Whether the table lists only test's rows, or only train's by their id. It may then hold their targets."""
        if not self.flaw or not self.coverage or self.parent.is_train is None:
            return False
        if len(self.pairs) == 1:
            return self.is_per_row and not self.has_date
        return self.flaw == _TEST_ONLY and self.is_lookup and self.is_found[~self.parent.is_train].mean() >= 0.5

    @property
    def rank(self) -> tuple[bool, KeyEvidence, bool, float]:
        """Higher is more surely the table's key."""
        is_named = any(is_key_name(pair.right) or pair.right == self.table.names[0] for pair in self.pairs)
        return not self.has_date, self.evidence, is_named, min(pair.overlap for pair in self.pairs)


def choose_keys(parent: Parent, table: KeyedTable, name: str) -> list[JoinKey]:
    """The keys to join a table by, each for a join of its own; or else one key whose flaw keeps the table out."""
    lefts = [left for left in parent.offered if left != parent.reused_id or IS_TRAIN in table.columns]
    pairs = key_pairs(parent.table, parent.name, lefts, table, name)
    keys = sorted((JoinKey(parent, table, (pair,)) for pair in pairs), key=lambda key: key.rank, reverse=True)
    alone = [key for key in keys if key.pairs[0].can_stand_alone]
    named = [key for key in alone if key.evidence > KeyEvidence.NUMBERS and not key.has_date]
    alone = [key for key in alone if key.evidence > KeyEvidence.NUMBERS or _agrees(key, named)]
    if lopsided := [key for key in alone if key.is_lopsided]:
        return lopsided[:1]
    sound = [key for key in alone if not key.flaw]
    widest = max((key.coverage for key in sound if not key.has_date), default=0.0)
    if lookups := _lookups(sound, widest):
        return lookups
    groupings = _groupings([key for key in sound if not key.is_lookup])
    if groupings and groupings[0].is_per_row and not groupings[0].has_date:
        return groupings
    return _with_composites(groupings, keys, widest) or [key for key in alone if key.flaw][:1]


def _lookups(keys: Sequence[JoinKey], widest: float) -> list[JoinKey]:
    """The best key that is unique in the table, with any other column that points to it, as a match's two teams do."""
    found = [k for k in keys if k.is_lookup and (k.coverage >= 0.5 * widest or (k.is_per_row and not k.has_date))]
    return found[:1] + [key for key in found[1:] if key.right == found[0].right and not key.is_doubtful]


def _with_composites(groupings: list[JoinKey], keys: Sequence[JoinKey], widest: float) -> list[JoinKey]:
    """A unique key of several columns, which replaces the groupings if it covers as much; or else their best pair."""
    composites = [key for key in _composites(keys) if key.coverage >= (0.02 if key.has_date else 0.1 * widest)]
    if lopsided := [key for key in composites if key.is_lopsided]:
        return lopsided[:1]
    usable = [key for key in composites if not key.flaw and (key.has_date or key.coverage >= 0.5 * widest)]
    if whole := next((key for key in usable if key.is_lookup), None):
        return [whole] if whole.coverage >= 0.9 * widest else [whole, *groupings]
    finest = [key for key in usable if len(key.pairs) == 2 and all(pair.can_stand_alone for pair in key.pairs)]
    return [*groupings, *finest[:1]] or [key for key in composites if key.flaw][:1]


def _agrees(key: JoinKey, others: Sequence[JoinKey]) -> bool:
    """Whether the rows that a doubtful key matches also agree in the surer keys, as they do if it is the row's id."""
    together = (JoinKey(key.parent, key.table, key.pairs + other.pairs) for other in others)
    return all(both.coverage >= 0.8 * key.coverage for both in together)


def _groupings(keys: Sequence[JoinKey]) -> list[JoinKey]:
    """The keys to aggregate by: the row's own, else the best few things that the records belong to, else a date."""
    keys = [key for key in keys if len(key.table.key(key.right[0]).values) > 2]
    things = [key for key in keys if not key.has_date]
    if own := [key for key in things if key.is_per_row]:
        return own[:1]
    surest = [key for key in things if key.evidence > KeyEvidence.NUMBERS] or things[:1]
    return surest[:_MAX_GROUPINGS] or keys[:1]


def _composites(keys: Sequence[JoinKey]) -> Iterator[JoinKey]:
    """The keys of several columns, the shortest first."""
    best: dict[str, JoinKey] = {}
    for key in keys:
        if key.left[0] not in {other.left[0] for other in best.values()}:
            best.setdefault(key.right[0], key)
    pairs = [key.pairs[0] for key in sorted(best.values(), key=lambda k: not k.pairs[0].can_stand_alone)][:_MAX_PAIRS]
    for size in range(2, _MAX_KEY_COLUMNS + 1):
        yield from (JoinKey(keys[0].parent, keys[0].table, some) for some in combinations(pairs, size))


def given_key(parent: Parent, table: KeyedTable, columns: Mapping[str, str | None]) -> list[JoinKey]:
    """The key that the user named: by the table's column, the parent's. Without one, it is found by name or values."""
    pairs: list[KeyPair] = []
    for right, left in columns.items():
        found = match_names([left or right], parent.offered).get(left or right)
        options = [
            KeyPair(each, right, KeyEvidence.SAME_NAME, True, 1.0) for each in ([found] if found else parent.offered)
        ]
        keys = [JoinKey(parent, table, (pair,)) for pair in options if found or left is None]
        keys = [key for key in keys if found or key.coverage >= 0.5]
        if not keys:
            return []
        pairs += max(keys, key=lambda key: (key.coverage, len(parent.table.key(key.left[0]).values))).pairs
    return [JoinKey(parent, table, tuple(pairs))]
