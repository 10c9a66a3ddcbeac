import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from stacker import Competition, Folds, StackerError, blends, models
from stacker.parallel.threads import thread_workers
from tests import samples

TRAIN, TEST, _ = samples.frames()


def competition(folder, kind="binary", folds=None):
    train, test, answers = samples.frames(kind)
    return Competition(
        train, test, target=list(answers), folds=folds or Folds(3), workspace=folder, jobs=thread_workers(1)
    )


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    """A teammate's honest candidate for each kind of task."""
    folder, kinds = tmp_path_factory.mktemp("teammate"), ("binary", "multiclass", "regression")
    learners = KNeighborsClassifier(25), KNeighborsClassifier(25), KNeighborsRegressor(10)
    comps = {kind: competition(folder, kind) for kind in kinds}
    made = {k: comps[k].train(model, name="knn") for k, model in zip(kinds, learners, strict=True)}
    for kind in kinds[:2]:
        made[kind] = comps[kind].blend(blends.Linear(), name="smooth")
    return made


@pytest.fixture
def make(tmp_path):
    def with_a_model(kind="binary", **keywords):
        comp = competition(tmp_path / "work", kind, **keywords)
        comp.train(models.Linear(), name="linear")
        return comp

    return with_a_model


def logit(proba):
    return np.log(proba / (1 - proba))


def shuffled(ids, **columns):
    return pd.DataFrame({"id": ids, **columns}).sample(frac=1, random_state=1)


def by_class(proba, order=(0, 1, 2)):
    return {f"p_{('low', 'mid', 'top')[k]}": proba[:, k] for k in order}


REPAIRED = {
    "shuffled": ("binary", lambda o, t: (shuffled(TRAIN["id"], p=o), shuffled(TEST["id"], y=t))),
    "ids as index": ("binary", lambda o, t: (o, pd.Series(t, TEST["id"].to_numpy())[::-1])),
    "with target": ("binary", lambda o, t: (shuffled(TRAIN["id"], y=TRAIN["y"], oof=o), t)),
    "with coded target": ("binary", lambda o, t: (np.column_stack([TRAIN["id"], TRAIN["y"] == "yes", o])[::-1], t)),
    "logits": ("binary", lambda o, t: (logit(o), logit(t))),
    "logits and submission": ("binary", lambda o, t: (logit(o), t)),
    "swapped": ("binary", lambda o, t: (1 - o, 1 - t)),
    "both classes": ("binary", lambda o, t: (np.column_stack([1 - o, o]), pd.DataFrame({"yes": t, "no": 1 - t}))),
    "named classes": ("multiclass", lambda o, t: (pd.DataFrame(by_class(o, (2, 0, 1))), pd.DataFrame(by_class(t)))),
    "rotated classes": ("multiclass", lambda o, t: (o[:, [1, 2, 0]], t[:, [1, 2, 0]])),
    "rotated and named": ("multiclass", lambda o, t: (o[:, [1, 2, 0]], pd.DataFrame(by_class(t)))),
    "log probabilities": ("multiclass", lambda o, t: (np.log(o), np.log(t) + 5)),
    "log1p": ("regression", lambda o, t: (np.log1p(o), np.log1p(t))),
    "log and submission": ("regression", lambda o, t: (np.log(o), t)),
}


@pytest.mark.parametrize("case", REPAIRED)
def test_a_disguised_copy_is_repaired(make, good, case):
    kind, disguise = REPAIRED[case]
    added = make(kind).add("shared", *disguise(good[kind].oof.astype(float), good[kind].test.astype(float)))

    assert_allclose(added.oof, good[kind].oof, rtol=1e-5, atol=1e-6)
    assert_allclose(added.test, good[kind].test, rtol=1e-5, atol=1e-6)
    assert not added.record.flags


@pytest.mark.parametrize("first", [0, 1])
def test_shuffled_rows_are_put_back_by_their_saved_row_numbers(make, good, tmp_path, first):
    """pandas numbers the rows from 0, and R from 1."""
    for split in ("oof", "test"):
        values = getattr(good["binary"], split)
        frame = pd.DataFrame({"p": values}, index=first + np.arange(len(values)))
        frame.sample(frac=1, random_state=1).to_csv(tmp_path / f"{split}.csv")

    added = make().add("shared", tmp_path / "oof.csv", tmp_path / "test.csv")

    assert_allclose(added.oof, good["binary"].oof, rtol=1e-5)
    assert_allclose(added.test, good["binary"].test, rtol=1e-5)


def in_sample(oof, test):
    columns = ["a", "tenure"]
    forest = RandomForestClassifier(20, random_state=0).fit(TRAIN[columns], TRAIN["y"])
    return [forest.predict_proba(frame[columns])[:, 1] for frame in (TRAIN, TEST)]


@pytest.mark.parametrize(
    ("spoil", "flag"),
    [
        (lambda o, t: (np.random.default_rng(0).permutation(o), t), "chance"),
        (lambda o, t: (o, np.random.default_rng(0).permutation(t)), "do not match"),
        (lambda o, t: (o, 1 - t), "do not match"),
        (in_sample, "in-sample"),
    ],
)
def test_a_spoilt_copy_is_flagged_and_moves_no_recommendation(make, good, spoil, flag):
    comp = make()
    before = comp.blend(blends.Linear(), name="blend")

    comp.add("bad", *spoil(good["binary"].oof, good["binary"].test))
    comp.blend(blends.Linear(), ["linear", "bad"], name="forced")

    assert flag in comp.leaderboard().set_index("name").loc["bad", "notes"]
    assert comp.blend(blends.Linear(), "*", name="blend2").record.members.keys() == {"linear", "blend"}
    comp.archive("blend2")
    assert comp.recommended.record.key == comp.blend(blends.Linear(), name="blend").record.key == before.record.key


def test_in_sample_predictions_are_caught_in_an_empty_workspace_unless_trusted(tmp_path):
    comp = competition(tmp_path)
    assert "in-sample" in comp.add("first", *in_sample(None, None)).record.flags[0]
    assert list(comp.leaderboard()["name"]) == ["first"]
    assert comp.add("first", *in_sample(None, None), trust=True).name == comp.recommended.name


@pytest.mark.parametrize(
    ("kind", "spoil", "message"),
    [
        ("binary", lambda o, t: (o[:-1], t), "299 rows in the OOF predictions of 'bad', not 300"),
        ("binary", lambda o, t: (t, o), "not swapped"),
        ("binary", lambda o, t: (shuffled(TRAIN["id"], p=o)[1:], t), "are not in"),
        ("binary", lambda o, t: (shuffled(TRAIN["id"] // 2, p=o), t), "duplicate ids"),
        ("binary", lambda o, t: (pd.DataFrame({"y": TRAIN["y"], "p": o})[::-1], t), "another row order"),
        ("binary", lambda o, t: (TRAIN[["id", "y"]], t), "nothing in .* but the true target"),
        ("binary", lambda o, t: (o, np.where(t > 0.5, "yes", "no")), "holds labels"),
        ("binary", lambda o, t: (np.r_[np.nan, o[1:]], t), "missing or infinite"),
        ("binary", lambda o, t: (100 * o, 100 * t), "neither probabilities nor clearly logits"),
        ("binary", lambda o, t: (o, t / 10), "another scale"),
        ("binary", lambda o, t: (o, np.column_stack([t, t, t])), "do not pair up"),
        ("binary", lambda o, t: (o, None), "needs both"),
        ("binary", lambda o, t: ("oof.pkl", t), "pickle"),
        ("multiclass", lambda o, t: (o / 2, t / 2), "rows that sum to 0.5"),
        ("multiclass", lambda o, t: (o[:, :2], t[:, :2]), "needs 3 columns"),
        ("regression", lambda o, t: (o, 5 * t), "another scale"),
        ("regression", lambda o, t: (o + 50, t + 50), "and the target"),
    ],
)
def test_what_is_ambiguous_or_broken_is_refused(tmp_path, good, kind, spoil, message):
    comp = competition(tmp_path, kind)
    with pytest.raises(StackerError, match=message):
        comp.add("bad", *spoil(good[kind].oof, good[kind].test))
    assert "bad" not in comp


def test_a_pickle_inside_an_npy_file_is_not_loaded(tmp_path):
    np.save(tmp_path / "oof.npy", np.array([{}] * 300), allow_pickle=True)
    with pytest.raises(StackerError, match="pickles are not read"):
        competition(tmp_path / "work").add("bad", tmp_path / "oof.npy", np.zeros(100))


def test_a_rerun_is_a_store_hit_and_a_second_name_a_duplicate(make, good):
    comp, arrays = make(), (good["binary"].oof, good["binary"].test)
    first = comp.add("shared", *arrays)
    assert comp.add("copy", *(array.round(4) for array in arrays)).record.flags == ["duplicate of shared"]
    assert comp.add("shared", *arrays).record.created == first.record.created
    with pytest.raises(StackerError, match="'shared' was imported"):
        comp.blend(blends.Mean()).predict(TEST)


def test_folds_are_verified_declared_unknown_or_foreign_and_blends_show_it(make, good):
    comp, arrays, ids = make(), (good["binary"].oof, good["binary"].test), np.zeros(300)
    for number, (_, valid) in enumerate(comp.splits.pairs):
        ids[valid] = 3 - number
    marks = [comp.add("shared", *arrays, folds=given).record.folds for given in (ids, "same", None, np.arange(300) % 3)]

    assert marks == ["verified", "declared", "unknown", "foreign"]
    comp.blend(blends.Mean(), name="mean")
    assert comp.leaderboard().set_index("name").loc["mean", "notes"] == "foreign folds"


def test_a_wide_table_gives_a_candidate_for_each_model(make, good):
    comp, oof, test = make(), good["binary"].oof, good["binary"].test
    wide = pd.DataFrame({"oof_a": oof, "y": TRAIN["y"], "oof_b": oof**3})
    comp.add("team", wide, pd.DataFrame({"test_b": test**3, "test_a": test}))

    assert_allclose(comp["team_b"].test, test**3, rtol=1e-5)
    assert_allclose(comp["team_a"].test, test, rtol=1e-5)
    assert_allclose(comp.add("one", wide, test, columns="oof_a").oof, oof, rtol=1e-5)


def test_a_folder_adds_its_pairs_and_names_the_rest(make, good, tmp_path):
    comp, oof, test, folder = make(), good["binary"].oof, good["binary"].test, tmp_path / "shared"
    (folder / "nn").mkdir(parents=True)
    shuffled(TRAIN["id"], p=oof).to_csv(folder / "oof_cat_v2.csv")
    shuffled(TEST["id"], y=test).to_csv(folder / "sub_cat_v2.csv", index=False)
    np.save(folder / "nn/oof_preds.npy", oof**2)
    pd.DataFrame({"p": test**2}).to_parquet(folder / "nn/test_preds.parquet")
    assert [candidate.name for candidate in comp.add_dir(folder)] == ["nn", "cat_v2"]

    np.save(folder / "oof_alone.npy", oof)
    with pytest.raises(StackerError, match=r"2 candidates were added(.|\n)*oof_alone.npy has no test file"):
        comp.add_dir(folder)


@pytest.mark.parametrize(
    ("kind", "folds"),
    [("multiclass", Folds(3, repeats=2)), ("regression", Folds(3, time="id")), ("multitarget", Folds.holdout(0.4))],
)
def test_an_export_comes_back_unchanged_in_a_teammates_workspace(tmp_path, kind, folds):
    ours, theirs = (competition(tmp_path / name, kind, folds) for name in ("ours", "theirs"))
    model = ours.train(models.Linear(), name="../x y")
    theirs.train(models.Linear(), name="own")

    (added,) = theirs.add_dir(ours.export(tmp_path / "out"), trust=True)

    assert_allclose(added.oof, model.oof, rtol=1e-5, atol=1e-7)
    assert_allclose(added.test, model.test, rtol=1e-5, atol=1e-7)
    assert added.record.folds == ("declared" if folds.time else "verified")
    assert (pd.read_csv(tmp_path / "out/folds.csv")["fold"][ours.splits.pairs[0][1]] == 0).all()
