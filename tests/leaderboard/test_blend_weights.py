import numpy as np
import pytest
from numpy.testing import assert_allclose

from stacker import Competition, blends, models
from stacker.engine.nodes import unpack
from stacker.leaderboard.blend_weights import BlendResolver, weigh
from stacker.parallel.threads import thread_workers
from stacker.store import Workspace
from tests.samples import frames

NOISE = np.random.default_rng(1).normal(size=(3, 900))


def test_a_blend_of_blends_weighs_its_models_under_their_present_names(noisy):
    comp, add = noisy
    a, b, c = (add(name, errors) for name, errors in zip("abc", NOISE, strict=True))
    first = comp.blend(blends.Mean([3, 1]), [a, b], name="first")
    add("a", 2 * NOISE[0])
    second = comp.blend(blends.Linear("simplex"), ["a", b, c], name="second")
    top = comp.blend(blends.Mean([2, 1, 1]), [first, second, c], name="top")

    weights = top.weights["weight"]

    assert weights["a@key000"] == pytest.approx(0.5 * 0.75) and sorted(weights.index) == ["a", "a@key000", "b", "c"]
    assert_allclose(sum(weight * comp[name].test for name, weight in weights.items()), top.test, rtol=1e-5)
    assert top.mean_weights.to_dict() == pytest.approx(weights.to_dict())
    assert list(first.weights.index) == ["a", "b"]


def test_an_inner_blend_without_weights_stands_for_its_models(noisy):
    comp, add = noisy
    a, b, c = (add(name, errors) for name, errors in zip("abc", NOISE, strict=True))
    inner = comp.blend(blends.AnyBlend(models.Linear()), [a, b], name="inner")
    top = comp.blend(blends.Mean([3, 1]), [inner, c])

    assert top.mean_weights.to_dict() == {"inner": 0.75, "c": 0.25}
    assert BlendResolver(comp.store).shares(top.record) == {"key000": 0.375, "key001": 0.375, "key002": 0.25}


@pytest.mark.parametrize("kind", [blends.Gated, blends.FWLS])
def test_mean_weights_and_curves_are_those_that_rows_really_get(noisy, kind):
    comp, add = noisy
    is_rare = (comp.dataset.train["a"] > 1.4).to_numpy()
    add("usual", NOISE[0] * np.where(is_rare, 5, 0.3))
    add("rare", NOISE[1] * np.where(is_rare, 0.1, 1))
    richer = comp.with_features(lambda rows: rows.assign(flag=10.0 * (rows["a"] > 1.4)))
    blend = richer.blend(kind(meta=["flag", "tenure"]), ["usual", "rare"])

    # A row's weight for the first member is how far its prediction moves when that member moves by one.
    fitted, meta = unpack(comp.store.predictor(blend.record.key)).fitted, richer.dataset.train[["flag", "tenure"]]
    real = fitted.predict(np.tile([1.0, 0.0], (900, 1)), meta) - fitted.predict(np.zeros((900, 2)), meta)

    assert blend.mean_weights["usual"] == pytest.approx(real.mean()) and real.mean() > 0.7
    curve = blend.record.weights["summaries"][""]["curves"]["flag"]
    assert curve["points"] == [0, 10]
    assert_allclose(weigh(blend.record.weights, curve["means"])[0], [real[~is_rare].mean(), real[is_rare].mean()])


def test_a_gated_blend_that_predicts_exact_zeros_still_has_mean_weights():
    train, test, _ = frames("regression", 900)
    train["y"] *= train["a"] > -1
    comp = Competition(train, test, metric="smape", folds=3, workspace=Workspace.in_memory(), jobs=thread_workers(1))
    for name, noise in zip("ab", NOISE, strict=False):
        comp.add(name, train["y"].to_numpy() + noise, train["y"].to_numpy()[:300], trust=True)

    blend = comp.blend(blends.Gated(meta=["tenure"]))

    assert "zero_below" in blend.record.params
    assert blend.mean_weights.tolist() == pytest.approx([0.5, 0.5], abs=0.15)
