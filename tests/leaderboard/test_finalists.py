import numpy as np
import pytest

from stacker import StackerError, blends, models
from stacker.leaderboard import ranking
from stacker.leaderboard.finalists import finalists
from tests.panels import competition, daily, split

NOISE = np.random.default_rng(1).normal(size=(4, 900))
NOISE /= np.sqrt(np.mean(NOISE**2, axis=1, keepdims=True))


def test_the_hedge_is_a_close_stranger_and_no_near_copy_flagged_or_poor_candidate(noisy):
    comp, add = noisy
    add("best", NOISE[0])
    add("twin", NOISE[0])
    with pytest.raises(StackerError, match="two different candidates"):
        finalists(comp.store)
    add("poor", 2 * NOISE[1])
    assert "weak" in finalists(comp.store)["poor"]
    add("near copy", 1.001 * NOISE[0])
    add("stranger", 1.02 * NOISE[2])
    add("leak", 0.1 * NOISE[3], flags=["too good"])

    reasons = finalists(comp.store)

    assert list(reasons) == ["best", "stranger"]
    assert "leak is on the top row, but is flagged" in reasons["best"]
    # The gap of two unrelated RMSEs of 1 has a variance of 1 / n, on 900 train rows and on 300 test rows.
    chance = int(reasons["stranger"].split("%")[0][-2:])
    assert "0.02 behind best" in reasons["stranger"] and chance == pytest.approx(38, abs=4)


def test_under_time_folds_only_the_validated_rows_count_towards_the_luck_of_the_test():
    train, test = split(daily(400), 10)
    comp = competition(train, test, metric="mae")
    first, second = (comp.train(models.SeasonalNaive(season=1, n=n), name=f"mean_{n}") for n in (20, 40))

    reason = list(finalists(comp.store).values())[1]

    # Five backtests, each as long as test.
    assert f"may move by {comp.compare(first, second).error * np.sqrt(1 + 5):.2g} either way" in reason


def test_the_star_says_why_it_is_not_on_the_top_row(noisy):
    comp, add = noisy
    add("a", NOISE[0])
    add("b", NOISE[0] + 0.1 * NOISE[1])
    add("c", NOISE[2] * 30)
    assert [row["reason"] for row in ranking.leaderboard(comp.store)] == [""] * 3
    comp.blend(blends.Linear("simplex"), name="mix")

    top, *rest = ranking.leaderboard(comp.store)

    (reason,) = [row["reason"] for row in rest if row["recommended"]]
    assert reason.startswith(f"a leads mix by {comp['mix'].score - top['score']:.2g}, which luck could explain.")
