"""A user's object, or a scikit-learn estimator, as a blend."""

import traceback

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline

from stacker import Competition, Folds, StackerError, blends, models
from stacker.core import CandidateRef
from stacker.parallel.threads import thread_workers
from tests.samples import KINDS, frames

FOLDS = np.arange(300) % 3


class Shifted:
    """The members' mean, moved by a share of its mean error."""

    def __init__(self, share=1.0):
        self.share, self.fits = share, []

    def fit(self, P, y, sample_weight=None):
        self.fits.append(np.average(y - P.mean(axis=1), weights=sample_weight))

    def predict(self, P):
        return P.mean(axis=1) + self.share * sum(self.fits)


class Returning:
    def __init__(self, function):
        self.predict = function

    def fit(self, P, y):
        return self


@pytest.fixture
def comp(tmp_path):
    comp = Competition(*frames("regression")[:2], folds=Folds(3), workspace=tmp_path, jobs=thread_workers(1))
    comp.train_all({"linear": models.Linear(alpha=1.0), "knn": models.KNN(n_neighbors=10)})
    return comp


def test_each_fold_fits_a_fresh_copy_with_the_weights(make):
    P, target = make("regression", weighted=True)
    mean, y, weight, mine = P.mean(axis=(1, 2)), target.y, target.weight, Shifted()

    oof = blends.as_blend(mine).cross_validate(P, y, sample_weight=weight, folds=FOLDS).oof

    shifts = np.array([np.average((y - mean)[k != FOLDS], weights=weight[k != FOLDS]) for k in range(3)])
    assert_allclose(oof, mean + shifts[FOLDS])
    assert not mine.fits


@pytest.mark.parametrize("kind", KINDS)
def test_fit_may_return_another_object_and_every_task_keeps_its_shape(kind, make):
    (P, target), shapes = make(kind, weighted=True), []

    class Factory:
        def fit(self, P, y):
            shapes.append((P.shape[1:], y.shape[1:]))
            return Returning(lambda P: P[:, 1])

    oof = blends.as_blend(Factory()).cross_validate(P, target.y, sample_weight=target.weight).oof

    assert_allclose(oof, P[:, 1].squeeze())
    assert set(shapes) == {(P.squeeze().shape[1:], target.y.shape[1:])}


@pytest.mark.parametrize("kind", ["binary", "multiclass", "regression"])
def test_an_estimator_gives_what_scikit_learn_gives(kind, make):
    P, target = make(kind, weighted=True)
    estimator = LinearRegression(fit_intercept=False) if kind == "regression" else LogisticRegression(tol=1e-10)
    weight, method = target.normalized().weight, "predict" if kind == "regression" else "predict_proba"
    options = {"cv": PredefinedSplit(FOLDS), "params": {"sample_weight": weight}, "method": method}
    expected = cross_val_predict(estimator, P.reshape(300, -1), target.y, **options)

    for each in (estimator, make_pipeline(estimator)):
        oof = blends.as_blend(each).cross_validate(P, target.y, sample_weight=weight, folds=FOLDS).oof
        assert_allclose(oof, expected[:, 1] if kind == "binary" else expected, atol=1e-6)


def test_an_estimator_takes_several_labels_and_a_fold_without_a_class(make):
    blend, (P, target) = blends.as_blend(LogisticRegression()), make("multilabel")
    expected = LogisticRegression().fit(P[..., 1], target.y[:, 1]).predict_proba(P[..., 1])[:, 1]
    assert_allclose(blend.fit(P, target.y).predict(P)[:, 1], expected, atol=1e-6)

    P, target = make("multiclass")
    oof = blend.cross_validate(P, np.where(np.arange(300) == 0, 0, target.y.clip(1)), folds=FOLDS).oof
    assert oof[FOLDS == 0, 0].max() < 1e-9 < oof[FOLDS == 1, 0].min()


@pytest.mark.parametrize(
    ("blend", "words"),
    [
        (Shifted, "Pass an instance"),
        (models.Linear(), "AnyBlend"),
        ("linear", "not a blend"),
        (RidgeClassifier(), "gives labels"),
        (Returning(lambda P: P), r"Returning.predict returned shape \(300, 4\), but this binary task needs \(300,\)"),
        (Returning(lambda P: None), "missing or infinite"),
        (Returning(lambda P: np.log(P[:, 0])), "must return probabilities"),
    ],
)
def test_mistakes_are_refused_by_name(blend, words, make):
    P, target = make("binary")
    with pytest.raises(StackerError, match=words):
        blends.as_blend(blend).fit(P, target.y).predict(P)


def test_it_is_keyed_on_its_code_stored_and_predicts_new_rows(comp, tmp_path):
    made = comp.blend(Shifted(), name="mine")

    assert (made.record.family, made.record.params) == ("Shifted", {"share": 1.0})
    assert comp.blend(Shifted(), name="again").record.created == made.record.created
    others = [Shifted(0.5), Returning(lambda P: P[:, 0]), Returning(lambda P: P[:, 1])]
    assert len({made.record.key, *(comp.blend(other, name="other").record.key for other in others)}) == 4
    stored = Competition.open(tmp_path, jobs=thread_workers(1))["mine"]
    assert_allclose(stored.predict(frames("regression")[1]), made.test, rtol=1e-5)


def test_its_default_name_depends_on_its_settings_and_not_on_the_object(comp):
    first, same, other = (comp.blend(each).name for each in [Shifted(), Shifted(), Shifted(0.5)])
    assert first.startswith("shifted_") and first == same != other


def test_a_failure_keeps_the_users_traceback(comp):
    with pytest.raises(ZeroDivisionError) as caught:
        comp.blend(Returning(lambda P: 1 / 0))
    last = traceback.extract_tb(caught.tb)[-1]
    assert (last.filename, last.name) == (__file__, "<lambda>")


def test_a_candidate_as_a_meta_feature_is_held_as_a_reference(comp):
    assert blends.FWLS(meta=["a", comp["knn"]]).meta == ["a", comp["knn"].ref]
    assert isinstance(blends.Gated(meta=comp["knn"]).meta, CandidateRef)
