"""Joins are stored with the workspace, and serve new rows after the download is gone."""

import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import stacker
from stacker import StackerError, models
from stacker.parallel.threads import thread_workers
from stacker.workflow import joining, submitting


@pytest.fixture
def events(main, rng):
    ids = rng.choice(len(main), 800)
    return pd.DataFrame({"id": main["id"].to_numpy()[ids], "amount": main["y"].to_numpy()[ids] + rng.normal(size=800)})


@pytest.fixture
def place(tmp_path):
    return tmp_path / "workspace"


def reopened(place):
    return stacker.Competition.open(place, jobs=thread_workers(1), device="cpu")


def test_raw_rows_are_predicted_after_the_download_is_deleted(download, opened, main, events, place):
    comp = opened(folder := download(main, events=events), workspace=place)
    richer = comp.with_features(lambda rows: rows.assign(each=rows["events.sum(amount)"] * rows["x"]))
    made = [comp.train(models.Linear(), name="plain"), richer.train(models.Linear(), name="richer")]
    shutil.rmtree(folder)
    rows = main[200:].drop(columns="y")
    for candidate in made:
        again = reopened(place)[candidate.name]
        assert candidate.score > 0.7
        assert_allclose(again.predict(rows), candidate.test, rtol=1e-5)
        assert_allclose(again.predict(rows[7:8]), candidate.test[7:8], rtol=1e-5)
    with pytest.raises(StackerError, match="lacks 'id', by which side tables are joined"):
        again.predict(rows.drop(columns="id"))


def test_newer_side_tables_serve_new_keys(download, opened, main, events, tmp_path):
    comp = opened(download(main, events=events))
    linear = comp.train(models.Linear())
    rows, newer = (frame.assign(id=frame["id"] + 50_000) for frame in (main[200:].drop(columns="y"), events))
    newer.to_csv(file := tmp_path / "events.csv", index=False)
    for tables in ({"events": newer}, [file]):
        assert_allclose(linear.predict(rows, side_tables=tables), linear.test, rtol=1e-5)
    assert not np.allclose(linear.predict(rows), linear.test, atol=0.05)
    with pytest.raises(StackerError, match=r"No side table 'event' is joined\. Did you mean 'events\.csv'"):
        linear.predict(rows, side_tables={"event": newer})
    with pytest.raises(StackerError, match="lacks 'amount'"):
        linear.predict(rows, side_tables={"events": newer[["id"]]})


def test_a_rerun_joins_nothing_again_but_a_changed_table_is_noticed(download, opened, main, events, place, monkeypatch):
    first = opened(folder := download(main, events=events), workspace=place)
    linear = first.train(models.Linear(), name="linear")
    with monkeypatch.context() as patch:
        patch.setattr(joining, "plan_joins", None)
        second = opened(folder, workspace=place)
    assert_frame_equal(second.dataset.train, first.dataset.train)
    assert second.train(models.Linear(), name="linear").record.key == linear.record.key
    download(main, events=events.assign(amount=2 * events["amount"]))
    with pytest.raises(StackerError, match=r"events\.csv changed"):
        second.submit(place / "submission.csv")
    assert opened(folder, workspace=place).train(models.Linear()).record.key != linear.record.key
    opened(folder, workspace=place, side_tables={})
    assert reopened(place).dataset.joins is None


def test_a_holdout_is_audited_with_its_joined_columns(download, opened, main, events, place):
    comp = opened(download(main, events=events), workspace=place).with_holdout(0.3)
    assert comp.audit(comp.train(models.Linear()))["holdout"].item() > 0.7


def test_the_rows_of_a_large_category_are_counted_once_for_all_rows(download, opened, main, events):
    comp = opened(download(main, events=events))
    counts = main["store"].map(main["store"].value_counts())
    assert comp.dataset.train["by store.row count"].tolist() == counts[:200].tolist()
    assert comp.dataset.read_rows(main[200:203])[1]["by store.row count"].tolist() == counts[200:203].tolist()


def test_an_exported_model_joins_raw_rows_to_stored_or_newer_tables(download, opened, main, events, tmp_path):
    from stacker.engine.nodes import pack
    from stacker.tracking.pyfunc import ExportedModel

    comp = opened(download(main, events=events))
    linear = comp.train(models.Linear())
    predictor, example = submitting.portable(comp.opened, linear.ref)
    assert set(example) == {"id", "store", "x"}
    events.assign(id=events["id"] + 50_000).to_csv(newer := tmp_path / "events.csv", index=False)
    for shift, tables in ((0, []), (50_000, [str(newer)])):
        (model := ExportedModel(pack(predictor), {})).load_context(
            SimpleNamespace(model_config={"side_tables": tables})
        )
        assert_allclose(
            model.predict(None, example.assign(id=main["id"][200:205].to_numpy() + shift))["y"],
            linear.test[:5],
            rtol=1e-5,
        )
