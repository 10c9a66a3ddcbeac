"""The parameters of a boosting library: their synonyms, and what they say about rounds, loss and hardware."""

from copy import copy
from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np

from stacker.core import Context, FoldData, StackerError, Task, suggest
from stacker.models.boosting.constraints import with_constraints
from stacker.models.boosting.objectives import Objective, Units
from stacker.models.learner import Learner

# Every library takes these as it takes its own names for the rounds.
_ROUNDS = dict.fromkeys(("num_boost_round", "num_iterations", "num_rounds", "iterations"), "n_estimators")
# The libraries are kept quiet.
_LOGGING = {"verbose", "verbosity", "verbose_eval", "silent"}


class BoosterParams(Learner):
    """A booster's parameters, each under one name. One that is `None` is not set.

    aliases : other names for a parameter, which must replace its default rather than stand beside it
    supported : the library's objectives that can be used, by name
    metric_powers : the stopping metrics that scale as a power of the target, with that power
    in_target_units : the parameters whose meaning depends on the target's scale
    handled : the parameters that the adapter acts on, and so keeps from the library
    refused : the parameters that cannot be honoured, each with what to do instead
    """

    takes_any_params = takes_margins = True
    aliases: ClassVar[dict[str, str]] = {}
    supported: ClassVar[dict[str, Objective]] = {}
    metric_powers: ClassVar[dict[str, int]] = {}
    in_target_units: ClassVar[tuple[str, ...]] = ()
    handled: ClassVar[set[str]] = set()
    refused: ClassVar[dict[str, str]] = {}

    def __init__(self, **params: object) -> None:
        given: dict[str, Any] = {name: value for name, value in params.items() if value is not None}
        spelt: dict[str, str] = {}
        for name, value in sorted(given.items()):
            other = spelt.setdefault(main := self.main_name(name), name)
            if other != name and main not in (*_LOGGING, "n_jobs") and not np.array_equal(value, given[other]):
                raise StackerError(f"{other!r} and {name!r} are one parameter of {self.family}, and differ. Keep one.")
        super().__init__(**{self.main_name(name): given[name] for name in sorted(given)})

    def main_name(self, name: str) -> str:
        """Find the one name that a parameter goes by here.

        Parameters
        ----------
        name : str
            Any of its names in the library.

        Returns
        -------
        str
        """
        return _ROUNDS.get(name) or self.aliases.get(name, name)

    def with_params(self, **params: object) -> Self:
        changed, replaced = copy(self), set(map(self.main_name, params))
        kept = {name: value for name, value in self.given.items() if self.main_name(name) not in replaced}
        BoosterParams.__init__(changed, **kept, **params)
        return changed

    def check(self) -> None:
        """Raise `StackerError` for a parameter that cannot be honoured."""
        refused = {"callbacks": "For early stopping, set early_stopping_rounds."} | self.refused
        for name in sorted(self.given.keys() & refused.keys()):
            raise StackerError(f"{self.family} cannot take {name!r} here. {refused[name]}")
        for name in self.params.keys() & {"n_estimators", "learning_rate"}:
            if not isinstance(value := self.params[name], Real) or not float(value) > 0:
                raise StackerError(f"{self.family}'s {name} must be a number above 0, not {value!r}.")

    @property
    def library_params(self) -> dict[str, Any]:
        ours = {"n_estimators", "early_stopping_rounds", "n_jobs", *_LOGGING, *self.handled}
        return {name: value for name, value in self.params.items() if name not in ours}

    def fold_params(self, fold: FoldData) -> dict[str, Any]:
        """The library's parameters for a fold: constraints by position, and no `num_class`, which the task sets."""
        params, task = with_constraints(self.library_params, fold.train), fold.target.task
        if (n_classes := params.pop("num_class", task.n_outputs)) != task.n_outputs:
            raise StackerError(f"num_class={n_classes} does not fit this {task.kind} task. Remove it.")
        return params

    @property
    def max_rounds(self) -> int | None:
        return int(self.params["n_estimators"]) if "n_estimators" in self.params else None

    @property
    def given_patience(self) -> int | None:
        patience = self.params.get("early_stopping_rounds", 0)
        return self.default_patience if patience is True else int(patience) if patience > 0 else None

    @property
    def default_patience(self) -> int:
        return int(np.clip(1.5 / self.params["learning_rate"], 10, 200))

    @property
    def patience(self) -> int:
        return self.given_patience or self.default_patience

    def granted(self, context: Context) -> Context:
        """The context, with fewer threads or without the GPU if the parameters ask for that."""
        threads, device = self.params.get("n_jobs", 0), self.params.get("device", self.params.get("task_type"))
        context = replace(context, threads=min(context.threads, int(threads))) if threads > 0 else context
        return replace(context, device="cpu") if str(device).lower() == "cpu" else context

    def objective(self, name: str, task: Task) -> Objective:
        fitting = {known: objective for known, objective in self.supported.items() if objective.serves(task)}
        if name not in fitting:
            fix = "Set the competition's task, or remove it." if name in self.supported else suggest(name, fitting)
            raise StackerError(f"{self.family}'s objective {name!r} is not supported for a {task.kind} task. {fix}")
        return fitting[name]

    def units(self, fold: FoldData, objective: Objective, metric: Any) -> Units:
        """The target keeps its scale if another would change what a parameter or the stopping metric means."""
        power = self.metric_powers.get(metric) if isinstance(metric, str) else None
        is_bound = any(self.given.get(name) for name in (*self.in_target_units, *objective.in_target_units))
        units = Units.of(fold.target, objective, may_scale=power is not None and not is_bound)
        return replace(units, loss_factor=units.scale ** (power or 0))
