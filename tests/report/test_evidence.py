import numpy as np
import pandas as pd
import pytest

from stacker import Folds, blends, models, report
from stacker.diagnostics.drift import column_drift
from stacker.report.advice import next_steps
from stacker.report.evidence import Evidence
from stacker.report.prediction_plots import residuals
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


@pytest.mark.parametrize("top", ["linear", "mean", "third level"])
def test_contributions_equal_a_slow_leave_one_out_of_the_models(scene, top):
    made, names = scene("regression"), ["strong", *(f"weak{i}" for i in range(13))]
    for name in names:
        made.add(name, 0.2 if name == "strong" else 1.0)
    whole = made.blend("linear", blends.Linear()).score
    made.blend("greedy", blends.Greedy())
    made.blend("any", blends.AnyBlend(models.Linear()))
    made.blend("mean", blends.Mean(), ["linear", "greedy"])
    made.blend("third level", blends.Mean(), ["mean", "any"])

    evidence = Evidence(*made.arguments, top)

    assert evidence.team[0] == evidence.contributions.index[0] == "strong" and len(evidence.team) == 12
    for name, found in evidence.contributions.items():
        without = made.blend("without", blends.Linear(), [other for other in names if other != name])
        assert found == pytest.approx(without.score - whole, abs=1e-5)


def test_a_reused_name_means_one_model_in_every_plot(scene):
    made = scene("regression")
    made.add("a", 0.3)
    made.add("b")
    made.blend("mix", blends.Linear())
    made.add("a", 2.0)

    def names_in(plot):
        return [text.get_text() for text in report.plot(plot, *made.arguments).axes[0].get_yticklabels()]

    assert names_in("weights") == ["a@key0", "b"] and names_in("correlation") == ["a@key0", "b", "a"]
    assert next_steps(Evidence(*made.arguments))[0] == "Blend again. No blend has been offered a."


def test_a_flagged_import_is_never_called_better(scene):
    made = scene("regression")
    made.add("honest")
    made.add("leak", 0.01, flags=["too good"])
    legend = report.plot("leaderboard", *made.arguments).legends
    assert Evidence(*made.arguments).verdict("leak") == "flagged"
    assert not [text for each in legend for text in each.texts if "better" in text.get_text()]


def test_the_confusion_matrix_holds_each_true_class_s_shares(scene):
    made = scene("multiclass")
    made.add("only")
    predicted = made.store.predictions("key0", "oof").argmax(axis=1)
    expected = 100 * pd.crosstab(made.data.target.codes, predicted, normalize="index").to_numpy().ravel()
    shown = [float(text.get_text()) for text in report.plot("confusion", *made.arguments).axes[0].texts]
    assert shown == pytest.approx(expected, abs=0.5)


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
