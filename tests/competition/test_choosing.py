import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from stacker import Competition, Folds, StackerError, blends
from tests import samples

TRAIN, TEST, _ = samples.frames()


def names(candidates):
    return [candidate.name for candidate in candidates]


def test_tags_archive_and_public_scores_shape_the_leaderboard(make, zoo):
    comp = make()
    linear, _ = zoo(comp)
    comp.tag("tr*", "boosted")
    comp.record_lb(linear, 0.91)
    comp.archive("trees")

    assert list(comp.blend(blends.Mean(), name="mean").record.members) == ["linear"]
    assert comp.select(tag="boosted") == []
    comp.archive("trees", undo=True)
    assert names(comp.select(tag="boosted")) == ["trees"]
    assert names(comp.select(kind="model", top=1)) == ["linear"]
    assert comp.leaderboard().set_index("name").loc["linear", "public_score"] == 0.91
    with pytest.raises(StackerError, match="Did you mean 'trees'"):
        comp.archive("tree")


def test_the_paired_error_matches_the_textbook_one(make, zoo):
    comp = make("regression", metric="mae")
    linear, trees = zoo(comp)
    gaps = np.abs(trees.oof - comp.dataset.target.y) - np.abs(linear.oof - comp.dataset.target.y)

    result = comp.compare("trees", linear)

    assert result.difference == pytest.approx(gaps.mean(), rel=1e-4)
    assert result.error == pytest.approx(gaps.std(ddof=1) / np.sqrt(len(gaps)), rel=0.25)
    assert (result.ahead, result.is_clear) == ("linear", True)
    assert not comp.compare(linear, linear).is_clear


def test_a_comparison_under_a_decision_rule_is_that_of_the_leaderboard(make, zoo):
    comp = make(metric="f1", folds=Folds(3, time="id"))
    linear, trees = zoo(comp)
    assert comp.compare(linear, trees).difference == pytest.approx(linear.score - trees.score)


def test_adversarial_validation_names_the_column_that_drifts(make):
    drift = make(test=TEST.assign(b=TEST["b"] + 3)).adversarial()
    assert (drift.auc > 0.9, drift.importance.index[0]) == (True, "b")
    assert make().adversarial().auc < 0.6


def test_the_holdout_is_scored_but_never_seen(make, zoo, tmp_path):
    comp = make(metric="auc").with_holdout(0.25)
    best = zoo(comp)[0]
    valid = TRAIN[~TRAIN["id"].astype(str).isin(comp.dataset.train_ids)]

    audit = Competition.open(tmp_path / "work").audit()

    assert (len(valid), len(best.oof)) == (75, 225)
    assert audit["holdout"].item() == pytest.approx(roc_auc_score(valid["y"] == "yes", best.predict(valid)))
    with pytest.raises(StackerError, match="with_holdout"):
        make().audit(zoo(make())[0])


def test_the_holdout_takes_whole_groups_or_the_latest_rows(make, zoo):
    grouped = make(folds=Folds(3, group="tenure")).with_holdout(0.25)
    timed = make(train=TRAIN.sample(frac=1, random_state=0), folds=Folds(4, time="id")).with_holdout(0.25)

    assert grouped.dataset.train["tenure"].nunique() == 9
    ids = timed.dataset.train_ids.astype(int)
    assert (ids.max(), timed.splits.ordered) == (224, True)
    assert all(ids[fit].max(initial=-1) < ids[valid].min() for fit, valid in timed.splits.blend_pairs)
    zoo(timed)
    assert timed.blend(blends.Linear()).score > 0.9
