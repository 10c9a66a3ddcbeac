import pytest

from stacker import features
from stacker.automl.dataset_stats import DatasetStats
from stacker.automl.final_blends import make_final_blends
from stacker.automl.zoo import built_in_zoo
from stacker.automl.zoo_entry import ParamSampler
from tests.panels import competition, daily, monthly, split


def entries(comp, steps=()):
    return {entry.name: entry for entry in built_in_zoo(DatasetStats.of(comp.opened.data, steps)) if entry.gain}


def test_general_entries_stay_only_where_there_are_covariates_or_no_forecast():
    bare = competition(*split(monthly(), 6))

    assert "lgb" not in entries(bare)
    assert {"lgb", "ratio_level"} <= entries(competition(*split(daily(), 14))).keys()
    assert entries(bare, [features.Drop("shop")]).keys() & {"lgb", "level"} == {"lgb"}


def test_the_network_on_ratios_is_built_for_covariates_and_takes_no_logarithm_itself():
    pytest.importorskip("torch")
    comp = competition(*split(daily().assign(y=lambda rows: 1 + rows["y"] ** 3), 14))
    stats = DatasetStats.of(comp.opened.data)

    model, _ = entries(comp)["ratio_network"].build(stats, 1, ParamSampler({}))

    assert stats.skewed and not model.params["log"]
    assert [type(layer).__name__ for layer in model.layers] == ["Ratio", "Network"]


def test_the_zoo_and_its_blends_forecast_well():
    train, test = split(monthly(), 18)
    comp = competition(train, test)
    stats = DatasetStats.of(comp.opened.data)
    for name, entry in entries(comp).items():
        model, steps = entry.build(stats, 1, ParamSampler({}))
        comp.train(model.with_params(n_estimators=10) if model.is_iterative else model, steps, name=name)

    made = make_final_blends(comp.opened.session, float("inf"))

    assert list(made) == ["blend_linear", "blend_greedy", "blend_horizon", "blend_mean"]
    assert (comp["blend_mean"].test / test["y"] - 1).abs().mean() < 0.03
