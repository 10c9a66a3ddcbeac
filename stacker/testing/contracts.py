"""What models, feature steps and blends promise, and how each of them is fitted to test that."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal

from stacker import blends
from stacker.core import CandidateRef, Context, FoldData, Table, Target
from stacker.engine.competition_data import CompetitionData
from stacker.engine.meta_sources import resolve
from stacker.engine.nodes import pack, unpack
from stacker.features import as_step
from stacker.models.wrappers.wrapper import fit_model


@contextmanager
def promise(text: str, cause: str) -> Iterator[None]:
    """Turn any failure into an `AssertionError` that names the broken promise and its usual cause."""
    try:
        yield
    except Exception as error:
        raise AssertionError(f"Broken promise: {text}. Usual cause: {cause}.\n{error}") from error


class Contract:
    """The promises that all share, tested on the middle fold, whose rows both an earlier and a later fit train on.

    Making one fits the subject once, and raises if it does not serve the data's task.
    """

    def __init__(self, subject: Any, data: CompetitionData) -> None:
        self.packed, self.data, self.valid = pack(subject), data, data.splits.pairs[1][1]
        self.inputs: list[tuple[np.ndarray, np.ndarray]] = []
        self.fitted = self.fit(data.target)
        self.first = self.oof(self.fitted)
        self.check_task()

    def fit(self, target: Target, like: Any = None) -> Any:
        """Fit a fresh copy of the subject on every fold, for as many rounds as the fit `like` chose."""
        raise NotImplementedError

    def predict(self, fitted: Any, rows: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def oof(self, fitted: Any) -> np.ndarray:
        return self.predict(fitted, self.valid)

    def take(self, rows: np.ndarray, target: Target) -> tuple[Table, Target]:
        """Rows to hand to the subject. They are watched for changes."""
        taken = self.data.train.take(rows), target.take(rows)
        self.inputs += [(each.values, each.values.copy()) for each in taken]
        return taken

    def table(self, rows: np.ndarray) -> Table:
        return self.take(rows, self.data.target)[0]

    def check_task(self) -> None:
        """Raise if the predictions are those of another task."""
        task, y, predictions = self.data.target.task, self.data.target.values, self.first
        if predictions.shape != (expected := (len(self.valid), task.n_outputs)):
            raise ValueError(f"the predictions have shape {predictions.shape}, not {expected}")
        if task.is_regression and not y.min() <= predictions.mean() <= y.max():
            raise ValueError(f"the predictions average {predictions.mean():g}, outside the target's range")
        if task.kind in ("binary", "multilabel") and not np.abs(predictions - 0.5).max() <= 0.5 + 1e-6:
            raise ValueError("the predictions are not probabilities between 0 and 1")

    def check_output(self) -> None:
        if self.data.target.task.kind == "multiclass":
            with promise("a row's probabilities are at least 0 and sum to 1", "a softmax is missing"):
                assert_allclose(self.first.clip(0).sum(axis=1), 1, atol=1e-4)
                assert_allclose(self.first.clip(None, 0), 0, atol=1e-6)

    def check(self) -> None:
        target, valid, fitted = self.data.target, self.valid, self.fitted
        self.check_output()
        batch = self.predict(fitted, valid)
        cause = "statistics of the batch, dropout left on, or a squeeze that fails on one row"
        with promise("a row's result does not depend on its batch or order", cause):
            for some in (np.arange(len(valid))[::-1], np.arange(0, len(valid), 7), np.arange(1)):
                assert_allclose(self.predict(fitted, valid[some]), batch[some], rtol=1e-5, atol=1e-5)
        with promise("it survives being stored", "state that cannot be pickled, or that __getstate__ drops"):
            assert_allclose(self.predict(unpack(pack(fitted)), valid), batch, rtol=1e-5, atol=1e-5)
        with promise("it does not change its inputs", "arithmetic in place, such as values -= mean"):
            for now, before in self.inputs:
                assert_array_equal(now, before)
        with promise("the same seed gives the same result", "unseeded randomness, or state kept between fits"):
            assert_array_equal(self.oof(self.fit(target)), self.first)
        values = target.values.copy()
        values[valid] = (values[valid[::-1]] + 1) % (len(target.task.classes) or np.inf)
        with promise("a fold never sees its own targets", "state shared between folds, or use of validation targets"):
            if not np.array_equal(altered := self.oof(self.fit(replace(target, values=values), fitted)), self.first):
                assert_array_equal(altered, self.oof(self.fit(target, fitted)))


class ModelContract(Contract):
    def fit(self, target: Target, like: Any = None) -> Any:
        pairs, context = self.data.splits.pairs, Context(data=replace(self.data, target=target))
        folds = [FoldData(*self.take(a, target), *self.take(b, target), k) for k, (a, b) in enumerate(pairs)]
        context = replace(context, rounds=like.rounds, seed_rounds=like.seed_rounds) if like else context
        model = unpack(self.packed)
        for layer in model.layers:
            # A teacher would choose a round of its own, or belong to another competition.
            if layer.is_wrapper:
                layer.teacher = None
        return fit_model(model, folds, context)

    def predict(self, fitted: Any, rows: np.ndarray) -> np.ndarray:
        return fitted.predictors[1].predict(self.table(rows))


def _as_matrix(table: Table) -> np.ndarray:
    return table.values if table.sparse is None else np.hstack([table.values, table.sparse.toarray()])


class StepContract(Contract):
    def fit(self, target: Target, like: Any = None) -> Any:
        step = unpack(self.packed)
        return [step.fit_step(*self.take(train, target), 0) for train, _ in self.data.splits.pairs][1]

    def predict(self, fitted: Any, rows: np.ndarray) -> np.ndarray:
        return _as_matrix(fitted[1](self.table(rows)))

    def check_task(self) -> None:
        """A step's output looks alike for every task."""

    def check_output(self) -> None:
        (table, transform), target, rows = self.fitted, self.data.target, np.arange(len(self.data.train))
        with promise(
            "train rows and new rows keep their number and get the same columns", "fit_step and its transform disagree"
        ):
            assert_array_equal(transform(self.table(self.valid)).names, table.names)
            assert_array_equal((len(table), len(self.first)), (len(self.data.splits.pairs[1][0]), len(self.valid)))
        # n * r ** 2 with a shuffled target is about the number of parameters fitted to it. One for each column, as in
        # a linear projection, is harmless. One for each level of a category is a leak.
        shuffled = target.take(np.random.default_rng(0).permutation(rows))
        matrix = _as_matrix(unpack(self.packed).fit_step(*self.take(rows, shuffled), 0)[0])
        with np.errstate(all="ignore"):
            r = pd.DataFrame(matrix).corrwith(pd.Series(shuffled.matrix[:, 0]))
        with promise("a train row's features do not leak its own target", "target statistics are not cross-fitted"):
            if (np.isfinite(matrix).sum(axis=0) * r**2).max() > 30 + 2 * len(self.data.train.columns):
                raise ValueError(f"a feature has a correlation of {r.abs().max():.2f} with a shuffled target")


class BlendContract(Contract):
    def __init__(self, blend: blends.Blend, data: CompetitionData, n_members: int) -> None:
        task, perfect = data.target.task, data.target.matrix
        noise = np.random.default_rng(0).normal(size=(n_members, *perfect.shape))
        self.members = task.inverse_link(noise + (perfect if task.is_regression else 2 * perfect - 1))
        pinned = {each.name: self.members[0] for each in blend.meta_sources if isinstance(each, CandidateRef)}
        others = [each for each in blend.meta_sources if not isinstance(each, CandidateRef)]
        sources = [each if isinstance(each, str) else as_step(each) for each in others]
        self.meta = resolve(data, sources, pinned, 0)[1] if blend.meta_sources else None
        super().__init__(blend, data)

    def fit(self, target: Target, like: Any = None) -> Any:
        data, members, names = self.data, list(self.members.copy()), [f"member{k}" for k in range(len(self.members))]
        self.inputs += zip(members, self.members, strict=True)
        table, target = self.take(np.arange(len(target)), target)
        blend = unpack(self.packed)
        return blends.cross_fit(
            blend, members, target, data.metric, data.splits, names=names, meta=self.meta, table=table
        )

    def predict(self, fitted: Any, rows: np.ndarray) -> np.ndarray:
        return fitted.fitted.apply([*self.members[:, rows]], self.meta and self.meta.take(rows), self.table(rows))

    def oof(self, fitted: Any) -> np.ndarray:
        return fitted.oof[self.valid]
