"""A fitted blend, as users and the store get it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from stacker.blends import arrays
from stacker.blends.blend_data import BlendInputs, Members, Rule
from stacker.core import StackerError, Table, Task
from stacker.metrics import Metric


@dataclass(frozen=True, eq=False)
class Fitted:
    """A fitted blend, as `Blend.fit` returns it. It holds no training rows.

    Parameters
    ----------
    rule : Rule
        How the members are combined.
    task : Task
        The kind of target.
    names : tuple of str
        The members' names.
    space : Metric, optional
        The metric in whose space the rule works, if that is not the target's own.
    meta_names : list of str, optional
        The meta-features that it was fitted with.
    """

    rule: Rule
    task: Task
    names: tuple[str, ...]
    space: Metric | None = None
    meta_names: Sequence[str] = ()

    @property
    def used(self) -> list[int]:
        """The positions of the members that predicting needs."""
        return list(self.rule.used or range(len(self.names)))

    @property
    def weights(self) -> pd.DataFrame | None:
        """Members x terms, if the blend is linear."""
        return pd.DataFrame(terms, index=list(self.names)) if (terms := self.rule.terms) else None

    @property
    def details(self) -> dict[str, Any]:
        """What else was learnt, as JSON: an intercept, a penalty, a reject rate."""
        return self.rule.details

    def apply(self, members: Members, meta: Table | None = None, table: Table | None = None) -> np.ndarray:
        """Blend predictions that are already checked. This is the engine's form of `predict`.

        Parameters
        ----------
        members : list of arrays of shape (n_rows, n_outputs)
            One for each member; those not in `used` may be `None`.
        meta, table : Table, optional
            The rows' meta-features, and their original columns.

        Returns
        -------
        ndarray of shape (n_rows, n_outputs)
        """
        inputs = BlendInputs(members, meta, table, self.space)
        blended = self.rule.predict_all(inputs, np.arange(inputs.shape[0]))
        return self.space.from_space(blended) if self.space else blended

    def predict(self, P: ArrayLike, meta: ArrayLike | None = None) -> np.ndarray:
        """Blend the members' predictions of new rows.

        Parameters
        ----------
        P : array or DataFrame of shape (n_rows, n_members) or (n_rows, n_members, n_outputs)
            The members in the order of fitting, or a frame with their names.
        meta : array or DataFrame of shape (n_rows, n_features), optional
            The meta-features, if it was fitted with any.

        Returns
        -------
        ndarray
            Shaped like one member's predictions.
        """
        if isinstance(P, pd.DataFrame) and set(P.columns) == set(self.names):
            P = P[list(self.names)]
        stack = arrays.read_stack(P)
        members, table = arrays.members_of(stack, self.task), arrays.read_meta(meta, len(stack), self.meta_names)
        if (found := BlendInputs(members).shape[1:]) != (wanted := (len(self.names), self.task.n_outputs)):
            raise StackerError(f"The blend was fitted on (members, outputs) = {wanted}, but P has {found}.")
        return arrays.shaped_like(stack, self.apply(members, table, table))


class CrossFit(NamedTuple):
    """The result of `cross_fit`.

    Parameters
    ----------
    oof : ndarray of shape (n_rows, n_outputs)
        The blend's out-of-fold predictions; NaN for rows that no fold validates.
    fitted : Fitted
        The blend fitted on all rows.
    """

    oof: np.ndarray
    fitted: Fitted


@dataclass(frozen=True, eq=False)
class PerTargetRule(Rule):
    """A rule for each target column."""

    rules: dict[str, Rule]

    @property
    def used(self) -> list[int] | None:
        each = [rule.used for rule in self.rules.values()]
        return None if None in each else sorted({position for used in each for position in used or ()})

    @property
    def terms(self) -> dict[str, np.ndarray]:
        return {
            name if term == "weight" else f"{name}: {term}": weights
            for name, rule in self.rules.items()
            for term, weights in rule.terms.items()
        }

    @property
    def details(self) -> dict[str, Any]:
        return {name: rule.details for name, rule in self.rules.items() if rule.details}

    def predict(self, inputs: BlendInputs, rows: np.ndarray) -> np.ndarray:
        return np.hstack([rule.predict(inputs.column(i), rows) for i, rule in enumerate(self.rules.values())])
