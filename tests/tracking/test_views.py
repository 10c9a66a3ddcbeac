from stacker.store import Alias, Record
from stacker.tracking.views import candidate_view


def test_a_learners_parameters_are_logged_under_their_common_names():
    def params(family):
        record, about = Record("key", "model", family, params={"depth": 6}), dict.fromkeys(("metric", "data", "folds"))
        return candidate_view(Alias("key"), record, about, "1", {}).params

    assert params("CatBoost")["max_depth"] == params("Mine")["depth"] == "6"
