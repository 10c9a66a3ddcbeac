import pickle

import cloudpickle
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

from stacker import Competition, Folds, StackerError, blends, features, models
from stacker.workflow import submitting
from tests import samples

TRAIN, TEST, _ = samples.frames()


def product(frame):
    return frame.assign(ab=frame["a"] * frame["b"], b=frame["b"].fillna(0), last=frame["id"].str[-1])


def counts(frame):
    frame["n"] = frame.groupby("city")["a"].transform("size")


def test_old_and_new_candidates_blend_and_predict_from_the_workspace_alone(make, zoo, tmp_path):
    comp = make()
    zoo(comp)
    first = comp.with_features(product)
    first.train(LogisticRegression(), name="first")
    comp.with_features(lambda frame: frame.assign(ab=frame["a"] - 1)).train(LogisticRegression(), name="same_name")
    first.with_features(lambda frame: (frame["ab"] ** 2).to_frame("square")).train(LogisticRegression(), name="chain")
    comp.blend(blends.Mean(), name="all")

    blend = Competition.open(tmp_path / "work")["all"]

    assert len(blend.record.members) == 5
    assert_allclose(blend.predict(TEST), blend.test, atol=1e-6)
    assert_allclose(blend.predict(TEST[5:6]), blend.test[5:6], atol=1e-6)
    assert blend.predict(TEST.assign(a=0)[:3]).shape == (3,)
    assert list(comp.dataset.train) == ["a", "b", "tenure", "city"]


def test_the_exported_predictor_derives_its_columns_and_holds_no_training_rows(make):
    model = make(metric="accuracy").with_features(product).train(LogisticRegression())
    predictor, example = pickle.loads(cloudpickle.dumps(submitting.portable(model.opened, model.ref)))

    assert predictor.predict(example).equals(submitting.submission(model.opened, model.ref).head(5))
    assert len(predictor.dataset.train) == len(predictor.dataset.target) == 0


def test_a_new_column_does_not_retrain_a_model_that_does_not_use_it(make):
    comp, only_a = make(), features.Select(["a"])
    richer = comp.with_features(counts)
    new = richer.train(LogisticRegression(), only_a)

    assert comp.train(LogisticRegression(), only_a).record.created == new.record.created
    assert richer.blend(blends.Linear()).predict(TEST.assign(a=0)).std() < 1e-6


@pytest.mark.parametrize(
    "function",
    [
        counts,
        lambda frame: frame.assign(n=frame["b"].fillna(frame["tenure"].median())),
        lambda frame: frame.assign(n=frame["a"].clip(upper=frame["a"].quantile(0.99))),
        lambda frame: frame.assign(n=frame["a"].shift()),
        lambda frame: frame.assign(n=frame["city"].factorize()[0]),
    ],
)
def test_columns_that_depend_on_other_rows_serve_the_test_rows_and_refuse_others(make, tmp_path, function):
    model = make().with_features(function).train(LogisticRegression(), name="model")

    assert submitting.submission(model.opened, model.ref, TEST).equals(submitting.submission(model.opened, model.ref))
    assert_allclose(model.predict(TEST[7:8]), model.test[7:8])
    for use in (lambda: model.predict(TEST.assign(a=0)), lambda: model.export_model(tmp_path / "model")):
        with pytest.raises(StackerError, match=r"'model' can predict the test rows only.*'n'"):
            use()


def test_the_function_sees_ids_and_groups_but_no_target(make):
    train, test = (frame.assign(user=frame["id"] // 10) for frame in (TRAIN, TEST))
    comp, seen = make(train=train, test=test, folds=Folds(3, group="user")), []

    richer = comp.with_features(lambda frame: seen.append(list(frame)) or frame.assign(odd=frame["user"] % 2))
    model = richer.train(LogisticRegression())

    assert seen[0] == ["id", "a", "b", "tenure", "city", "user"]
    assert list(richer.dataset.train) == ["a", "b", "tenure", "city", "odd"]
    assert_allclose(model.predict(test), model.test, atol=1e-6)


def test_sorted_rows_are_put_back_and_lost_or_shuffled_ones_refused(make):
    comp = make()
    assert_allclose(comp.with_features(lambda frame: frame.sort_values("a")).dataset.train["a"], TRAIN["a"])
    with pytest.raises(StackerError, match="order of the rows"):
        comp.with_features(lambda frame: frame.sort_values("a", ignore_index=True))
    with pytest.raises(StackerError, match="Keep every row"):
        comp.with_features(lambda frame: frame.dropna())


def test_derived_columns_go_stale_with_their_source_and_only_then(make, zoo):
    train = TRAIN.fillna(0)
    comp = make(train=train)
    zoo(comp)
    comp.with_features(product).train(LogisticRegression(), features.Select(["ab", "b"]), name="new")
    assert len(make(train=train).leaderboard()) == 3
    assert make(train=train, test=TEST.assign(a=np.sign(TEST["a"]))).leaderboard().empty


def test_an_edited_function_sets_aside_only_the_columns_that_it_no_longer_makes(make):
    def version(body):
        exec(compile(f"def add(frame): return frame.assign({body})", "recipe.py", "exec"), names := {})
        return make().with_features(names["add"])

    version("square=frame.a**2").train(models.Linear(), name="first")
    version("square=frame.a**2, leak=frame.a**3").train(models.Linear(), name="leaky")
    assert {each.name for each in make().select()} == {"first", "leaky"}
    assert {each.name for each in version("square=frame.a**2, cube=frame.a * 2").select()} == {"first"}
    assert {each.name for each in version("square=frame.a**2, leak=frame.a**3").select()} == {"first", "leaky"}
