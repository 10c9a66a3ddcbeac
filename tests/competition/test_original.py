"""A competition's original data: how it is found, kept and used, and that it never flatters a score."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from stacker import Competition, Folds, StackerError, features, models
from stacker.automl.dataset_stats import DatasetStats
from stacker.automl.zoo import built_in_zoo
from stacker.automl.zoo_entry import ParamSampler
from stacker.engine.spec import Spec
from stacker.parallel.threads import thread_workers
from stacker.store import Workspace
from tests import samples

TRAIN, TEST, ANSWERS = samples.frames("regression")
ORIGINAL = samples.frames("regression", n=200, seed=1)[0].drop(columns="id")
TREES = models.LightGBM(n_estimators=15, learning_rate=0.3, min_child_samples=3)
USES = [models.ExtraRows(TREES), models.OriginalStats(TREES)]


@pytest.fixture
def make(make):
    return lambda kind="regression", **keywords: make(kind, **{"original": ORIGINAL} | keywords)


@pytest.fixture
def from_dir(tmp_path):
    samples.write_folder(tmp_path / "data", "regression")
    keywords = {"folds": Folds(3), "jobs": thread_workers(1), "workspace": Workspace.in_memory()}
    return lambda **more: Competition.from_dir(tmp_path / "data", **keywords | more).dataset


def fitted_on(comp, wrap, steps=(), refit=0):
    """The frame that each fold's model is fitted on."""
    seen = []

    def fit(frame, y):
        seen.append(frame.assign(y=y))
        return lambda rows: np.zeros(len(rows))

    samples.cross_fit(comp.opened.data, wrap(models.Function(fit)), steps, refit)
    return seen


def test_only_files_named_so_are_used_unasked(from_dir, tmp_path):
    for name, rows in {"more": ORIGINAL[:50], "Original_a": ORIGINAL[50:70], "b_orig": ORIGINAL[70:]}.items():
        rows.to_csv(tmp_path / f"data/{name}.csv", index=False)

    found, named = from_dir().original, from_dir(original=tmp_path / "data/more.csv").original

    assert found.files == ("Original_a.csv", "b_orig.csv")
    assert named.files == ("more.csv",)
    assert len(found) > 140 and np.isin(found.values, ORIGINAL.y[50:]).all()
    assert from_dir(original=False).original is None


def test_a_file_that_does_not_match_is_ignored_if_found_and_refused_if_named(from_dir, tmp_path):
    ORIGINAL.drop(columns="y").to_csv(path := tmp_path / "data/original.csv", index=False)

    assert any("original.csv is ignored" in note and "the target 'y'" in note for note in from_dir().notes)
    with pytest.raises(StackerError, match=r"cannot be used.*the target 'y'"):
        from_dir(original=path)


@pytest.mark.parametrize("model", USES)
def test_a_copy_of_train_cannot_predict_shuffled_labels(make, model):
    train, other = (samples.frames("binary", 600, seed)[0] for seed in (0, 1))
    train, other = (rows.assign(y=np.random.default_rng(0).permutation(rows.y)) for rows in (train, other[:60]))
    copy = train.sample(frac=1, random_state=0).assign(id=range(5000, 5600)).round(3)

    comp = make("binary", train=train, test=TEST.assign(id=-TEST.id), original=[copy, other], metric="auc")

    assert 50 < len(comp.dataset.original) <= 60
    assert "dropped 600 that copy a row of train or test" in comp.dataset.notes[-2]
    assert comp.train(model).score < 0.57


def test_the_answers_are_never_used(make):
    comp = make(original=TEST.join(ANSWERS).drop(columns="b"))

    assert comp.dataset.original is None
    with pytest.raises(StackerError, match="this competition has none"):
        comp.train(USES[0])


@pytest.mark.parametrize("kind", samples.KINDS)
def test_a_fold_cannot_see_its_own_targets(make, kind):
    data = make(kind, original=samples.frames(kind, 100, seed=1)[0], workspace=Workspace.in_memory()).opened.data
    valid, steps = data.splits.pairs[0][1], [features.TargetEncode(residuals=True)]
    both = data, samples.with_other_targets(data, valid)

    first, second = (samples.cross_fit(each, models.OriginalStats(TREES), steps).oof for each in both)

    assert_array_equal(first[valid], second[valid])
    assert not np.array_equal(first, second)


def test_rows_come_flagged_and_derived(make):
    comp = make().with_features(lambda rows: rows.assign(double=2 * rows.a))

    frame = fitted_on(comp, lambda model: models.ExtraRows(model, most=50))[0]

    assert frame.is_original.tolist() == [0] * 200 + [1] * 50
    assert frame.y[200:].isin(ORIGINAL.y).all()
    assert_allclose(frame.double, 2 * frame.a)


def test_statistics_are_the_originals_smoothed_means(make):
    comp = make()
    original = comp.dataset.original.frame.assign(y=comp.dataset.original.values[:, 0])
    by_city = (original.y - original.y.mean()).groupby(original.city)

    frame = fitted_on(comp, models.OriginalStats, [features.Drop("tenure")])[0]

    assert_allclose(frame["original mean(city)"], frame.city.map(by_city.sum() / (by_city.size() + 3)), atol=1e-6)
    assert frame["original prediction"].corr(frame.y) > 0.8
    assert not frame.columns.str.contains("tenure").any()


def test_an_original_row_does_not_see_its_own_target(make):
    noise = ORIGINAL.assign(y=np.random.default_rng(0).permutation(ORIGINAL.y))

    frame = fitted_on(make(original=noise), lambda model: models.ExtraRows(models.OriginalStats(model)))[0]

    own = frame[frame.is_original == 1]
    assert own.filter(like="original ").corrwith(own.y).max() < 0.2


def test_original_rows_bring_in_no_future(make):
    comp = make(folds=Folds(2, time="tenure"), original=ORIGINAL.assign(tenure=ORIGINAL.tenure + 3))

    for frame in fitted_on(comp, models.ExtraRows, refit=1):
        own, added = (frame.tenure[frame.is_original == flag] for flag in (0, 1))
        assert len(added) and added.max() <= own.max()


def test_original_rows_bring_in_no_group_of_a_fold_or_holdout(make):
    comp = make(folds=Folds(3, group="tenure"), original=ORIGINAL.assign(tenure=ORIGINAL.tenure.replace(0, 99)))

    for frame in fitted_on(comp.with_holdout(0.3), models.ExtraRows, refit=1):
        own, added = (set(frame.tenure[frame.is_original == flag]) for flag in (0, 1))
        assert added - own == {99}


def test_statistics_bring_in_no_group_of_a_fold(make):
    def oof(original):
        data = make(folds=Folds(3, group="tenure"), original=original).opened.data
        return samples.cross_fit(data, USES[1]).oof[TRAIN.tenure == 5]

    assert_array_equal(oof(ORIGINAL), oof(ORIGINAL.assign(y=ORIGINAL.y + 9 * (ORIGINAL.tenure == 5))))


def test_a_group_that_test_lacks_is_matched_too(make):
    train, folds = TRAIN.assign(patient=TRAIN.id % 9), Folds(3, group="patient")

    comp = make(train=train, folds=folds, original=ORIGINAL.assign(Patient=np.arange(200) % 10))

    assert 0.08 < (comp.dataset.original.groups == -1).mean() < 0.12
    with pytest.raises(StackerError, match="folds go by group, which none of its columns tells"):
        make(train=train, folds=folds)


def test_only_the_models_that_use_it_go_stale(make):
    def train(comp):
        return comp.train_all({"plain": TREES, "rows": USES[0], "stats": models.Seeds(USES[1], 1)})

    first = train(comp := make())
    assert [each.record.key for each in train(make())] == [each.record.key for each in first]

    for other in (make(original=False), make(original=ORIGINAL[1:])):
        assert other.store.key == comp.store.key
        assert other.leaderboard().name.tolist() == ["plain"]
    assert [a.record.key == b.record.key for a, b in zip(first, train(other), strict=True)] == [True, False, False]


def test_a_function_that_changes_only_the_original_retrains(make):
    comp = make(original=ORIGINAL.assign(a=ORIGINAL.a.mask(ORIGINAL.index < 9, 50)))
    low, high = (comp.with_features(lambda rows, top=top: rows.assign(c=rows.a.clip(upper=top))) for top in (10, 20))

    assert len({Spec.of(USES[0]).key(each.opened.data, "cpu") for each in (low, high)}) == 2


@pytest.mark.parametrize("model", USES)
def test_the_workspace_keeps_it(make, tmp_path, model):
    comp = make(original=ORIGINAL.drop(columns="city"))
    test = comp.train(model, name="model").test
    comp.prune(keep=comp.train(models.Linear()))

    reopened = Competition.open(tmp_path / "work", jobs=thread_workers(1))

    assert_allclose(reopened["model"].predict(TEST), test, rtol=1e-6)
    assert reopened.train(model).record.key == comp["model"].record.key


def test_it_combines_with_a_teacher(make):
    comp = make()

    for model in (*(models.FromMargins(use, models.Linear()) for use in USES), models.Sample(USES[0], 150)):
        assert comp.train(model).score < 0.5 * TRAIN.y.std()


def test_an_original_that_disagrees_gets_one_zoo_entry(make):
    def users(original):
        stats = DatasetStats.of(make(original=original).opened.data)
        zoo = [entry for entry in built_in_zoo(stats) if entry.gain]
        return {entry.name for entry in zoo if entry.build(stats, 1, ParamSampler({}))[0].uses_original}

    assert users(False) == set()
    assert users(ORIGINAL.assign(y=40 - ORIGINAL.y)) == {"lgb_original"}
    assert {"lgb_original", "lgb_values", "kernel"} <= users(ORIGINAL) != {"lgb"} | users(ORIGINAL)


def test_residuals_hold_a_values_own_effect():
    rng = np.random.default_rng(0)
    shop, effects, sizes = rng.integers(0, 300, 4000), rng.normal(size=300), rng.normal(size=300)
    size = sizes[shop] + rng.normal(0, 0.3, 4000)
    train = pd.DataFrame({"shop": shop, "size": size, "y": 3 * size + effects[shop]})
    data = samples.problem_of(train, train.drop(columns="y")[:5])

    frame = features.TargetEncode("shop", residuals=True).fit_step(data.train, data.target, 0)[0].frame

    mean, residual = (np.corrcoef(frame[f"{kind}(shop)"], effects[shop])[0, 1] for kind in ("mean", "residual"))
    assert mean < 0.5 and residual > 0.7
