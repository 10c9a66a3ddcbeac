"""The cross-fitting loop: fit some of a candidate's folds, and join such pieces into a candidate."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from stacker.core import Context, Fit, Part, Table, Transform
from stacker.features import fit_steps
from stacker.inference import FoldModel, ModelNode, pack
from stacker.models.rounds import InStep
from stacker.store import Outcome, Record
from stacker.training.problem import Problem
from stacker.training.spec import Spec

# The fold number of the refit on all rows.
ALL_ROWS = -1


@dataclass
class Piece:
    """Some folds' work, in the metric's space. `test` is already weighted by each fold's share."""

    fit: Fit
    test: np.ndarray
    held: dict[int, np.ndarray] = field(default_factory=dict)
    models: dict[int, bytes] = field(default_factory=dict)
    seconds: float = 0.0


class _Parts(Sequence[Part]):
    """Builds each fold's features on request, and keeps only the fitted steps and the held-out rows."""

    def __init__(self, problem: Problem, spec: Spec, folds: Sequence[int]) -> None:
        self.problem, self.spec, self.folds = problem, spec, folds
        self.transforms: dict[int, Transform] = {}
        self.held: dict[int, Table] = {}

    def __len__(self) -> int:
        return len(self.folds)

    def __getitem__(self, index: Any) -> Any:
        fold, train, target = self.folds[index], self.problem.train, self.problem.fit_target
        fit, held = (np.arange(len(train)), None) if fold == ALL_ROWS else self.problem.splits.pairs[fold]
        fit_target = target.take(fit)
        table, self.transforms[fold] = fit_steps(self.spec.features, train.take(fit), fit_target, self.spec.seed)
        if held is None:
            return Part(table, fit_target)
        self.held[fold] = self.transforms[fold](train.take(held))
        return Part(table, fit_target, self.held[fold], target.take(held))


def _share(problem: Problem, spec: Spec, fold: int) -> float:
    return spec.refit if fold == ALL_ROWS else (1 - spec.refit) / len(problem.splits.pairs)


def fit_piece(problem: Problem, spec: Spec, folds: Sequence[int], context: Context) -> Piece:
    """Fit these folds and predict their held-out rows and the test rows. `ALL_ROWS`, if present, comes last."""
    began, pairs = time.time(), problem.splits.pairs
    context = replace(context, seed=spec.seed, absolute=problem.metric.absolute)
    piece = Piece(Fit([]), np.zeros((len(problem.test), problem.target.task.n_outputs)))
    if held_out := [fold for fold in folds if fold != ALL_ROWS]:
        first = replace(context, n_predicted=len(problem.test) * (spec.refit < 1) + len(pairs[0][1]))
        if ALL_ROWS in folds and context.deadline:
            first = replace(first, deadline=began + context.seconds_left * len(held_out) / (len(held_out) + 1.6))
        piece.fit = _fit_into(piece, problem, spec, held_out, first)
    if ALL_ROWS in folds:
        rounds = piece.fit.rounds
        if rounds and isinstance(spec.model, InStep):
            ratio = len(problem.train) / np.mean([len(fit) for fit, _ in pairs])
            rounds = spec.model.rounds_for_more_rows(rounds, float(ratio))
        last = _fit_into(
            piece, problem, spec, [ALL_ROWS], replace(context, rounds=rounds, n_predicted=len(problem.test))
        )
        piece.fit = replace(piece.fit, cut_short=piece.fit.cut_short or last.cut_short)
    piece.seconds = time.time() - began
    return piece


def _fit_into(piece: Piece, problem: Problem, spec: Spec, folds: list[int], context: Context) -> Fit:
    parts = _Parts(problem, spec, folds)
    fit = spec.model.fit(parts, context)
    for fold, predictor in zip(folds, fit.predictors, strict=True):
        if fold != ALL_ROWS:
            held = parts.held.pop(fold)
            piece.held[fold] = _checked(predictor.predict(held), len(held), problem)
        if share := _share(problem, spec, fold):
            model = FoldModel(parts.transforms[fold], predictor)
            piece.models[fold] = pack(model)
            if len(problem.test):
                piece.test += share * _checked(model.predict(problem.test), len(problem.test), problem)
    return replace(fit, predictors=[])


def _checked(predictions: np.ndarray, n_rows: int, problem: Problem) -> np.ndarray:
    if predictions.shape != (expected := (n_rows, problem.target.task.n_outputs)):
        raise ValueError(f"the predictions have shape {predictions.shape}, not {expected}")
    if not problem.target.task.is_regression and not -1e-6 <= predictions.min() <= predictions.max() <= 1 + 1e-6:
        raise ValueError("the predictions are not probabilities between 0 and 1")
    return predictions


def join(problem: Problem, spec: Spec, record: Record, pieces: list[Piece]) -> Outcome:
    """`record` says what was asked for; this adds what came of it."""
    total = np.zeros((len(problem.train), problem.target.task.n_outputs))
    times = np.zeros((len(total), 1))
    for fold, predictions in sorted(
        (item for piece in pieces for item in piece.held.items()), key=lambda item: item[0]
    ):
        total[problem.splits.pairs[fold][1]] += predictions
        times[problem.splits.pairs[fold][1]] += 1
    oof = total / np.where(times > 0, times, np.nan)
    models = {fold: model for piece in pieces for fold, model in piece.models.items()}
    node = ModelNode(problem.schema, list(models.values()), [_share(problem, spec, fold) for fold in models])
    fit = pieces[0].fit
    record = replace(record, rounds=fit.rounds, curve=fit.curve, importance=fit.importance)
    test = np.sum([piece.test for piece in pieces], axis=0)
    return problem.outcome(record, problem.metric.from_space(oof), problem.metric.from_space(test), pack(node))
