"""The n-grams of a text column. A row's terms depend on that row alone, so all folds share one count."""

import weakref
from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from stacker.core import Memo, StackerError, Table, suggest
from stacker.core.table import frame_behind
from stacker.data.arrow_columns import as_text, distinct, from_series
from stacker.features.step import Columns, as_names

DEFAULT_ORDERS = {"words": 2, "tokens": 2, "chars": 5, "lower_chars": 5}
# The most n-grams of a column that are counted at once and kept. Each takes up to 8 bytes, and 20 while counting.
MAX_NGRAMS = 80_000_000
CHARS_PER_WORD = 5
_MAX_ORDER = 8
# A mark of punctuation, a symbol, or a letter of a script that puts no spaces between its words.
_OWN_TOKEN = r"([^\pL\pM\pN\pZ_\s]|[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}])"
_START, _END = "\x02", "\x03"


@dataclass(frozen=True)
class Terms:
    """A column's n-grams, shortest first.

    counts : CSR, rows x terms
    digests : the terms' hashes
    ends : where the terms of each length end
    contexts, suffixes : each term without its last symbol, and without its first, by position in the order below
    """

    counts: Any
    digests: pd.Index
    ends: np.ndarray
    contexts: np.ndarray
    suffixes: np.ndarray

    @property
    def n_bytes(self) -> int:
        return 8 * self.counts.nnz + 32 * len(self.digests)


@dataclass(frozen=True)
class TermCounter:
    """Counts the runs of up to `order` symbols in the first `max_chars` characters of each text."""

    terms: str = "words"
    order: int = 2
    max_chars: int | None = None

    @classmethod
    def of(cls, terms: str, order: int | None = None, max_chars: int | None = None) -> "TermCounter":
        """From the user's parameters."""
        if terms not in DEFAULT_ORDERS:
            raise StackerError(f"There are no terms called {terms!r}. {suggest(terms, DEFAULT_ORDERS)}")
        if order is not None and order not in range(1, _MAX_ORDER + 1):
            raise StackerError(f"order must be a whole number from 1 to {_MAX_ORDER}, not {order!r}.")
        if max_chars is not None and not (isinstance(max_chars, Integral) and max_chars > 0):
            raise StackerError(f"max_chars must be a whole number above 0, not {max_chars!r}.")
        return cls(terms, int(order or DEFAULT_ORDERS[terms]), max_chars)

    @property
    def ngrams_per_char(self) -> float:
        return self.order / (1 if self.terms.endswith("chars") else CHARS_PER_WORD)

    def __call__(self, table: Table, name: str) -> Terms:
        """The terms of the table's rows, from the count of its whole frame unless that is too large to keep."""
        memo, column, rows = source_of(table, name)
        if rows is not None and memo.get(("size", self), lambda: self._n_ngrams(column), lambda _: 1) > MAX_NGRAMS:
            return self.count(column.take(rows))
        whole = memo.get(self, lambda: self.count(column), lambda terms: terms.n_bytes)
        return whole if rows is None else replace(whole, counts=whole.counts[rows])

    def _n_ngrams(self, column: pd.Series) -> float:
        return self.ngrams_per_char * pc.sum(pc.utf8_length(texts_of(column, self.max_chars)), min_count=0).as_py()

    def count(self, column: pd.Series) -> Terms:
        from scipy import sparse

        texts, positions = distinct(texts_of(column, self.max_chars))
        blocks, digests, contexts, suffixes = zip(*self._orders(*self._symbols(texts), len(texts)), strict=True)
        counts = sparse.hstack(blocks, format="csr")
        counts = counts if len(texts) == len(column) else counts[positions.to_numpy()]
        ends = np.cumsum([len(each) for each in digests])
        return Terms(
            counts, pd.Index(np.concatenate(digests)), ends, np.concatenate(contexts), np.concatenate(suffixes)
        )

    def _symbols(self, texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        """The hashes of all symbols in a row, and the text that each is in.

        Among "words", an empty text and punctuation at either end count as the empty word. Other terms have a symbol
        for a text's start, and one for its end.
        """
        texts = pc.utf8_normalize(texts, "NFKD")
        texts = pc.utf8_lower(texts) if self.terms in ("words", "lower_chars") else texts
        if self.terms.endswith("chars"):
            joined = "".join(_START + text + _END for text in texts.to_pylist())
            owners = np.repeat(np.arange(len(texts), dtype=np.int32), pc.utf8_length(texts).to_numpy() + 2)
            return pd.util.hash_array(np.frombuffer(joined.encode("utf-32-le"), np.uint32)), owners
        if self.terms == "words":
            split = pc.split_pattern_regex(texts, r"[^\pL\pM\pN_]+")
        else:
            spaced = pc.replace_substring_regex(texts, _OWN_TOKEN, r" \1 ")
            split = pc.utf8_split_whitespace(pc.binary_join_element_wise(_START, spaced, _END, " "))
        words, places = distinct(pc.list_flatten(split))
        hashes = pd.util.hash_array(words.to_numpy(zero_copy_only=False), categorize=False)
        return hashes[places.to_numpy()], pc.list_parent_indices(split).to_numpy()

    def _orders(self, symbols: np.ndarray, owners: np.ndarray, n_texts: int) -> Iterator[tuple[Any, ...]]:
        """The counts, digests, contexts and suffixes of the terms of each length, from one symbol up."""
        from scipy import sparse

        # By the position of its first symbol: each run's hash, and the place of the run that is one symbol shorter.
        hashes, shorter = symbols, np.zeros(len(symbols) + 1, np.int32)
        for extra in range(self.order):
            hashes = hashes[:-1] * np.uint64(1_000_003) + symbols[extra:] if extra else hashes
            starts = np.flatnonzero(owners[: len(hashes)] == owners[extra:])
            places, digests = pd.factorize(self._digests(hashes[starts], extra), sort=True)
            row_ends = np.searchsorted(owners[starts], np.arange(n_texts + 1))
            counts = sparse.csr_matrix((np.ones(len(places), np.float32), places, row_ends), (n_texts, len(digests)))
            contexts, suffixes = np.empty((2, len(digests)), np.int32)
            contexts[places], suffixes[places] = shorter[starts], shorter[starts + 1]
            shorter[starts] = places
            counts.sum_duplicates()
            yield counts, digests, contexts, suffixes

    def _digests(self, hashes: np.ndarray, extra: int) -> np.ndarray:
        """Hashes as models store them: in 32 bits, of which three hold the length. Stored "words" have all 64."""
        return hashes if self.terms == "words" else (hashes >> np.uint64(35)).astype(np.uint32) | np.uint32(extra << 29)


def text_columns(table: Table, columns: Columns | None) -> list[str]:
    """The named columns, or else those of free text."""
    return [column.name for column in table.columns if column.kind == "text"] if columns is None else as_names(columns)


def texts_of(column: pd.Series, max_chars: int | None = None) -> pa.Array:
    """A column as strings that are never null, with the same line breaks whichever system wrote them."""
    texts = pc.replace_substring(as_text(from_series(column)).fill_null(""), "\r\n", "\n")
    return texts if max_chars is None else pc.utf8_slice_codeunits(texts, 0, max_chars)


# By the id of a frame that is still alive.
_MEMOS: dict[int, Memo] = {}


def source_of(table: Table, name: str) -> tuple[Memo, pd.Series, np.ndarray | None]:
    """A memo that lives as long as the table's whole frame, that frame's column, and the table's rows in it."""
    table.position(name)
    if (original := table.original) is None or name not in original:
        return Memo(), table.frame[name], None
    if id(original := frame_behind(original)) not in _MEMOS:
        _MEMOS.setdefault(id(original), Memo.of(15 * MAX_NGRAMS, 1))
        weakref.finalize(original, _MEMOS.pop, id(original), None)
    return _MEMOS[id(original)].under(name), original[name], table.rows
