"""Which column of a parent may hold the same keys as a column of a side table, judged by names and values."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stacker.data.arrow_columns import count, to_floats
from stacker.data.key_codes import KeyColumn
from stacker.joins.column_names import is_key_name, plain, subject
from stacker.joins.keyed_table import KeyedTable

_ROW_WORDS = (["row"], ["index"])


class KeyEvidence(IntEnum):
    """Why two columns are taken for one key. Whole numbers overlap by chance, so `NUMBERS` is the weakest."""

    NUMBERS = 1
    TEXT = 2
    RELATED_NAME = 3
    SAME_NAME = 4


@dataclass(frozen=True)
class KeyPair:
    """A parent's column and a side table's.

    can_stand_alone : whether it may be a key by itself, and not only a part of one
    overlap : the shared values, as a share of those that either column has
    """

    left: str
    right: str
    evidence: KeyEvidence
    can_stand_alone: bool
    overlap: float


@dataclass(frozen=True, eq=False)
class _Overlap:
    """The values that two columns share, and those as a share of each column's."""

    left: KeyColumn
    right: KeyColumn
    n: int
    of_left: float
    of_right: float

    @classmethod
    def of(cls, left: KeyColumn, right: KeyColumn) -> "_Overlap":
        n = np.count_nonzero(KeyColumn(right.values, np.arange(len(right.values))).codes_in(left) >= 0)
        return cls(left, right, int(n), n / max(len(left.values), 1), n / max(len(right.values), 1))

    @property
    def share(self) -> float:
        """As a share of the values that either column has."""
        return self.n / (len(self.left.values) + len(self.right.values) - self.n)

    @property
    def is_equal(self) -> bool:
        return min(self.of_left, self.of_right) >= 0.95


def key_pairs(
    parent: KeyedTable, parent_name: str, lefts: list[str], table: KeyedTable, name: str
) -> Iterator[KeyPair]:
    """The plausible pairs of one of the parent's columns `lefts` and a column of the table. Main has no name."""
    lefts = [left for left in lefts if _may_be_key(parent, left)]
    for right in filter(lambda right: _may_be_key(table, right), table.names):
        is_leading = right == table.names[0] or is_key_name(right)
        for left in lefts:
            by_name = _name_evidence(left, parent_name, right, name)
            if not by_name and not _may_match_by_value(parent, left, table, right, is_leading):
                continue
            overlap = _Overlap.of(parent.key(left), table.key(right))
            if evidence := _confirmed(by_name, overlap) or _value_evidence(overlap, parent, left, table, right):
                is_label = overlap.right.values.type != pa.int64() and (overlap.n >= 20 or table.is_unique(right))
                is_key = is_leading or is_key_name(left) or is_label
                # A column such as `age` may be in both tables without being a key.
                is_doubtful = not is_key and overlap.n >= 10 and overlap.share >= 0.5
                evidence = KeyEvidence.NUMBERS if is_doubtful else evidence
                yield KeyPair(left, right, evidence, is_key or is_doubtful, overlap.share)


def _may_be_key(table: KeyedTable, name: str) -> bool:
    column = table.columns[name]
    has_fractions = pa.types.is_floating(column.type) and (to_floats(column[:1000]) % 1 > 0).any()
    return count(column) > 0 and not has_fractions


def _name_evidence(left: str, parent: str, right: str, table: str) -> KeyEvidence | None:
    """`store` is related to `store_id`, `home_store` and the `id` of `stores`. A bare `id` says little."""
    if plain(left) == plain(right):
        is_bare = not subject(left) or subject(left) in _ROW_WORDS
        return KeyEvidence.SAME_NAME if not (is_bare and is_key_name(left)) else None if parent else KeyEvidence.NUMBERS
    own, theirs = (
        subject(column) or (subject(owner)[-1:] if is_key_name(column) else [])
        for column, owner in ((left, parent), (right, table))
    )
    is_related = own and theirs and (own[-len(theirs) :] == theirs or theirs[-len(own) :] == own)
    return KeyEvidence.RELATED_NAME if is_related else None


def _may_match_by_value(parent: KeyedTable, left: str, table: KeyedTable, right: str, is_leading: bool) -> bool:
    """A quick test that spares comparing most pairs."""
    own, theirs = parent.columns[left].type, table.columns[right].type
    if pa.types.is_timestamp(own) or pa.types.is_timestamp(theirs):
        return bool(own == theirs)
    return is_leading or (pa.types.is_dictionary(theirs) and own not in (pa.int64(), pa.float64(), pa.bool_()))


def _confirmed(by_name: KeyEvidence | None, overlap: _Overlap) -> KeyEvidence | None:
    """What the names suggest, if the values bear it out."""
    if not overlap.n or (by_name == KeyEvidence.RELATED_NAME and max(overlap.of_left, overlap.of_right) < 0.5):
        return None
    if by_name != KeyEvidence.NUMBERS:
        return by_name
    # Both are a bare `id`, and the table's may only number its own rows.
    is_number = overlap.right.values.type == pa.int64()
    is_count = is_number and _spacing(overlap.right) == 1 and len(overlap.right.values) == len(overlap.right.codes)
    if not is_number or (not is_count and overlap.of_right >= 0.8):
        return KeyEvidence.SAME_NAME
    return by_name if overlap.of_left >= 0.5 else None


def _value_evidence(
    overlap: _Overlap, parent: KeyedTable, left: str, table: KeyedTable, right: str
) -> KeyEvidence | None:
    kind, n = overlap.right.values.type, overlap.n
    if n < 3 or (kind != overlap.left.values.type and n < 20):
        return None
    if pa.types.is_timestamp(kind):
        is_calendar = overlap.of_left >= 0.5 or (right == table.names[0] and overlap.of_right >= 0.3)
        return KeyEvidence.TEXT if is_calendar else None
    if kind == overlap.left.values.type == pa.int64():
        return KeyEvidence.NUMBERS if _are_one_numbering(overlap, parent, left, table, right) else None
    if table.is_unique(right):
        is_distinctive = n >= 8 or pc.mean(pc.utf8_length(overlap.right.values.cast(pa.string()))).as_py() > 3
        return KeyEvidence.TEXT if is_distinctive and max(overlap.of_left, overlap.of_right) >= 0.5 else None
    return KeyEvidence.TEXT if n >= 10 and overlap.of_right >= 0.5 and overlap.of_left >= 0.2 else None


def _are_one_numbering(overlap: _Overlap, parent: KeyedTable, left: str, table: KeyedTable, right: str) -> bool:
    """Whether whole numbers agree beyond chance: scattered or large ones mostly, and a plain count nearly exactly."""
    if overlap.n < 10 or overlap.of_left < 0.5 or subject(right) in _ROW_WORDS:
        return False
    is_scattered = min(_spacing(overlap.left), _spacing(overlap.right)) >= 3
    if is_scattered or (pc.min(overlap.right.values).as_py() >= 10_000 and overlap.of_right >= 0.5):
        return True
    is_row_id = parent.is_unique(left)
    if overlap.n < 20 or (is_row_id and not (is_key_name(left) and is_key_name(right))):
        return False
    if is_row_id and not table.is_unique(right):
        return overlap.of_right >= 0.95 and (overlap.is_equal or not subject(left))
    return overlap.is_equal and (table.is_unique(right) or (is_key_name(left) and overlap.n >= 100))


def _spacing(key: KeyColumn) -> float:
    """The usual step between neighbouring values, in units of their common divisor."""
    steps = np.diff(np.sort(key.values.to_numpy()))
    return float(np.quantile(steps, 0.6) / np.gcd.reduce(steps)) if len(steps) else 0.0
