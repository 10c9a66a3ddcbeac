import pytest
from sklearn.neighbors import KNeighborsRegressor

from stacker import StackerError, models
from tests.samples import frames

MODEL = models.LightGBM(learning_rate=0.3, num_leaves=5)


@pytest.fixture
def comp(make):
    return make(frames("regression")[:2])


def trials(comp):
    return {name: record for name, (_, record) in comp.store.entries().items() if record.study}


def test_a_study_resumes_without_repeating_trials(comp):
    comp.tune(MODEL, trials=4, name="study")
    first = trials(comp)
    comp.tune(MODEL, trials=4, name="study")
    again = trials(comp)
    best = comp.tune(MODEL, trials=6, name="study")
    last = trials(comp)

    assert first == again
    assert (len(first), len(last)) == (4, 6)
    assert len({str(record.params) for record in last.values()}) == 6
    assert {record.params["num_leaves"] for record in last.values()} == {5}
    assert best.score == min(record.score for record in last.values())


def test_poor_trials_are_pruned_on_the_first_fold(comp):
    comp.tune(KNeighborsRegressor(), space={"n_neighbors": (1, 150, "log")}, trials=24)

    assert 6 <= len(trials(comp)) < 24


def test_a_small_space_ends_when_it_is_used_up(comp):
    comp.tune(models.KNN(), space=lambda trial: {"n_neighbors": trial.suggest_int("k", 3, 4)}, trials=10)

    assert sorted(record.params["n_neighbors"] for record in trials(comp).values()) == [3, 4]


def test_a_time_limit_is_kept_and_not_spent_twice(comp, clock):
    began = clock.now()
    comp.tune(models.KNN(), budget=3)
    first = trials(comp)
    comp.tune(models.KNN(), budget=3)

    assert (len(first), clock.now() - began) == (4, 3)
    assert trials(comp) == first


def test_an_estimator_needs_a_space(comp):
    with pytest.raises(StackerError, match="no built-in search space"):
        comp.tune(KNeighborsRegressor())
