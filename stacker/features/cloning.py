"""Copies of a user's estimator, with its seeds and threads set at every depth."""

import inspect
from collections.abc import Iterator
from copy import deepcopy
from numbers import Integral
from typing import Any

import numpy as np

SEED_NAMES = ("random_state", "random_seed", "seed")
# These libraries take every core unless told otherwise. The first name is the one to set.
_THREAD_NAMES = {
    "lightgbm": ("n_jobs", "num_threads", "num_thread", "nthread", "nthreads"),
    "xgboost": ("n_jobs", "nthread"),
    "catboost": ("thread_count",),
}


def library_of(estimator: Any) -> str | None:
    """The boosting library whose estimator this is or extends."""
    homes = (kind.__module__.partition(".")[0] for kind in type(estimator).__mro__)
    return next((home for home in homes if home in _THREAD_NAMES), None)


def is_frozen(estimator: Any) -> bool:
    from sklearn.frozen import FrozenEstimator

    return isinstance(estimator, FrozenEstimator)


def params_of(estimator: Any) -> dict[str, Any]:
    """An estimator's own parameters, without those of the estimators inside it. A plain object's are its attributes."""
    if not hasattr(estimator, "get_params"):
        return dict(getattr(estimator, "__dict__", {}))
    return {name: value for name, value in estimator.get_params(deep=False).items() if "__" not in name}


def set_params(estimator: Any, **params: Any) -> None:
    if not hasattr(estimator, "set_params"):
        vars(estimator).update(params)
    elif params:
        estimator.set_params(**params)


def nested(thing: Any, outer: tuple[int, ...] = ()) -> Iterator[Any]:
    """An estimator, then all those inside it. What is frozen is not entered."""
    if isinstance(thing, list | tuple):
        for item in thing:
            yield from nested(item, outer)
    elif id(thing) not in outer and callable(getattr(thing, "fit", None)) and not isinstance(thing, type):
        yield thing
        if not is_frozen(thing):
            yield from nested(list(params_of(thing).values()), (*outer, id(thing)))


def unfitted_copy(estimator: Any) -> Any:
    from sklearn.base import clone

    try:
        return clone(estimator, safe=False)
    except RuntimeError:  # It copies a parameter, as CatBoost does `cat_features`.
        return deepcopy(estimator)


def seeded_clone(estimator: Any, seed: int, threads: int = 1) -> Any:
    """An unfitted copy, with every unset seed set and all its threads together within the budget."""
    copy = unfitted_copy(estimator)
    for inner in list(nested(copy)):
        params = params_of(inner)
        if not is_frozen(inner) and all(params.get(name) is None for name in SEED_NAMES):
            # CatBoost lists only the parameters that were set.
            offered = inspect.signature(type(inner)).parameters if library_of(inner) == "catboost" else params
            set_params(inner, **dict.fromkeys([name for name in SEED_NAMES if name in offered][:1], seed))
        # A parallel estimator around parallel ones would multiply their threads.
        granted = 1 if any(map(_thread_names, list(nested(inner))[1:])) else threads
        set_params(inner, **dict.fromkeys(_thread_names(inner), granted))
    return copy


def _thread_names(estimator: Any) -> list[str]:
    """The parameters that set an estimator's threads."""
    names, params = _THREAD_NAMES.get(library_of(estimator) or "", ()), params_of(estimator)
    return [name for name in names or ("n_jobs",) if name in names[:1] or params.get(name) is not None]


def with_shifted_seeds(estimator: Any, shift: int) -> Any:
    """An unfitted copy in which every seed that the user fixed is increased by `shift`."""
    copy = unfitted_copy(estimator)
    for inner in list(nested(copy)):
        for name, value in params_of(inner).items():
            if is_seed(name, value):
                set_params(inner, **{name: value + shift})
            elif isinstance(value, np.random.RandomState):
                value.seed(int(value.randint(2**30)) + shift)
    return copy


def is_seed(name: str, value: Any) -> bool:
    name = name.rpartition("__")[2]
    return (name in SEED_NAMES or name.endswith("_seed")) and isinstance(value, Integral) and type(value) is not bool
