"""`auto` with `include`, `exclude` and `features`, on a simulated clock."""

import math

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.tree import ExtraTreeRegressor

from stacker import Folds, StackerError, features, models
from stacker.automl.dataset_stats import DatasetStats
from stacker.automl.user_zoo import zoo_for
from tests.automl.helpers import entries, started
from tests.samples import frames, problem_of

DATA = frames("regression")[:2]
BUILT_IN = {"lgb", "linear", "knn"}


def many_rows(n=6000):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(n + 50, 2)), columns=["a", "b"])
    return rows[:n].assign(y=rows["a"][:n] + 0.3 * rng.normal(size=n)), rows[n:]


def ridge_takes(seconds, n_rows=4000):
    """A fold of Ridge takes `seconds(rows)`."""
    return lambda spec: seconds(spec.model.params.get("Sample.n", n_rows)) if spec.model.family == "Ridge" else 0.25


def test_included_models_follow_the_baseline_with_their_steps_and_join_the_blend(make, small_zoo):
    comp = make(DATA)

    comp.auto(60, include=[Ridge(), (Ridge(), [features.Drop("b")])])

    plain, dropped = sorted(comp.select("auto_ridge_*"), key=lambda each: len(each.record.features))
    assert [spec.model.family for spec, _ in started(comp)][:5] == ["LightGBM", *["Ridge"] * 4]
    assert ("b" in plain.record.columns, "b" in dropped.record.columns) == (True, False)
    assert {plain.name, dropped.name} < set(comp["blend_linear"].record.members)
    trained = make(DATA).train(Ridge())
    assert (f"auto_{trained.name}_1", trained.record.key) == (plain.name, plain.record.key)


def test_functions_and_generators_can_be_included_under_names_of_their_own(make):
    def line(frame, y):
        return lambda rows: y.mean() + 1.5 * rows["a"]

    def descent(frame, y):
        for slope in np.arange(0, 3, 0.05):
            yield lambda rows, slope=slope: y.mean() + slope * rows["a"]

    comp = make(DATA)
    comp.auto(60, include={"line": models.Function(line), "descent": models.Function(descent)}, exclude=["*"])

    assert entries(comp) == {"line", "descent"}
    assert comp["auto_descent_1"].score == pytest.approx(comp["auto_line_1"].score, rel=0.02)


@pytest.mark.parametrize("size", [1, 4])
@pytest.mark.parametrize("growth", [1, 2, 3])
def test_a_slow_model_gets_a_sample_of_the_rows(make, clock, small_zoo, growth, size):
    comp = make(many_rows(), size=size, fold_seconds=ridge_takes(lambda rows: 100 * (rows / 4000) ** growth))
    began = clock.now()

    comp.auto(200, include={"slow": Ridge()})

    assert 500 <= comp["auto_slow_1"].record.params["Sample.n"] < 3600
    assert entries(comp) == {*BUILT_IN, "slow"}
    assert clock.now() - began <= 200


def test_a_larger_budget_gives_a_sampled_model_all_rows(make):
    for budget in (60, 290):
        comp = make(many_rows(), fold_seconds=ridge_takes(lambda rows: rows / 200))
        comp.auto(budget, include={"slow": Ridge()}, exclude="*")

    assert "Sample.n" in comp["auto_slow_1"].record.params
    assert any("Sample.n" not in each.record.params for each in comp.select("auto_slow_*"))


def test_a_cost_that_does_not_grow_with_the_rows_is_no_reason_to_sample(make, small_zoo):
    comp = make(many_rows(), fold_seconds=ridge_takes(lambda rows: 2))
    comp.auto(60, include={"steady": Ridge()})
    assert "Sample.n" not in comp["auto_steady_1"].record.params


def test_a_model_that_needs_more_rows_than_the_first_probe_is_trained(make):
    def fussy(frame, y):
        assert len(frame) > 1000
        return lambda rows: rows["a"]

    comp = make(many_rows())
    comp.auto(60, include={"fussy": models.Function(fussy)}, exclude="*")
    assert comp.leaderboard()["name"].tolist() == ["auto_fussy_1"]


@pytest.mark.parametrize(("seconds", "why"), [(math.inf, "failed (TimeoutError"), (4, "took 4.0 s")])
def test_a_model_that_hangs_or_is_too_slow_costs_neither_budget_nor_submission(
    make, clock, small_zoo, caplog, seconds, why
):
    comp, began = make(DATA, fold_seconds=ridge_takes(lambda rows: seconds)), clock.now()

    comp.auto(15, include={"slow": Ridge()})

    assert f"slow was not trained: its probe on one fold {why}" in caplog.text
    assert entries(comp) == BUILT_IN
    assert clock.now() - began <= 15


def test_slow_starting_workers_do_not_count_against_a_probe(make, small_zoo):
    comp = make(DATA, size=2, mishap=lambda number: 20 * (number <= 2) + 3 * (number == 2))
    comp.auto(40, include={"ridge": Ridge()})
    assert "ridge" in entries(comp)


def test_a_model_that_hangs_after_its_probe_leaves_the_others_their_share(make, clock, small_zoo):
    comp, began = make(DATA, mishap=lambda number: math.inf if number == 3 else 0), clock.now()

    comp.auto(60, include={"hangs": Ridge()})

    assert comp["auto_hangs_1"].record.error.startswith("TimeoutError")
    assert entries(comp) == BUILT_IN
    assert clock.now() - began < 45


def test_a_failure_is_recorded_with_its_traceback_and_the_fallback_gives_a_submission(make):
    def broken(frame, y):
        raise ZeroDivisionError("no luck")

    comp = make(DATA)
    best = comp.auto(60, include={"broken": models.Function(broken)}, exclude="*", features=features.Drop("tenure"))

    assert 'in broken\n    raise ZeroDivisionError("no luck")' in comp["auto_broken_probe"].record.error
    assert best.name == "auto_fallback_1"
    assert "tenure" not in best.record.columns


def test_spare_time_buys_more_seeds_only_of_a_model_that_they_change(make, caplog):
    comp = make(DATA)

    comp.auto(60, include={"tree": ExtraTreeRegressor(), "ridge": Ridge(alpha=300)}, exclude="*")

    assert len(comp.select("auto_tree_*")) == 5
    assert len(comp.select("auto_ridge_*")) == 1
    assert sum(spec.model.family == "Ridge" and len(folds) > 1 for spec, folds in started(comp)) == 2
    assert "incomplete" not in caplog.text


def test_a_rerun_trains_only_what_is_new(make, small_zoo):
    def families(**arguments):
        (comp := make(DATA)).auto(60, **arguments)
        return {spec.model.family for spec, _ in started(comp)}

    assert families(exclude=["auto_k*"]) == {"LightGBM", "Linear"}
    assert families(exclude=["auto_k*"], include=[Ridge()]) == {"Ridge"}
    assert families(exclude=["auto_k*"], include=[Ridge()]) == set()
    assert families() == {"KNN"}
    assert families(exclude="lgb") == set()
    assert "auto_lgb_1" in make(DATA)["blend_linear"].record.members
    assert families(features=[features.Drop("b")], include=[Ridge()]) == {"LightGBM", "Linear", "KNN", "Ridge"}
    assert families(features=[features.Drop("b")], include=[Ridge()]) == families(include=[Ridge()]) == set()


def test_edited_code_and_a_changed_file_are_trained_again(make, tmp_path):
    def first(frame, y):
        slope = float((tmp_path / "slope.txt").read_text())
        return lambda rows: 20 + slope * rows["a"]

    def edited(frame, y):
        return lambda rows: 20 + 1.5 * rows["a"]

    def trains(function, slope):
        (tmp_path / "slope.txt").write_text(slope)
        (comp := make(DATA)).auto(60, include={"mine": models.Function(function)}, exclude="*")
        return bool(started(comp))

    calls = [(first, "1"), (first, "1"), (first, "1.25"), (edited, "1.25"), (edited, "1.25")]
    assert [trains(*call) for call in calls] == [True, False, True, True, False]


def test_an_included_model_is_probed_and_refitted_under_time_folds(make):
    train, test = many_rows()
    comp = make((train.assign(day=train.index), test.assign(day=test.index)), folds=Folds(3, time="day"))
    comp.auto(60, include={"ridge": Ridge()}, exclude="*")
    assert comp["auto_ridge_1"].record.key == comp.train(Ridge()).record.key


def test_features_come_before_each_entrys_own_steps(make):
    comp = make(DATA, fold_seconds=lambda spec: 0.4)
    comp.auto(4, include=[(Ridge(), features.Rotate(2))], features=[step := features.Drop("tenure")])
    assert {spec.features[0] for spec, _ in started(comp)} == {step}
    assert {type(own) for spec, _ in started(comp) for own in spec.features[1:]} >= {features.Codes, features.Rotate}


@pytest.mark.parametrize("others", [[], [features.Rotate(3), features.Drop(["a", "b", "tenure", "city"])]])
def test_the_blends_do_not_see_the_columns_that_features_remove(make, small_zoo, others):
    train, test = DATA
    comp = make((train.assign(leak=train["y"]), test := test.assign(leak=20 + test["a"])))
    comp.auto(60, features=[features.Drop("leak"), *others])

    fwls = comp["blend_fwls"]
    assert "leak" not in fwls.record.columns
    assert not [term for term in fwls.weights if "leak" in term]
    np.testing.assert_allclose(fwls.predict(test.assign(leak=9.0)), fwls.test, rtol=1e-5)


def test_the_zoo_suits_the_columns_that_features_leave():
    train, test = (rows.assign(note=[f"a few words on row {i}, or so" for i in rows.index]) for rows in DATA)

    def names(*steps):
        return {entry.name for entry in zoo_for(DatasetStats.of(problem_of(train, test), steps), (), (), steps)}

    assert {"lgb_text", "kernel"} <= names()
    assert names() - names(features.Drop("note")) == {name for name in names() if "text" in name}
    assert "kernel" not in names(features.Tfidf())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"exclude": ["kernal*"]}, "matches no zoo entry. The entries are: lgb, linear, kernel"),
        ({"exclude": "*"}, "leaves no zoo entry"),
        ({"include": {"lgb": Ridge()}}, "name of a built-in zoo entry"),
        ({"include": [Ridge]}, "Pass an instance"),
        ({"include": ["lgb"]}, "is no model"),
        ({"features": ["a"]}, "is no feature step"),
    ],
)
def test_bad_arguments_are_refused_before_training(make, arguments, message):
    comp = make(DATA)
    with pytest.raises(StackerError, match=message):
        comp.auto(60, **arguments)
    assert not started(comp)
