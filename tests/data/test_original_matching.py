"""An original data set gives the same rows however it is spelled, and its copies of known rows are found."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

from stacker import StackerError
from stacker.data import Dataset
from stacker.data.copies import find_copies
from stacker.data.original_matching import match_original
from stacker.data.raw_table import read_raw_table
from stacker.data.respelling import respell
from tests.samples import frames


def matched(original, kind="binary"):
    train, test, answers = frames(kind)
    dataset, notes = Dataset.read(train, test, target=list(answers)), []
    fields = [feature.field for feature in dataset.schema.features]
    return *match_original(read_raw_table(original), dataset, fields, notes), notes


def original_of(kind="binary"):
    return frames(kind, n=150, seed=1)[0].drop(columns="id")


@pytest.mark.parametrize(
    "respelt",
    [
        lambda rows: rows,
        lambda rows: rows.rename(columns={"a": " A ", "tenure": "Ten-ure", "y": "Y"}).iloc[:, ::-1],
        lambda rows: rows.rename(columns={"tenure": "months", "city": "place", "y": "outcome"}),
        lambda rows: rows.assign(Id=range(150), note="seen", row=range(1000, 1150)),
        lambda rows: rows.assign(y=rows.y.str.upper() + "."),
        lambda rows: rows.assign(y=rows.y == "yes"),
        lambda rows: rows.assign(y=1.0 * (rows.y == "yes")).rename(columns={"y": "label"}),
        lambda rows: rows.assign(city=rows.city.replace({"Oslo": "OSLO", "Zürich": "Zurich", "Århus": "Arh"})),
    ],
)
def test_spelling_changes_nothing(respelt):
    clean = original_of()

    frame, values, _ = matched(respelt(clean))

    assert_frame_equal(frame, clean.drop(columns="y"), check_dtype=False)
    assert_array_equal(values[:, 0], clean.y == "yes")


@pytest.mark.parametrize("saved", [{"sep": ";", "decimal": ","}, {"sep": "\t"}, {"header": False}])
def test_a_file_gives_the_frame(tmp_path, saved):
    clean = original_of().dropna(ignore_index=True)
    clean.to_csv(tmp_path / "original.csv", index=False, **saved)

    frame, values, _ = matched(tmp_path / "original.csv")

    assert_frame_equal(frame, clean.drop(columns="y"), check_dtype=False)
    assert_array_equal(values[:, 0], clean.y == "yes")


def test_one_hot_columns_become_labels():
    clean = original_of("multiclass")

    values = matched(pd.get_dummies(clean, columns=["y"], prefix="is"), "multiclass")[1]

    assert_array_equal(values[:, 0], clean.y.map({"low": 0, "mid": 1, "top": 2}))


def test_a_label_column_becomes_the_targets():
    clean = original_of("multilabel")
    fault = np.where(clean.y == 1, "Y", np.where(clean.z == 1, "Z", "other"))

    values = matched(clean.drop(columns=["y", "z"]).assign(fault=fault), "multilabel")[1]

    assert_array_equal(values, np.c_[fault == "Y", fault == "Z"])


def test_what_does_not_match_is_left_out_and_said():
    clean = original_of("multiclass")
    odd = clean.assign(a=1000 + clean.a, y=["unknown", None, *clean.y[2:]])

    frame, _, notes = matched(odd, "multiclass")

    assert frame.a.isna().all() and frame.tenure.tolist() == clean.tenure[2:].tolist()
    assert notes == [
        "found nothing that matches 'a'",
        "left out its columns 'a'",
        "dropped 2 without one of train's targets",
    ]


@pytest.mark.parametrize(
    ("kind", "spoilt", "cause"),
    [
        ("binary", lambda rows: rows.drop(columns="y"), "None of its columns matches the target 'y'"),
        ("binary", lambda rows: rows[["a", "y"]], "Most features match none"),
        ("binary", lambda rows: rows.assign(y=rows.y.map({"yes": "red", "no": "blue"})), "where train has 'no', 'yes'"),
        ("binary", lambda rows: rows.assign(y=rows.y.map({"yes": 1, "no": 2})), "where train has 'no', 'yes'"),
        ("binary", lambda rows: rows.assign(y=rows.y.map({"yes": "yes", "no": "2"})), "where train has 'no', 'yes'"),
        ("regression", lambda rows: rows.assign(y=1000 * rows.y), "where train has numbers around 20"),
    ],
)
def test_a_table_that_does_not_match_is_refused(kind, spoilt, cause):
    with pytest.raises(StackerError, match=cause):
        matched(spoilt(original_of(kind)), kind)


@pytest.mark.parametrize(
    ("given", "known", "meant"),
    [
        ([">50K.", "<=50K."], ["<=50K", ">50K"], [">50K", "<=50K"]),
        (["A+", "A-"], ["A", "B"], [None, None]),
        (["A+", "A"], ["A", "A-"], [None, "A"]),
        (["Male", "Female"], ["F", "M"], ["M", "F"]),
        (["Not paid", "Paid"], ["0", "1"], ["0", "1"]),
        (["-1", "1"], ["0", "1"], ["0", "1"]),
        (["1", "2"], ["0", "1"], ["1", None]),
        (["Self-employed", "1-2", "1.2"], ["self employed", "12"], ["self employed", None, None]),
    ],
)
def test_labels_are_respelt_only_where_that_is_sure(given, known, meant):
    assert [*map(respell(given, known).get, given)] == meant


def table(n, seed):
    rng = np.random.default_rng(seed)
    numbers = pd.DataFrame(rng.lognormal(size=(n, 7)), columns=list("abcdefg"))
    return numbers.assign(b=numbers.b.mask(numbers.a > 4), city=rng.choice(["Oslo", "Lima"], n))


def jittered(rows, size):
    numbers = rows.select_dtypes("number")
    return rows.assign(**numbers * np.random.default_rng(2).normal(1, size, numbers.shape))


@pytest.mark.parametrize(
    "disguised",
    [
        lambda rows: rows,
        lambda rows: rows.round(2),
        lambda rows: rows.round(0),
        lambda rows: rows.round({"a": 0, "b": 1, "c": 0, "d": 3, "e": 0}),
        lambda rows: rows.astype(dict.fromkeys("abcdefg", np.float32)),
        lambda rows: rows.assign(a=np.nan, city=rows.city.str.upper()),
        lambda rows: rows.assign(c=rows.c.to_numpy()[::-1]),
        lambda rows: rows.fillna(0),
        lambda rows: jittered(rows, 0.001),
        lambda rows: jittered(rows, 0.05),
    ],
)
def test_disguised_copies_are_found_among_other_rows(disguised):
    known, others = table(400, 0), table(200, 1)

    copies = find_copies(disguised(pd.concat([known[::-1], others], ignore_index=True)), known[:300], known[300:])

    assert copies[:400].all()
    assert copies[400:].mean() < 0.2


def test_a_noisy_copy_of_train_alone_is_found_among_many_other_rows():
    train, test, others = table(400, 0), table(400, 1), table(800, 3)

    copies = find_copies(pd.concat([jittered(train, 0.1), others], ignore_index=True), train, test)

    assert copies[:400].mean() > 0.98


def test_a_few_copies_cost_no_other_rows():
    known, others = table(400, 0), table(400, 1)
    rows = pd.concat([known[:3], known[3:6].round(1), jittered(known[6:9], 0.001), others], ignore_index=True)

    assert np.flatnonzero(find_copies(rows, known[:5], known[5:])).tolist() == list(range(9))


def test_discrete_rows_that_collide_count_as_copies():
    known, rows = (pd.DataFrame(np.random.default_rng(seed).integers(0, 3, (150, 5))) for seed in (0, 1))

    copies = find_copies(rows, known, known[:0])

    assert_array_equal(copies, pd.MultiIndex.from_frame(rows).isin(pd.MultiIndex.from_frame(known)))
