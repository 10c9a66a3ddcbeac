"""The shapes that real downloads have, each against a plain pandas reference."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

from stacker import StackerError, models
from stacker.data import side_tables
from stacker.joins import width


@pytest.fixture
def stores(rng):
    return pd.DataFrame({"store": np.arange(1, 31), "size": rng.normal(size=30), "kind": rng.choice(list("AB"), 30)})


@pytest.fixture
def events(main, rng):
    columns = {"id": rng.choice(main["id"][5:], 900), "type": [f"type {k}" for k in rng.integers(1, 6, 900)]}
    return pd.DataFrame(columns | {"amount": rng.gamma(2, size=900).round(2)})


def by_row(values, keys, fill=np.nan):
    return values.reindex(keys).fillna(fill).to_numpy(float)


@pytest.mark.parametrize(
    ("column", "spelling"),
    [("store", "{}"), ("Store", "{:03d}"), ("store_nbr", "{}.0"), ("id", "{}"), ("outlet", "{}")],
)
def test_a_lookup_is_found_however_its_key_is_named_and_spelt(joined, main, stores, column, spelling):
    written = stores.assign(store=stores["store"].map(spelling.format)).rename(columns={"store": column})
    found, ignored = joined(main, stores=written[::-1])
    assert list(found) == ["store", "x", "stores.size", "stores.kind"] and not ignored
    assert_allclose(found["stores.size"], by_row(stores.set_index("store")["size"], main["store"]))


def test_one_to_many_tables_are_aggregated(joined, main, events):
    found, _ = joined(main, events=events)
    groups, ids = events.groupby("id"), main["id"]
    assert_array_equal(found["events.count"], by_row(groups.size(), ids, 0))
    for statistic in ("sum", "mean", "min", "max"):
        assert_allclose(found[f"events.{statistic}(amount)"], by_row(groups["amount"].agg(statistic), ids))
    assert_allclose(found["events.std(amount)"], by_row(groups["amount"].std(ddof=0), ids), atol=1e-9)
    assert_array_equal(found["events.distinct(type)"], by_row(groups["type"].nunique(), ids, 0))
    numbers = events["type"].str[5:].astype(int).groupby(events["id"])
    assert_allclose(found["events.max(type)"], by_row(numbers.max(), ids))
    second = events[events["type"] == "type 2"].groupby("id")["amount"]
    assert_allclose(found["events.count(type=type 2)"], by_row(second.size(), ids, 0))
    assert_allclose(found["events.sum(amount where type=type 2)"], by_row(second.sum(), ids, 0))


def test_the_order_of_a_side_table_changes_nothing(joined, main, events, stores):
    def numbered(frame):
        return frame.assign(line=np.arange(len(frame)), event_id=3 * np.arange(len(frame)))

    found, _ = joined(main, events=numbered(events), stores=numbered(stores))
    shuffled = {
        name: numbered(f.sample(frac=1, random_state=1)) for name, f in (("events", events), ("stores", stores))
    }
    assert_frame_equal(joined(main, **shuffled)[0], found, check_exact=True)


def test_a_key_of_two_columns(joined, main, rng):
    main["day"] = rng.choice(pd.date_range("2020-01-01", periods=9), len(main))
    panel = pd.MultiIndex.from_product([range(1, 31), pd.date_range("2020-01-01", periods=9)], names=["store", "day"])
    weather = pd.Series(rng.normal(size=len(panel)), panel, name="rain")
    found, _ = joined(main, weather=weather.reset_index().rename(columns={"day": "date"}))
    assert [name for name in found if "." in name] == ["weather.rain"]
    assert_allclose(found["weather.rain"], weather.reindex(main[["store", "day"]]))


def test_small_numbers_and_row_numbers_are_no_keys(joined, main, rng):
    main = main.assign(id=rng.permutation(len(main)), quantity=rng.integers(1, 9, len(main)))
    tables = {
        "colours": pd.DataFrame({"id": range(12), "hue": rng.normal(size=12)}),
        "lines": pd.DataFrame({"row_id": range(len(main)), "value": rng.normal(size=len(main))}),
        "codes": pd.DataFrame({"code": range(100), "quantity": rng.integers(1, 9, 100)}),
    }
    found, ignored = joined(main, **tables)
    assert list(found) == ["store", "x", "quantity"] and len(ignored) == 3
    assert all("shares no key" in reason for reason in ignored.values())


@pytest.fixture
def tubes(main, rng):
    """Assemblies that train and test do not share, with slots of parts that two files describe."""
    names, parts = [f"TA-{i}" for i in range(130)], [f"C-{i:02d}" for i in range(24)]
    bill = pd.DataFrame({"assembly_id": names})
    for slot, share in enumerate((1, 0.6, 0.3), 1):
        is_filled = np.arange(130) % 10 < 10 * share
        bill[f"part_id_{slot}"] = np.where(is_filled, rng.choice(parts, 130), "NA")
        bill[f"quantity_{slot}"] = np.where(is_filled, rng.integers(1, 5, 130).astype(str), "NA")
    described = pd.DataFrame({"part_id": parts, "weight": rng.uniform(size=24).round(3)})
    ends = {name: rng.choice(["EF-1", "EF-2", "EF-3", "NONE"], 130) for name in ("end_a", "end_x")}
    return main.assign(assembly_id=np.repeat(names, 2)), {
        "bill": bill,
        "tube": pd.DataFrame({"assembly_id": names, "bent": rng.choice(["Y", "N"], 130)} | ends),
        "end_form": pd.DataFrame({"end_form_id": ["EF-1", "EF-2", "EF-3"], "forming": ["Yes", "No", "No"]}),
        "comp_nut": described[:10].assign(thread=rng.uniform(size=10)),
        "comp_tee": described[10:],
        "parts": described[["part_id"]].assign(type_id=rng.choice(["CP-1", "CP-2", "CP-3"], 24)),
        "type_part": pd.DataFrame({"type_id": ["CP-1", "CP-2", "CP-3"], "cost_class": [5.5, 7.5, 1.5]}),
    }


def test_slots_lead_to_tables_that_each_describe_some_parts(joined, tubes):
    main, tables = tubes
    found, ignored = joined(main, **tables)
    assert not ignored and "assembly_id" not in found
    slots = pd.wide_to_long(tables["bill"], ["part_id", "quantity"], "assembly_id", "slot", sep="_").reset_index()
    slots = slots.merge(pd.concat([tables["comp_nut"], tables["comp_tee"]])).merge(tables["parts"])
    slots = slots.merge(tables["type_part"]).assign(mass=lambda rows: rows["weight"] * rows["quantity"].astype(int))
    groups, keys = slots.groupby("assembly_id"), main["assembly_id"]
    assert_array_equal(found["bill.part_id.count"], by_row(groups.size(), keys))
    assert_allclose(found["bill.part_id.sum(comp.weight * quantity)"], by_row(groups["mass"].sum(), keys))
    assert_allclose(found["bill.part_id.sum(type_part.cost_class)"], by_row(groups["cost_class"].sum(), keys))
    for end in ("end_a", "end_x"):
        forming = tables["tube"].set_index("assembly_id")[end].map({"EF-1": "Yes", "EF-2": "No", "EF-3": "No"})
        assert found[f"end_form[{end}].forming"].fillna("").tolist() == forming[keys].fillna("").tolist()


def test_the_width_is_capped_and_lookups_stay(joined, tubes, monkeypatch):
    monkeypatch.setattr(width, "MAX_COLUMNS", 25)
    monkeypatch.setattr(width, "MIN_COLUMNS", 5)
    found, _ = joined(tubes[0], **tubes[1])
    assert found.shape[1] == 2 + 25 and "tube.bent" in found


def test_one_to_many_under_one_to_many_and_under_a_lookup(joined, main, stores, rng):
    loans = pd.DataFrame(
        {"loan_id": 7 * np.arange(500), "id": rng.choice(main["id"], 500), "sum": rng.normal(size=500)}
    )
    payments = pd.DataFrame({"loan_id": rng.choice(loans["loan_id"], 1500), "paid": rng.normal(size=1500)})
    stores["region"] = rng.choice(["north", "south", "east", "west"], 30)
    towns = pd.DataFrame({"region": rng.choice(stores["region"], 40), "people": rng.normal(size=40)})
    found, _ = joined(main, loans=loans, payments=payments, stores=stores, towns=towns)
    assert_allclose(found["payments.max(paid)"], by_row(payments.merge(loans).groupby("id")["paid"].max(), main["id"]))
    people = towns.merge(stores).groupby("store")["people"].mean()
    assert_allclose(found["towns.mean(people)"], by_row(people, main["store"]))


def test_a_record_gets_the_mean_of_the_several_rows_that_describe_it(joined, main, events, rng):
    ratings = pd.DataFrame({"type": rng.choice(events["type"], 40), "stars": rng.normal(size=40)})
    found, _ = joined(main, events=events, ratings=ratings)
    stars = events["type"].map(ratings.groupby("type")["stars"].mean()).groupby(events["id"]).min()
    assert_allclose(found["events.min(ratings.mean(stars))"], by_row(stars, main["id"]))


def test_a_main_table_of_only_ids_takes_all_features_from_the_side(joined, main, events):
    assert "events.count" in joined(main[["id", "y"]], events=events)[0]
    with pytest.raises(StackerError, match=r"no features.* events\.csv shares no key"):
        joined(main[["id", "y"]], events=events.drop(columns="id"))


@pytest.mark.parametrize("are_ids_reused", [False, True])
def test_paired_files_are_one_table(joined, main, rng, are_ids_reused):
    main["id"] = np.r_[np.arange(200), np.arange(60) + 200 * (not are_ids_reused)]
    identity = main[["id"]].assign(id_01=rng.normal(size=len(main)))
    tables = {"train_transaction": main[:200], "test_transaction": main[200:].drop(columns="y")}
    tables |= {"train_identity": identity[:200:2], "test_identity": identity[200::2].rename(columns={"id_01": "id-01"})}
    found, _ = joined(**tables)
    assert_allclose(found.iloc[:, -1], identity["id_01"].where(main.index % 2 == 0))


@pytest.mark.parametrize("names", [("train", "train_labels", "test"), ("X_train", "y_train", "X_test")])
@pytest.mark.parametrize("key", [["id"], []])
def test_labels_come_from_a_second_file(download, opened, main, names, key):
    labels = main[:200][[*key, "y"]]
    frames = (
        main[:200].drop(columns="y").assign(source="web"),
        labels[:: -1 if key else 1],
        main[200:].drop(columns="y"),
    )
    dataset = opened(download(**dict(zip(names, frames, strict=True)))).dataset
    assert_array_equal(dataset.target.y, main["y"][:200])
    assert list(dataset.train) == ["store", "x"] and not dataset.ignored_files


def test_labels_that_do_not_match_train_are_refused(download, opened, main):
    labels, rows = main[:200][["id", "y"]].assign(id=range(200)), main.drop(columns="y")
    with pytest.raises(StackerError, match=r"Most values of 'id' in train_labels\.csv are not in train\.csv"):
        opened(download(train=rows[:200], train_labels=labels, test=rows[200:]))


def test_a_zip_with_compressed_tables(download, opened, main, stores, tmp_path):
    folder = download(**{"train_set": main[:200], "test_set": main[200:].drop(columns="y"), "stores.csv.gz": stores})
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for file in folder.iterdir():
            archive.write(file, f"data/{file.name}")
    assert "stores.size" in opened(tmp_path / "all.zip").dataset.train


def test_odd_files_are_ignored_unless_named(download, opened, main, stores):
    folder = download(main, stores=stores)
    for name, content in {"broken.csv": b"a,b\n1,2\n3,4\n5,6,7\n", "notes.pdf": b"%PDF", "more.xlsx": b"PK"}.items():
        (folder / name).write_bytes(content)
    ignored = dict(opened(folder).dataset.ignored_files)
    assert ignored.keys() == {"broken.csv", "notes.pdf", "more.xlsx"} and "has 3 cells" in ignored["broken.csv"]
    with pytest.raises(StackerError, match="has 3 cells"):
        opened(folder, side_tables=["broken.csv"])


def test_the_user_names_the_tables_and_their_keys(download, opened, main, stores, events):
    odd = stores[:9].rename(columns={"store": "k"})
    folder = download(main, odd=odd, events=events)
    assert list(opened(folder, side_tables={}).dataset.train) == ["store", "x"]
    for given in ({"odd.csv": "store=k"}, {"odd": {"store": "k"}}, {"odd": (odd, "store=k")}):
        train = opened(folder, side_tables=given).dataset.train
        assert list(train) == ["store", "x", "odd.size", "odd.kind"]
        assert_allclose(train["odd.size"], by_row(odd.set_index("k")["size"], main["store"][:200]))
    mistakes = {"no column 'key'": {"odd.csv": "key"}, "cannot be joined": ["odd.csv"], "Did you mean": ["od.csv"]}
    for cause, given in mistakes.items():
        with pytest.raises(StackerError, match=cause):
            opened(folder, side_tables=given)


def test_an_id_of_dates_is_a_feature_that_tables_join_by(download, opened, main, rng):
    days = main[["y"]].assign(date=pd.date_range("2020-01-01", periods=len(main)))
    weather = days[["date"]].assign(rain=rng.normal(size=len(days)))
    comp = opened(download(days, weather=weather, sample_submission=days[200:][["date", "y"]]))
    richer = comp.with_features(lambda rows: rows.assign(month=rows["date"].dt.month))
    assert comp.dataset.id_name == "date" and list(richer.dataset.train) == ["date", "weather.rain", "month"]


def test_a_folder_of_very_many_tables_is_not_searched(download, opened, main, stores, monkeypatch):
    monkeypatch.setattr(side_tables, "MAX_SIDE_TABLES", 1)
    folder = download(main, stores=stores, shops=stores)
    assert "unless they are named" in dict(opened(folder).dataset.ignored_files)["stores.csv"]
    assert "stores.size" in opened(folder, side_tables=["stores.csv"]).dataset.train


def sentences(rng, n):
    return [" ".join(rng.choice(["the", "plot", "cast", "was", "not", "very", "good", "dull"], 12)) for _ in range(n)]


def test_free_text_is_looked_up_although_it_is_as_unique_as_its_key(joined, main, rng):
    texts = main[["id"]].assign(body=sentences(rng, len(main)))
    stores = pd.DataFrame({"store": range(1, 31), "about": sentences(rng, 30)})
    found, _ = joined(main, texts=texts, stores=stores)
    assert list(found["texts.body"]) == list(texts["body"])
    assert list(found["stores.about"]) == list(stores["about"][main["store"] - 1])


def test_the_texts_of_a_rows_records_are_read_as_one(download, opened, main, rng):
    reviews = pd.DataFrame({"id": rng.choice(main["id"], 500), "body": sentences(rng, 500)})
    comp = opened(download(main, reviews=reviews))
    found = pd.concat([comp.dataset.train, comp.dataset.test])["reviews.text(body)"].fillna("")
    expected = main["id"].map(reviews.groupby("id")["body"].agg(" ".join)).fillna("")
    assert [sorted(text.split()) for text in found] == [sorted(text.split()) for text in expected]
    ngrams, test = comp.train(models.Ngrams()), main[200:].drop(columns="y")
    assert_allclose(np.ravel(ngrams.predict(test[:5])), np.ravel(ngrams.test)[:5], atol=1e-6)
    assert len(ngrams.predict(test[:1].assign(id=1))) == 1


def test_a_readme_is_no_table(download, opened, main):
    (download(main) / "README.txt").write_text("The data\nhas an id, a store, and x\n")
    assert dict(opened(download(main)).dataset.ignored_files) == {"README.txt": "is no table"}


def test_labels_without_a_header_are_refused_as_such(download, opened, main):
    folder = download(X_train=main[["store", "x"]][:200], X_test=main[["store", "x"]][200:])
    main["y"][:200].to_csv(folder / "y_train.csv", index=False, header=False)
    with pytest.raises(StackerError, match="lack a header"):
        opened(folder)
