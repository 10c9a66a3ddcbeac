"""The planner's choices, on a simulated clock."""

from dataclasses import replace

import pytest

from stacker import StackerError, features, models
from stacker.automl.budget import folds_for, seconds_in
from stacker.automl.dataset_stats import DatasetStats
from stacker.automl.planner import JobHistory, PlannedJob, Planner
from stacker.automl.zoo import built_in_zoo
from tests.samples import cross_fit, frames, problem_of

SMALL = DatasetStats(
    2000, 1000, 5, columns=12, numeric=8, repeating=4, levels=(3, 40), large=("b",), words=0, trees=1, skewed=False
)


def simulate(shape, seconds, weights=None):
    plan, orders = Planner(shape, seconds, [], weights=weights or {}), []
    while order := plan.next(seconds, seconds, 1):
        orders.append(order)
        plan.runs.append(JobHistory(order.member.name, order.effort, "", "key", order.effort * plan.cost(order.member)))
        seconds -= order.seconds
    return plan, orders


@pytest.mark.parametrize("rows", [800, 30_000, 800_000])
@pytest.mark.parametrize("trees", [1, 7])
@pytest.mark.parametrize("seconds", [30, 120, 1200])
def test_the_plan_fits_its_budget(rows, trees, seconds):
    _, orders = simulate(replace(SMALL, rows=rows, trees=trees), seconds, {"lgb": 0.5, "kernel": 0.5})

    assert min(0.5 * seconds, 300) < sum(order.seconds for order in orders) <= seconds
    assert orders[0].seconds < 0.5 * seconds
    assert len(orders) <= 80


def test_spare_time_goes_to_the_members_that_hold_weight():
    for favourite, other in (("kernel", "xgb"), ("xgb", "kernel")):
        _, orders = simulate(SMALL, 200, {favourite: 0.9, "lgb": 0.1})
        spent = {name: sum(o.seconds for o in orders if o.member.name == name) for name in (favourite, other)}

        assert spent[favourite] > 5 * spent[other]


def test_with_many_classes_boosters_do_not_come_first():
    _, orders = simulate(replace(SMALL, trees=99), 60)

    assert not any(order.member.boosts for order in orders[:2])


def test_even_a_short_budget_reads_free_text():
    plan, orders = simulate(replace(SMALL, rows=10_000, words=20), 20)
    steps = [type(step) for order in orders[:3] for step in plan.recipe(order)[1]]

    assert features.TextScore in steps


def test_a_short_budget_on_big_data_samples_rows():
    plan, orders = simulate(replace(SMALL, rows=800_000, columns=50), 20)

    assert isinstance(plan.recipe(orders[0])[0], models.Sample)


@pytest.mark.parametrize(("memory", "is_sampled"), [(1e9, True), (2e10, False)])
def test_dense_learners_get_the_rows_that_memory_allows(memory, is_sampled):
    plan = Planner(replace(SMALL, rows=800_000, columns=50), 10_000, [], memory=memory)
    kinds = {name: type(plan.recipe(PlannedJob(plan.members[name], 0, 1, 0, 1))[0]) for name in ("linear", "lgb")}

    assert kinds == {"linear": models.Sample if is_sampled else models.Linear, "lgb": models.LightGBM}


def test_a_member_that_failed_is_not_tried_again():
    plan = Planner(SMALL, 100, [JobHistory("lgb", 1, "", seconds=0.1, failed=True)], weights={"lgb": 1})

    assert plan.next(100, 100, 1).member.name != "lgb"


def test_more_folds_go_to_small_data_with_time_to_spare():
    assert [folds_for(rows, 20, 1, seconds) for rows, seconds in ((1000, 120), (1000, 4), (10**6, 120))] == [10, 5, 5]


def test_every_member_learns_in_its_first_and_later_versions():
    train, test, _ = frames("regression", n=120)
    for frame in (train, test):
        frame["note"] = [f"a few words on row {i}, which was {'fine' if i % 2 else 'late'}" for i in frame.index]
    task = problem_of(train, test)
    plan = Planner(DatasetStats.of(task), 1, [])

    for member in built_in_zoo(plan.shape):
        for version in (0, 1):
            recipe = plan.recipe(PlannedJob(member, version, member.efforts[0], 0, 1))

            assert cross_fit(task, *recipe).record.score < 0.9 * train["y"].std(), member.name
    assert "lgb_text" in plan.members


@pytest.mark.parametrize(("text", "seconds"), [("90s", 90), ("10m", 600), ("1h30m", 5400), (2.5, 2.5), (" 2 min", 120)])
def test_budgets_are_read(text, seconds):
    assert seconds_in(text) == seconds


@pytest.mark.parametrize("text", ["", "soon", "-5s", "0", "5ms", float("nan")])
def test_other_budgets_are_refused(text):
    with pytest.raises(StackerError, match="Write it like 90s"):
        seconds_in(text)
