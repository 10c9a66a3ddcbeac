"""The cross-fitting loop: fit some of a candidate's folds, and join such pieces into a candidate."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

import numpy as np

from stacker.core import ALL_ROWS, Context, Fit, Memo, Part, StackerError
from stacker.core.protocols import Parts
from stacker.inference import ModelNode, pack
from stacker.models.base import total_importance
from stacker.models.prepared import Prepared
from stacker.models.rounds import InStep
from stacker.models.wrapper import Wrapper, mean_details
from stacker.store import Outcome, Record
from stacker.store.fingerprint import fingerprint
from stacker.training.problem import Problem
from stacker.training.spec import Spec

# Each worker keeps this many bytes of features and bins for a problem.
_MEMO_BYTES = 250_000_000
_MEMOS: WeakKeyDictionary[Problem, Memo] = WeakKeyDictionary()


@dataclass
class Piece:
    """Some folds' work, in the metric's space. `test` is already weighted by each fold's share."""

    fit: Fit
    test: np.ndarray
    held: dict[int, np.ndarray] = field(default_factory=dict)
    models: dict[int, bytes] = field(default_factory=dict)
    seconds: float = 0.0


def _part(problem: Problem, spec: Spec, fold: int) -> Part:
    train, target = problem.train, problem.fit_target
    rows = np.arange(len(train)) if fold == ALL_ROWS else problem.splits.pairs[fold][0]
    # A row of weight zero would still count in bins, leaf sizes and encodings.
    if target.weight is not None and not len(rows := rows[target.weight[rows] > 0]):
        raise StackerError(f"Every row that fold {fold + 1} trains on has weight 0. Drop those rows from the data.")
    fit = train.take(rows), target.take(rows).normalized()
    if fold == ALL_ROWS:
        return Part(*fit, steps=spec.features)
    held = problem.splits.pairs[fold][1]
    part = Part(*fit, train.take(held), target.take(held), fold, spec.features)
    if not spec.is_built_in:
        return part
    memo = _MEMOS.setdefault(problem, Memo.of(_MEMO_BYTES, len(problem.splits.pairs)))
    return part.remembering(memo.under(fold, fingerprint(spec.features)))


def _share(problem: Problem, spec: Spec, fold: int) -> float:
    return spec.refit if fold == ALL_ROWS else (1 - spec.refit) / len(problem.splits.pairs)


def fit_piece(problem: Problem, spec: Spec, folds: Sequence[int], context: Context) -> Piece:
    """Fit these folds and predict their held-out rows and the test rows. `ALL_ROWS`, if present, comes last."""
    began, pairs = time.time(), problem.splits.pairs
    context = replace(context, seed=spec.seed, absolute=problem.metric.absolute, setting=problem)
    piece = Piece(Fit([]), np.zeros((len(problem.test), problem.target.task.n_outputs)))
    if held_out := [fold for fold in folds if fold != ALL_ROWS]:
        first = replace(context, n_predicted=len(problem.test) * (spec.refit < 1) + len(pairs[0][1]))
        if ALL_ROWS in folds and context.deadline:
            first = replace(first, deadline=began + context.seconds_left * len(held_out) / (len(held_out) + 1.6))
        piece.fit = _fit_into(piece, problem, spec, held_out, first)
    if ALL_ROWS in folds:
        rounds, seed_rounds, learner = piece.fit.rounds, piece.fit.seed_rounds, spec.layers[-1]
        if rounds and isinstance(learner, InStep):
            ratio = len(problem.train) / np.mean([len(fit) for fit, _ in pairs])
            rounds = learner.rounds_for_more_rows(rounds, float(ratio))
            seed_rounds = tuple(learner.rounds_for_more_rows(each, float(ratio)) for each in seed_rounds)
        refit = replace(context, rounds=rounds, seed_rounds=seed_rounds, n_predicted=len(problem.test))
        last = _fit_into(piece, problem, spec, [ALL_ROWS], refit)
        piece.fit = replace(piece.fit, cut_short=piece.fit.cut_short or last.cut_short)
    piece.seconds = time.time() - began
    return piece


def _fit_into(piece: Piece, problem: Problem, spec: Spec, folds: list[int], context: Context) -> Fit:
    parts = Parts(len(folds), lambda index: _part(problem, spec, folds[index]))
    prepared = None if isinstance(spec.model, Wrapper) else Prepared(spec.model, parts, context)
    fit = prepared.fit if prepared else spec.model.fit(parts, context)

    def held(index: int) -> np.ndarray:
        rows = problem.splits.pairs[folds[index]][1]
        known = prepared.predict_held(index) if prepared else None
        predictions = fit.predictors[index].predict(problem.train.take(rows)) if known is None else known
        return _checked(predictions, len(rows), problem)

    def test(index: int) -> np.ndarray:
        predictions = _checked(fit.predictors[index].predict(problem.test), len(problem.test), problem)
        return _share(problem, spec, folds[index]) * predictions.astype(np.float64)

    scored = [index for index, fold in enumerate(folds) if fold != ALL_ROWS]
    kept = [index for index, fold in enumerate(folds) if _share(problem, spec, fold)]
    # Folds that train in step share the threads between them; any other learner uses them all in each fold.
    with ThreadPoolExecutor(min(context.threads, len(folds)) if isinstance(spec.layers[-1], InStep) else 1) as pool:
        tests, helds = pool.map(test, kept if len(problem.test) else []), pool.map(held, scored)
        piece.test += sum(tests)
        piece.held |= {folds[index]: predictions for index, predictions in zip(scored, helds, strict=True)}
    piece.models |= {folds[index]: pack(fit.predictors[index]) for index in kept}
    return replace(fit, predictors=[])


def _checked(predictions: np.ndarray, n_rows: int, problem: Problem) -> np.ndarray:
    if predictions.shape != (expected := (n_rows, problem.target.task.n_outputs)):
        raise ValueError(f"the predictions have shape {predictions.shape}, not {expected}")
    if not problem.target.task.is_regression and not -1e-6 <= predictions.min() <= predictions.max() <= 1 + 1e-6:
        raise ValueError("the predictions are not probabilities between 0 and 1")
    return predictions


def join(problem: Problem, spec: Spec, record: Record, pieces: list[Piece]) -> Outcome:
    """`record` says what was asked for; this adds what came of it."""
    oof = problem.splits.gather({fold: held for piece in pieces for fold, held in piece.held.items()})
    models = {fold: model for piece in pieces for fold, model in piece.models.items()}
    node = ModelNode(
        problem.schema, list(models.values()), [_share(problem, spec, fold) for fold in models], list(models)
    )
    fit = pieces[0].fit
    record = replace(record, rounds=fit.rounds, curve=fit.curve, importance=total_importance([p.fit for p in pieces]))
    details = mean_details([piece.fit.details for piece in pieces for _ in piece.held])
    record = replace(record, params=record.params | details)
    test = np.sum([piece.test for piece in pieces], axis=0)
    return problem.outcome(record, problem.metric.from_space(oof), problem.metric.from_space(test), node.packed())
