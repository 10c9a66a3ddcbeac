"""XGBoost."""

import json
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from stacker.core import Context, FoldData, Predictor, StackerError, Table, Target
from stacker.core.protocols import Library
from stacker.models.boosting import objectives
from stacker.models.boosting.custom_losses import Losses, UserFunction
from stacker.models.boosting.objectives import Objective, link_of
from stacker.models.class_weights import by_class
from stacker.models.early_stopping import Booster, FoldTrainer
from stacker.models.learner import beside_sparse

_ALIASES = {
    "eta": "learning_rate",
    "lambda": "reg_lambda",
    "alpha": "reg_alpha",
    "min_split_loss": "gamma",
    "random_state": "seed",
    "nthread": "n_jobs",
    "num_round": "n_estimators",
}
# These train the same trees, and their outputs are predictions as the tasks need them.
_SAME_OBJECTIVE = {
    "binary:logitraw": "binary:logistic",
    "multi:softmax": "multi:softprob",
    "reg:linear": "reg:squarederror",
}
# Under a custom objective, these supply only the link.
_WITH_LINK = {
    "identity": "reg:squarederror",
    "log": "reg:gamma",
    "logit": "binary:logistic",
    "softmax": "multi:softprob",
}
_MAXIMISED = ("auc", "aucpr", "pre", "map", "ndcg", "ams", "interval-regression-accuracy")
# Above this many levels, splitting a category by its levels overfits, and its codes serve as numbers.
_MAX_LEVELS = 256


class XGBoost(Booster):
    """Gradient-boosted trees by XGBoost.

    Parameters
    ----------
    learning_rate : float, default 0.05
        The shrinkage of each tree.
    colsample_bytree : float, default 0.7
        The share of the columns in each tree.
    subsample : float, default 0.8
        The share of the rows in each tree.
    **params
        XGBoost's other parameters, under any of their names. `n_estimators` alone fixes the rounds. Otherwise they are
        chosen on the folds' mean validation curve, with a patience of `early_stopping_rounds` (default 1.5 /
        `learning_rate`).

    Examples
    --------
    >>> comp.train(models.XGBoost(max_depth=2, learning_rate=0.3)).score > 0.95
    True
    """

    defaults: ClassVar[dict[str, Any]] = {"learning_rate": 0.05, "colsample_bytree": 0.7, "subsample": 0.8}
    libraries = (Library("xgboost", distributions=("xgboost", "xgboost-cpu")),)
    gpu_users = ("xgboost",)
    search_space: ClassVar[dict[str, Any]] = {
        "max_depth": (2, 10),
        "min_child_weight": (0.01, 30.0, "log"),
        "colsample_bytree": (0.2, 1.0),
        "colsample_bynode": (0.4, 1.0),
        "subsample": (0.6, 1.0),
        "reg_lambda": (0.01, 50.0, "log"),
        "max_cat_to_onehot": (4, 100, "log"),
    }
    aliases: ClassVar[dict[str, str]] = _ALIASES
    splits_float32 = True
    supported: ClassVar[dict[str, Objective]] = {
        "reg:squarederror": objectives.SCALE_FREE,
        "reg:absoluteerror": objectives.SCALE_FREE,
        "reg:quantileerror": objectives.QUANTILE,
        "reg:pseudohubererror": replace(objectives.ROBUST, in_target_units=("huber_slope",), needs_start=True),
        "reg:squaredlogerror": Objective("identity", needs_start=True, own_metric=True),
        **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie"), objectives.LOG),
        **dict.fromkeys(("binary:logistic", "reg:logistic"), objectives.LOGIT),
        "multi:softprob": objectives.SOFTMAX,
    }
    metric_powers: ClassVar[dict[str, int]] = {"l2": 2, "l1": 1, "rmse": 1, "mae": 1, "quantile": 1}
    in_target_units = ("reg_alpha", "gamma", "max_delta_step", "base_score")
    handled: ClassVar[set[str]] = {
        *("eval_metric", "maximize", "importance_type", "missing", "enable_categorical", "use_label_encoder"),
        *("validate_parameters", "device", "gpu_id", "n_gpus", "predictor"),
    }

    refused: ClassVar[dict[str, str]] = {
        "feature_types": "The competition types the columns, so remove it.",
        "feature_weights": "Remove it, or leave columns out with features.Drop.",
    }

    @property
    def is_additive(self) -> bool:
        return self.given.get("booster", "gbtree") == "gbtree"

    def is_tunable(self, name: str) -> bool:
        return super().is_tunable(name) and (self.given.get("booster") != "gblinear" or name == "reg_lambda")

    def check(self) -> None:
        super().check()
        if not np.isnan(self.given.get("missing", np.nan)):
            raise StackerError("XGBoost takes only NaN as missing here. Replace that value in the data with NaN.")

    def start(self, fold: FoldData, context: Context) -> FoldTrainer:
        import xgboost

        target, task = fold.target, fold.target.task
        params = {"seed": context.seed, **self.fold_params(fold)}
        params |= {name: str(params[name]) for name in ("interaction_constraints",) if name in params}
        params |= {name: tuple(params[name]) for name in ("monotone_constraints",) if name in params}
        if params.get("tree_method") == "gpu_hist":
            params["tree_method"] = "hist"
        if task.kind == "multiclass":
            params["num_class"] = task.n_outputs

        default = "reg:absoluteerror" if context.absolute and task.is_regression else _WITH_LINK[link_of(task)]
        given = params.get("objective", default)
        # XGBClassifier shows this as its objective, whatever the number of classes.
        given = default if given == "binary:logistic" and task.kind == "multiclass" else given
        function = UserFunction(given) if callable(given) else None
        if function:
            objective = function.objective(task, lambda: xgboost.DMatrix(np.zeros((len(target), 1)), target.y))
            params["objective"] = _WITH_LINK[objective.link]
        else:
            params["objective"] = _SAME_OBJECTIVE.get(given, given)
            objective = self.objective(params["objective"], task)
        if "base_score" in params:
            objective = replace(objective, needs_start=False)

        metric = self.given.get("eval_metric")
        # XGBoost stops on the last of several.
        metric = metric[-1] if isinstance(metric, list | tuple) else metric
        if metric is None and objective.own_metric:
            metric = "quantile" if objective == objectives.QUANTILE else "rmsle"
        if isinstance(metric, str):
            params["eval_metric"] = metric
        if (positive := params.pop("scale_pos_weight", 1)) != 1:
            if task.kind != "binary" or function:
                raise StackerError("scale_pos_weight needs a binary task and a built-in objective. Use sample weights.")
            params["scale_pos_weight"] = positive
            if metric is None and fold.valid_target is not None:
                # The loss that stops training weighs the classes as training does.
                weighted = by_class(fold.valid_target, np.array([1.0, positive]))
                fold = replace(fold, valid_target=weighted).remembering(fold.memo)
        elif task.kind == "binary":
            params.setdefault("base_score", 0.5 if function else float(target.mean[0].clip(1e-4, 1 - 1e-4)))

        units = self.units(fold, objective, metric or ("l1" if context.absolute else "l2"))
        losses = Losses(units, function, metric, context.absolute, self.given.get("maximize"))
        params |= {"device": context.device, "nthread": context.threads}
        # XGBoost's generator belongs to the thread, and folds share threads; this makes each fold's draws its own.
        return _XGBoostTrainer(self, units.fold(fold), params | {"seed_per_iteration": True}, losses)


def _matrix(kind: Any, table: Table, threads: int, categorical: bool, **more: Any) -> Any:
    """The rows as a `DMatrix` or a `QuantileDMatrix`."""
    max_levels = _MAX_LEVELS if categorical else -1
    types = ["c" if column.kind == "category" and column.levels <= max_levels else "q" for column in table.columns]
    types += [] if table.sparse is None else ["q"] * table.sparse.shape[1]
    values = beside_sparse(table.values.clip(-3e38, 3e38).astype(np.float32), table)
    return kind(values, feature_types=types, enable_categorical=True, base_margin=table.margin, nthread=threads, **more)


class _XGBoostTrainer:
    """One fold's XGBoost booster, as a `FoldTrainer`."""

    def __init__(self, model: XGBoost, fold: FoldData, params: dict[str, Any], losses: Losses) -> None:
        import xgboost

        self.model, self.params, self.losses, self.done = model, params, losses, 0
        self.names, self.threads, self.valid_target = fold.train.names, params["nthread"], fold.valid_target
        method = "linear" if params.get("booster") == "gblinear" else params.get("updater", params.get("tree_method"))
        self.categorical = method in (None, "auto", "hist", "approx")

        def matrix(kind: Any, table: Table, target: Target, **more: Any) -> Any:
            return _matrix(kind, table, self.threads, self.categorical, label=target.y, weight=target.weight, **more)

        if self.categorical and method != "approx":
            bins = params.get("max_bin", 256)
            self.train = fold.memo.get(
                ("XGBoost", params["device"], bins),
                lambda: matrix(xgboost.QuantileDMatrix, fold.train, fold.target, max_bin=bins),
                lambda binned: 6 * binned.num_nonmissing(),
            )
        else:
            self.train = matrix(xgboost.DMatrix, fold.train, fold.target)
        self.valid = None
        if fold.valid is not None and fold.valid_target is not None:
            self.valid = matrix(xgboost.DMatrix, fold.valid, fold.valid_target)
        self.booster = xgboost.Booster(params, [rows for rows in (self.train, self.valid) if rows is not None])
        # The configuration lists what this booster and objective read. XGBoost would only warn of the rest.
        self.booster.set_param("validate_parameters", "0")
        used = set(model.handled)
        json.loads(self.booster.save_config(), object_hook=used.update)
        model.refuse_unknown(model.given.keys() & params.keys(), used, " with this booster and objective")

    def advance(self, rounds: int) -> None:
        for _ in range(rounds):
            self.booster.update(self.train, self.done, self.losses.gradients)
            self.done += 1

    def loss(self) -> float:
        assert self.valid is not None and self.valid_target is not None
        if name := self.params.get("eval_metric"):
            value = float(self.booster.eval(self.valid).rpartition(":")[2])
            if self.model.given.get("maximize", name.partition("@")[0].rstrip("-") in _MAXIMISED):
                return 1 - value
        else:
            outputs = self.booster.predict(self.valid, output_margin=self.losses.gradients is not None)
            value = self.losses.loss(outputs, self.valid, self.valid_target)
        return value * self.losses.units.loss_factor

    def predictor(self, rounds: int) -> Predictor:
        is_linear = self.params.get("booster") == "gblinear"
        booster = self.booster.copy() if is_linear else self.booster[:rounds]
        # The machine that predicts may have no GPU.
        booster.set_param({"device": "cpu"})
        kind = self.model.given.get("importance_type", "total_gain")
        gains: dict[str, Any] = {} if is_linear else booster.get_score(importance_type=kind)
        importance = {name: gains.get(f"f{i}", 0.0) for i, name in enumerate(self.names)}
        return self.losses.units.predictor(XGBoostPredictor(booster, self.threads, importance, self.categorical))


@dataclass(frozen=True)
class XGBoostPredictor:
    """A fitted XGBoost."""

    booster: Any
    threads: int
    importance: dict[str, float]
    categorical: bool = True

    def predict(self, table: Table) -> np.ndarray:
        import xgboost

        rows = _matrix(xgboost.DMatrix, table, self.threads, self.categorical)
        return self.booster.predict(rows).reshape(len(table), -1)
