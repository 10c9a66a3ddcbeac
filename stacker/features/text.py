"""Free text as TF-IDF, and as a linear model's predictions from it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stacker.core import Table, Target, Transform
from stacker.features.importance import signals
from stacker.features.pipeline import Chain
from stacker.features.step import Columns, Step, as_names
from stacker.features.terms import terms_of
from stacker.features.transformer import with_sparse
from stacker.folds import inner_pairs


@dataclass(frozen=True)
class _Vocabulary:
    """A column's commonest terms among the train rows, with their inverse document frequencies."""

    name: str
    digests: np.ndarray
    rarities: np.ndarray

    @classmethod
    def fit(cls, table: Table, name: str, max_terms: int) -> "_Vocabulary":
        terms = terms_of(table, name)
        uses, digests = np.bincount(terms.frequencies.indices), terms.digests.to_numpy()
        kept = np.flatnonzero(uses >= min(2, uses.max()))
        kept = kept[np.lexsort([digests[kept], -uses[kept]])[:max_terms]]
        return cls(name, digests[kept], (1 + np.log((1 + len(table)) / (1 + uses[kept]))).astype(np.float32))

    def __call__(self, table: Table) -> Any:
        """The column's TF-IDF as CSR, with rows of length one or zero."""
        from scipy import sparse

        terms = terms_of(table, self.name)
        places = terms.digests.get_indexer(self.digests)
        found, shape = np.flatnonzero(places >= 0), (len(terms.digests), len(places))
        block = terms.frequencies @ sparse.csr_matrix((self.rarities[found], (places[found], found)), shape=shape)
        block.sort_indices()
        rows = np.repeat(np.arange(len(table)), np.diff(block.indptr))
        block.data /= np.sqrt(np.bincount(rows, np.square(block.data)))[rows]
        return block


@dataclass(frozen=True)
class _FittedTextScore:
    """One column's TF-IDF as a sparse block, or projected on `axes` as columns that are called `kind`."""

    vocabulary: _Vocabulary
    axes: np.ndarray | None = None
    intercepts: np.ndarray | float = 0.0
    kind: str = ""

    def __call__(self, table: Table) -> Table:
        return self.add(table, self.vocabulary(table))

    def add(self, table: Table, block: Any) -> Table:
        if self.axes is None:
            return with_sparse(table, block)
        return self.append(table, block @ self.axes + self.intercepts)

    def append(self, table: Table, values: np.ndarray) -> Table:
        return table.append(values, [f"{self.kind}{k}({self.vocabulary.name})" for k in range(values.shape[1])])


def _vocabularies(table: Table, columns: Columns | None, max_terms: int) -> list[_Vocabulary]:
    names = [column.name for column in table.columns if column.kind == "text"] if columns is None else as_names(columns)
    return [_Vocabulary.fit(table, name, max_terms) for name in names]


@dataclass(frozen=True)
class Tfidf(Step):
    """Add the TF-IDF of the words and word pairs that two or more train rows hold.

    Parameters
    ----------
    columns : str or list of str, optional
        The columns to read; by default every free-text column.
    most : int, default 20000
        The maximum number of terms for each column.
    components : int, optional
        Reduce the terms to this many dense columns, for models that take no sparse input.
    """

    columns: Columns | None = None
    most: int = 20_000
    components: int | None = None

    def fit_step(self, table: Table, target: Target, seed: int) -> tuple[Table, Transform]:
        from sklearn.utils.extmath import randomized_svd

        fitted = []
        for vocabulary in _vocabularies(table, self.columns, self.most):
            block, axes = vocabulary(table), None
            if self.components:
                axes = randomized_svd(block, min(self.components, *block.shape), n_iter=2, random_state=seed)[2].T
            fitted.append(_FittedTextScore(vocabulary, axes, kind="topic"))
            table = fitted[-1].add(table, block)
        return table, Chain(tuple(fitted))


@dataclass(frozen=True)
class TextScore(Step):
    """Add what ridge regression predicts from a text's TF-IDF, so that any model can use the text.

    Train rows are predicted from other inner folds, which hold other groups or earlier times if the folds do.

    Parameters
    ----------
    columns : str or list of str, optional
        The columns to read; by default every free-text column.
    most : int, default 50000
        The maximum number of terms for each column.
    alpha : float, default 2.0
        The ridge penalty.
    """

    columns: Columns | None = None
    most: int = 50_000
    alpha: float = 2.0

    def fit_step(self, table: Table, target: Target, seed: int) -> tuple[Table, Transform]:
        from sklearn.linear_model import Ridge

        outputs, weight, pairs = signals(target), target.relative_weight + 1e-9, inner_pairs(table, 5, seed)

        def solve(block: Any, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            # Centred here, since float32 would blur a target that lies far from zero.
            mean = np.average(outputs[rows], axis=0, weights=weight[rows])
            ridge = Ridge(self.alpha, solver="sparse_cg", tol=0.01).fit(block[rows], outputs[rows] - mean, weight[rows])
            return ridge.coef_.reshape(len(mean), -1).T, ridge.intercept_ + mean

        fitted = []
        for vocabulary in _vocabularies(table, self.columns, self.most):
            block, oof = vocabulary(table), np.full(outputs.shape, np.nan)
            for train, valid in pairs:
                axes, intercepts = solve(block, train)
                oof[valid] = block[valid] @ axes + intercepts
            fitted.append(_FittedTextScore(vocabulary, *solve(block, np.arange(len(table))), kind="score"))
            table = fitted[-1].append(table, oof)
        return table, Chain(tuple(fitted))
