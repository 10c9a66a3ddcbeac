"""The blends that an automatic run makes of its zoo."""

import time

import numpy as np

from stacker import blends, models
from stacker.core import Splits, StackerError, log
from stacker.search.ranking import members
from stacker.store import Record
from stacker.training import Problem, Session
from stacker.training.blending import blend

# FWLS and the any-blend take only this many of the linear blend's leading members.
_LEADING = 6


def _stacks(problem: Problem) -> dict[str, tuple[blends.Blend, float]]:
    """Each with its cost in seconds, beyond twice that of the first."""
    size, outputs = len(problem.train) * 1e-6, problem.target.task.n_outputs
    # Over time, a member's scale and bias in the past say little about those to come.
    constraint = "simplex" if problem.splits.ordered else "nonnegative"
    booster = models.LightGBM(num_leaves=4, n_estimators=60, learning_rate=0.1, max_bin=63)
    return {
        "blend_linear": (blends.Linear(constraint), 0),
        "blend_free": (blends.Linear("none"), 0),
        "blend_greedy": (blends.Greedy(steps=40), size * 8 * outputs),
        "blend_fwls": (
            blends.FWLS(constraint=constraint),
            size * (3 if problem.target.task.is_regression else 20 * outputs),
        ),
        "blend_any": (blends.AnyBlend(booster), (0.03 + size * (8 + 2 * outputs)) * outputs),
    }


def linear_seconds(problem: Problem, n_members: int) -> float:
    """About what cross-fitting and storing the linear blend takes."""
    task = problem.target.task
    each = 4e-8 if task.is_regression and not problem.metric.absolute else 3e-7
    return 0.15 + len(problem.train) * task.n_outputs * (n_members + 4) * each


def weights_of(session: Session, keys: list[str]) -> np.ndarray:
    """Each candidate's share of a quick linear blend."""
    problem = session.problem
    covered = problem.splits.covered
    rows = covered[:: 1 + len(covered) * problem.target.task.n_outputs // 60_000]
    predictions = [session.store.predictions(key, "oof")[rows] for key in keys]
    whole = Splits(len(rows), (), ())
    fitted = blends.cross_fit(
        blends.Linear(), predictions, problem.target.take(rows), problem.metric, whole, names=keys
    )[1]
    weights = np.abs(np.asarray(fitted.weights)).sum(axis=1)
    return weights / max(weights.sum(), 1e-12)


def make_stacks(session: Session, end: float, wanted: list[str] | None = None) -> dict[str, Record]:
    """The linear blend, then the `wanted` others; by default those that can be done by `end`."""
    made: dict[str, Record] = {}
    chosen, took = members(session.store), 0.0
    if len(chosen) < 2:
        return made
    for name, (spec, cost) in _stacks(session.problem).items():
        began = time.time()
        if made and (name not in wanted if wanted is not None else began + cost + 2 * took > end):
            continue
        if name in ("blend_fwls", "blend_any") and (weights := made["blend_linear"].weights):
            ranks = np.argsort(-np.abs(weights["values"]).sum(axis=1), kind="stable")[:_LEADING]
            chosen = {member: chosen[member] for member in sorted(weights["members"][rank] for rank in ranks)}
        try:
            made[name] = blend(session, spec, chosen, name)
        except (StackerError, ArithmeticError, MemoryError) as error:
            log.warning("%s failed. %s", name, error)
            if not made:
                break
        took = took or made[name].seconds
    return made
