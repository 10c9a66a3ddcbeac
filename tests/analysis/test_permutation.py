"""`importance()`, and its stand-in in the report."""

import numpy as np
import pandas as pd
import pytest

from stacker import Competition, Folds, StackerError, blends, features, models
from stacker.analysis import permutation
from stacker.engine import nodes
from stacker.parallel.threads import thread_workers
from tests import samples

BOOSTER = models.LightGBM(n_estimators=20, learning_rate=0.3, num_leaves=4)


def test_a_blend_of_blends_equals_a_slow_reference(compete):
    train, test, _ = samples.frames("regression")
    comp = compete(train, test)
    members = [comp.train(models.Linear()), comp.train(BOOSTER, [features.Drop("b")])]
    inner = comp.blend(blends.Mean([1, 3]), members)
    found = comp.blend(blends.Mean(), [inner, members[0]]).importance()

    shuffles = permutation._shuffles(comp.opened.data, [0, 1, 2], 20_000)
    truth = train["y"].to_numpy()[np.concatenate([shuffle.rows for shuffle in shuffles])]

    def rmse(column):
        predictions = []
        for shuffle in shuffles:
            assert set(shuffle.rows) == set(shuffle.donors) == set(comp.splits.pairs[shuffle.fold][1])
            rows = train.take(shuffle.rows).assign(**{column: train[column].to_numpy()[shuffle.donors]})
            models_ = [member.stack().nodes[member.record.key].of_fold(shuffle.fold) for member in members]
            linear, booster = (model.predict(model.schema.encode(rows))[:, 0] for model in models_)
            predictions.append(0.625 * linear + 0.375 * booster)
        return np.sqrt(np.mean(np.square(np.concatenate(predictions) - truth)))

    assert found["importance"].to_dict() == pytest.approx({c: rmse(c) - rmse("id") for c in found.index}, abs=1e-5)
    assert found.index.tolist() == ["a", "b", "city", "tenure"]
    assert (found["importance"] > 3 * found["error"]).tolist() == [True, True, True, False]


@pytest.mark.parametrize(
    ("kind", "metric"), [("multiclass", "accuracy"), ("multilabel", "auc"), ("regression", "rmsle")]
)
def test_a_memorised_noise_column_has_no_importance(compete, kind, metric):
    train, test, answers = samples.frames(kind)
    comp = compete(train, test, metric=metric, target=list(answers) if kind == "multilabel" else "y")
    found = comp.train(models.ExtraTrees(n_estimators=10, min_samples_leaf=1)).importance(rows=300)
    assert found.index[-1] == "tenure"
    assert found["importance"].iloc[-1] < 2 * found["error"].iloc[-1]
    assert found["importance"].iloc[0] > 4 * found["error"].iloc[0]


def test_a_text_and_a_date_are_shuffled_with_all_that_is_made_of_them(compete):
    rng, n = np.random.default_rng(0), 240
    is_good, days = rng.random(n) < 0.5, pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, n), "D")
    texts = [
        f"the film number {i} was very {'nice' if good else 'poor'} on the whole" for i, good in enumerate(is_good)
    ]
    train = pd.DataFrame(
        {"text": texts, "day": days, "z": rng.random(n), "y": 3 * is_good + 2.5 * (days.day_of_week > 4)}
    )
    found = compete(train, target="y", task="regression").train(BOOSTER, [features.TextScore()]).importance(rows=n)
    assert found.index.tolist() == ["text", "day", "z"]
    assert found.loc["day", "importance"] > 1


def test_under_time_folds_the_last_fold_is_trained_again(compete):
    train, test, _ = samples.frames("regression", 600)
    comp = compete(train.assign(t=train["id"]), test.assign(t=test["id"]), folds=Folds(3, time="t"))
    refitted, kept = comp.train(BOOSTER), comp.train(BOOSTER, refit=0)
    assert refitted.importance().index[:3].tolist() == kept.importance().index[:3].tolist() == ["a", "b", "city"]


def test_pruned_members_with_other_features_work_in_a_reopened_workspace(compete, tmp_path):
    train, test, _ = samples.frames("regression")
    comp = compete(train, test, "kept")
    plain = comp.train(models.Linear(), [features.Select("b")])
    richer = comp.with_features(lambda rows: rows.assign(rank=rows["a"].rank())).train(BOOSTER, [features.Drop("a")])
    before = comp.blend(blends.Mean(), [plain, richer], name="both").importance()
    assert set(before.index[:2]) == {"rank", "b"}
    comp.prune([plain])
    pd.testing.assert_frame_equal(
        Competition.open(tmp_path / "kept", jobs=thread_workers(1))["both"].importance(), before
    )


def test_imports_and_changed_columns_are_refused(compete):
    train, test, _ = samples.frames("regression")
    comp = compete(train, test, "kept")
    model = comp.train(models.Linear(), name="linear")
    comp.add("theirs", model.oof, model.test, trust=True)
    with pytest.raises(StackerError, match="'theirs' was imported"):
        comp.blend(blends.Mean(), ["linear", "theirs"]).importance()
    with pytest.raises(StackerError, match="100 or more"):
        model.importance(rows=0)
    with pytest.raises(StackerError, match="'a' have changed since 'linear'"):
        compete(train.assign(a=-train["a"]), test, "kept")["linear"].importance()


def test_the_report_gets_a_stand_in_until_the_candidate_is_measured(compete, monkeypatch):
    comp = compete(*samples.frames("binary")[:2], metric="f1")
    candidate = comp.train(models.Linear(), [features.Drop("b")])
    with monkeypatch.context() as patch:
        patch.setattr(type(comp.store), "predictor", None)
        stand_in, is_own = permutation.for_report(comp.opened.data, comp.store, candidate.record)
    assert (stand_in.index.tolist(), is_own) == (["a", "city", "tenure"], False)
    own = candidate.importance()
    monkeypatch.setattr(nodes, "loads", None)
    stored, is_own = permutation.for_report(comp.opened.data, comp.store, candidate.record)
    assert (stored.to_dict(), is_own) == (own.to_dict(), True)
