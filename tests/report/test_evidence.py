import numpy as np
import pytest

from stacker import Folds, blends
from stacker.diagnostics.drift import column_drift
from stacker.report.advice import next_steps
from stacker.report.evidence import Evidence
from stacker.report.prediction_plots import residuals
from stacker.report.weights import typical_weights, weights_by_target
from tests.samples import frames, problem_of


def test_a_gaps_standard_error_is_that_of_the_paired_row_losses(scene):
    made = scene("regression", metric="mae")
    made.add("a", 0.05)
    made.add("b", 0.05)
    made.add("far", 2.0)
    evidence = Evidence(*made.arguments, "a")

    a, b = (np.abs(made.store.predictions(key, "oof") - made.data.target.values) for key in ("key0", "key1"))
    assert evidence.error == pytest.approx(a.std() / len(a) ** 0.5, rel=0.25)
    assert evidence.gaps["b"].error == pytest.approx((a - b).std() / len(a) ** 0.5, rel=0.25)
    assert (evidence.verdict("b"), evidence.verdict("far")) == ("level", "worse")
    assert Evidence(*made.arguments, "far").verdict("a") == "better"


def test_time_folds_take_their_errors_from_the_fold_scores(scene):
    made = scene("regression", folds=Folds(5, time="id"))
    made.add("a")
    made.add("b")
    evidence = Evidence(*made.arguments, "a")
    gaps = np.subtract(evidence.records["b"].fold_scores, evidence.records["a"].fold_scores)
    assert evidence.gaps["b"].error == pytest.approx(gaps.std(ddof=1) / len(gaps) ** 0.5)


def test_the_earliest_time_fold_counts_in_no_figure(scene):
    made, figures = scene("regression", folds=Folds(4, time="id")), []
    made.add("a")
    made.add("b")
    splits, target = made.data.splits, made.data.target
    for shift in (0, 100):
        target.values[np.setdiff1d(splits.covered, splits.scored)] += shift
        evidence = Evidence(*made.arguments, "a")
        points = residuals(evidence).axes[0].lines[0].get_ydata()
        figures.append([evidence.covariance.effective_members, evidence.ambiguity.blend_error, *np.ravel(points)])
    assert len(splits.scored) < len(splits.covered) and figures[0] == figures[1]


def test_contributions_are_cross_fitted_on_the_time_folds(scene):
    made = scene("regression", folds=Folds(4, time="id"))
    for name in "abc":
        made.add(name)
    expected = made.blend("ab", blends.Linear(), ["a", "b"]).score - made.blend("abc", blends.Linear()).score
    assert Evidence(*made.arguments, "abc").contributions["c"] == pytest.approx(expected, rel=1e-3)


def test_drift_finds_shifted_columns_and_no_others(scene):
    train, test, _ = frames(n=3000)
    train, test = (frame.assign(code=[chr(0x4E00 + i) for i in frame["id"] // 4]) for frame in (train, test))
    posed = problem_of(train, test.assign(a=test["a"] + 1, b=test["b"].where(test["id"] % 2 == 0)), target="y")
    assert set(column_drift(posed.train, posed.test).query("distance > noise").index) == {"a", "b"}
    made = scene(posed=posed)
    made.add("only")
    assert any(step.startswith("Check the drift in b, a.") for step in next_steps(Evidence(*made.arguments)))


def test_a_profile_follows_the_stored_weights(scene):
    made = scene("regression")
    made.add("one")
    made.add("two")
    record = made.blend("fwls", blends.FWLS(meta=["a"]))
    constant, slopes = np.transpose(record.weights["values"])
    points, added = weights_by_target(record)[""].profiles["a"]
    np.testing.assert_allclose(added, np.outer(slopes, points))
    assert typical_weights(record) == pytest.approx(dict(zip(record.weights["members"], constant, strict=True)))


def test_advice_follows_the_state_of_the_competition(scene):
    made = scene("regression")
    made.add("good", 0.2)
    made.add("poor", 2.0, cut_short=True)
    made.add("broken", error="ValueError: no")
    text = " ".join(next_steps(Evidence(*made.arguments)))
    for words in ("Blend your models", "Tune good", "stopped poor", "flagged: broken", "Network"):
        assert words in text
    made.blend("mix", blends.Linear())
    assert "Blend " not in " ".join(next_steps(Evidence(*made.arguments)))
    made.add("late")
    assert next_steps(Evidence(*made.arguments))[0] == "Blend again. No blend has been offered late."
