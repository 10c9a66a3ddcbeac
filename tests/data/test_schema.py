import datetime
import decimal
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from stacker.core import Column, StackerError
from stacker.data import Dataset, Schema

NAN = np.nan


def read(train, test=None):
    """The dataset of one feature, `x`."""
    frame = pd.DataFrame({"x": train}).assign(y=lambda f: np.arange(len(f)) % 2)
    return Dataset.read(frame, None if test is None else pd.DataFrame({"x": test}), target="y")


def encoded(dataset, frame):
    table = dataset.schema.encode(frame)
    return dict(zip(table.names, table.values.T, strict=True))


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (["1", "NA", 2.5, None, "null"], "number", [1, NAN, 2.5, NAN, NAN]),
        (["00123", "123", "0123"], "category", [0, 2, 1]),
        (["None", "NA", "null", None, "a"], "category", [1, 0, 3, NAN, 2]),
        ([True, None, False], "number", [1, NAN, 0]),
        (["TRUE", "", False], "number", [1, NAN, 0]),
        ([1.0, np.inf, -np.inf, 2.0], "number", [1, NAN, NAN, 2]),
        (["1", "inf", "1e999", 2], "number", [1, NAN, NAN, 2]),
        (np.nan_to_num([1, np.inf, -np.inf, 1e39]), "number", [1, NAN, NAN, 1e39]),
        (np.nan_to_num(np.float32([1, np.inf, -np.inf])), "number", [1, NAN, NAN]),
        ([5, "5.0", "1e39"], "number", [5, 5, 1e39]),
        (["0", "1", "3+", "3+", "2"], "category", [0, 1, 3, 3, 2]),
        (["0x1F", "0x20"], "category", [0, 1]),
        (["9007199254740993", "9007199254740992", "5"], "category", [2, 1, 0]),
        ([1, "a", 2.5, "b"], "category", [0, 2, 1, 3]),
        ([[1], [2], [1]], "category", [0, 1, 0]),
        ([None, None], "number", [NAN, NAN]),
        ([decimal.Decimal("1.5"), None], "number", [1.5, NAN]),
        (pd.array([1, None], "Int8"), "number", [1, NAN]),
        (pd.Categorical([7, 3, None, 7]), "category", [1, 0, NAN, 1]),
        (pd.to_timedelta([60, None], unit="s"), "number", [60, NAN]),
        (pd.Series([datetime.timedelta(minutes=1), None], dtype=object), "number", [60, NAN]),
        (["0 days 00:01:00.500000", "-1 days +23:00:00", "2 days", "NaT"], "number", [60.5, -3600, 172800, NAN]),
        (["1970-01-03", "9999-12-31", "0001-01-01 00:00:00", "9999-12-31"], "date", [2, NAN, NAN, NAN]),
        (["13/01/1970", "31/12/9999", "31-Dec-9999", "0000-00-00"], "date", [12, NAN, NAN, NAN]),
        ([datetime.date(1970, 1, 3), datetime.date.max, datetime.date.min], "date", [2, NAN, NAN]),
        (["1970-01-01", "1970-01-03", "1900-01-01", "2099-12-31"], "date", [0, 2, NAN, NAN]),
        ([datetime.date(1970, 1, 3), None], "date", [2, NAN]),
        (pd.to_datetime(["1970-01-02T14:00+02:00", None]), "date", [1.5, NAN]),
        (["1970-01-02T14:00+02:00", "1970-01-02 12:00", "?"], "date", [1.5, 1.5, NAN]),
        (["1.2.10", "1.3.11"], "category", [0, 1]),
    ],
)
def test_a_column_gets_its_kind_and_values(cells, kind, values):
    dataset = read(cells)
    for frame in (dataset.train, pd.DataFrame({"x": cells})):
        table = dataset.schema.encode(frame)
        assert table.columns[0].kind == kind
        assert_array_equal(table.values[:, 0], values)


@pytest.mark.parametrize("stray", ["?", "about 3"])
def test_one_stray_leaves_a_column_numeric_and_is_noted(stray):
    dataset = read([*range(1, 9), stray], ["4", stray])
    assert_array_equal(dataset.train["x"], [*range(1, 9), NAN])
    assert_array_equal(dataset.test["x"], [4, NAN])
    assert sum(repr(stray) in note for note in dataset.notes) == 2


def test_numbers_held_as_text_stay_text_and_keep_their_order(tmp_path):
    dataset = read([f"{i - 3}.50" for i in range(12)], ["-7.25", "?"])
    assert dataset.train["x"][3] == "0.50"
    assert_array_equal(encoded(dataset, dataset.test)["x.value"], [-7.25, NAN])
    dataset.save(tmp_path)
    assert Dataset.load(tmp_path).schema == dataset.schema


def test_a_schema_of_the_first_release_has_no_placeholders():
    rows = pd.DataFrame({"x": [datetime.date.max]})
    schema = read(["2024-01-01", "2024-01-01"]).schema
    saved = schema.to_json()
    del saved[0]["field"]["placeholders"]
    assert np.isnan(schema.encode(rows).values[0, 0])
    assert Schema.from_json(saved).encode(rows).values[0, 0] == 2_932_896


def test_test_takes_its_types_and_levels_from_train():
    dataset = read(["1", "b", "a", "b"], [1.0, 2.0])
    assert_array_equal(encoded(dataset, dataset.test)["x"], [0, NAN])
    assert dataset.schema.columns == (Column("x", "category", 3),)

    widened = read([1, 2], [0.5])
    assert widened.train["x"].dtype == widened.test["x"].dtype == np.float64
    assert read([1, 2], ["3.0"]).test["x"].dtype == np.int64


def test_categoricals_keep_their_codes_in_every_frame():
    dataset = read(pd.Categorical(["b", "c"]), pd.Categorical(["c", "a"]))
    assert dataset.train["x"].dtype == dataset.test["x"].dtype
    assert dataset.schema.encode(pd.DataFrame({"x": ["c"]})).frame["x"].cat.codes.tolist() == [1]


def test_test_spelled_unlike_train_is_refused_or_noted():
    with pytest.raises(StackerError, match="'low', 'high', where train has numbers"):
        read([1, 2], ["low", "high"])
    with pytest.raises(StackerError, match="other way round"):
        read(["13/01/2024", "01/02/2024"], ["01/13/2024"])
    assert any("categories that train lacks" in note for note in read(["m", "f"], ["M", "F"] * 5).notes)


def test_a_lone_row_is_read_in_the_spelling_of_train(write):
    train = write("train.csv", "day;price;y\n13/01/2024;1,5;0\n14/03/2024;2,25;1\n")
    _, frame = Dataset.read(train, target="y").read_rows(pd.DataFrame({"day": ["01/02/2024"], "price": ["1,234"]}))
    assert frame.iloc[0].tolist() == [pd.Timestamp("2024-02-01"), 1.234]


def test_dates_give_the_parts_that_vary():
    dates = pd.Series(pd.date_range("2024-02-20", periods=20, freq="D"))
    dataset = read(dates.dt.strftime("%Y%m%dT000000"))
    found = encoded(dataset, dataset.train)
    assert list(found) == ["x", "x.month", "x.day", "x.weekday", "x.day_of_year"]
    for part in ("month", "day", "weekday", "day_of_year"):
        assert_array_equal(found[f"x.{part}"], getattr(dates.dt, part.replace("weekday", "day_of_week")))
    assert {column.source for column in dataset.schema.columns[1:]} == {"x"}


@pytest.mark.parametrize(
    ("spell", "row", "parts"),
    [
        (lambda i: f"{'ABC'[i % 3]}/{i}/{'PS'[i % 2]}", "C/1036/Q", {"1": 2, "2": 1036, "3": NAN}),
        (lambda i: f"{'ABC'[i % 3]}{i}", "B85", {"letters": 1, "number": 85}),
        (lambda i: f"{['Al', 'Bob'][i % 2]} {'K' * (i + 1)}", "Bob Lee", {"first_word": 1, "length": 7}),
    ],
)
def test_structured_strings_give_their_parts_also_when_unseen(spell, row, parts):
    found = encoded(read([spell(i) for i in range(30)]), pd.DataFrame({"x": [row]}))
    assert list(found) == ["x", *(f"x.{name}" for name in parts)]
    assert_array_equal(np.concatenate(list(found.values())), [NAN, *parts.values()])


def test_free_text_stays_in_the_frame_and_out_of_the_schema():
    sentences = [f"it was a fine day and sentence {i} says so" for i in range(2000)]
    dataset = read(sentences)
    table = dataset.schema.encode(dataset.train)
    assert table.columns[0].kind == "text"
    assert table.frame.to_dict("list") == {"x": sentences}
    assert len(pickle.dumps(dataset.schema)) < 2000


def test_any_column_name_is_kept_and_parts_avoid_it():
    names = ["a[0]", "b: c, <d>", "a b", "a_b", "A B", "名前", "day.month"]
    train = pd.DataFrame(dict.fromkeys(names, range(2)) | {"day": ["2024-01-01", "2024-02-01"], "y": [0, 1]})
    assert Dataset.read(train, target="y").schema.encode(train).names[:9] == [*names, "day", "day.month'"]


def test_a_missing_feature_column_is_named(frames):
    with pytest.raises(StackerError, match="'city' are not in"):
        Dataset.read(*frames[:2]).schema.encode(frames[1].drop(columns="city"))
