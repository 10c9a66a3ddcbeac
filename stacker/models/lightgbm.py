"""LightGBM."""

import threading
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any, ClassVar

import numpy as np

from stacker.core import Context, FoldData, Predictor, StackerError, Table, Target, Task
from stacker.core.protocols import Library
from stacker.models.boosting import objectives
from stacker.models.boosting.constraints import per_column, positions, refuse_monotone
from stacker.models.boosting.custom_losses import Losses, UserFunction
from stacker.models.boosting.objectives import Link, Objective, from_margins
from stacker.models.class_weights import by_class, class_weights
from stacker.models.early_stopping import Booster, FoldTrainer
from stacker.models.learner import beside_sparse


def _each(names: str, value: Any) -> dict[str, Any]:
    return dict.fromkeys(names.split(), value)


# The name that each of these goes by here, whichever alias was written. Taking them needs no import of LightGBM.
_MAIN_NAMES = _each(
    "n_estimators early_stopping_rounds learning_rate colsample_bytree subsample subsample_freq reg_alpha reg_lambda "
    "num_leaves max_depth min_child_samples min_child_weight min_split_gain boosting_type objective metric seed n_jobs "
    "device max_bin path_smooth extra_trees feature_fraction_bynode bin_construct_sample_cnt cat_smooth "
    "min_data_per_group",
    None,
)
_L2 = "l2 mse mean_squared_error regression regression_l2"
_RMSE = "rmse l2_root root_mean_squared_error"
_L1 = "l1 mae mean_absolute_error regression_l1"
_SAME_AS_NONE = {"", "none", "null", "na", "custom", "binary", "binary_logloss", "multiclass", "multi_logloss"}
# With these, bins depend on more than the parameters that LightGBM says they do.
_UNSHARED = {"forcedbins_filename", "linear_tree", "device"}


class LightGBM(Booster):
    """Gradient-boosted trees by LightGBM.

    Parameters
    ----------
    learning_rate : float, default 0.05
        The shrinkage of each tree.
    colsample_bytree : float, default 0.6
        The share of the columns in each tree.
    subsample : float, default 0.8
        The share of the rows in each tree.
    subsample_freq : int, default 1
        The rounds between draws of those rows.
    reg_lambda : float, default 1.0
        The L2 penalty on leaf values.
    **params
        LightGBM's other parameters, under any of their names. `n_estimators` alone fixes the rounds. Otherwise they are
        chosen on the folds' mean validation curve, with a patience of `early_stopping_rounds` (default 1.5 /
        `learning_rate`).

    Examples
    --------
    >>> comp.train(models.LightGBM(num_leaves=4, learning_rate=0.3)).score > 0.95
    True
    """

    defaults: ClassVar[dict[str, Any]] = {
        "learning_rate": 0.05,
        "colsample_bytree": 0.6,
        "subsample": 0.8,
        "subsample_freq": 1,
        "reg_lambda": 1.0,
    }
    libraries = (Library("lightgbm"),)
    search_space: ClassVar[dict[str, Any]] = {
        "num_leaves": (4, 200, "log"),
        "min_child_samples": (2, 100, "log"),
        "colsample_bytree": (0.15, 1.0),
        "subsample": (0.6, 1.0),
        "reg_lambda": (0.01, 50.0, "log"),
        "extra_trees": [False, True],
        "cat_smooth": (2.0, 100.0, "log"),
        "min_data_per_group": (5, 100, "log"),
    }
    aliases: ClassVar[dict[str, str]] = {"eval_metric": "metric"}
    supported: ClassVar[dict[str, Objective]] = {
        **_each(f"{_L2} {_RMSE} {_L1}", objectives.SCALE_FREE),
        "quantile": objectives.QUANTILE,
        "huber": replace(objectives.ROBUST, in_target_units=("alpha",)),
        "fair": replace(objectives.ROBUST, in_target_units=("fair_c",)),
        **_each("mape mean_absolute_percentage_error", Objective("identity", own_metric=True)),
        **_each("poisson gamma tweedie", objectives.LOG),
        **_each("binary cross_entropy xentropy", objectives.LOGIT),
        **_each("multiclass softmax", objectives.SOFTMAX),
        **_each("multiclassova multiclass_ova ova ovr", objectives.ONE_VS_REST),
    }
    metric_powers: ClassVar[dict[str, int]] = _each(_L2, 2) | _each(f"{_RMSE} {_L1} quantile", 1) | {"r2": 0}
    in_target_units = (
        *("reg_alpha", "min_split_gain", "max_delta_step", "early_stopping_min_delta"),
        *("cegb_penalty_split", "cegb_penalty_feature_lazy", "cegb_penalty_feature_coupled"),
    )
    handled: ClassVar[set[str]] = {"metric", "device", "class_weight", "importance_type", "categorical_feature"}
    refused: ClassVar[dict[str, str]] = {
        **_each(
            "data valid config label_column weight_column group_column ignore_column",
            "The competition supplies the data, and features.Drop leaves columns out.",
        ),
        **_each(
            "input_model start_iteration_predict num_iteration_predict predict_raw_score predict_leaf_index "
            "predict_contrib pred_early_stop",
            "It does not apply to training in folds, so remove it.",
        ),
    }

    def main_name(self, name: str) -> str:
        name = super().main_name(name)
        return name if name in _MAIN_NAMES else _main_names().get(name, name)

    @property
    def params(self) -> dict[str, Any]:  # type: ignore[override]
        """The parameters, without the default row sampling under GOSS, which samples rows itself."""
        return self.given | {k: v for k, v in super().params.items() if not (self._is_goss and "subsample" in k)}

    def is_tunable(self, name: str) -> bool:
        return super().is_tunable(name) and not (self._is_goss and name == "subsample")

    @property
    def _is_goss(self) -> bool:
        return any(str(self.given.get(name)).lower() == "goss" for name in ("boosting_type", "data_sample_strategy"))

    @property
    def is_additive(self) -> bool:
        return str(self.given.get("boosting_type")).lower() != "dart"

    @property
    def default_patience(self) -> int:
        """Three times as long for DART, whose curve is noisy."""
        return super().default_patience * (1 if self.is_additive else 3)

    def check(self) -> None:
        super().check()
        # LightGBM would ignore an unknown one without a word.
        self.refuse_unknown(self.given, {*_main_names(), *self.handled, "silent", "verbose_eval"})
        if self._is_goss and self.given.get("subsample", 1) < 1:
            raise StackerError("GOSS samples rows by top_rate and other_rate. Remove subsample, or bagging_fraction.")

    def start(self, fold: FoldData, context: Context) -> FoldTrainer:
        task, params = fold.target.task, self.fold_params(fold)
        if isinstance(params.get("feature_contri"), dict):
            params["feature_contri"] = per_column(fold.train, "feature_contri", params["feature_contri"], 1.0)
        default = ("l1" if context.absolute else "l2") if task.is_regression else task.kind
        given, metric = params.get("objective", default), self._metric()
        function = UserFunction(given) if callable(given) else None
        name = "none" if function else str(given).lower()
        objective = self._objective(name, function, fold)
        if task.is_regression:
            metric = metric or (name if objective.own_metric else default)
        fold = self._with_class_weights(fold, name, stops_on_own_loss=metric is None)
        units = self.units(fold, objective, metric)
        # Otherwise LightGBM would score margins, or probabilities that do not sum to 1.
        has_loss = not function and objective.link != "one-vs-rest"
        params = {"seed": context.seed, "force_col_wise": not params.get("force_row_wise"), **params}
        # Leaving out the columns that are too rare to split would tie the bins to the size of a leaf.
        params.setdefault("feature_pre_filter", fold.train.sparse is not None)
        params |= {"objective": name, "num_class": task.n_outputs, "verbosity": -1, "num_threads": context.threads}
        if context.device != "cpu" and "device" in self.given:
            params["device"] = self.given["device"]
        if callable(metric) or (not has_loss and metric in (None, default)):
            params["metric"] = "none"
        elif metric:
            params["metric"] = metric
        return _LightGBMTrainer(self, units.fold(fold), params, Losses(units, function, metric, context.absolute))

    def _metric(self) -> Any:
        """The first metric given; `None` for the task's own loss."""
        given = self.given.get("metric", "")
        if isinstance(given, str):
            given = given.split(",")
        first = given if callable(given) else next(iter(sorted(given) if isinstance(given, set) else given), "")
        return first if callable(first) else None if (name := first.strip().lower()) in _SAME_AS_NONE else name

    def _objective(self, name: str, function: UserFunction | None, fold: FoldData) -> Objective:
        import lightgbm

        target = fold.target
        if function:
            rows = lightgbm.Dataset(np.zeros((len(target), 1)), target.y, params={"verbosity": -1, "num_threads": 1})
            return function.objective(target.task, rows.construct)
        if name == "binary" and target.task.is_regression:
            raise StackerError("The objective 'binary' needs classes. For fractions, use 'cross_entropy'.")
        objective = self.objective(name, target.task)
        is_forest = self.given.get("boosting_type") in ("rf", "random_forest")
        if is_forest or self.given.get("reg_sqrt") or self.given.get("sigmoid", 1) != 1:
            if fold.train.margin is not None:
                raise StackerError("LightGBM cannot start from margins with rf, reg_sqrt or sigmoid. Remove that.")
            return objective
        # DART would drop and shrink the mean along with the first tree.
        needs_start = not self.is_additive and target.task.is_regression and self.given.get("boost_from_average", True)
        return replace(objective, needs_start=needs_start)

    def _with_class_weights(self, fold: FoldData, objective: str, stops_on_own_loss: bool) -> FoldData:
        """Weigh the classes, in the validation loss too: otherwise the first round would be its best."""
        target, positive = fold.target, self.given.get("scale_pos_weight", 1)
        balances = positive != 1 or self.given.get("is_unbalance")
        if balances and objective != "binary" and self.supported.get(objective) != objectives.ONE_VS_REST:
            raise StackerError("scale_pos_weight and is_unbalance need the objective 'binary'. Use class_weight.")
        if not balances and "class_weight" not in self.given:
            return fold
        weights = class_weights(self.given.get("class_weight", {}), target)
        weighted, valid = by_class(target, weights), fold.valid_target
        if balances and objective == "binary":
            weights = weights * ([1, positive] if positive != 1 else class_weights("balanced", target))
        if valid is not None and stops_on_own_loss:
            valid = by_class(valid, weights)
        return replace(fold, target=weighted, valid_target=valid)


@cache
def _main_names() -> dict[str, str]:
    """The name used here for each of LightGBM's names."""
    from lightgbm.basic import _ConfigAliases

    groups = _ConfigAliases._get_all_param_aliases().items()
    return {name: next((n for n in names if n in _MAIN_NAMES), main) for main, names in groups for name in names}


@lru_cache(maxsize=256)
def _quieten(thread: threading.Thread, threads: int) -> None:
    """Silence LightGBM in this thread. Its verbosity belongs to the thread, and only building something sets it."""
    import lightgbm

    lightgbm.Dataset(np.zeros((2, 1)), params={"verbosity": -1, "num_threads": threads}).construct()


def _binned(fold: FoldData, params: dict[str, Any], categories: list[int]) -> list[Any]:
    """LightGBM's data sets of the training rows and any validation rows. Candidates that bin alike share them."""
    import lightgbm

    def dataset(table: Table, target: Target, reference: Any = None) -> Any:
        return lightgbm.Dataset(
            beside_sparse(table.values, table),
            target.y,
            weight=target.weight,
            init_score=None if table.margin is None else table.margin.squeeze(),
            reference=reference,
            categorical_feature=categories,
            params=params,
        ).construct()

    def both() -> list[Any]:
        train = dataset(fold.train, fold.target)
        return [train, dataset(fold.valid, fold.valid_target, train)] if fold.valid and fold.valid_target else [train]

    def size(sets: list[Any]) -> int:
        each = len(fold.train.columns) * (1 + (params.get("max_bin", 255) > 255)) + 16
        return each * sum(rows.num_data() for rows in sets)

    if params["feature_pre_filter"] or fold.train.sparse is not None or params.keys() & _UNSHARED:
        return both()
    binning = lightgbm.Dataset(None, params=params).get_params()
    return fold.memo.get(("LightGBM", params["seed"], repr(binning), *categories), both, size)


class _LightGBMTrainer:
    """One fold's LightGBM booster, as a `FoldTrainer`."""

    def __init__(self, model: LightGBM, fold: FoldData, params: dict[str, Any], losses: Losses) -> None:
        import lightgbm

        self.model, self.params, self.losses = model, params, losses
        self.names, self.threads, self.valid_target = fold.train.names, params["num_threads"], fold.valid_target
        named = model.given.get("categorical_feature", "auto")
        categories = {i for i, column in enumerate(fold.train.columns) if column.kind == "category"}
        categories |= set() if isinstance(named, str) and named == "auto" else set(positions(fold.train, named))
        refuse_monotone(params, fold.train, categories)
        train, *valid = _binned(fold, params, sorted(categories))
        self.booster = lightgbm.Booster(params, train)
        if valid:
            self.booster.add_valid(valid[0], "valid")

    def advance(self, rounds: int) -> None:
        _quieten(threading.current_thread(), self.threads)
        for _ in range(rounds):
            self.booster.update(fobj=self.losses.gradients)

    def loss(self) -> float:
        results = self.booster.eval_valid(self._evaluate if self.params.get("metric") == "none" else None)
        if not results:
            raise StackerError(f"LightGBM has no metric {self.params['metric']!r}. Use one such as 'rmse' or 'auc'.")
        _, name, value, greater_is_better, *_ = results[0]
        # LightGBM reports R2 as a loss.
        return 1 - value if greater_is_better or name == "r2" else value * self.losses.units.loss_factor

    def _evaluate(self, outputs: np.ndarray, dataset: Any) -> tuple[str, float, bool]:
        assert self.valid_target is not None
        return "loss", self.losses.loss(outputs, dataset, self.valid_target), False

    def predictor(self, rounds: int) -> Predictor:
        import lightgbm

        booster, kind = self.booster, self.model.given.get("importance_type", "gain")
        importance = dict(zip(self.names, booster.feature_importance(kind, rounds), strict=False))
        if not self.model.is_additive:
            booster = lightgbm.Booster(model_str=booster.model_to_string(rounds))
        # Predicting goes by this.
        booster.best_iteration = rounds
        units, is_raw = self.losses.units, self.losses.gradients is not None
        return units.predictor(LightGBMPredictor(booster, units.task, self.threads, importance, units.link, is_raw))


@dataclass(frozen=True)
class LightGBMPredictor:
    """A fitted LightGBM. `link` is the task's unless given. `is_raw` says that the booster does not know it."""

    booster: Any
    task: Task
    threads: int
    importance: dict[str, float]
    link: Link | None = None
    is_raw: bool = False

    def predict(self, table: Table) -> np.ndarray:
        values, raw = beside_sparse(table.values, table), self.is_raw or table.margin is not None
        output = self.booster.predict(values, raw_score=raw, num_threads=self.threads).reshape(len(table), -1)
        return from_margins(output, table, self.task, self.link) if raw else output
