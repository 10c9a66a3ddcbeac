"""`errors()`: scores by segment, and the search for the worst."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from stacker import Folds, StackerError, models
from stacker.analysis.segments import worst_rows, worst_segments
from tests import samples


def noisy_where(is_noisy, n=2000, seed=0, **keywords):
    """Data, and predictions whose errors are three times as large on some rows."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.random(n), "z": rng.normal(size=n), "city": rng.choice(list("ABCDEFGH"), n)})
    frame["twin"], frame["gap"] = frame["city"].str.lower(), np.where(rng.random(n) < 0.1, np.nan, rng.random(n))
    frame["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 400, n), "D")
    frame["y"] = rng.normal(size=n)
    oof = frame["y"] + rng.normal(size=n) * np.where(is_noisy(frame), 3, 1)
    return frame, samples.problem_of(frame, None, target="y", **keywords), oof.to_numpy()[:, None]


@pytest.mark.parametrize(
    ("column", "is_noisy"),
    [
        ("city", lambda frame: frame["city"] == "C"),
        ("x", lambda frame: frame["x"].rank(pct=True).between(0.3, 0.5, "right")),
        ("gap", lambda frame: frame["gap"].isna()),
        ("day", lambda frame: frame["day"] > frame["day"].quantile(0.8)),
    ],
)
def test_a_planted_segment_is_found_once(column, is_noisy):
    frame, data, oof = noisy_where(is_noisy)
    found = worst_segments(data, oof, None)
    assert found["column"].tolist() == [column]
    assert found["rows"].item() == pytest.approx(is_noisy(frame).sum(), abs=10)
    assert found["score"].item() == pytest.approx(3, rel=0.15)


def test_chance_and_outliers_make_no_segment():
    _, data, _ = noisy_where(lambda frame: False, n=600)
    rng = np.random.default_rng(1)
    found = [len(worst_segments(data, data.target.values + rng.standard_t(2, (600, 1)), None)) for _ in range(30)]
    assert np.count_nonzero(found) <= 2


def test_the_luck_of_a_few_groups_makes_no_segment():
    rng, groups = np.random.default_rng(0), np.arange(3000) // 30
    frame = pd.DataFrame({"g": groups, "of_group": rng.random(100)[groups], "y": rng.normal(size=3000)})
    oof = frame[["y"]].to_numpy() + rng.normal(size=(100, 1))[groups]
    assert len(worst_segments(samples.problem_of(frame, None, target="y"), oof, None))
    assert worst_segments(samples.problem_of(frame, None, Folds(3, group="g"), target="y"), oof, None).empty


def test_scores_by_value_are_those_of_the_rows(compete):
    train, test, _ = samples.frames("binary")
    weight = np.random.default_rng(0).uniform(0.5, 2, len(train))
    candidate = compete(train, test, metric="auc", weight=weight).train(models.Linear())
    table, truth = candidate.errors(by="city"), (train["y"] == "yes").to_numpy()
    for city, rows in train.groupby("city").indices.items():
        score = roc_auc_score(truth[rows], candidate.oof[rows], sample_weight=weight[rows])
        bias = np.average(candidate.oof[rows] - truth[rows], weights=weight[rows])
        assert table.loc[city, ["rows", "score", "bias"]].tolist() == pytest.approx([len(rows), score, bias])
    assert table["loss_ratio"].is_monotonic_decreasing
    assert candidate.errors(by="tenure")["rows"].to_dict() == train["tenure"].value_counts().to_dict()
    assert candidate.errors(by="b").loc["missing", "rows"] == train["b"].isna().sum()
    assert candidate.errors(by="a")["rows"].tolist() == [30] * 10
    assert candidate.errors(by=["city", "y"])["rows"].to_dict() == train.value_counts(["city", "y"]).to_dict()
    assert candidate.errors(by=train["a"] > 0).loc[True, "rows"] == (train["a"] > 0).sum()
    with pytest.raises(StackerError, match="Did you mean 'city'"):
        candidate.errors(by="cty")
    with pytest.raises(StackerError, match="one label for each of the 300"):
        candidate.errors(by=np.arange(5))


@pytest.mark.parametrize("kind", samples.KINDS)
def test_every_task_has_a_worst_segment_and_worst_rows(kind):
    data = samples.data(kind, 600)
    truth, is_oslo = data.target.matrix.astype(float), (data.train.frame["city"] == "Oslo").to_numpy()[:, None]
    wrong = truth + 1 if data.target.task.is_regression else (1 - truth) / max(1, 2 * (kind == "multiclass"))
    share = np.where(is_oslo, 0.5, 0.1)
    share[7] = 0.9
    oof = truth + share * (wrong - truth)
    assert worst_segments(data, oof, None).index.tolist() == ["city = Oslo"]
    worst = worst_rows(data, oof, 3)
    assert worst.index[0] == 7
    assert worst["target"].iloc[0] == samples.frames(kind, 600)[0].loc[7, worst.get("column", {7: "y"})[7]]
    if not data.target.task.is_regression:
        assert worst["probability"].iloc[0] == pytest.approx(0.1)
