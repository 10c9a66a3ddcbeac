"""The `estimators` parameter: models, or `(name, model)` pairs, whose own parameters are `name__parameter`."""

from collections import Counter
from typing import Any

from sklearn.base import clone

from stacker.core import StackerError
from stacker.models import as_model


def _is_named(item: Any) -> bool:
    return isinstance(item, tuple | list) and len(item) == 2 and isinstance(item[0], str)


def by_name(estimators: Any, reserved: list[str]) -> dict[str, Any]:
    """The members by name, without those set to "drop". A model without a name gets its family's, numbered."""
    if not isinstance(estimators, list | tuple):
        raise StackerError(f"estimators must be a list of models or of (name, model) pairs, not {estimators!r}.")
    members, families = {}, Counter[str]()
    for item in estimators:
        if _is_named(item):
            name, model = item
        else:
            families.update([family := as_model(item).family.lower()])
            name, model = family + f"_{families[family]}" * (families[family] > 1), item
        if name in members or name in reserved or "__" in name:
            raise StackerError(f"The member name {name!r} is taken, or holds '__'. Choose another.")
        members[name] = model
    if not (kept := {name: model for name, model in members.items() if model != "drop"}):
        raise StackerError("estimators holds no model. Add one, or pass None to use the built-in zoo.")
    return kept


def get_params(estimators: Any) -> dict[str, Any]:
    """The named members and their parameters. Like scikit-learn, it leaves a bad value for `fit` to refuse."""
    params: dict[str, Any] = {}
    for name, model in filter(_is_named, estimators if isinstance(estimators, list | tuple) else ()):
        own = model.get_params() if hasattr(model, "get_params") else getattr(model, "params", {})
        params |= {name: model} | {f"{name}__{key}": value for key, value in own.items()}
    return params


def take_params(estimators: Any, params: dict[str, Any]) -> Any:
    """Copies of the members with their parameters set. Those parameters are removed from `params`."""

    def changed(name: str, model: Any) -> tuple[str, Any]:
        model, prefix = params.pop(name, model), f"{name}__"
        if own := {key.removeprefix(prefix): params.pop(key) for key in list(params) if key.startswith(prefix)}:
            model = model.with_params(**own) if hasattr(model, "with_params") else clone(model).set_params(**own)
        return name, model

    if {key.partition("__")[0] for key in params}.isdisjoint(get_params(estimators)):
        return estimators
    return [changed(*item) if _is_named(item) else item for item in estimators]
