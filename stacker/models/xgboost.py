"""XGBoost."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from stacker.core import Context, Part, Predictor, Table, Target
from stacker.models.base import beside_sparse
from stacker.models.rounds import Booster, Run

_ALIASES = {"eta": "learning_rate", "lambda": "reg_lambda", "random_state": "seed", "n_jobs": "nthread"}
# Above this many levels, splitting a category by its levels overfits, and its codes serve as numbers.
_MOST_LEVELS = 256


class XGBoost(Booster):
    """Takes XGBoost's parameters."""

    defaults: ClassVar[dict[str, Any]] = {"learning_rate": 0.05, "colsample_bytree": 0.7, "subsample": 0.8}
    aliases: ClassVar[dict[str, str]] = _ALIASES
    splits_float32 = True

    def start(self, part: Part, context: Context) -> Run:
        task = part.target.task
        by_kind: dict[str, dict[str, Any]] = {
            "regression": {"objective": "reg:absoluteerror" if context.absolute else "reg:squarederror"},
            "binary": {"objective": "binary:logistic", "base_score": float(part.target.mean[0].clip(1e-4, 1 - 1e-4))},
            "multiclass": {"objective": "multi:softprob", "num_class": task.n_outputs},
        }
        params = by_kind[task.kind] | {
            "seed": context.seed,
            "device": context.device,
            **self.library_params,
            "nthread": context.threads,
        }
        # XGBoost's generator belongs to the thread, and folds share threads; this makes each fold's draws its own.
        return _Run(part, params | {"seed_per_iteration": True}, context)


def _inputs(table: Table, threads: int) -> dict[str, Any]:
    types = ["c" if column.kind == "category" and column.levels <= _MOST_LEVELS else "q" for column in table.columns]
    types += [] if table.sparse is None else ["q"] * table.sparse.shape[1]
    values = beside_sparse(table.values.clip(-3e38, 3e38).astype(np.float32), table)
    return {
        "data": values,
        "feature_types": types,
        "enable_categorical": True,
        "base_margin": table.margin,
        "nthread": threads,
    }


class _Run:
    def __init__(self, part: Part, params: dict[str, Any], context: Context) -> None:
        import xgboost

        self.names, self.threads, self.done = part.table.names, context.threads, 0
        answers, bins = {"label": part.target.y, "weight": part.target.weight}, params.get("max_bin", 256)
        self.fit = part.memo.get(
            ("XGBoost", context.device, bins),
            lambda: xgboost.QuantileDMatrix(**_inputs(part.table, self.threads), **answers, max_bin=bins),
            lambda matrix: 6 * matrix.num_nonmissing(),
        )
        self.held = None if part.held is None else xgboost.DMatrix(**_inputs(part.held, self.threads))
        self.held_target: Target | None = part.held_target
        self.absolute = context.absolute
        self.booster = xgboost.Booster(params, [matrix for matrix in (self.fit, self.held) if matrix is not None])

    def advance(self, rounds: int) -> None:
        for _ in range(rounds):
            self.booster.update(self.fit, self.done)
            self.done += 1

    def loss(self) -> float:
        assert self.held_target is not None
        predictions = self.booster.predict(self.held).reshape(len(self.held_target), -1)
        return self.held_target.loss(predictions, self.absolute)

    def predictor(self, rounds: int) -> Predictor:
        booster = self.booster[:rounds]
        gains: dict[str, Any] = booster.get_score(importance_type="total_gain")
        return _Trees(booster, self.threads, {name: gains.get(f"f{i}", 0.0) for i, name in enumerate(self.names)})


@dataclass(frozen=True)
class _Trees:
    booster: Any
    threads: int
    importance: dict[str, float]

    def predict(self, table: Table) -> np.ndarray:
        import xgboost

        return self.booster.predict(xgboost.DMatrix(**_inputs(table, self.threads))).reshape(len(table), -1)
