"""Free text as TF-IDF, and as the scores that a model of its terms gives it."""

from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

import numpy as np

from stacker.core import StackerError, Table, Target, Transform, suggest
from stacker.features import term_weights
from stacker.features.importance import signals
from stacker.features.pipeline import Chain
from stacker.features.step import Columns, Step
from stacker.features.terms import TermCounter, text_columns
from stacker.features.transformer import with_sparse
from stacker.folds import inner_pairs

DEFAULT_ALPHAS = {"ridge": 2.0, "nb_ridge": 2.0, "naive_bayes": 0.03, "language_model": 5.0}


@dataclass(frozen=True)
class _Vocabulary:
    """A column's commonest terms among the train rows.

    rarities : their inverse document frequencies; `None` for a model that reads plain counts
    unknown_rarity : that of any other term. It counts in a row's length, so that new rows are scaled like train's.
    """

    name: str
    digests: np.ndarray
    rarities: np.ndarray | None
    counter: TermCounter = TermCounter()  # noqa: RUF009
    unknown_rarity: float = 0.0

    @classmethod
    def fit(cls, table: Table, name: str, counter: TermCounter, max_terms: int, method: str = "ridge") -> "_Vocabulary":
        """Ridge takes the terms that two or more rows hold. The methods that count gain from the others too."""
        terms, is_ridge = counter(table, name), method.endswith("ridge")
        uses = np.bincount(terms.counts.indices)
        kept = np.flatnonzero(uses >= min(1 + is_ridge, uses.max()))
        if len(kept) > max_terms:
            kept = np.sort(kept[np.argsort(-uses[kept], kind="stable")[:max_terms]])
        rarities = (1 + np.log((1 + len(table)) / (1 + uses[kept]))).astype(np.float32)
        unknown, digests = 0.0 if is_ridge else float(rarities.max()), terms.digests.to_numpy()[kept]
        return cls(name, digests, None if method == "language_model" else rarities, counter, unknown)

    def __call__(self, table: Table) -> Any:
        """The column as CSR: TF-IDF with rows of length at most one, or else counts over the root of their sum."""
        from scipy import sparse

        terms = self.counter(table, self.name)
        places = terms.digests.get_indexer(self.digests)
        found = np.flatnonzero(places >= 0).astype(np.int32)
        known = terms.counts[:, places[found]]
        block = sparse.csr_matrix((known.data, found[known.indices], known.indptr), (len(table), len(places)))
        block.sort_indices()
        if self.rarities is None:
            squares = _row_sums(terms.counts.data, terms.counts)
        else:
            frequencies, unknown = 1 + np.log(block.data), 0.0
            if self.unknown_rarity:
                unknown = _row_sums((1 + np.log(terms.counts.data)) ** 2, terms.counts) - _row_sums(
                    frequencies**2, block
                )
            block.data = frequencies * self.rarities[block.indices]
            squares = _row_sums(block.data**2, block) + self.unknown_rarity**2 * unknown
        block.data /= np.repeat(np.sqrt(squares.clip(0), dtype=np.float32), np.diff(block.indptr))
        return block


def _row_sums(values: np.ndarray, block: Any) -> np.ndarray:
    """The sums by row of values that stand for a CSR block's own."""
    return type(block)((values, block.indices, block.indptr), block.shape) @ np.ones(block.shape[1], np.float32)


@dataclass(frozen=True)
class TextMethod:
    """How texts are scored: the terms that are read, and the method that weighs them."""

    name: str
    counter: TermCounter
    max_terms: int
    alpha: float

    @classmethod
    def of(cls, name: str, counter: TermCounter, most: int, alpha: float | None) -> "TextMethod":
        """From the user's parameters."""
        if name not in DEFAULT_ALPHAS:
            raise StackerError(f"There is no method {name!r}. {suggest(name, DEFAULT_ALPHAS)}")
        if not (isinstance(most, Integral) and most > 0):
            raise StackerError(f"most must be a whole number above 0, not {most!r}.")
        if alpha is not None and not (isinstance(alpha, Real) and 0 <= float(alpha) < np.inf):
            raise StackerError(f"alpha must be a number from 0 up, not {alpha!r}.")
        return cls(name, counter, most, DEFAULT_ALPHAS[name] if alpha is None else max(alpha, 1e-6))

    @property
    def is_ridge(self) -> bool:
        return self.name.endswith("ridge")

    def vocabulary(self, table: Table, name: str) -> _Vocabulary:
        return _Vocabulary.fit(table, name, self.counter, self.max_terms, self.name)

    def fit(
        self, vocabularies: list[_Vocabulary], block: Any, table: Table, target: Target, outputs: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | float]:
        """The weights and intercepts for the table's `block`, which starts with these vocabularies' terms.

        Ridge is fitted to `outputs`, and takes any further features. The other methods take one vocabulary alone.
        """
        if self.name == "naive_bayes":
            return term_weights.naive_bayes(block, target, self.alpha), 0.0
        if self.name == "language_model":
            terms = self.counter(table, vocabularies[0].name)
            weights = term_weights.language_model(terms, target, self.alpha)
            # A term that these rows lack may be absent from their count, and has no weight.
            places = terms.digests.get_indexer(vocabularies[0].digests)
            return weights[places] * (places >= 0)[:, None], 0.0
        problem = block, outputs, target.relative_weight + 1e-9, self.alpha
        if self.name == "ridge" or not (n_terms := sum(len(vocabulary.digests) for vocabulary in vocabularies)):
            return term_weights.ridge(*problem)
        scales = np.ones((block.shape[1], outputs.shape[1]), np.float32)
        scales[:n_terms] = term_weights.log_count_ratios(block[:, :n_terms], target)
        return term_weights.ridge(*problem, scales)


@dataclass(frozen=True)
class _FittedTextScore:
    """One column's TF-IDF as a sparse block, or projected on `axes` as columns that are called `kind`."""

    vocabulary: _Vocabulary
    axes: np.ndarray | None = None
    intercepts: np.ndarray | float = 0.0
    kind: str = ""
    # The axes are stored as float16 in these units.
    units: np.ndarray | float = 1.0

    def __call__(self, table: Table) -> Table:
        return self.add(table, self.vocabulary(table))

    def add(self, table: Table, block: Any) -> Table:
        if self.axes is None:
            return with_sparse(table, block)
        return self.append(table, projected(block, self.axes) * self.units + self.intercepts)

    def append(self, table: Table, values: np.ndarray) -> Table:
        return table.append(values, [f"{self.kind}{k}({self.vocabulary.name})" for k in range(values.shape[1])])


def compact(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weights as float16, which stores in less than half the space, and the units of each of their columns."""
    units = np.abs(weights).max(axis=0, initial=0).astype(np.float64) / 100 + 1e-300
    return (weights / units).astype(np.float16), units


def projected(block: Any, weights: np.ndarray) -> np.ndarray:
    """A CSR block times weights, which may be compact."""
    return block @ weights.astype(np.promote_types(weights.dtype, np.float32), copy=False)


@dataclass(frozen=True)
class Tfidf(Step):
    """Add the TF-IDF of the terms that two or more train rows hold.

    Parameters
    ----------
    columns : str or list of str, optional
        The columns to read; by default every free-text column.
    most : int, default 20000
        The maximum number of terms for each column.
    components : int, optional
        Reduce the terms to this many dense columns, for models that take no sparse input.
    terms, order, max_chars
        As for `models.Ngrams`. The default is lower-case words and word pairs.
    """

    columns: Columns | None = None
    most: int = 20_000
    components: int | None = None
    terms: str = field(default="words", kw_only=True)
    order: int | None = field(default=None, kw_only=True)
    max_chars: int | None = field(default=None, kw_only=True)

    def fit_step(self, table: Table, target: Target, seed: int) -> tuple[Table, Transform]:
        from sklearn.utils.extmath import randomized_svd

        counter, fitted = TermCounter.of(self.terms, self.order, self.max_chars), []
        for vocabulary in [_Vocabulary.fit(table, n, counter, self.most) for n in text_columns(table, self.columns)]:
            block, step = vocabulary(table), _FittedTextScore(vocabulary)
            if self.components:
                topics = randomized_svd(block, min(self.components, *block.shape), n_iter=2, random_state=seed)[2]
                axes, units = compact(topics.T)
                step = _FittedTextScore(vocabulary, axes, kind="topic", units=units)
            fitted.append(step)
            table = step.add(table, block)
        return table, Chain(tuple(fitted))


@dataclass(frozen=True)
class TextScore(Step):
    """Add the scores that a model of its terms gives each text, so that any model can use the text.

    Train rows are scored from other inner folds, which hold other groups or earlier times if the folds do.

    Parameters
    ----------
    columns : str or list of str, optional
        The columns to read; by default every free-text column.
    most : int, default 50000
        The maximum number of terms for each column.
    alpha, method, terms, order, max_chars
        As for `models.Ngrams`. The default is ridge regression with a penalty of 2, on lower-case words and word pairs.
    """

    columns: Columns | None = None
    most: int = 50_000
    alpha: float | None = None
    method: str = field(default="ridge", kw_only=True)
    terms: str = field(default="words", kw_only=True)
    order: int | None = field(default=None, kw_only=True)
    max_chars: int | None = field(default=None, kw_only=True)

    def fit_step(self, table: Table, target: Target, seed: int) -> tuple[Table, Transform]:
        counter = TermCounter.of(self.terms, self.order, self.max_chars)
        method, pairs = TextMethod.of(self.method, counter, self.most, self.alpha), inner_pairs(table, 5, seed)
        outputs = signals(target) if self.method == "ridge" else target.matrix
        kind, fitted = "score" if self.method == "ridge" else self.method, []
        for vocabulary in [method.vocabulary(table, name) for name in text_columns(table, self.columns)]:
            block, oof = vocabulary(table), np.full(outputs.shape, np.nan)
            for train, valid in pairs:
                rows = block[train], table.take(train), target.take(train), outputs[train]
                weights, intercepts = method.fit([vocabulary], *rows)
                oof[valid] = block[valid] @ weights + intercepts
            weights, intercepts = method.fit([vocabulary], block, table, target, outputs)
            axes, units = compact(weights)
            fitted.append(_FittedTextScore(vocabulary, axes, intercepts, kind, units))
            table = fitted[-1].append(table, oof)
        return table, Chain(tuple(fitted))
