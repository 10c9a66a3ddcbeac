"""Free text as TF-IDF, and as what a linear model reads from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stacker.core import Table, Target, Transform
from stacker.features.importance import signals
from stacker.features.pipeline import Chain
from stacker.features.selecting import as_names
from stacker.features.terms import terms_of
from stacker.features.transformer import with_sparse
from stacker.folds import inner_pairs


@dataclass(frozen=True)
class _Vocabulary:
    """A column's commonest terms among the fit rows, with their inverse document frequencies."""

    name: str
    digests: np.ndarray
    rarities: np.ndarray

    @classmethod
    def fit(cls, table: Table, name: str, most: int) -> "_Vocabulary":
        terms = terms_of(table, name)
        uses, digests = np.bincount(terms.tallies.indices), terms.digests.to_numpy()
        kept = np.flatnonzero(uses >= min(2, uses.max()))
        kept = kept[np.lexsort([digests[kept], -uses[kept]])[:most]]
        return cls(name, digests[kept], (1 + np.log((1 + len(table)) / (1 + uses[kept]))).astype(np.float32))

    def __call__(self, table: Table) -> Any:
        """CSR, with rows of length one or zero."""
        from scipy import sparse

        terms = terms_of(table, self.name)
        places = terms.digests.get_indexer(self.digests)
        found, shape = np.flatnonzero(places >= 0), (len(terms.digests), len(places))
        block = terms.tallies @ sparse.csr_matrix((self.rarities[found], (places[found], found)), shape=shape)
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


def _vocabularies(table: Table, columns: str | Sequence[str] | None, most: int) -> list[_Vocabulary]:
    names = [column.name for column in table.columns if column.kind == "text"] if columns is None else as_names(columns)
    return [_Vocabulary.fit(table, name, most) for name in names]


@dataclass(frozen=True)
class Tfidf:
    """Words and word pairs of `columns`, or of every free-text column, as a sparse block of `most` terms.

    With `components` they become that many dense columns, for models that take no sparse input.
    """

    columns: str | Sequence[str] | None = None
    most: int = 20_000
    components: int | None = None

    def fit_step(self, table: Table, target: Target, seed: int) -> tuple[Table, Transform]:
        from sklearn.utils.extmath import randomized_svd

        readings = []
        for vocabulary in _vocabularies(table, self.columns, self.most):
            block, axes = vocabulary(table), None
            if self.components:
                axes = randomized_svd(block, min(self.components, *block.shape), n_iter=2, random_state=seed)[2].T
            readings.append(_FittedTextScore(vocabulary, axes, kind="topic"))
            table = readings[-1].add(table, block)
        return table, Chain(tuple(readings))


@dataclass(frozen=True)
class TextScore:
    """What ridge regression with the penalty `alpha` predicts from each column's TF-IDF, as dense columns.

    Fit rows get theirs from other inner folds (other groups; earlier times). The rest is as for `Tfidf`.
    """

    columns: str | Sequence[str] | None = None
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

        readings = []
        for vocabulary in _vocabularies(table, self.columns, self.most):
            block, own = vocabulary(table), np.full(outputs.shape, np.nan)
            for fit, valid in pairs:
                axes, intercepts = solve(block, fit)
                own[valid] = block[valid] @ axes + intercepts
            readings.append(_FittedTextScore(vocabulary, *solve(block, np.arange(len(table))), kind="score"))
            table = readings[-1].append(table, own)
        return table, Chain(tuple(readings))
