"""Linear models and naive Bayes on the n-grams of free text."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from stacker.core import Context, Predictor, StackerError, Table, Target, Task
from stacker.core.protocols import Library
from stacker.features.scaling import Scaler, deviation
from stacker.features.terms import TermCounter, text_columns
from stacker.features.text import TextMethod, compact, projected
from stacker.folds import inner_pairs
from stacker.models.learner import Learner
from stacker.models.linear import calibrated, fit_calibration, linear_design

# Inner folds are scored until this many rows can calibrate the scores.
_CALIBRATION_ROWS = 1000
# The scale of the other columns, beside a text's TF-IDF of length one.
_OTHER_COLUMNS = 0.3
_KNOTS = 6
# Tried in turn, until one does no better than the last.
_PENALTIES = (10.0, 2.5, 0.6)


class Ngrams(Learner):
    """A model of the n-grams of free text. Its scores are calibrated, by text length, on held-out train rows.

    Parameters
    ----------
    method : {"ridge", "nb_ridge", "naive_bayes", "language_model"}, default "ridge"
        Ridge regression on TF-IDF, plain or with each term scaled by its naive Bayes ratio; multinomial naive Bayes
        on TF-IDF; or a Kneser-Ney language model of each class. Both kinds of ridge take the other columns too. To the
        other methods, the classes of a numeric target are its lower and its upper half.
    terms : {"tokens", "words", "chars", "lower_chars"}, default "tokens"
        What the n-grams are made of: words as written and marks of punctuation; lower-case words; or characters.
    order : int, optional
        The longest n-gram, up to 8. By default 2 words or tokens, or 5 characters.
    alpha : float, optional
        The ridge penalty, by default chosen on the held-out train rows; or the smoothing of naive Bayes (default 0.03)
        or of the language model (5).
    most : int, default 500000
        The maximum number of terms for each column. The commonest are kept.
    max_chars : int, optional
        Read only this many characters of each text.
    columns : str or list of str, optional
        The columns to read as text; by default every free-text column.
    """

    defaults: ClassVar[dict[str, Any]] = {
        "method": "ridge",
        "terms": "tokens",
        "order": None,
        "alpha": None,
        "most": 500_000,
        "max_chars": None,
        "columns": None,
    }
    libraries = (Library("scipy.optimize"),)
    search_space: ClassVar[dict[str, Any]] = {"alpha": (0.01, 30.0, "log"), "terms": ["tokens", "words", "chars"]}
    fits_means = True

    def fit_one(self, table: Table, target: Target, context: Context) -> Predictor:
        params, names = self.params, text_columns(table, self.params["columns"])
        counter = TermCounter.of(params["terms"], params["order"], params["max_chars"])
        method = TextMethod.of(params["method"], counter, params["most"], params["alpha"])
        vocabularies = [method.vocabulary(table, name) for name in names]
        if method.is_ridge:
            scorers = [_TermScorer(vocabularies, _scaler_beside(names, table))]
        elif not (scorers := [_TermScorer([vocabulary]) for vocabulary in vocabularies]):
            raise StackerError(f"There is no free text for {method.name} to read. Name the columns with columns=.")
        blocks = [scorer.features(table) for scorer in scorers]
        outputs = (target.matrix - target.mean) / (deviation(target.values) if target.task.is_regression else 1)
        data, best = _TextRows(scorers, blocks, table, target, outputs), None
        for alpha in _PENALTIES if method.is_ridge and params["alpha"] is None else [method.alpha]:
            calibration = _Calibration.fit(*data.held_out_scores(replace(method, alpha=alpha), context.seed))
            if best and calibration.loss >= best[0].loss:
                break
            best = calibration, alpha
        assert best
        return NgramsPredictor(data.fit(replace(method, alpha=best[1])), best[0])


def _scaler_beside(texts: list[str], table: Table) -> Scaler:
    """A scaler without the categories cut from these texts, such as a first word, which only repeat their terms."""
    scaler = Scaler.fit(table, max_levels=20_000, min_rows=2)
    kept = {i: levels for i, levels in scaler.indicators.items() if table.columns[i].source not in texts}
    return replace(scaler, indicators=kept)


@dataclass(frozen=True)
class _TermScorer:
    """A linear function of some columns' terms and, given a scaler, of the other columns.

    weights : compact, in `units`
    typical_size : the mean number of features that a train row has
    """

    vocabularies: list[Any]
    scaler: Scaler | None = None
    weights: Any = None
    units: Any = None
    intercepts: np.ndarray | float = 0.0
    typical_size: float = 1.0

    def features(self, table: Table) -> Any:
        from scipy import sparse

        blocks = [vocabulary(table) for vocabulary in self.vocabularies]
        if self.scaler:
            blocks += [_OTHER_COLUMNS * sparse.csr_matrix(part) for part in linear_design(self.scaler, _KNOTS, table)]
        return blocks[0] if len(blocks) == 1 else sparse.hstack(blocks, format="csr", dtype=np.float32)

    def fit(self, method: TextMethod, block: Any, table: Table, target: Target, outputs: np.ndarray) -> "_TermScorer":
        weights, intercepts = method.fit(self.vocabularies, block, table, target, outputs)
        return _TermScorer(self.vocabularies, self.scaler, *compact(weights), intercepts, 1 + block.nnz / len(table))

    def scores(self, block: Any) -> np.ndarray:
        """`(n_rows, n_outputs, 2)`: the scores, and those times a measure of the text's length from -0.5 to 0.5."""
        scores, sizes = projected(block, self.weights) * self.units + self.intercepts, np.diff(block.indptr)[:, None]
        return np.stack([scores, scores * (sizes / (sizes + self.typical_size) - 0.5)], axis=2)


@dataclass(frozen=True)
class _TextRows:
    """Train rows, with each scorer's features of them. `outputs` are what ridge fits: the target, standardised."""

    scorers: list[_TermScorer]
    blocks: list[Any]
    table: Table
    target: Target
    outputs: np.ndarray

    def take(self, rows: np.ndarray) -> "_TextRows":
        blocks = [block[rows] for block in self.blocks]
        return _TextRows(self.scorers, blocks, self.table.take(rows), self.target.take(rows), self.outputs[rows])

    def fit(self, method: TextMethod) -> list[_TermScorer]:
        pairs = zip(self.scorers, self.blocks, strict=True)
        return [scorer.fit(method, block, self.table, self.target, self.outputs) for scorer, block in pairs]

    def held_out_scores(self, method: TextMethod, seed: int) -> tuple[np.ndarray, Target]:
        """Some rows' scores from fits on other rows, and their targets. Under time folds they are the latest."""
        rows, scores = [], []
        for train, valid in reversed(inner_pairs(self.table, 5, seed) or [(np.arange(len(self.table)),) * 2]):
            pairs = zip(self.take(train).fit(method), self.blocks, strict=True)
            rows.append(valid)
            scores.append(np.dstack([scorer.scores(block[valid]) for scorer, block in pairs]))
            if sum(map(len, rows)) >= _CALIBRATION_ROWS:
                break
        return np.concatenate(scores), self.target.take(np.concatenate(rows))


@dataclass(frozen=True)
class _Calibration:
    """Turns scores into predictions.

    values : from `fit_calibration`, for the scores over `scales`, and a numeric target less `centre` over `spread`
    loss : on the rows that it was fitted to
    """

    task: Task
    values: np.ndarray
    scales: np.ndarray
    centre: np.ndarray | float
    spread: np.ndarray | float
    loss: float

    @classmethod
    def fit(cls, scores: np.ndarray, target: Target) -> "_Calibration":
        centre, spread = (target.mean, deviation(target.values)) if target.task.is_regression else (0.0, 1.0)
        # A score and its product with the length share their scale.
        scales = np.repeat(scores[:, :, ::2].std(axis=0).mean(axis=0), 2) + 1e-6
        scores, target = scores / scales, replace(target, values=(target.values - centre) / spread)
        values = fit_calibration(scores, target)
        return cls(target.task, values, scales, centre, spread, target.loss(calibrated(scores, values, target.task)))

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return calibrated(scores / self.scales, self.values, self.task) * self.spread + self.centre


@dataclass(frozen=True)
class NgramsPredictor:
    """A fitted `Ngrams`."""

    scorers: list[_TermScorer]
    calibration: _Calibration

    def predict(self, table: Table) -> np.ndarray:
        return self.calibration(np.dstack([scorer.scores(scorer.features(table)) for scorer in self.scorers]))
