"""Blends of a competition's stored candidates."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from stacker import Competition, Folds, StackerError, blends, features, models
from stacker.blends._solvers.least_squares import SquaredLoss
from stacker.engine.meta_sources import resolve
from tests.samples import KINDS, data, frames, with_other_targets

TREES = models.LightGBM(n_estimators=12, learning_rate=0.3, min_child_samples=5, num_leaves=6)
MEMBERS = {"linear": models.Linear(alpha=1.0), "trees": TREES, "knn": models.KNN(n_neighbors=10)}
ARGUMENTS = {"any": [TREES], "algebraic": ["median"]}
NEED_CLASSES = {"vote", "bks", "decision_template"}


def trained(workspace, kind="regression", change=lambda train: train, **keywords):
    train, test, answers = frames(kind)
    target = list(answers) if answers.shape[1] > 1 else "y"
    comp = Competition(change(train), test, target=target, workspace=workspace, **{"folds": Folds(3)} | keywords)
    for name, model in MEMBERS.items():
        comp.train(model, name=name)
    return comp, test


@pytest.fixture(scope="module", params=KINDS)
def shared(request, tmp_path_factory):
    metric = {"regression": "rmsle", "multitarget": "rmse"}.get(request.param, "logloss")
    weight = np.random.default_rng(0).uniform(0.5, 2, 300)
    return trained(tmp_path_factory.mktemp("blends"), request.param, metric=metric, weight=weight)


@pytest.mark.parametrize("name", blends.BY_NAME)
def test_every_blend_is_stored_and_predicts_new_rows_or_says_why_not(shared, name):
    (comp, test), blend = shared, blends.BY_NAME[name](*ARGUMENTS.get(name, []))
    target, members = comp.opened.data.target, ["linear"] if name == "calibrate" else None
    if target.task.is_regression and name in NEED_CLASSES:
        with pytest.raises(StackerError, match="combines classes"):
            comp.blend(blend)
        return

    made = comp.blend(blend, members, name=name)

    assert comp[name].record.score == made.score
    assert np.corrcoef(made.oof.reshape(300, -1)[:, 0], target.matrix[:, 0])[0, 1] > 0.6
    assert_allclose(made.predict(test[:7]), made.test[:7], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("folds", [Folds(3, repeats=2), Folds(3, time="id"), Folds.holdout(0.4)], ids=repr)
def test_meta_features_come_from_columns_candidates_and_steps(folds, tmp_path):
    comp, test = trained(tmp_path, folds=folds)
    meta = ["b", "city", comp["knn"], "trees", features.Count("tenure"), features.TargetEncode("city")]

    fwls = comp.blend(blends.FWLS(meta=meta), ["linear", "trees"])
    top = comp.blend(blends.Mean(), [fwls, comp.blend(blends.Linear())])

    terms = [term.partition("=")[0] for term in fwls.weights]
    assert terms == ["constant", "b", "city", "city", "city", "count(tenure)", "mean(city)", "knn", "trees"]
    assert_array_equal(np.flatnonzero(~np.isnan(top.oof)), comp.splits.covered)
    assert_allclose(top.predict(test), top.test, rtol=1e-5)
    assert_allclose(top.predict(test[-1:]), top.test[-1:], rtol=1e-5)
    assert set(comp.store.under([top.record.key])) == set(top.stack().nodes)


@pytest.mark.parametrize("folds", [Folds(3), Folds(3, repeats=2), Folds(3, group="tenure"), Folds(3, time="id")])
def test_a_rows_meta_features_never_see_its_own_target(folds):
    clean, step = data("regression", folds=folds), features.TargetEncode("city")
    row = clean.splits.pairs[1][1][:1]

    before, after = (resolve(task, [step], {}, 0)[1].values for task in (clean, with_other_targets(clean, row)))

    assert_array_equal(before[row], after[row])
    assert not np.array_equal(before, after, equal_nan=True)


def test_time_blends_never_see_later_targets(tmp_path):
    folds = Folds(4, time="tenure")
    comp, _ = trained(tmp_path, folds=folds)
    early = np.concatenate([valid for _, valid in comp.splits.pairs[:3]])
    later = ~np.isin(np.arange(300), comp.splits.pairs[2][0])
    other, _ = trained(tmp_path, change=lambda train: train.assign(y=train["y"] + later * train["a"]), folds=folds)
    fwls = blends.FWLS(meta=["a", features.TargetEncode("city")])

    for blend in (blends.Linear(), blends.Greedy(), blends.FWLS(), fwls, blends.AnyBlend(models.LightGBM())):
        assert_array_equal(comp.blend(blend).oof[early], other.blend(blend).oof[early])


def test_a_blends_inner_splits_keep_groups_together(tmp_path):
    comp, _ = trained(tmp_path, folds=Folds.holdout(0.5, group="tenure"))
    seen = []

    class Spy(models.KNN):
        def fit(self, parts, context):
            seen.append(set(parts[0].train.groups))
            return models.KNN().fit(parts, context)

    comp.blend(blends.AnyBlend(Spy()))

    groups = comp.opened.data.train.groups
    assert len(seen) == 6
    assert all(not fit & set(groups[valid]) for fit, (_, valid) in zip(seen, comp.splits.blend_pairs, strict=False))


def test_holdout_blending_weighs_members_refitted_on_all_rows(tmp_path):
    train, test, _ = frames("regression")
    comp = Competition(train, test, folds=Folds.holdout(0.3), workspace=tmp_path)
    plain, refitted = ([comp.train(model, refit=refit) for model in MEMBERS.values()] for refit in (False, True))

    blend = comp.blend(blends.Linear("simplex"), refitted)

    assert_array_equal(blend.weights, comp.blend(blends.Linear("simplex"), plain).weights)
    assert_allclose(blend.test, blend.weights["weight"] @ np.array([member.test for member in refitted]), rtol=1e-5)
    assert not np.allclose(plain[0].test, refitted[0].test)


def test_adding_a_member_computes_only_its_sums_and_damaged_sums_are_made_anew(tmp_path, monkeypatch):
    (comp, _), fwls, computed, gram = trained(tmp_path), blends.FWLS(meta=["a"]), [], SquaredLoss._gram
    comp.blend(fwls, ["linear", "trees"])
    monkeypatch.setattr(SquaredLoss, "_gram", lambda self, cell, new: computed.append(new) or gram(self, cell, new))

    extended = comp.blend(fwls, ["linear", "knn", "trees"])
    assert computed and all(new == [1] for new in computed)

    (kept,) = (comp.store.folder / "sums").iterdir()
    kept.write_bytes(kept.read_bytes()[:300])
    assert_allclose(comp.blend(fwls, ["knn", "linear", "trees"]).oof, extended.oof, rtol=1e-5)
    assert computed[-1] is None


def test_what_a_blend_learnt_is_among_its_parameters(tmp_path):
    comp, _ = trained(tmp_path, "multiclass")

    assert comp.blend(blends.Linear()).record.params["penalty"] > 0
    assert 0 <= comp.blend(blends.Vote("majority")).record.params["reject_rate"] < 0.2


def test_a_huge_offset_in_the_target_costs_a_blend_nothing(tmp_path):
    near, far = (trained(tmp_path, change=lambda t, by=by: t.assign(y=t["y"] + by))[0] for by in (0, 1e9))

    for blend in (blends.Linear(), blends.Greedy(), blends.FWLS(), blends.Mean()):
        assert far.blend(blend).score == pytest.approx(near.blend(blend).score, rel=0.05)


def test_mistakes_in_meta_are_refused(tmp_path):
    comp, _ = trained(tmp_path)
    mistakes = {
        "Did you mean 'tenure'": ["tenur"],
        "with_features": np.zeros((300, 1)),
        "must add the same columns": features.Select("a"),
        "failed": [comp.train(models.Function(lambda frame, y: 1 / 0))],
        "other rows, folds or metric": [trained(tmp_path, folds=Folds(2))[0]["knn"]],
    }

    for message, meta in mistakes.items():
        with pytest.raises(StackerError, match=message):
            comp.blend(replace(blends.FWLS(), meta=meta))
