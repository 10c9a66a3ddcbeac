"""The blends that an automatic run makes of its zoo."""

import numpy as np

from stacker import blends, models
from stacker.automl.forecast_blends import blends_for_forecast
from stacker.blends.blend_data import thin
from stacker.core import Splits, StackerError, log
from stacker.core.table import column_ranks
from stacker.diagnostics.scale import off_scale
from stacker.engine.blend_jobs import blend
from stacker.engine.competition_data import CompetitionData
from stacker.engine.session import Session
from stacker.leaderboard.lookup import members
from stacker.store import Record

_MIN_SIGNAL_Z = 4.0
_MAX_CLASS_WEIGHTS = 400


def _blends(data: CompetitionData, n_members: int) -> dict[str, tuple[blends.Blend, float]]:
    """The blends by name, each with its expected seconds, in the order they are made."""
    outputs, linear = data.target.task.n_outputs, linear_seconds(data, n_members)
    if (panel := data.train.panel) and panel.can_read(data.train):
        return blends_for_forecast(data, linear)
    size = len(data.train) * outputs * 1e-6
    greedy = blends.Greedy(steps=40), linear + 4 * size
    if data.splits.ordered:
        # A member's scale and bias in past periods say little about those to come, so weights must sum to one.
        return {"blend_linear": (blends.Linear("simplex"), linear), "blend_greedy": greedy}
    booster = models.LightGBM(num_leaves=4, n_estimators=60, learning_rate=0.1, max_bin=63)
    is_per_class = data.target.task.kind == "multiclass" and (n_members + outputs) * outputs <= _MAX_CLASS_WEIGHTS
    return {
        "blend_linear": (blends.Linear("nonnegative"), linear),
        "blend_free": (blends.PerClass(), 2 * linear) if is_per_class else (blends.Linear("none"), linear),
        "blend_greedy": greedy,
        "blend_fwls": (blends.FWLS(constraint="nonnegative"), linear * (3 + n_members / 8)),
        "blend_any": (blends.AnyBlend(booster), 0.05 * outputs + (size + 0.003 * outputs) * (10 + n_members * outputs)),
    }


def first_blend(data: CompetitionData) -> blends.Blend:
    """The blend that is always made."""
    return _blends(data, 1)["blend_linear"][0]


def blending_seconds(data: CompetitionData, n_members: int) -> float:
    """The expected seconds of the linear blend and of those that are averaged."""
    return sum(cost for name, (_, cost) in _blends(data, n_members).items() if name != "blend_any")


def linear_seconds(data: CompetitionData, n_members: int) -> float:
    """The expected seconds to cross-fit and store the linear blend."""
    task = data.target.task
    each = 4e-8 if task.is_regression and not data.metric.absolute else 1.5e-7
    return 0.05 + len(data.train) * task.n_outputs * (n_members + 4) * each


def weights_of(session: Session, keys: list[str]) -> np.ndarray:
    """Each candidate's share of a quick linear blend."""
    data = session.data
    covered = data.splits.covered
    rows = covered[:: 1 + len(covered) * data.target.task.n_outputs // 60_000]
    predictions = [session.store.predictions(key, "oof")[rows] for key in keys]
    whole = Splits(len(rows), (), ())
    fitted = blends.cross_fit(blends.Linear(), predictions, data.target.take(rows), data.metric, whole, names=keys)[1]
    weights = np.abs(np.asarray(fitted.weights)).sum(axis=1)
    return weights / max(weights.sum(), 1e-12)


def _standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-30)


def _on_scale(session: Session, zoo: dict[str, str]) -> dict[str, str]:
    """The zoo without the few members whose test predictions go astray, which no OOF score can show."""
    data, read = session.data, session.store.predictions
    if data.splits.ordered:
        return zoo  # The one member that follows a trend may rightly leave the range of the past.
    context = data.target, data.splits, data.metric
    mismatches = {name: off_scale(read(key, "oof"), read(key, "test"), *context) for name, key in zoo.items()}
    astray = {name: mismatch for name, mismatch in mismatches.items() if mismatch}
    # If most do, it is the test rows that differ.
    if 2 * len(astray) >= len(zoo):
        return zoo
    for name, mismatch in astray.items():
        log.warning("%s is left out of the blends: its test predictions %s.", name, mismatch)
    return {name: key for name, key in zoo.items() if name not in astray}


def _near_targets(session: Session, zoo: dict[str, str]) -> dict[str, str]:
    """Under an absolute error, the zoo without the members that an extreme target has dragged far from most rows."""
    if not (data := session.data).metric.absolute:
        return zoo
    rows = thin(data.splits.covered, 20_000)
    truth = data.target.values[rows]
    errors = {name: np.median(np.abs(session.store.predictions(key, "oof")[rows] - truth)) for name, key in zoo.items()}
    limit = 5 * max(np.quantile(np.abs(truth - np.median(truth, axis=0)), 0.9), min(errors.values()))
    return {name: key for name, key in zoo.items() if errors[name] <= limit or not limit}


def sound_members(session: Session) -> dict[str, str]:
    """The keys of the candidates to blend, by name."""
    return _on_scale(session, _near_targets(session, members(session.store)))


def has_signal(session: Session, keys: list[str]) -> bool:
    """Whether the members' mean follows the target clearly.

    If it does not, fitted weights can only pick out lucky members. Cross-fitting hides little of that, because the
    other folds' predictions come from models that trained on the validation rows, so the blend's score would flatter.
    """
    data, rows = session.data, session.data.splits.covered[:: 1 + len(session.data.train) // 200_000]
    # An absolute error is blind to a few extreme values, which would hide any correlation.
    view = column_ranks if data.metric.absolute else np.asarray
    truth = _standardised(view(data.fit_target.take(rows).matrix))

    def z_score(predictions: np.ndarray) -> float:
        return float((_standardised(predictions) * truth).sum() / np.sqrt(truth.size))

    each = (data.metric.to_space(session.store.predictions(key, "oof")[rows]).astype(np.float64) for key in keys)
    total, best = np.zeros(truth.shape), -np.inf
    for predictions in map(view, each):
        total, best = total + predictions, max(best, z_score(predictions))
    # One member is enough, but the best of many has to show more.
    return z_score(total) > _MIN_SIGNAL_Z or best > _MIN_SIGNAL_Z + 1.5


def make_final_blends(
    session: Session, end: float, wanted: list[str] | None = None, saw_signal: bool = False
) -> dict[str, Record]:
    """Make the linear blend, then the `wanted` others; by default those that can be done by `end`.

    `saw_signal` says that `has_signal` already held for some of the members, so it is not judged again.
    """
    made: dict[str, Record] = {}

    def attempt(name: str, spec: blends.Blend, chosen: dict[str, str]) -> None:
        try:
            if len(chosen) > 1:
                made[name] = blend(session, spec, chosen, name)
        except (StackerError, ArithmeticError, MemoryError) as error:
            log.warning("%s failed. %s", name, error)

    zoo = sound_members(session)
    if len(zoo) > 1 and not (saw_signal or has_signal(session, list(zoo.values()))):
        log.info("The models do no better than luck could, so the blend weighs them equally.")
        attempt("blend_linear", blends.Linear(penalty=1e6), zoo)
        return made
    for name, (spec, seconds) in _blends(session.data, len(zoo)).items():
        if not made or (session.clock.now() + seconds < end if wanted is None else name in wanted):
            attempt(name, spec, zoo)
    # The mean of these is steadier than any of them.
    averaged = ("blend_linear" if session.data.splits.ordered else "blend_free", "blend_greedy", "blend_fwls")
    attempt("blend_mean", blends.Mean(), {name: made[name].key for name in averaged if name in made})
    return made
