import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

from stacker.core import StackerError
from stacker.data import Dataset, limits

FEATURES = ["unit price", "count", "city", "member", "joined"]


def test_id_target_weight_and_one_sided_columns_are_never_features(frames):
    train, test, sample = frames
    train = train.assign(fold=np.arange(40) % 5, w=np.arange(40))
    dataset = Dataset.read(train, test.assign(extra=1, w=1), sample_submission=sample, weight="w")

    assert list(dataset.train) == list(dataset.test) == FEATURES
    assert (dataset.id_name, dataset.target.task.names) == ("id", ("label",))
    assert_array_equal(dataset.train_only["fold"], train["fold"])
    assert_array_equal(dataset.target.weight, train["w"])
    assert all(name in " ".join(dataset.notes) for name in ("'fold'", "'extra'", "'id'", "'label'"))


@pytest.mark.parametrize("in_test", [None, "?", "yes"])
def test_a_target_that_test_holds_too_is_found_and_dropped(frames, in_test):
    train, test, sample = frames
    dataset = Dataset.read(train.assign(fold=1), test.assign(label=in_test), sample_submission=sample)
    assert (dataset.target.task.names, list(dataset.test)) == (("label",), FEATURES)


def test_class_columns_choose_among_possible_targets(frames):
    train, test, _ = frames
    sample = pd.DataFrame({"id": test["id"], "no": 0.5, "yes": 0.5})
    assert Dataset.read(train.assign(fold=1), test, sample_submission=sample).target.task.names == ("label",)


@pytest.mark.parametrize(("name", "is_id"), [("PassengerId", True), ("row_id", True), ("ID", True), ("paid", False)])
def test_an_id_is_known_by_its_name(frames, name, is_id):
    train, test = (frame.rename(columns={"id": name}) for frame in frames[:2])
    assert (Dataset.read(train, test).id_name == name) is is_id


def test_an_id_is_known_by_the_samples_values(frames):
    train, test = (frame.rename(columns={"id": "ref"}) for frame in frames[:2])
    assert Dataset.read(train, test, sample_submission=frames[2][::-1]).id_name == "ref"


def test_a_repeating_key_is_a_feature(frames):
    train, test = (frame.drop(columns="id") for frame in frames[:2])
    train.insert(0, "userId", np.arange(40) // 2)
    test.insert(0, "userId", np.arange(20))
    dataset = Dataset.read(train, test)
    assert (dataset.id_name, dataset.train.columns[0], dataset.test_ids[-1]) == (None, "userId", "19")


@pytest.mark.parametrize("index", [np.arange(40)[::-1], np.zeros(40, int), "id"])
def test_a_frames_index_does_not_move_rows(frames, index):
    train, test, _ = frames
    indexed = train.set_index(index)
    found = Dataset.read(indexed, test[:1], weight=pd.Series(np.arange(40), indexed.index))
    expected = Dataset.read(train, test[:1])

    assert_frame_equal(found.train, expected.train)
    assert_array_equal(found.target.values, expected.target.values)
    assert_array_equal(found.train_ids, train["id"])
    assert_array_equal(found.target.weight, np.arange(40))


def test_dates_serve_as_ids():
    train = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=2), "x": 1, "y": [0, 1]})
    sample = pd.DataFrame({"day": ["2024-01-02", "2024-01-01"], "y": 0})
    assert Dataset.read(train, train[["day", "x"]], sample_submission=sample).test_ids[0] == "2024-01-01"


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (lambda f: f.assign(fold=1), {}, "ambiguous: 'label', 'fold' .* --target"),
        (lambda f: f.drop(columns="label"), {}, "ambiguous: every column"),
        (lambda f: f, {"target": "lable"}, "no target column 'lable'.* Did you mean 'label'"),
        (lambda f: f, {"id": "idd"}, "no id column 'idd'"),
        (lambda f: f, {"id": "id", "target": "id"}, "other than the id"),
        (lambda f: f.assign(id="007"), {}, "duplicate ids: '007'"),
        (lambda f: f.assign(id=[None, *f["id"][1:]]), {}, "empty in row 1"),
        (lambda f: f, {"target": np.zeros(40)}, "name, not its values"),
        (lambda f: f[[]], {}, "no named columns in train"),
        (lambda f: f[:0], {}, "no rows in train"),
        (lambda f: f[["id", "label"]], {}, "no features"),
        (lambda f: f.to_numpy(), {}, "DataFrame or a path"),
        (lambda f: f, {"weight": [1, 2]}, "one for each of 40 rows"),
        (lambda f: f, {"weight": "city"}, "weight of row 1"),
        (lambda f: f, {"weight": -np.ones(40)}, "weight of row 1"),
        (lambda f: f, {"weight": np.zeros(40)}, "Every weight is zero"),
        (lambda f: pd.DataFrame(np.zeros((1, 20_001))), {}, "20,001 columns, and the limit is 20,000"),
    ],
)
def test_bad_input_is_refused_with_its_cause(frames, change, options, cause):
    with pytest.raises(StackerError, match=cause):
        Dataset.read(change(frames[0]), frames[1], **options)


def test_too_many_rows_or_too_little_memory_is_refused(frames, monkeypatch):
    monkeypatch.setattr(limits, "free_memory", lambda: 3000)
    with pytest.raises(StackerError, match="table of 60 rows needs at least"):
        Dataset.read(*frames[:2])
    monkeypatch.setattr(limits, "MAX_ROWS", 39)
    with pytest.raises(StackerError, match="40 rows, and the limit is 39"):
        Dataset.read(*frames[:2])


def test_constant_and_empty_columns_are_kept_and_noted(frames):
    dataset = Dataset.read(frames[0].assign(one=1, void=None), frames[1].assign(one=1, void="text"))
    assert dataset.test["void"].isna().all()
    assert sum("no use: 'one'" in note or "no use: 'void'" in note for note in dataset.notes) == 2


@pytest.mark.parametrize("n_values", [2, 5, 1000])
def test_a_column_that_gives_the_target_away_is_named(n_values):
    rng = np.random.default_rng(0)
    y = rng.integers(n_values, size=500)
    train = pd.DataFrame({"strong": y + rng.normal(0, y.std() / 2, 500), "leak": np.sqrt(y + rng.random(500)), "y": y})
    dataset = Dataset.read(train.sort_values("y").assign(constant=1), target="y")
    assert [note.split(" from ")[1].split(".")[0] for note in dataset.notes if "Possible leak" in note] == ["'leak'"]


def test_duplicate_rows_are_counted(frames):
    train, test, _ = frames
    assert not any("Duplicate" in note for note in Dataset.read(train, test).notes)
    train = pd.concat([train, train[:3]]).drop(columns="id")
    test = pd.concat([test, train[10:12]])[FEATURES]
    assert any("3 in train and 2 in test" in note for note in Dataset.read(train, test).notes)


def test_new_features_leave_the_old_columns_as_they_were(frames):
    before = Dataset.read(*frames[:2])
    after = before.with_frames(*(f.assign(big=f["count"] > 2000) for f in (before.train, before.test)))
    old, new = before.schema.encode(before.test), after.schema.encode(after.test)

    assert new.columns[:-1] == old.columns
    assert_array_equal(new.values, np.column_stack([old.values, before.test["count"] > 2000]))
    with pytest.raises(StackerError, match="Keep every row"):
        before.with_frames(before.train[1:], before.test)
    with pytest.raises(StackerError, match="Add them to both"):
        before.with_frames(before.train.assign(z=1), before.test)


def test_new_rows_are_typed_like_train_with_or_without_ids(frames, write):
    dataset = Dataset.read(*frames[:2])
    ids, frame = dataset.read_rows(write("new.csv", frames[1].rename(columns=str.upper).to_csv(index=False)))
    assert_frame_equal(frame, dataset.test)
    assert_array_equal(ids, dataset.test_ids)
    assert dataset.read_rows(frames[1][FEATURES][:2])[0].tolist() == ["0", "1"]


@pytest.mark.parametrize("with_test", [True, False])
def test_a_saved_dataset_comes_back_exactly(frames, tmp_path, with_test):
    train, test, sample = frames
    train, test = (f.assign(size=pd.Categorical(f["count"] % 7), gap=f["city"].where(f["member"])) for f in frames[:2])
    options = {"test": test, "sample_submission": sample, "weight": np.arange(40)} if with_test else {}
    saved = Dataset.read(train.assign(fold="a"), target="label", **options)
    saved.save(tmp_path)
    loaded = Dataset.load(tmp_path)

    for name in ("train", "test", "train_only", *(["sample"] if with_test else [])):
        assert_frame_equal(getattr(loaded, name), getattr(saved, name), check_exact=True)
    for name in ("train_ids", "test_ids"):
        assert_array_equal(getattr(loaded, name), getattr(saved, name))
    assert_array_equal(loaded.target.values, saved.target.values, strict=True)
    assert_array_equal(loaded.target.weight, saved.target.weight)
    assert (loaded.schema, loaded.target.task, loaded.notes) == (saved.schema, saved.target.task, saved.notes)

    (tmp_path / "train.parquet").write_bytes(b"junk")
    with pytest.raises(StackerError, match="damaged"):
        Dataset.load(tmp_path)
