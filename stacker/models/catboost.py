"""CatBoost (extra `catboost`)."""

import inspect
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from stacker.core import Context, FitResult, FoldData, Predictor, StackerError, Table, Target, Task
from stacker.core.protocols import Library
from stacker.models.boosting import objectives
from stacker.models.boosting.constraints import per_column, positions
from stacker.models.boosting.objectives import Link, Objective, Units, from_margins, link_of
from stacker.models.class_weights import class_weights
from stacker.models.early_stopping import MAX_ROUNDS, Booster, valid_weight
from stacker.models.learner import ConstantPredictor, total_importance

_CATBOOST = Library("catboost", "catboost")
_LOG = replace(objectives.LOG, in_target_units=("l2_leaf_reg",), needs_start=True)
_ALIASES = {
    "eta": "learning_rate",
    "random_state": "random_seed",
    "max_depth": "depth",
    "colsample_bylevel": "rsm",
    "max_bin": "border_count",
    "reg_lambda": "l2_leaf_reg",
    "num_trees": "n_estimators",
    "od_wait": "early_stopping_rounds",
    "num_leaves": "max_leaves",
    "min_child_samples": "min_data_in_leaf",
    "objective": "loss_function",
    "custom_loss": "custom_metric",
    "thread_count": "n_jobs",
}
# Other jobs use the card at the same time.
_ON_GPU = {"task_type": "GPU", "gpu_ram_part": 0.25, "metric_period": 1}
_GPU_ONLY = {"devices", "device_config", "gpu_ram_part", "gpu_cat_features_storage", "pinned_memory_size"}
# CatBoost's own patience, where od_type asks for early stopping.
_OD_WAIT = 20


class CatBoost(Booster):
    """Gradient-boosted trees by CatBoost (extra `catboost`).

    CatBoost cannot pause, so the first fold trains until it stalls, the others train as far, and the mean of all
    their curves picks the round.

    Parameters
    ----------
    learning_rate : float, default 0.08
        The shrinkage of each tree.
    one_hot_max_size : int, default 16
        The most levels of a category that is one-hot encoded.
    max_ctr_complexity : int, default 1
        The most categories combined in one target statistic.
    **params
        CatBoost's other parameters, under any of their names. `n_estimators` alone fixes the rounds.
        `boosting_type` is "Plain" by default.
    """

    defaults: ClassVar[dict[str, Any]] = {"learning_rate": 0.08, "one_hot_max_size": 16, "max_ctr_complexity": 1}
    libraries = (_CATBOOST,)
    gpu_users, takes_sparse = ("catboost",), False
    search_space: ClassVar[dict[str, Any]] = {
        "depth": (4, 8),
        "l2_leaf_reg": (1.0, 20.0, "log"),
        "random_strength": (0.1, 5.0, "log"),
        "max_ctr_complexity": (1, 3),
    }
    aliases: ClassVar[dict[str, str]] = _ALIASES
    common_names: ClassVar = {"depth": "max_depth", "l2_leaf_reg": "reg_lambda", "rsm": "colsample_bytree"}
    splits_float32 = True
    supported: ClassVar[dict[str, Objective]] = {
        **dict.fromkeys(("RMSE", "MultiRMSE", "MAE", "RMSEWithUncertainty"), objectives.SCALE_FREE),
        "Quantile": objectives.QUANTILE,
        "MAPE": Objective("identity"),
        **dict.fromkeys(("Huber", "Lq", "LogCosh", "Expectile"), Objective("identity", needs_start=True)),
        **dict.fromkeys(("Poisson", "Tweedie"), _LOG),
        **dict.fromkeys(("Logloss", "CrossEntropy", "Focal", "MultiLogloss", "MultiCrossEntropy"), objectives.LOGIT),
        "MultiClass": objectives.SOFTMAX,
        "MultiClassOneVsAll": objectives.ONE_VS_REST,
    }
    metric_powers: ClassVar[dict[str, int]] = {
        **dict.fromkeys(("RMSE", "MultiRMSE", "MAE", "Quantile", "MedianAbsoluteError"), 1),
        **dict.fromkeys(("R2", "SMAPE", "Poisson", "Tweedie"), 0),
    }
    in_target_units = ("first_feature_use_penalties", "per_object_feature_penalties", "diffusion_temperature")
    handled: ClassVar[set[str]] = {
        *("use_best_model", "od_type", "od_pval", "cat_features", "task_type", *_GPU_ONLY),
        *("logging_level", "metric_period", "custom_metric", "allow_writing_files", "train_dir"),
    }
    refused: ClassVar[dict[str, str]] = {
        **dict.fromkeys(("text_features", "embedding_features"), "Use features.Tfidf or features.TextScore."),
        **dict.fromkeys(("class_names", "target_border"), "The competition sets the classes, so remove it."),
        **dict.fromkeys(("eval_fraction", "best_model_min_trees"), "The folds choose the round, so remove it."),
        "save_snapshot": "The workspace keeps finished models, so remove it.",
    }

    @property
    def given_patience(self) -> int | None:
        return super().given_patience or (_OD_WAIT if self.given.get("od_type") == "Iter" else None)

    def fixed_rounds(self) -> int | None:
        return None if self.given.get("use_best_model") else super().fixed_rounds()

    def check(self) -> None:
        super().check()
        catboost = _CATBOOST.load()
        estimators = catboost.CatBoostClassifier, catboost.CatBoostRegressor
        known = {name for estimator in estimators for name in inspect.signature(estimator).parameters}
        self.refuse_unknown(self.library_params, known)
        if self.given.get("od_pval"):
            raise StackerError("CatBoost's od_pval cannot stop all folds at one round. Use early_stopping_rounds.")
        if inspect.isfunction(self.given.get("loss_function")) or inspect.isfunction(self.given.get("eval_metric")):
            raise StackerError(
                "A function is not supported as CatBoost's loss or metric. Give an object with calc_ders_range, "
                "or with evaluate, as CatBoost documents."
            )

    def fit_rounds(self, folds: Sequence[FoldData], context: Context) -> FitResult:
        max_rounds = context.rounds or self.max_rounds or MAX_ROUNDS
        runs: dict[int, _CatBoostFold] = {}
        fitted: dict[int, Predictor] = {}
        cut_short, has_limit = False, bool(context.rounds)
        for index, fold in enumerate(folds):
            if not np.ptp(fold.target.values, axis=0).any():
                fitted[index] = ConstantPredictor(fold.target.mean)
                continue
            clock = _DeadlineCallback(time.time() + 0.92 * context.seconds_left / (len(folds) - index))
            runs[index] = run = self._train(fold, context, max_rounds, clock, finds_limit=not has_limit)
            has_limit, cut_short = has_limit or bool(run.weight), cut_short or clock.expired
            max_rounds = run.model.tree_count_ if has_limit or clock.expired else max_rounds
        scored = [run for run in runs.values() if run.weight]
        curves, weights = [run.curve[:max_rounds] for run in scored], [run.weight for run in scored]
        mean = np.average(curves, axis=0, weights=weights) if scored else np.empty(0)
        if not has_limit:
            max_rounds = min((run.model.tree_count_ for run in runs.values()), default=1)
        rounds = max_rounds if context.rounds or not len(mean) else self._choose_round(mean)
        for index, run in runs.items():
            if not run.has_round(rounds, exactly=not cut_short):
                run = self._train(folds[index], context, rounds, _DeadlineCallback(np.inf), finds_limit=False)
            fitted[index] = run.predictor(rounds, threads=max(1, context.threads // len(folds)))
        predictors = [fitted[index] for index in range(len(folds))]
        curve = [(i + 1, float(mean[i])) for i in range(0, len(mean), 10)]
        return FitResult(predictors, rounds, curve, cut_short, total_importance(predictors))

    def _choose_round(self, curve: np.ndarray) -> int:
        """The best round of those up to where the user's patience, if any, runs out."""
        if patience := self.given_patience:
            lowest = np.minimum.accumulate(curve)
            stalls = np.flatnonzero(lowest[patience:] >= lowest[:-patience])
            curve = curve[: stalls[0] + patience + 1] if len(stalls) else curve
        return int(curve.argmin()) + 1 if self.given.get("use_best_model", True) else len(curve)

    def _train(
        self, fold: FoldData, context: Context, rounds: int, clock: "_DeadlineCallback", finds_limit: bool
    ) -> "_CatBoostFold":
        catboost, task = _CATBOOST.load(), fold.target.task
        params = self._library_params(fold, context)
        loss = params["loss_function"]
        metric = params.get("eval_metric", loss)
        custom = Objective(link_of(task), needs_start=task.is_regression and task.n_outputs == 1)
        objective = self.objective(_name(loss), task) if isinstance(loss, str) else custom
        if params.keys() & {"boost_from_average", "model_shrink_rate", "posterior_sampling"}:
            objective = replace(objective, needs_start=False)
        units = self.units(fold, objective, _name(metric))
        fold, weight = units.fold(fold), valid_weight(fold)
        if fold.train.margin is not None:
            # CatBoost cannot shrink a model that starts from margins, and prints as much.
            params.setdefault("model_shrink_rate", 0)
        categories = tuple(positions(fold.train, self.given.get("cat_features", ())))
        valid = fold.valid if weight else None
        params["iterations"] = 1 if finds_limit and not weight else rounds
        model = catboost.CatBoost(params).fit(
            _pool(fold.train, fold.target, context.threads, categories),
            eval_set=None if valid is None else _pool(valid, fold.valid_target, context.threads, categories),
            early_stopping_rounds=4 * self.patience if finds_limit and weight else None,
            callbacks=[clock] if context.deadline and "task_type" not in params else None,
        )
        curve = units.loss_factor * _validation_curve(model, metric) if weight else np.empty(0)
        # A flat or undefined curve, as AUC's is on one class, leaves finding the limit to the next fold.
        is_usable = np.isfinite(curve).all() and not (finds_limit and (curve == curve[:1]).all())
        return _CatBoostFold(model, units, fold.train.names, categories, curve, weight if is_usable else 0.0)

    def _library_params(self, fold: FoldData, context: Context) -> dict[str, Any]:
        table, task = fold.train, fold.target.task
        loss = {"binary": "Logloss", "multiclass": "MultiClass", "multilabel": "MultiLogloss"}.get(task.kind)
        loss = loss or ("MultiRMSE" if task.n_outputs > 1 else "MAE" if context.absolute else "RMSE")
        params = {"loss_function": loss, "random_seed": context.seed, "boosting_type": "Plain"}
        params |= self.fold_params(fold)
        params |= {"thread_count": context.threads, "use_best_model": False}
        params |= {"allow_writing_files": False, "logging_level": "Silent"}
        _CATBOOST.load().core.stringify_builtin_metrics(params)
        if task.kind == "multiclass":
            params["classes_count"] = task.n_outputs
        if len(task.names) > 1:
            params |= {k: f"Multi{v}" for k, v in params.items() if isinstance(v, str) and v in ("RMSE", "Logloss")}
        if task.kind == "multilabel":
            params["allow_const_label"] = True
        if not isinstance(params["loss_function"], str):
            params.setdefault("eval_metric", loss)
        if "class_weights" in params:
            params["class_weights"] = class_weights(params["class_weights"], fold.target, "class_weights").tolist()
        if "ignored_features" in params:
            params["ignored_features"] = positions(table, params["ignored_features"])
        if "feature_weights" in params:
            params["feature_weights"] = per_column(table, "feature_weights", params["feature_weights"], 1.0)
        # On a GPU, CatBoost hardly lowers an absolute error, and has no constraints, callbacks or column sampling.
        names = [_name(params.get(name, "")) for name in ("loss_function", "eval_metric")]
        needs_cpu = None in names or names[0] in ("MAE", "MAPE", "Quantile") or "monotone_constraints" in params
        if on_gpu := context.device != "cpu" and not needs_cpu:
            params = _ON_GPU | params | {name: self.given[name] for name in _GPU_ONLY & self.given.keys()}
            params.pop("rsm", None)
        # Here the default bootstrap is the Bayesian one, which takes no subsample.
        if "subsample" in params and (on_gpu or task.n_outputs > 1):
            params.setdefault("bootstrap_type", "Bernoulli")
        return params


def _name(loss: Any) -> Any:
    """A loss or metric's name without its options; `None` for a user's object."""
    return loss.partition(":")[0] if isinstance(loss, str) else None


def _validation_curve(model: Any, metric: Any) -> np.ndarray:
    """The stopping metric after each round, turned so that lower is better."""
    curves, name = model.evals_result_["validation"], _name(metric)
    key = next((key for key in curves if _name(key) == (name or type(metric).__name__)), next(iter(curves)))
    maximised = _CATBOOST.load().core.is_maximizable_metric(metric) if name else metric.is_max_optimal()
    return 1 - np.array(curves[key]) if maximised else np.array(curves[key])


@dataclass(frozen=True)
class _CatBoostFold:
    """One fold's model before it is cut back to the shared round."""

    model: Any
    units: Units
    names: list[str]
    categories: tuple[int, ...]
    curve: np.ndarray
    weight: float

    def has_round(self, rounds: int, exactly: bool) -> bool:
        """Whether it can be cut back to this round. Under monotone constraints, CatBoost shrinks earlier trees."""
        if rounds < self.model.tree_count_:
            return not (exactly and self.model.get_all_params().get("model_shrink_rate"))
        return rounds == self.model.tree_count_

    def predictor(self, rounds: int, threads: int) -> Predictor:
        importance, units = dict(zip(self.names, self.model.feature_importances_, strict=True)), self.units
        # Other trees cannot be removed, only skipped.
        if self.model.get_all_params()["grow_policy"] == "SymmetricTree":
            self.model.shrink(rounds)
        trees = CatBoostPredictor(self.model, units.task, threads, importance, units.link, self.categories, rounds)
        return units.predictor(trees)


@dataclass
class _DeadlineCallback:
    """Stops CatBoost at the time `end`."""

    end: float
    expired: bool = False

    def after_iteration(self, info: Any) -> bool:
        self.expired = time.time() > self.end
        return not self.expired


def _pool(table: Table, target: Target | None, threads: int, categories: tuple[int, ...]) -> Any:
    """The rows as CatBoost takes them. `categories` are columns to treat as such although they hold numbers."""
    frame = pd.DataFrame(table.values.astype(np.float32))
    coded = [i for i, column in enumerate(table.columns) if column.is_coded]
    for i in coded:
        frame[i] = frame[i].fillna(-1).astype(np.int32).astype("category")
    for i in set(categories) - set(coded):
        frame[i] = pd.Categorical(table.values[:, i].astype(str))
    labels = {} if target is None else {"label": target.y, "weight": target.weight, "baseline": table.margin}
    pool = _CATBOOST.load().Pool
    return pool(frame, cat_features=sorted({*coded, *categories}), thread_count=threads, **labels)


@dataclass(frozen=True)
class CatBoostPredictor:
    """A fitted CatBoost. `link` is the task's unless given. `rounds=0` uses every tree."""

    model: Any
    task: Task
    threads: int
    importance: dict[str, float]
    link: Link | None = None
    categories: tuple[int, ...] = ()
    rounds: int = 0

    def predict(self, table: Table) -> np.ndarray:
        pool = _pool(table, None, self.threads, self.categories)
        margins = self.model.predict(pool, ntree_end=self.rounds, thread_count=self.threads)
        # RMSEWithUncertainty adds a column for the spread.
        return from_margins(margins.reshape(len(table), -1)[:, : self.task.n_outputs], table, self.task, self.link)
