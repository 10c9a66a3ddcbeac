"""LightGBM."""

import threading
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, ClassVar

import numpy as np

from stacker.core import Context, Part, Predictor, StackerError, Table, Target, Task, suggest
from stacker.models.base import beside_sparse
from stacker.models.rounds import Booster, Run

# LightGBM lets its main names win silently, so a default here must give way to any alias that the user wrote.
_ALIASES = {
    "learning_rate": ("eta", "shrinkage_rate"),
    "colsample_bytree": ("feature_fraction", "sub_feature"),
    "subsample": ("bagging_fraction", "sub_row", "bagging"),
    "subsample_freq": ("bagging_freq",),
    "reg_lambda": ("lambda_l2", "lambda", "l2_regularization"),
    "seed": ("random_state", "random_seed"),
}
# With these, bins depend on more than the parameters that LightGBM says they do.
_UNSHARED = {"forcedbins_filename", "linear_tree", "linear_trees", "device", "device_type"}


class LightGBM(Booster):
    """Takes LightGBM's parameters under either of their names."""

    defaults: ClassVar[dict[str, Any]] = {
        "learning_rate": 0.05,
        "colsample_bytree": 0.6,
        "subsample": 0.8,
        "subsample_freq": 1,
        "reg_lambda": 1.0,
    }
    aliases: ClassVar[dict[str, str]] = {alias: name for name, others in _ALIASES.items() for alias in others}

    def start(self, part: Part, context: Context) -> Run:
        task, known = part.target.task, _parameter_names()
        for name in self.params.keys() - known:
            # LightGBM would ignore it without a word.
            fix = "Give the competition sample weights instead." if name == "class_weight" else suggest(name, known)
            raise StackerError(f"LightGBM has no parameter {name!r}. {fix}")
        if task.is_regression:
            loss = "l1" if context.absolute else "l2"
            params: dict[str, Any] = {"objective": loss, "metric": loss}
        else:
            params = {"objective": task.kind, "num_class": task.n_outputs}
        params |= {"seed": context.seed, "verbosity": -1, "force_col_wise": True}
        # Leaving out the columns that are too rare to split would tie the bins to the size of a leaf.
        params |= {"feature_pre_filter": part.table.sparse is not None, **self.library_params}
        params.pop("n_jobs", None)
        return _Run(part, params | {"num_threads": context.threads})


@cache
def _parameter_names() -> set[str]:
    from lightgbm.basic import _ConfigAliases

    return {name for names in _ConfigAliases._get_all_param_aliases().values() for name in names}


@lru_cache(maxsize=256)
def _quieten(thread: threading.Thread, threads: int) -> None:
    """LightGBM's verbosity belongs to the thread, and only building something sets it."""
    import lightgbm

    lightgbm.Dataset(np.zeros((2, 1)), params={"verbosity": -1, "num_threads": threads}).construct()


def _binned(part: Part, params: dict[str, Any]) -> list[Any]:
    """The fit rows, then any held rows. Candidates that bin alike share them."""
    import lightgbm

    def dataset(table: Table, target: Target, reference: Any = None) -> Any:
        return lightgbm.Dataset(
            beside_sparse(table.values, table),
            target.y,
            weight=target.weight,
            init_score=None if table.margin is None else table.margin.squeeze(),
            reference=reference,
            categorical_feature=[i for i, column in enumerate(table.columns) if column.kind == "category"],
            params=params,
        ).construct()

    def both() -> list[Any]:
        fit = dataset(part.table, part.target)
        return (
            [fit] if part.held is None or part.held_target is None else [fit, dataset(part.held, part.held_target, fit)]
        )

    def size(sets: list[Any]) -> int:
        each = len(part.table.columns) * (1 + (params.get("max_bin", 255) > 255)) + 16
        return each * sum(rows.num_data() for rows in sets)

    if params["feature_pre_filter"] or part.table.sparse is not None or params.keys() & _UNSHARED:
        return both()
    binning = lightgbm.Dataset(None, params=params).get_params()
    return part.memo.get(("LightGBM", params["seed"], repr(binning)), both, size)


class _Run:
    def __init__(self, part: Part, params: dict[str, Any]) -> None:
        import lightgbm

        self.task, self.names, self.threads = part.target.task, part.table.names, params["num_threads"]
        fit, *held = _binned(part, params)
        self.booster = lightgbm.Booster(params, fit)
        if held:
            self.booster.add_valid(held[0], "held")

    def advance(self, rounds: int) -> None:
        _quieten(threading.current_thread(), self.threads)
        for _ in range(rounds):
            self.booster.update()

    def loss(self) -> float:
        _, _, value, greater_is_better, *_ = self.booster.eval_valid()[0]
        return 1 - value if greater_is_better else value

    def predictor(self, rounds: int) -> Predictor:
        importance = dict(zip(self.names, self.booster.feature_importance("gain", rounds), strict=False))
        # Predicting goes by this.
        self.booster.best_iteration = rounds
        return _Trees(self.booster, self.task, self.threads, importance)


@dataclass(frozen=True)
class _Trees:
    booster: Any
    task: Task
    threads: int
    importance: dict[str, float]

    def predict(self, table: Table) -> np.ndarray:
        values, raw = beside_sparse(table.values, table), table.margin is not None
        output = self.booster.predict(values, raw_score=raw, num_threads=self.threads).reshape(len(table), -1)
        return output if table.margin is None else self.task.inverse_link(output + table.margin)
