"""How a text is written, as a few counts."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from stacker.core import Table
from stacker.features.selecting import Stateless
from stacker.features.step import Columns
from stacker.features.terms import source_of, text_columns, texts_of

_MAX_CHARS = 3000
# What is counted for each word of a text.
_PATTERNS = {
    "long_words": r"\pL{7,}",
    "capitals": r"\p{Lu}",
    "shouts": r"\p{Lu}{3,}",
    "numbers": r"\pN+",
    "sentences": r"[.!?。]+(\s|$)",
    "commas": ",",
    "colons": "[:;]",
    "questions": r"\?",
    "exclamations": "!",
    "quotes": r'["\p{Pi}\p{Pf}]',
    "brackets": r"[\p{Ps}\p{Pd}]",
    "symbols": r"\pS",
    "tags": r"[#@]\pL",
    "links": "https?://",
    "lines": r"\n+",
}


@dataclass(frozen=True)
class TextStyle(Stateless):
    """Add each text's number of words, and its characters, capitals, marks, links and so on for each word.

    Only a text's first 3,000 characters are read.

    Parameters
    ----------
    columns : str or list of str, optional
        The columns to read; by default every free-text column.
    """

    columns: Columns | None = None

    def __call__(self, table: Table) -> Table:
        for name in text_columns(table, self.columns):
            table = table.append(_style_of(table, name), [f"{kind}({name})" for kind in ("words", "chars", *_PATTERNS)])
        return table


def _style_of(table: Table, name: str) -> np.ndarray:
    memo, column, rows = source_of(table, name)
    whole = memo.get("style", lambda: _style(column), lambda counts: counts.nbytes)
    return whole if rows is None else whole[rows]


def _style(column: pd.Series) -> np.ndarray:
    texts = pc.utf8_normalize(texts_of(column, _MAX_CHARS), "NFKD")
    lengths = np.asarray(pc.utf8_length(texts))
    words = np.asarray(pc.list_value_length(pc.utf8_split_whitespace(texts))) * (lengths > 0)
    counts = [lengths, *(np.asarray(pc.count_substring_regex(texts, pattern)) for pattern in _PATTERNS.values())]
    return np.column_stack([words, np.transpose(counts) / words.clip(1)[:, None]])
