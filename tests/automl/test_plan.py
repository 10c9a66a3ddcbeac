"""The planner's choices, on a simulated clock."""

from dataclasses import replace

import pytest

from stacker import StackerError, models
from stacker.automl.budget import folds_for, seconds_in
from stacker.automl.dataset_stats import DatasetStats
from stacker.automl.planner import Planner
from stacker.automl.portfolio import shipped_portfolio
from stacker.automl.settings_search import applied, offered
from stacker.automl.user_zoo import zoo_for
from stacker.automl.zoo import built_in_zoo
from stacker.automl.zoo_entry import JobHistory, PlannedJob
from tests.samples import cross_fit, frames, problem_of

SMALL = DatasetStats(
    2000, 1000, 5, columns=12, numeric=8, repeating=4, levels=(3, 40), large=("b",), words=0, outputs=1, skewed=False
)


def planner_for(stats, *arguments, exclude=(), **keywords):
    return Planner(zoo_for(stats, (), exclude, ()), stats, *arguments, **keywords)


def simulate(stats, seconds, weights=None, exclude=(), loss=lambda settings: 1.0):
    plan, jobs = planner_for(stats, seconds, [], weights=weights or {}, exclude=exclude), []
    while job := plan.next(seconds, seconds, 1):
        jobs.append(job)
        cost = job.effort * plan.costs[job.entry.name]
        run = plan.note_start(job, "")
        run.key, run.seconds, run.loss = "key", cost, loss(job.settings)
        seconds -= job.seconds
    return plan, jobs


@pytest.mark.parametrize("rows", [800, 30_000, 800_000])
@pytest.mark.parametrize("outputs", [1, 7])
@pytest.mark.parametrize("seconds", [30, 120, 1200])
def test_the_plan_fits_its_budget(rows, outputs, seconds):
    _, jobs = simulate(replace(SMALL, rows=rows, outputs=outputs), seconds, {"lgb": 0.5, "kernel": 0.5})

    assert 0.5 * seconds < sum(job.seconds for job in jobs) <= seconds
    assert jobs[0].seconds < 0.5 * seconds


def test_a_long_budget_races_settings_on_one_fold_and_climbs_towards_the_best():
    best = {"depth": "7", "columns": "0.7", "reg_lambda": "8"}

    def loss(settings):
        return len(best.items() ^ settings.items())

    _, jobs = simulate(SMALL, 600, {"xgb": 1}, exclude="[!x]*", loss=loss)
    trials, versions = ([job.settings for job in jobs if job.is_probe is flag] for flag in (True, False))

    assert not any(job.is_probe for job in jobs[:2])
    assert len({tuple(sorted(settings.items())) for settings in trials}) == len(trials) > 20
    assert best in versions
    assert loss(versions[2]) == min(loss(settings) for settings in trials[:12] if settings not in versions[:2])


def test_nothing_is_raced_until_the_target_shows_a_signal():
    assert not any(job.is_probe for job in simulate(SMALL, 600, exclude="[!x]*")[1])


def test_no_settings_are_trained_twice():
    _, jobs = simulate(replace(SMALL, rows=30_000), 25, {"xgb": 1}, exclude="[!x]*")

    assert len({str(job.settings) for job in jobs if not job.is_probe}) == sum(not job.is_probe for job in jobs) > 2


def test_the_portfolio_names_only_choices_that_the_entries_offer():
    stats = replace(SMALL, skewed=True)
    zoo = {entry.name: entry for entry in built_in_zoo(stats)}

    for name, learnt in shipped_portfolio().items():
        assert [applied(zoo[name], stats, settings) for settings in learnt["versions"]] == learnt["versions"]


def test_spare_time_goes_to_the_entries_that_hold_weight():
    for favourite, other in (("kernel", "xgb"), ("xgb", "kernel")):
        _, jobs = simulate(SMALL, 200, {favourite: 0.9, "lgb": 0.1})
        spent = {name: sum(job.seconds for job in jobs if job.entry.name == name) for name in (favourite, other)}

        assert spent[favourite] > 5 * spent[other]


@pytest.mark.parametrize("exclude", ["lgb", "lgb*", "[!k]*"])
@pytest.mark.parametrize("rows", [800, 800_000])
def test_the_plan_fits_its_budget_without_the_plain_booster(rows, exclude):
    _, jobs = simulate(replace(SMALL, rows=rows), 120, exclude=exclude)

    assert 0 < sum(job.seconds for job in jobs) <= 120
    assert "lgb" not in {job.entry.name for job in jobs}


@pytest.mark.parametrize(("exclude", "first"), [((), "lgb"), ("lgb", "lgb_encoded")])
def test_a_slow_first_booster_makes_the_other_boosters_dearer(exclude, first):
    guessed = planner_for(SMALL, 100, [], exclude=exclude).costs
    plan = planner_for(SMALL, 100, [JobHistory(first, 1, "", "key", 3 * guessed[first])], exclude=exclude)

    assert plan.costs["xgb"] == pytest.approx(3 * guessed["xgb"])
    assert plan.costs["kernel"] == guessed["kernel"]


def test_with_many_classes_boosters_do_not_come_first():
    _, jobs = simulate(replace(SMALL, outputs=99), 60)

    assert not any(job.entry.boosts for job in jobs[:2])


def test_even_a_short_budget_reads_free_text():
    plan, jobs = simulate(replace(SMALL, rows=10_000, words=20), 20)

    assert models.Ngrams in [type(plan.recipe(job)[0]) for job in jobs[:3]]


def test_a_short_budget_on_big_data_samples_rows():
    plan, jobs = simulate(replace(SMALL, rows=800_000, columns=50), 20)

    assert isinstance(plan.recipe(jobs[0])[0], models.Sample)


@pytest.mark.parametrize(("memory", "is_sampled"), [(1e9, True), (2e10, False)])
def test_dense_learners_get_the_rows_that_memory_allows(memory, is_sampled):
    plan = planner_for(replace(SMALL, rows=800_000, columns=50), 10_000, [], memory=memory)
    kinds = {name: type(plan.recipe(PlannedJob(plan.entries[name], 0, 1, 0, 1))[0]) for name in ("linear", "lgb")}

    assert kinds == {"linear": models.Sample if is_sampled else models.Linear, "lgb": models.LightGBM}


def test_an_entry_that_failed_is_not_tried_again():
    plan = planner_for(SMALL, 100, [JobHistory("lgb", 1, "", seconds=0.1, failed=True)], weights={"lgb": 1})

    assert plan.next(100, 100, 1).entry.name != "lgb"


def test_more_folds_go_to_small_data_with_time_to_spare():
    assert [folds_for(rows, 20, 1, seconds) for rows, seconds in ((1000, 120), (1000, 4), (10**6, 120))] == [10, 5, 5]


def test_every_entry_learns_in_its_first_and_later_versions():
    train, test, _ = frames("regression", n=120)
    for frame in (train, test):
        frame["note"] = [f"a few words on row {i}, which was {'fine' if i % 2 else 'late'}" for i in frame.index]
    task = problem_of(train, test)
    plan = planner_for(DatasetStats.of(task), 1, [])

    for entry in plan.zoo:
        for settings in ({}, {name: choices[-1] for name, choices in offered(entry, plan.stats, {}).items()}):
            recipe = plan.recipe(PlannedJob(entry, 0, entry.efforts[0], 0, 1, settings=settings))

            # Naive Bayes and the language models read nothing but the note, which says nothing.
            limit = 1.05 if entry.name.endswith(("bayes", "lm")) else 0.95
            assert cross_fit(task, *recipe).record.score < limit * train["y"].std(), entry.name
    assert "lgb_text" in plan.entries


@pytest.mark.parametrize(("text", "seconds"), [("90s", 90), ("10m", 600), ("1h30m", 5400), (2.5, 2.5), (" 2 min", 120)])
def test_budgets_are_read(text, seconds):
    assert seconds_in(text) == seconds


@pytest.mark.parametrize("text", ["", "soon", "-5s", "0", "5ms", float("nan")])
def test_other_budgets_are_refused(text):
    with pytest.raises(StackerError, match="Write it like 90s"):
        seconds_in(text)
