"""The techniques that reuse what the store holds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from stacker import Competition, Folds, StackerError, blends, features, models
from stacker.engine.session import Session
from tests.samples import frames

TREES = models.LightGBM(n_estimators=12, learning_rate=0.3, min_child_samples=5, num_leaves=6)
LINEAR = models.Linear(alpha=1.0, knots=0)
TRAIN, TEST, _ = frames("regression")


def competition(workspace, train=TRAIN, test=TEST, **keywords):
    return Competition(train, test, **{"metric": "rmsle", "folds": Folds(3), "workspace": workspace} | keywords)


def test_going_from_two_to_five_seeds_trains_three_and_adds_one_member(tmp_path, monkeypatch):
    comp, trained, start = competition(tmp_path), [], Session.start

    def counting(session, spec, *arguments, **keywords):
        job = start(session, spec, *arguments, **keywords)
        trained.extend([spec.seed] * bool(job.futures))
        return job

    monkeypatch.setattr(Session, "start", counting)
    comp.train(models.Seeds(TREES, 2), name="two")
    five = comp.train(models.Seeds(TREES, 5), name="five")

    assert trained == [0, 1, 2, 3, 4]
    assert set(comp.blend(blends.Mean()).record.members) == {"two", "five"}
    assert five.record.params["Seeds.n"] == 5
    assert_allclose(five.predict(TEST), five.test, rtol=1e-6)
    assert_allclose(comp.train(models.WithoutOutliers(models.Seeds(TREES, 5), 100)).oof, five.oof, rtol=1e-6)


def test_more_seeds_after_pruning_still_predict_new_rows(tmp_path):
    comp = competition(tmp_path)
    comp.train(models.Seeds(TREES, 2))
    comp.store.prune([])

    three = comp.train(models.Seeds(TREES, 3))

    assert_allclose(three.predict(TEST), three.test, rtol=1e-6)


def test_a_failing_seed_is_one_failed_candidate(tmp_path):
    comp = competition(tmp_path)

    failed = comp.train(models.Seeds(models.Function(lambda frame, y: 1 / 0), 3), name="broken")

    assert "ZeroDivisionError" in failed.record.error
    assert comp.leaderboard()["name"].tolist() == ["broken"]


@pytest.mark.parametrize("wrapper", [models.PseudoLabels, models.FromMargins])
def test_a_candidate_teaches_as_its_model_would_and_never_its_own_fold(wrapper, tmp_path):
    comp = competition(tmp_path)
    valid = comp.splits.pairs[1][1]
    other = competition(tmp_path, TRAIN.assign(y=TRAIN["y"] + 5 * np.isin(np.arange(300), valid)))

    taught, taught_otherwise = (each.train(wrapper(TREES, each.train(LINEAR))) for each in (comp, other))

    assert_allclose(taught.oof, comp.train(wrapper(TREES, LINEAR)).oof, rtol=1e-6)
    assert_array_equal(taught.oof[valid], taught_otherwise.oof[valid])
    assert not np.array_equal(taught.oof, taught_otherwise.oof)
    assert_allclose(taught.predict(TEST), taught.test, rtol=1e-6)


def test_a_teacher_serves_after_columns_were_added(tmp_path):
    teacher = competition(tmp_path).train(models.Seeds(LINEAR, 2), features.TargetEncode("city"))
    wider = competition(tmp_path, *(frame.assign(c=frame["a"] ** 2).iloc[:, ::-1] for frame in (TRAIN, TEST)))

    student = wider.train(models.FromMargins(TREES.with_params(learning_rate=1e-7), teacher))

    assert_allclose(student.oof, teacher.oof, rtol=1e-5)


def test_teachers_that_would_leak_are_refused(tmp_path):
    comp = competition(tmp_path)
    teachers = {
        "kept only its refit": comp.train(LINEAR, refit=True),
        "no model for each fold": comp.blend(blends.Mean()),
        "other rows, folds or metric": competition(tmp_path, folds=Folds(3, seed=1)).train(LINEAR),
        "needs 'a' as it was": competition(tmp_path, TRAIN.assign(a=-TRAIN["a"])).train(LINEAR),
    }

    for message, teacher in teachers.items():
        with pytest.raises(StackerError, match=message):
            comp.train(models.PseudoLabels(TREES, teacher))


def test_a_wrapper_is_tuned_in_its_learners_space(tmp_path):
    best = competition(tmp_path).tune(models.WithoutOutliers(TREES), trials=2)

    assert best.record.params["num_leaves"] == 6
    assert {"extra_trees", "WithoutOutliers.rule"} <= set(best.record.params)
