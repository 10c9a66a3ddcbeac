"""Search spaces for tuning: a model's own, or the user's."""

from collections.abc import Callable
from typing import Any

from stacker.core import StackerError

Space = Callable[[Any], dict[str, Any]]


def _draw(trial: Any, name: str, values: Any) -> Any:
    if isinstance(values, list):
        return values[trial.suggest_categorical(name, list(range(len(values))))]
    if not isinstance(values, tuple) or len(values) < 2 or values[2:] not in ((), ("log",)):
        raise StackerError(f"The space of {name!r} is {values!r}. Give (low, high), (low, high, 'log') or a list.")
    low, high, *log = values
    suggest = trial.suggest_int if isinstance(low, int) and isinstance(high, int) else trial.suggest_float
    return suggest(name, low, high, log=bool(log))


def space_for(model: Any, given: Space | dict[str, Any] | None) -> Space:
    """The function that draws a trial's parameters. A model's own space leaves out those that the user set."""
    if callable(given):
        return given
    if given is None:
        if not model.search_space:
            raise StackerError(
                f"{model.family} has no built-in search space. Pass one, as in space={{'C': (0.1, 10.0)}}."
            )
        given = {name: values for name, values in model.search_space.items() if model.layers[-1].is_tunable(name)}
    return lambda trial: {name: _draw(trial, name, values) for name, values in given.items()}
