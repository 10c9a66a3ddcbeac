"""CatBoost (extra `catboost`)."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from stacker.core import Context, Fit, Part, Predictor, Table, Target, Task, require
from stacker.models.base import Constant, refuse_sparse, total_importance
from stacker.models.rounds import MOST_ROUNDS, Booster

_ALIASES = {"eta": "learning_rate", "random_state": "random_seed", "max_depth": "depth", "colsample_bylevel": "rsm"}
# Other jobs use the card at the same time.
_ON_GPU = {"task_type": "GPU", "gpu_ram_part": 0.25, "metric_period": 1}


class CatBoost(Booster):
    """Takes CatBoost's parameters.

    CatBoost cannot pause, so the first fold scouts: it trains until it stalls, the others train as far, and the
    mean of all their curves picks the round.
    """

    defaults: ClassVar[dict[str, Any]] = {"learning_rate": 0.08, "one_hot_max_size": 16, "max_ctr_complexity": 1}
    aliases: ClassVar[dict[str, str]] = _ALIASES
    splits_float32 = True

    def fit_rounds(self, parts: Sequence[Part], context: Context) -> Fit:
        most = context.rounds or self.most_rounds or MOST_ROUNDS
        curves: list[list[float]] = []
        fitted, cut_short = [], False
        for index, part in enumerate(parts):
            if not np.ptp(part.target.values, axis=0).any():
                fitted.append((None, part.table.names, part.target))
                continue
            clock = _Clock(time.time() + 0.92 * context.seconds_left / (len(parts) - index))
            model = self._train(part, context, most, clock, scout=not curves and not context.rounds)
            most, cut_short = model.tree_count_, cut_short or clock.rang
            fitted.append((model, part.table.names, part.target))
            curves.append(next(iter(model.evals_result_.get("validation", {"": []}).values())))
        mean = np.mean([curve[:most] for curve in curves], axis=0) if curves else np.empty(0)
        rounds = most if context.rounds or not len(mean) else int(mean.argmin()) + 1
        predictors: list[Predictor] = []
        for model, names, target in fitted:
            if model is None:
                predictors.append(Constant(target.mean))
                continue
            importance = dict(zip(names, model.feature_importances_, strict=True))
            model.shrink(rounds)
            predictors.append(_Trees(model, target.task, max(1, context.threads // len(parts)), importance))
        curve = [(i + 1, float(mean[i])) for i in range(0, len(mean), 10)]
        return Fit(predictors, rounds, curve, cut_short, total_importance(predictors))

    def _train(self, part: Part, context: Context, rounds: int, clock: "_Clock", scout: bool) -> Any:
        catboost, task = require("catboost", "catboost"), part.target.task
        loss = {"binary": "Logloss", "multiclass": "MultiClass", "multilabel": "MultiLogloss"}.get(task.kind)
        loss = loss or ("MultiRMSE" if task.n_outputs > 1 else "MAE" if context.absolute else "RMSE")
        params = {"loss_function": loss, "random_seed": context.seed, "boosting_type": "Plain", **self.library_params}
        params |= {"iterations": rounds, "thread_count": context.threads, "use_best_model": False}
        params |= {"allow_writing_files": False, "logging_level": "Silent"}
        if task.kind == "multiclass":
            params["classes_count"] = task.n_outputs
        # On a GPU, CatBoost hardly lowers an absolute error, cannot sample columns and takes no callback.
        if on_gpu := context.device != "cpu" and not str(params["loss_function"]).startswith(
            ("MAE", "MAPE", "Quantile")
        ):
            params = _ON_GPU | {name: value for name, value in params.items() if name != "rsm"}
        held = None if part.held is None else _pool(part.held, part.held_target, context.threads)
        return catboost.CatBoost(params).fit(
            _pool(part.table, part.target, context.threads),
            eval_set=held,
            early_stopping_rounds=4 * self.patience if scout else None,
            callbacks=[clock] if context.deadline and not on_gpu else None,
        )


@dataclass
class _Clock:
    end: float
    rang: bool = False

    def after_iteration(self, info: Any) -> bool:
        self.rang = time.time() > self.end
        return not self.rang


def _pool(table: Table, target: Target | None, threads: int) -> Any:
    refuse_sparse("CatBoost", table)
    frame = pd.DataFrame(table.values.astype(np.float32))
    coded = [i for i, column in enumerate(table.columns) if column.is_coded]
    for i in coded:
        frame[i] = frame[i].fillna(-1).astype(np.int32).astype("category")
    labels = {} if target is None else {"label": target.y, "weight": target.weight, "baseline": table.margin}
    return require("catboost", "catboost").Pool(frame, cat_features=coded, thread_count=threads, **labels)


@dataclass(frozen=True)
class _Trees:
    model: Any
    task: Task
    threads: int
    importance: dict[str, float]

    def predict(self, table: Table) -> np.ndarray:
        margins = self.model.predict(_pool(table, None, self.threads), thread_count=self.threads)
        margins = margins.reshape(len(table), -1)
        return self.task.inverse_link(margins if table.margin is None else margins + table.margin)
