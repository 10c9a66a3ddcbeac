"""Each family's built-in search space, and users' own."""

from collections.abc import Callable
from typing import Any

from stacker.core import StackerError

Space = Callable[[Any], dict[str, Any]]

_FOREST = {"max_features": (0.1, 1.0), "min_samples_leaf": (1, 30, "log")}
BUILT_IN: dict[str, dict[str, Any]] = {
    "LightGBM": {
        "num_leaves": (4, 200, "log"),
        "min_child_samples": (2, 100, "log"),
        "colsample_bytree": (0.15, 1.0),
        "subsample": (0.6, 1.0),
        "reg_lambda": (0.01, 50.0, "log"),
        "extra_trees": [False, True],
        "cat_smooth": (2.0, 100.0, "log"),
        "min_data_per_group": (5, 100, "log"),
    },
    "XGBoost": {
        "max_depth": (2, 10),
        "min_child_weight": (0.01, 30.0, "log"),
        "colsample_bytree": (0.2, 1.0),
        "colsample_bynode": (0.4, 1.0),
        "subsample": (0.6, 1.0),
        "reg_lambda": (0.01, 50.0, "log"),
        "max_cat_to_onehot": (4, 100, "log"),
    },
    "CatBoost": {
        "depth": (4, 8),
        "l2_leaf_reg": (1.0, 20.0, "log"),
        "random_strength": (0.1, 5.0, "log"),
        "max_ctr_complexity": (1, 3),
    },
    "RandomForest": _FOREST,
    "ExtraTrees": _FOREST,
    "Linear": {"knots": (2, 40, "log")},
    "KNN": {"n_neighbors": (3, 200, "log")},
    "Kernel": {"steps": (20, 100), "mixing": [0.0, 0.03, 0.1], "prior": (0.01, 1.0, "log")},
    "Network": {
        "learning_rate": (0.001, 0.015, "log"),
        "weight_decay": (0.003, 0.3, "log"),
        "dropout": [0.0, 0.1, 0.2, 0.3],
        "sigma": (0.03, 3.0, "log"),
        "depth": (2, 4),
    },
}


def _draw(trial: Any, name: str, values: Any) -> Any:
    if isinstance(values, list):
        return values[trial.suggest_categorical(name, list(range(len(values))))]
    if not isinstance(values, tuple) or len(values) < 2 or values[2:] not in ((), ("log",)):
        raise StackerError(f"The space of {name!r} is {values!r}. Give (low, high), (low, high, 'log') or a list.")
    low, high, *log = values
    suggest = trial.suggest_int if isinstance(low, int) and isinstance(high, int) else trial.suggest_float
    return suggest(name, low, high, log=bool(log))


def _is_free(model: Any, name: str) -> bool:
    """Whether the user left it unset, and it applies: GOSS takes no `subsample`, and gblinear grows no trees."""
    if model.given.get("booster") == "gblinear" and name != "reg_lambda":
        return False
    return name not in model.given and (name != "subsample" or name in model.params)


def space_for(model: Any, given: Space | dict[str, Any] | None) -> Space:
    """A built-in space leaves alone the parameters that the user set on the model."""
    if callable(given):
        return given
    if given is None:
        if model.family not in BUILT_IN or hasattr(model, "estimator"):
            raise StackerError(
                f"{model.family} has no built-in search space. Pass one, as in space={{'C': (0.1, 10.0)}}."
            )
        given = {name: values for name, values in BUILT_IN[model.family].items() if _is_free(model, name)}
    return lambda trial: {name: _draw(trial, name, values) for name, values in given.items()}
