"""Blends and models from the words of a command line."""

import ast
import inspect
from collections.abc import Sequence
from typing import Any

from stacker import blends, features, models
from stacker.core import StackerError, suggest


def _choose(kind: str, word: str, known: dict[str, Any]) -> Any:
    by_letters = {name.lower().replace("_", ""): value for name, value in known.items()}
    if (letters := word.lower().replace("_", "").replace("-", "")) not in by_letters:
        raise StackerError(f"There is no {kind} {word!r}. {suggest(word, known, most=len(known))}")
    return by_letters[letters]


def _value(text: str) -> Any:
    """A Python literal, or else text; `a,b` is a list."""
    try:
        value = ast.literal_eval(text.capitalize() if text in ("true", "false") else text)
    except (ValueError, SyntaxError):
        return text.split(",") if "," in text else text
    return list(value) if isinstance(value, tuple) else value


def _parameters(pairs: Sequence[str]) -> dict[str, Any]:
    for pair in pairs:
        if "=" not in pair:
            raise StackerError(f"The parameter {pair!r} has no value. Write it as NAME=VALUE.")
    return {name: _value(text) for name, text in (pair.split("=", 1) for pair in pairs)}


def blend_from(method: str, pairs: Sequence[str], meta: Sequence[str], model: str | None) -> blends.Blend:
    """Build a blend. Parameters `model.NAME` go to its model, and a meta-feature `count:COLUMN` is an in-fold count."""
    kind, given = _choose("blend", method, blends.BY_NAME), _parameters(pairs)
    takes = inspect.signature(kind).parameters
    of_model = {name.removeprefix("model."): given.pop(name) for name in list(given) if name.startswith("model.")}
    if model or of_model or "model" in takes:
        known = {name.lower(): kind for name, kind in models.learners().items()}
        learner = _choose("model", model or given.get("model", "lightgbm"), known)
        small = {"num_leaves": 4} if "num_leaves" in learner.search_space and "max_depth" not in of_model else {}
        given["model"] = learner(**small | of_model)
    if meta:
        given["meta"] = [features.Count(m.removeprefix("count:")) if m.startswith("count:") else m for m in meta]
    for name in given:
        if name not in takes:
            fix = suggest(name, takes) if takes else "It takes none."
            raise StackerError(f"The blend {method!r} has no parameter {name!r}. {fix}")
    return kind(**given)
