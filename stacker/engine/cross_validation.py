"""Cross-validation: fit some of a candidate's folds, and join such results into a candidate."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

import numpy as np

from stacker.core import ALL_ROWS, Context, FitResult, FoldData, Memo, StackerError
from stacker.core.protocols import LazyFolds
from stacker.engine.competition_data import CompetitionData
from stacker.engine.nodes import ModelNode, pack
from stacker.engine.spec import Spec
from stacker.models.learner import checked_predictions, total_importance
from stacker.models.preprocessing import Prepared
from stacker.models.wrappers.wrapper import mean_details
from stacker.store import Outcome, Record, keys

# Each worker keeps this many bytes of features and bins for a competition.
_MEMO_BYTES = 250_000_000
_MEMOS: WeakKeyDictionary[CompetitionData, Memo] = WeakKeyDictionary()


@dataclass
class FoldResults:
    """Some folds' work, in the metric's space. `test` is already weighted by each fold's share."""

    fit: FitResult
    test: np.ndarray
    valid: dict[int, np.ndarray] = field(default_factory=dict)
    models: dict[int, bytes] = field(default_factory=dict)
    seconds: float = 0.0


def _fold_data(data: CompetitionData, spec: Spec, fold: int) -> FoldData:
    train, target = data.train, data.fit_target
    rows = np.arange(len(train)) if fold == ALL_ROWS else data.splits.pairs[fold][0]
    # A row of weight zero would still count in bins, leaf sizes and encodings.
    if target.weight is not None and not len(rows := rows[target.weight[rows] > 0]):
        raise StackerError(f"Every row that fold {fold + 1} trains on has weight 0. Drop those rows from the data.")
    fit = train.take(rows), target.take(rows).normalized()
    if fold == ALL_ROWS:
        return FoldData(*fit, steps=spec.features)
    valid = data.splits.pairs[fold][1]
    ready = FoldData(*fit, train.take(valid), target.take(valid), fold, spec.features)
    if not spec.is_built_in:
        return ready
    memo = _MEMOS.setdefault(data, Memo.of(_MEMO_BYTES, len(data.splits.pairs)))
    return ready.remembering(memo.under(fold, keys.steps_key(spec.features)))


def _share(data: CompetitionData, spec: Spec, fold: int) -> float:
    """The fold's weight in the test prediction."""
    return spec.refit if fold == ALL_ROWS else (1 - spec.refit) / len(data.splits.pairs)


def fit_folds(data: CompetitionData, spec: Spec, folds: Sequence[int], context: Context) -> FoldResults:
    """Fit these folds and predict their validation rows and the test rows. `ALL_ROWS`, if present, comes last."""
    began, pairs = time.time(), data.splits.pairs
    context = replace(context, seed=spec.seed, absolute=data.metric.absolute, data=data)
    result = FoldResults(FitResult([]), np.zeros((len(data.test), data.target.task.n_outputs)))
    if valid_folds := [fold for fold in folds if fold != ALL_ROWS]:
        first = replace(context, n_predicted=len(data.test) * (spec.refit < 1) + len(pairs[0][1]))
        if ALL_ROWS in folds and context.deadline:
            first = replace(first, deadline=began + context.seconds_left * len(valid_folds) / (len(valid_folds) + 1.6))
        result.fit = _fit_into(result, data, spec, valid_folds, first)
    if ALL_ROWS in folds:
        rounds, seed_rounds, learner = result.fit.rounds, result.fit.seed_rounds, spec.layers[-1]
        if rounds:
            ratio = len(data.train) / np.mean([len(rows) for rows, _ in pairs])
            rounds = learner.rounds_for_more_rows(rounds, float(ratio))
            seed_rounds = tuple(learner.rounds_for_more_rows(each, float(ratio)) for each in seed_rounds)
        refit = replace(context, rounds=rounds, seed_rounds=seed_rounds, n_predicted=len(data.test))
        last = _fit_into(result, data, spec, [ALL_ROWS], refit)
        result.fit = replace(result.fit, cut_short=result.fit.cut_short or last.cut_short)
    result.seconds = time.time() - began
    return result


def _fit_into(result: FoldResults, data: CompetitionData, spec: Spec, folds: list[int], context: Context) -> FitResult:
    fold_data = LazyFolds(len(folds), lambda index: _fold_data(data, spec, folds[index]))
    prepared = None if spec.model.is_wrapper else Prepared(spec.layers[0], fold_data, context)
    fit = prepared.fit if prepared else spec.model.fit(fold_data, context)

    def valid(index: int) -> np.ndarray:
        rows = data.splits.pairs[folds[index]][1]
        known = prepared.predict_valid(index) if prepared else None
        predictions = fit.predictors[index].predict(data.train.take(rows)) if known is None else known
        return checked_predictions(predictions, len(rows), data.target.task)

    def test(index: int) -> np.ndarray:
        predictions = checked_predictions(fit.predictors[index].predict(data.test), len(data.test), data.target.task)
        return _share(data, spec, folds[index]) * predictions.astype(np.float64)

    scored = [index for index, fold in enumerate(folds) if fold != ALL_ROWS]
    kept = [index for index, fold in enumerate(folds) if _share(data, spec, fold)]
    with ThreadPoolExecutor(min(context.threads, len(folds)) if spec.layers[-1].predicts_in_parallel else 1) as pool:
        tests, valids = pool.map(test, kept if len(data.test) else []), pool.map(valid, scored)
        result.test += sum(tests)
        result.valid |= {folds[index]: predictions for index, predictions in zip(scored, valids, strict=True)}
    result.models |= {folds[index]: pack(fit.predictors[index]) for index in kept}
    return replace(fit, predictors=[])


def join_folds(data: CompetitionData, spec: Spec, record: Record, results: list[FoldResults]) -> Outcome:
    """Join the folds' results into one candidate, and add its rounds, curve and scores to `record`."""
    oof = data.splits.gather({fold: valid for result in results for fold, valid in result.valid.items()})
    models = {fold: model for result in results for fold, model in result.models.items()}
    node = ModelNode(data.schema, list(models.values()), [_share(data, spec, fold) for fold in models], list(models))
    fit = results[0].fit
    record = replace(record, rounds=fit.rounds, curve=fit.curve, importance=total_importance([p.fit for p in results]))
    details = mean_details([result.fit.details for result in results for _ in result.valid])
    record = replace(record, params=record.params | details)
    test = np.sum([result.test for result in results], axis=0)
    return data.outcome(record, data.metric.from_space(oof), data.metric.from_space(test), node.packed())
