"""The one test of whether a gap is real: its calibration, and that all its users agree."""

import re
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from stacker import Competition, Folds, StackerError, blends, models
from stacker.leaderboard.gaps import GapTest, t_quantile
from stacker.leaderboard.recommendation import recommend
from stacker.parallel.threads import thread_workers
from stacker.store import Record
from tests.samples import data, frames


def noisy(task, rng, noise, shared):
    """The scored record of a model that predicts the truth plus noise. Rows of one group share half of it."""
    target, groups = task.target, task.train.groups
    errors = rng.normal(size=shared.shape) + (0 if groups is None else rng.normal(size=shared.shape)[groups])
    oof = target.task.inverse_link(2 * target.matrix - 1 if target.task.kind == "binary" else target.matrix)
    oof = target.task.inverse_link(target.task.link(oof) + shared + noise * errors)
    return task.outcome(Record("key", "model", "Noise"), oof, oof[:1]).record


@pytest.mark.parametrize(
    ("kind", "metric", "folds"),
    [
        ("regression", "rmse", Folds(2)),
        ("regression", "r2", Folds.holdout(0.5)),
        ("regression", "mae", Folds(3, group="tenure")),
        ("regression", "rmse", Folds(3, time="id")),
        ("binary", "auc", Folds(3)),
        ("binary", "logloss", Folds(5)),
    ],
    ids=str,
)
def test_equal_models_seldom_differ_and_unequal_ones_nearly_always(kind, metric, folds):
    task, rng, alarms, found = data(kind, 600, metric=metric, folds=folds), np.random.default_rng(0), [], []
    test = GapTest({}, task.metric.greater_is_better)
    for trial in range(120):
        shared = 0.5 * rng.normal(size=(600, 1))
        first = noisy(task, rng, 0.7, shared)
        alarms.append(test.compare(("a", "b"), first, noisy(task, rng, 0.7, shared)).is_clear)
        if trial < 30:
            gap = test.compare(("a", "b"), first, noisy(task, rng, 1.6, shared))
            found.append(gap.is_clear and gap.ahead == "a")
    assert np.mean(alarms) < 0.1 and np.mean(found) >= 0.9


@pytest.mark.parametrize(("n_folds", "limit"), [(3, 0.2), (4, 0.1)])
def test_luck_that_a_whole_time_fold_shares_is_seldom_a_clear_gap(n_folds, limit):
    task, rng = data("regression", metric="mae", folds=Folds(n_folds, time="id")), np.random.default_rng(0)

    def biased():
        oof = task.target.values + 5 + 0.3 * rng.normal(size=(300, 1))
        for _, valid in task.splits.pairs:
            oof[valid] += rng.normal()
        return task.outcome(Record("key", "model", "Noise"), oof, oof[:1]).record

    assert np.mean([GapTest({}, False).compare(("a", "b"), biased(), biased()).is_clear for _ in range(300)]) < limit


def test_a_metric_that_fails_on_a_small_block_still_scores_the_candidate():
    def top_error(y, p):
        return np.sort(np.abs(y - p))[-20]

    task = data("regression", metric=top_error)
    first, second = (noisy(task, np.random.default_rng(0), noise, np.zeros((300, 1))) for noise in (0.1, 2))
    assert set(first.block_scores) == {None}
    assert GapTest({}, False).compare(("a", "b"), first, second).is_clear


def record(blocks, key="key", **fields):
    return Record(key, "model", "Noise", score=float(np.mean(blocks)), block_scores=list(blocks), **fields)


def test_the_best_of_many_equal_models_seldom_takes_the_star_from_the_blend():
    rng, stars = np.random.default_rng(0), []
    for _ in range(100):
        records = {f"m{i}": record(rng.normal(size=30), f"m{i}") for i in range(40)}
        records["blend"] = replace(record(rng.normal(size=30)), kind="blend", role="linear", members={"m0": "m0"})
        ranked = dict(sorted(records.items(), key=lambda item: -item[1].score))
        stars.append(recommend(ranked, GapTest(ranked, True)))
    assert stars.count("blend") >= 94


def test_nothing_is_clearly_ahead_of_the_star():
    wave = np.tile([1.0, -1.0], 15)
    blend = replace(record(0 * wave), kind="blend", role="linear", members={"a": "a"})
    ranked = {"top": record(0.55 + wave), "second": replace(record(0.5 + wave), kind="blend"), "blend": blend}
    ranked |= {f"poor{i}": record(wave - 9) for i in range(40)}
    test = GapTest(ranked, True)
    assert not test.compare(("top", "blend"), ranked["top"], blend).is_clear
    assert recommend(ranked, test) == "top"


def test_a_users_blend_called_linear_is_not_the_default():
    mine = replace(record([0, 1]), kind="blend", family="Linear", role="", members={"a": "a"})
    ranked = {"best": record([2, 0]), "mine": mine}
    assert recommend(ranked, GapTest(ranked, True)) == "best"


def test_one_wild_row_is_no_clear_gap():
    task, rng = data("regression", 600), np.random.default_rng(0)
    oof = task.target.values + rng.normal(size=(600, 1))
    wild = [oof + size * (np.arange(600) == 7)[:, None] for size in (1000, 900)]
    records = [task.outcome(Record("key", "model", "Noise"), each, each[:1]).record for each in wild]
    assert not GapTest({}, False).compare(("a", "b"), *records).is_clear


@pytest.mark.parametrize("degrees", [3, 5, 29])
def test_the_t_quantile_is_scipys_or_a_little_above(degrees):
    for probability in (0.975, 0.999):
        assert 0.999 < t_quantile(probability, degrees) / stats.t.ppf(probability, degrees) < 1 + 0.25 / degrees


def test_the_star_compare_and_the_report_agree(tmp_path):
    train, test, _ = frames("regression")
    comp = Competition(train, test, folds=Folds(3), workspace=tmp_path, jobs=thread_workers(1))
    comp.train_all({f"alpha{alpha}": models.Linear(alpha=alpha, knots=0) for alpha in (0.1, 3, 10, 30, 100, 300)})
    comp.blend(blends.Linear(), ["alpha100", "alpha300"], name="blend")
    star = comp.recommended.name

    page = comp.report(tmp_path / "report.html").read_text(encoding="utf-8")

    shown = dict(
        re.findall(r'(?s)<td class="text">(alpha[\d.]+|blend)</td>.*?<td class="below (better|level|worse|)">', page)
    )
    gaps = {name: comp.compare(name, star) for name in shown if name != star}
    assert {name: shown[name] for name in gaps} == {n: "worse" if g.is_clear else "level" for n, g in gaps.items()}
    assert all(gap.ahead == star for gap in gaps.values() if gap.is_clear)
    assert all(comp.compare(star, name).margin == pytest.approx(gap.margin) for name, gap in gaps.items())
    assert {"level", "worse"} <= set(shown.values())
    with pytest.raises(StackerError, match="'broken' failed"):
        comp.compare(star, comp.train(models.Function(lambda frame, y: 1 / 0), name="broken"))
