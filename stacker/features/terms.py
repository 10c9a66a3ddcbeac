"""The words and word pairs of a column. A row's terms depend on that row alone, so all folds share one count."""

import weakref
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from stacker.core import Table
from stacker.data.arrow_columns import as_text, distinct, from_series


@dataclass(frozen=True)
class Terms:
    """A column's term frequencies: CSR, rows x terms, one plus the log count. `digests` are the terms' hashes."""

    frequencies: Any
    digests: pd.Index


# By the id of a frame that is still alive, and a column's name.
_COUNTED: dict[tuple[int, str], Terms] = {}


def terms_of(table: Table, name: str) -> Terms:
    """Count the terms of a column, or take the table's rows from the count of its whole frame."""
    table.position(name)
    if (original := table.original) is None or name not in original:
        return _count(table.frame[name])
    if (key := (id(original), name)) not in _COUNTED:
        _COUNTED[key] = _count(original[name])
        weakref.finalize(original, _COUNTED.pop, key, None)
    whole = _COUNTED[key]
    return whole if table.rows is None else Terms(whole.frequencies[table.rows], whole.digests)


def _count(column: pd.Series) -> Terms:
    """Count words and word pairs. An empty text, and punctuation at either end, count as the empty word."""
    from scipy import sparse

    texts, positions = distinct(as_text(from_series(column)).fill_null(""))
    split = pc.split_pattern_regex(pc.utf8_lower(pc.utf8_normalize(texts, "NFKD")), r"[^\pL\pM\pN_]+")
    (words, places), owners = distinct(pc.list_flatten(split)), pc.list_parent_indices(split).to_numpy()
    singles = pd.util.hash_array(words.to_numpy(zero_copy_only=False), categorize=False)[places.to_numpy()]
    paired = np.flatnonzero(owners[:-1] == owners[1:])
    codes, digests = pd.factorize(np.r_[singles, singles[paired] * np.uint64(1_000_003) + singles[paired + 1]])
    where = np.r_[owners, owners[paired]], codes
    frequencies = sparse.csr_matrix((np.ones(len(codes), np.float32), where), shape=(len(texts), len(digests)))
    frequencies.data = 1 + np.log(frequencies.data)
    return Terms(frequencies[positions.to_numpy()], pd.Index(digests))
