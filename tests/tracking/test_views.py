from stacker.leaderboard.blend_weights import BlendResolver
from stacker.leaderboard.standing import Standing
from stacker.store import Alias, Record, Store
from stacker.tracking.views import RunLinks, candidate_view


def view_of(record):
    about, links = dict.fromkeys(("metric", "data", "folds")), RunLinks("1", {}, BlendResolver(Store.in_memory()))
    return candidate_view(Alias("key"), record, about, links, Standing())


def test_a_learners_parameters_are_logged_under_their_common_names():
    def params(family):
        return view_of(Record("key", "model", family, params={"depth": 6})).params

    assert params("CatBoost")["max_depth"] == params("Mine")["depth"] == "6"


def test_fold_metrics_sort_in_the_order_of_the_folds():
    metrics = view_of(Record("key", "model", "Mine", fold_scores=list(range(12)))).metrics
    assert [metrics[name] for name in sorted(metrics) if name.startswith("fold/")] == list(range(12))
