"""Calling `fit` on a scikit-learn estimator: weights, class labels, and the boosting libraries' early stopping."""

import inspect
from typing import Any

import numpy as np

from stacker.core import StackerError, Table, Target
from stacker.features.cloning import library_of, nested, params_of, set_params, unfitted_copy
from stacker.folds import inner_pairs
from stacker.models.class_weights import class_weights

_STOPPING = {"early_stopping_rounds", "early_stopping_round", "early_stopping", "n_iter_no_change"}
_STOPPING |= {"od_wait", "od_type", "od_pval", "use_best_model"}
_ROUNDS = {"n_estimators", "iterations", "max_iter", "n_iter", "nrounds", "num_boost_round", "num_iteration"}
_ROUNDS |= {"num_iterations", "num_round", "num_rounds", "num_tree", "num_trees"}


def last_step(estimator: Any) -> tuple[str, Any]:
    """The prefix that routes fit parameters to a Pipeline's final estimator, and that estimator."""
    prefix = ""
    while hasattr(estimator, "named_steps"):
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    return prefix, estimator


def in_proportion(weight: np.ndarray, seed: int) -> np.ndarray:
    """Rows repeated in proportion to their weights, for a learner that takes none. Equal weights keep each once."""
    marks = (np.arange(len(weight)) + np.random.default_rng(seed).uniform(0.01, 0.99)) * weight.mean()
    return np.searchsorted(weight.cumsum(), marks)


def takes_weights(estimator: Any) -> bool:
    """Whether the final estimator does, and every predictor inside it: a calibrator would keep them to itself."""
    last, *others = nested(last_step(estimator)[1])
    predictors = [last, *(inner for inner in others if hasattr(inner, "predict"))]
    return all("sample_weight" in inspect.signature(inner.fit).parameters for inner in predictors)


def recode_class_weights(estimator: Any, target: Target, seen: np.ndarray) -> None:
    """Key class weights as the labels that the estimator will get: positions among the classes `seen`.

    The user's keys are the task's labels, or else positions in its class order.
    """
    for inner in nested(estimator):
        for name, given in params_of(inner).items():
            if name in ("class_weight", "class_weights") and isinstance(given, dict):
                set_params(inner, **{name: dict(enumerate(class_weights(given, target, name)[seen].tolist()))})


def fit_estimator(estimator: Any, inputs: Any, table: Table, target: Target, seed: int) -> Any:
    """Fit it on `inputs`, which are the table's rows. A booster's early stopping uses none but these rows."""
    prefix, last = last_step(estimator)
    for inner in nested(estimator):
        if inner is not last and _stops_early(inner):
            raise StackerError(
                f"A {type(inner).__name__} inside {type(last).__name__} gets no validation rows to stop early on. "
                "Fix its number of rounds, or train it as a model of its own."
            )
        if library_of(inner) == "catboost":
            _quieten(inner)
    if _stops_early(last):
        last = _with_rounds(last, _best_rounds(unfitted_copy(estimator), inputs, table, target, seed))
        estimator = estimator.set_params(**{prefix.removesuffix("__"): last}) if prefix else last
    estimator.fit(inputs, target.y, **({} if target.weight is None else {f"{prefix}sample_weight": target.weight}))
    return estimator


def _quieten(catboost: Any) -> None:
    """Unless the user asked for them, no line for each round and no folder of logs."""
    given = params_of(catboost).keys()
    if given.isdisjoint(("verbose", "silent", "logging_level")):
        catboost.set_params(verbose=False)
    if given.isdisjoint(("allow_writing_files", "train_dir", "save_snapshot")):
        catboost.set_params(allow_writing_files=False)


def _is_stopper(callback: Any) -> bool:
    from xgboost.callback import EarlyStopping

    return isinstance(callback, EarlyStopping)


def _stops_early(estimator: Any) -> bool:
    params = params_of(estimator) if library_of(estimator) else {}
    return any(map(params.get, _STOPPING)) or any(map(_is_stopper, params.get("callbacks") or ()))


def _with_rounds(booster: Any, rounds: int) -> Any:
    params = {name: value for name, value in params_of(booster).items() if name not in _STOPPING | _ROUNDS}
    if params.get("callbacks"):
        params["callbacks"] = [callback for callback in params["callbacks"] if not _is_stopper(callback)]
    return type(booster)(**params, n_estimators=rounds)


def _best_rounds(estimator: Any, inputs: Any, table: Table, target: Target, seed: int) -> int:
    """Where the booster stops on a fifth of the rows: whole groups, or the latest times."""
    from sklearn.utils import _safe_indexing

    train, valid = (inner_pairs(table, 5, seed) or [(np.arange(len(table)),) * 2])[-1]
    if not target.task.is_regression:
        train = np.union1d(train, valid[~np.isin(target.codes[valid], target.codes[train])])
    X, X_valid, y, y_valid = (_safe_indexing(each, rows) for each in (inputs, target.y) for rows in (train, valid))
    while hasattr(estimator, "named_steps"):
        *head, estimator = (step for _, step in estimator.steps if step not in (None, "passthrough"))
        for step in head:
            X = step.fit_transform(X, y) if hasattr(step, "fit_transform") else step.fit(X, y).transform(X)
            X_valid = step.transform(X_valid)
    weight, valid_weight = (None, None) if target.weight is None else (target.weight[train], target.weight[valid])
    if library_of(estimator) == "xgboost":
        weights = None if valid_weight is None else [valid_weight]
        estimator.fit(
            X, y, sample_weight=weight, eval_set=[(X_valid, y_valid)], sample_weight_eval_set=weights, verbose=False
        )
        return estimator.best_iteration + 1
    if library_of(estimator) == "catboost":
        from catboost import Pool

        kinds = {name: estimator.get_params().get(name) for name in ("cat_features", "text_features")}
        estimator.fit(X, y, sample_weight=weight, eval_set=Pool(X_valid, y_valid, weight=valid_weight, **kinds))
        return estimator.get_best_iteration() + 1
    # LightGBM 4.7 renamed `eval_set`.
    is_renamed = "eval_X" in inspect.signature(estimator.fit).parameters
    rows = {"eval_X": X_valid, "eval_y": y_valid} if is_renamed else {"eval_set": [(X_valid, y_valid)]}
    estimator.fit(X, y, sample_weight=weight, eval_sample_weight=[valid_weight], **rows)
    return estimator.best_iteration_ or estimator.n_estimators_
