"""What a model declares is all that the rest of the package needs to know about it."""

from typing import ClassVar

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import HistGradientBoostingClassifier

from stacker import Competition, StackerError, features, models
from stacker.cli.specs import blend_from
from stacker.core.protocols import Library
from stacker.engine import spec as spec_module
from stacker.engine.spec import Spec
from stacker.models.learner import ConstantPredictor, Learner
from stacker.parallel.threads import thread_workers
from tests import zoo
from tests.samples import cross_fit, data, frames


class Shrunk(Learner):
    defaults: ClassVar = {"share": 0.5}
    search_space: ClassVar = {"share": [0.5, 1.0]}
    libraries = (Library("cachetools"),)
    takes_sparse = False

    def fit_one(self, table, target, context):
        return ConstantPredictor(self.params["share"] * target.mean)


def test_a_new_learner_needs_only_its_class_and_its_export(monkeypatch, tmp_path):
    monkeypatch.setattr(models, "Shrunk", Shrunk, raising=False)
    monkeypatch.setattr(models, "__all__", [*models.__all__, "Shrunk"])
    train, test, _ = frames("regression", 90)
    comp = Competition(train, test, metric="rmse", workspace=tmp_path, jobs=thread_workers(1))

    assert comp.train(Shrunk()).test[0] == pytest.approx(train["y"].mean() / 2, rel=1e-5)
    assert comp.tune(Shrunk(), trials=2).record.params["share"] == 1
    assert blend_from("any", ["model.share=1"], [], "shrunk").model.params == {"share": 1}
    assert "shrunk" in zoo.installed() and isinstance(zoo.model_for("shrunk", data().target.task), Shrunk)
    with pytest.raises(StackerError, match="Shrunk takes no sparse features"):
        cross_fit(data(), Shrunk(), features.Tfidf("city"))


@pytest.mark.parametrize(
    ("library", "changed"), [("cachetools", [0, 1, 2]), ("xgboost", [3]), ("catboost", []), ("numpy", [0, 1, 2, 3, 4])]
)
def test_a_key_changes_with_the_libraries_that_the_model_declares(library, changed, monkeypatch):
    task, wrapped = data(n=30), [models.Seeds(Shrunk(), 2), models.PseudoLabels(models.KNN(), Shrunk())]
    specs = [Spec.of(model) for model in (Shrunk(), *wrapped, models.XGBoost(), models.Seeds(models.KNN(), 2))]
    before, upgraded = [spec.key(task, "cpu") for spec in specs], spec_module.versions() | {library: "99"}

    monkeypatch.setattr(spec_module, "versions", lambda: upgraded)

    assert [k for k, spec in enumerate(specs) if spec.key(task, "cpu") != before[k]] == changed


def test_an_estimator_can_get_the_frame_untouched():
    task, estimator = data(), HistGradientBoostingClassifier(max_iter=5)
    train, valid = task.splits.pairs[0]
    frame = task.train.frame.astype({"city": "category"})

    ours = cross_fit(task, models.Seeds(models.Estimator(estimator, preprocess=False), 2).with_params(max_iter=8))

    theirs = estimator.set_params(max_iter=8).fit(frame.iloc[train], task.target.y[train])
    assert theirs.is_categorical_.any() and frame["b"].isna().any()
    assert_allclose(ours.oof[valid, 0], theirs.predict_proba(frame.iloc[valid])[:, 1], atol=1e-6)


def test_a_categorys_code_means_the_same_in_every_untouched_frame():
    class Codes:
        def fit(self, X, y):
            self.levels = list(X["city"].cat.categories)

        def predict(self, X):
            return np.array([*self.levels, ""])[X["city"].cat.codes] == "Oslo"

    task = data("regression")

    outcome = cross_fit(task, models.Estimator(Codes(), preprocess=False))

    assert_allclose(outcome.test[:, 0], task.test.frame["city"] == "Oslo", atol=1e-6)
