"""Only what the present files can reproduce is in play."""

import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import Ridge

from stacker import Competition, Folds, StackerError, blends, features, metrics, models
from stacker.parallel.threads import thread_workers
from tests import samples

TRAIN, TEST, _ = samples.frames("regression", n=90)
LEAKY_TRAIN, LEAKY_TEST = TRAIN.assign(leak=TRAIN.y), TEST.assign(leak=20 + TEST.b.fillna(0))


@pytest.fixture
def make(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def competition(train=TRAIN, test=TEST, **keywords):
        return Competition(train, test, target="y", jobs=thread_workers(1), **{"folds": Folds(3)} | keywords)

    return competition


def reopened():
    return Competition.open(jobs=thread_workers(1))


def names(comp):
    return set(comp.leaderboard().name)


def train_on_the_leak(make):
    comp = make(LEAKY_TRAIN, LEAKY_TEST)
    comp.train(Ridge(), name="leaky")
    comp.train(Ridge(), features.Drop("leak"), name="honest")
    derived = comp.with_features(lambda frame: frame.assign(twice=2 * frame.leak))
    derived.train(Ridge(), features.Select(["twice"]), name="derived")
    comp.blend(blends.Mean(), [comp.blend(blends.Linear(), name="blend"), "honest"], name="top")
    return comp


CHANGES = {
    "dropped": (TRAIN, TEST),
    "in_train": (LEAKY_TRAIN.assign(leak=20 + TRAIN.b.fillna(0)), LEAKY_TEST),
    "in_both": (LEAKY_TRAIN.assign(leak=TRAIN.tenure * 1.5), LEAKY_TEST.assign(leak=TEST.tenure * 1.5)),
    "emptied_in_test": (LEAKY_TRAIN, LEAKY_TEST.assign(leak=np.nan)),
}


@pytest.mark.parametrize("change", CHANGES)
def test_what_used_a_changed_column_is_set_aside_until_the_column_is_back(make, capsys, change):
    everything = names(train_on_the_leak(make))
    capsys.readouterr()

    comp = make(*CHANGES[change])

    assert names(comp) == {"honest"}
    assert_allclose(pd.read_csv(comp.submit()).y, comp["honest"].test, rtol=1e-6)
    assert capsys.readouterr().err.count("4 candidates are set aside") == 1
    assert list(comp.blend(blends.Mean(), "*", name="new").record.members) == ["honest"]
    assert names(reopened()) == {"honest", "new"}
    assert names(make(LEAKY_TRAIN, LEAKY_TEST)) == everything | {"new"}


def test_an_added_column_keeps_candidates_in_play_and_their_pruned_models_come_back(make):
    comp = make()
    old = [comp.train(Ridge(), name="all"), comp.train(Ridge(), features.Drop("b"), name="some")]
    comp.store.prune([])

    wider = make(LEAKY_TRAIN, LEAKY_TEST)

    assert names(wider) == {"all", "some"}
    for candidate in old:
        assert_allclose(wider[candidate.name].predict(LEAKY_TEST), candidate.test, rtol=1e-6)


def test_two_feature_sets_keep_their_own_candidates_and_blend_by_name(make, capsys):
    left, right = (make(TRAIN.drop(columns=name), TEST.drop(columns=name)) for name in ("a", "b"))
    first, second = left.train(Ridge(), name="left"), right.train(Ridge(), name="right")
    assert (left.recommended.name, right.recommended.name) == ("left", "right")

    both = right.blend(blends.Mean(), ["left", "right"], name="both")

    assert_allclose(pd.read_csv(right.submit("s.csv", both)).y, (first.test + second.test) / 2, rtol=1e-6)
    assert "'left' is set aside as stale: 'b' is no longer a feature" in capsys.readouterr().err
    assert right.recommended.name == "right"


def test_a_blend_is_set_aside_for_a_member_whose_column_another_member_has_anew(make):
    make(LEAKY_TRAIN, LEAKY_TEST).train(Ridge(), name="a_old")
    comp = make(*CHANGES["in_both"])
    comp.train(Ridge(), name="b_new")
    comp.blend(blends.Mean(), ["a_old", "b_new"], name="mixed")
    assert names(comp) == {"b_new"}


def test_candidates_made_in_a_reopened_workspace_are_in_play_whatever_the_columns_types(make):
    def typed(frame):
        day = pd.Timestamp("2020-01-01") + pd.to_timedelta(frame.tenure, "D")
        more = {"day": day, "zoned": day.dt.tz_localize("UTC"), "span": day - day.min(), "flag": frame.a > 0}
        more |= {"kind": frame.city.astype("category"), "count": frame.tenure.astype("Int32").mask(frame.a > 1)}
        return frame.assign(**more, small=frame.a.astype("float32"), code=frame.tenure.map("{:03}".format))

    make(typed(TRAIN), typed(TEST))
    comp = reopened()
    comp.train(Ridge(), name="plain")
    comp.with_features(lambda frame: frame.assign(ab=frame.a * 2)).train(Ridge(), name="derived")
    assert names(reopened()) == {"plain", "derived"}


def scaled(frame):
    return frame.assign(scaled=frame.a * float(Path("ext" + "/k").read_text()))


@pytest.fixture
def factor(make):
    Path("ext").mkdir()
    Path("ext/k").write_text("1")
    return Path("ext/k")


def test_columns_made_from_a_file_are_set_aside_when_it_changes(make, factor):
    comp = make()
    comp.train(Ridge(), name="plain")
    comp.with_features(scaled).train(Ridge(), name="old")
    factor.write_text("2")
    comp.with_features(scaled).train(Ridge(), name="new")
    assert names(reopened()) == {"plain", "new"}


def test_a_pruned_model_on_derived_columns_comes_back_from_the_workspace_alone(make):
    richer = make().with_features(lambda frame: frame.assign(aa=frame.a**2))
    old = [richer.train(Ridge(), name="rich"), richer.with_features(lambda f: f.assign(n=f.a.rank())).train(Ridge())]
    richer.store.prune([])
    for candidate in old:
        assert_allclose(reopened()[candidate.name].predict(TEST), candidate.test, rtol=1e-6)


class Level(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.level_ = float(Path("ext" + "/k").read_text())
        return self

    def predict(self, X):
        return np.full(len(X), self.level_)


def test_seeds_and_blends_notice_a_file_too(make, factor):
    comp, made = make(), []
    comp.train(Ridge(), name="plain")
    for k in "12":
        factor.write_text(k)
        seeds = comp.train(models.Seeds(Level(), 2), name="seeds")
        made += [seeds, comp.blend(blends.Mean(), "seeds"), comp.blend(blends.AnyBlend(Level()), "plain")]
    assert [candidate.test[0] for candidate in made] == [1, 1, 1, 2, 2, 2]


def test_a_failed_fit_is_returned_and_the_good_one_keeps_its_name(make):
    comp = make()
    good, failed = comp.train(Ridge(), name="model"), comp.train(Ridge(alpha=-1), name="model")
    assert np.isnan(failed.score)
    assert comp.recommended.record.key == comp["model"].record.key == good.record.key
    with pytest.raises(StackerError, match="failed"):
        comp.submit("s.csv", failed)


def weighted_error(y_true, y_pred):
    return float(Path("ext" + "/k").read_text()) * np.abs(y_true - y_pred).mean()


def test_a_metric_whose_file_changed_is_another_competition_and_says_so(make, factor, capsys):
    metric = metrics.custom(weighted_error, greater_is_better=False)
    first = make(metric=metric).train(Ridge(), name="model")
    factor.write_text("2")
    assert make(metric=metric).train(Ridge(), name="model").score == pytest.approx(2 * first.score)
    assert "this is another competition" in capsys.readouterr().err
    factor.write_text("1")
    assert make(metric=metric)["model"].score == first.score


def test_a_metric_that_cannot_be_fingerprinted_keeps_its_competition_and_says_why(make, capsys):
    lock = threading.Lock()

    def locked(y_true, y_pred):
        with lock:
            return np.abs(y_true - y_pred).mean()

    keys = {make(metric=metrics.custom(locked, greater_is_better=False)).store.key for _ in range(2)}
    assert len(keys) == 1
    assert "'locked' cannot be fingerprinted: the variable 'lock' holds a lock" in capsys.readouterr().err


def test_a_student_is_set_aside_with_its_teachers_file(make, factor):
    comp = make()
    comp.train(models.PseudoLabels(Ridge(), comp.train(Level(), name="teacher")), name="student")
    assert names(comp) == {"teacher", "student"}
    factor.write_text("2")
    assert names(comp) == set()


def test_a_study_starts_afresh_when_its_models_file_changes(make, factor):
    def fit(frame, y, scale=1.0):
        level = scale * Level().fit(frame, y).level_
        return lambda new: np.full(len(new), level)

    comp, best = make(), []
    for k in "12":
        factor.write_text(k)
        best.append(comp.tune(models.Function(fit), trials=2, space={"scale": [1.0, 3.0]}, name="study").test[0])
    assert best == [3, 6]
