"""Free text as TF-IDF."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from stacker.core import Table, Target, Transform
from stacker.features.columns import as_names
from stacker.features.transformer import with_sparse


def _texts(table: Table, name: str) -> tuple[np.ndarray, list[str]]:
    """Each row's position among the column's distinct texts, and those texts."""
    codes, distinct = pd.factorize(table.select([name]).frame[name].astype(object).fillna(""))
    return codes, [str(text) for text in distinct]


@dataclass(frozen=True)
class _Vectors:
    fitted: dict[str, Any]

    def __call__(self, table: Table) -> Table:
        for name, vectorizer in self.fitted.items():
            codes, texts = _texts(table, name)
            table = _add(table, name, vectorizer.transform(texts)[codes])
        return table


def _add(table: Table, name: str, block: Any) -> Table:
    if isinstance(block, np.ndarray):
        return table.append(block, [f"topic{k}({name})" for k in range(block.shape[1])])
    return with_sparse(table, block)


@dataclass(frozen=True)
class Tfidf:
    """Words and word pairs of `columns`, or of every free-text column, as a sparse block of `most` terms.

    With `components` they become that many dense columns, for models that take no sparse input.
    """

    columns: str | Sequence[str] | None = None
    most: int = 20_000
    components: int | None = None

    def fit_step(self, table: Table, target: Target, seed: int) -> tuple[Table, Transform]:
        from sklearn.decomposition import TruncatedSVD
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.pipeline import make_pipeline

        names = [c.name for c in table.columns if c.kind == "text"] if self.columns is None else as_names(self.columns)
        fitted = {}
        for name in names:
            codes, texts = _texts(table, name)
            words = TfidfVectorizer(
                ngram_range=(1, 2), token_pattern=r"\w+|^", max_features=self.most, sublinear_tf=True, dtype=np.float32
            )
            block, fitted[name] = words.fit_transform(texts), words
            if self.components and block.shape[1] > 1:
                topics = TruncatedSVD(min(self.components, block.shape[1]), n_iter=2, random_state=seed)
                block, fitted[name] = topics.fit_transform(block), make_pipeline(words, topics)
            table = _add(table, name, block[codes])
        return table, _Vectors(fitted)
