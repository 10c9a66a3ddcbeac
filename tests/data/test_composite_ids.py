import numpy as np
import pandas as pd
import pytest

from stacker.core import StackerError
from stacker.data import Dataset
from stacker.external import row_matching


def tables(stores=(1, 2, 10), depts=(1, 2, 11, 12)):
    """Train, and test with the true sales in a shuffled order."""
    days = pd.date_range("2012-11-12", periods=4)
    table = pd.MultiIndex.from_product([stores, depts, days], names=["Store", "Dept", "Date"]).to_frame(index=False)
    table = table.assign(flag=0, Sales=np.arange(len(table)) + 0.5)
    return table[table["Date"] < days[2]], table[table["Date"] >= days[2]].sample(frac=1, random_state=0)


def spell(test, template):
    return [template.format(**row) for row in test.to_dict("records")]


def read(train, test, sample, **options):
    return Dataset.read(train, test.drop(columns="Sales"), sample_submission=sample, **options)


@pytest.mark.parametrize(
    "template",
    ["{Store}_{Dept}_{Date:%Y-%m-%d}", "{Date:%Y%m%d}-{Dept}-{Store}", "s{Store:03}{Dept:02} {Date:%Y-%m-%d}_final"],
)
@pytest.mark.parametrize("id", [None, ["Store", "Dept", "Date"]])
def test_a_joined_id_is_matched_by_value(template, id, tmp_path):
    train, test = tables()
    truth = dict(sorted(zip(spell(test, template), test["Sales"], strict=True)))
    read(train, test, pd.DataFrame({"Id": list(truth), "Sales": 0}), id=id).save(tmp_path)
    dataset = Dataset.load(tmp_path)

    assert list(dataset.submission(test["Sales"].to_numpy(), "values").itertuples(False, None)) == list(truth.items())
    assert list(dataset.train) == ["Store", "Dept", "Date", "flag"]
    assert dataset.read_rows(test[::-1])[0].tolist() == spell(test, template)[::-1]


@pytest.mark.parametrize("with_sample", [False, True])
def test_id_columns_may_stand_apart(with_sample):
    train, test = tables(stores=("a_b", "a%5Fb"))
    expected = test[["Store", "Dept", "Date", "Sales"]].astype({"Dept": str, "Date": str})
    sample = expected[::-1].assign(Sales=0) if with_sample else None
    dataset = read(train, test, sample, id=None if with_sample else ["Store", "Dept", "Date"])

    found = dataset.submission(test["Sales"].to_numpy(), "values")
    assert found.to_dict("list") == (expected[::-1] if with_sample else expected).to_dict("list")
    assert row_matching.read_aligned(found[::-1], dataset, "test").to_dict("list") == {"Sales": test["Sales"].tolist()}


def test_columns_that_fit_in_either_order_must_be_named():
    train, test = tables(stores=(1, 2, 3), depts=(1, 2, 3))
    ids = spell(test, "{Dept}_{Store}_{Date:%Y-%m-%d}")
    sample = pd.DataFrame({"Id": sorted(ids), "Sales": 0})
    with pytest.raises(StackerError, match="may be made of"):
        read(train, test, sample)
    assert read(train, test, sample, id=["Dept", "Store", "Date"]).test_ids.tolist() == ids
    assert read(train, test, sample.rename(columns={"Id": "dept_store_date"})).test_ids.tolist() == ids


@pytest.mark.parametrize("name", ["id", "ref"])
def test_an_id_inside_fixed_text_is_matched_and_is_no_feature(name):
    train, test = (frame.assign(**{name: np.arange(24)[::-1]}) for frame in tables())
    dataset = read(train, test, pd.DataFrame({"id": [f"row_{i}" for i in range(24)], "Sales": 0}))
    assert dataset.submission(test["Sales"].to_numpy(), "values")["Sales"].tolist() == test["Sales"].tolist()[::-1]
    assert name not in dataset.train


@pytest.mark.parametrize("ids", [[f"x{i * i}" for i in range(24)], range(24, 0, -1)])
def test_ids_that_cannot_be_verified_are_refused(ids):
    with pytest.raises(StackerError, match="Add the column 'Id' to test"):
        read(*tables(), pd.DataFrame({"Id": ids, "Sales": 0}))


def test_a_saved_index_that_holds_the_samples_ids_is_the_id(write):
    train, test = tables()
    path = write("test.csv", test.drop(columns="Sales").to_csv())
    dataset = Dataset.read(train, path, sample_submission=pd.DataFrame({"Id": sorted(test.index), "Sales": 0}))
    assert dataset.submission(test["Sales"].to_numpy(), "values")["Sales"].tolist() == sorted(test["Sales"])
