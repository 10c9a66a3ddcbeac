"""Penalised weights for the linear blends, with the penalty cross-validated on the train rows' own subfolds.

The variables are an `(n_members + n_outputs, n_terms)` table, flattened: the members' weights and then the
intercepts, under the constant term and then each meta-feature's. Losses are measured in nats, so a penalty is a
prior precision and means the same on any scale and any number of rows.
"""

from dataclasses import dataclass, replace

import numpy as np

from stacker.blends._solvers.least_squares import SquaredLoss
from stacker.blends._solvers.newton import NewtonLoss
from stacker.blends._solvers.quadratic import Bounds, Quadratic, minimise, total
from stacker.blends.blend_data import SubfoldIds
from stacker.core import Task

# Powers of ten to try: for the members' weights, and for the meta-features' terms.
_POWERS = np.linspace(-1, 3.5, 10)
_TERM_POWERS = np.linspace(0.5, 5.5, 6)
_FIRST_PENALTIES = (10.0, 1000.0)


# A loss as a function of the variables. Each reads the members as `(margin - centre) / scale`, expands a subfold's loss
# to second order (`expand`), and says how much of the summed loss makes one nat (`unit`).
Loss = SquaredLoss | NewtonLoss


@dataclass(frozen=True)
class Ridge:
    """Fits the penalised weights. `positive_terms` forbids negative ones under every term, not only the constant."""

    objective: Loss
    task: Task
    n_members: int
    n_terms: int
    constraint: str
    positive_terms: bool
    penalty: float | None

    def fit(self, subfolds: SubfoldIds, sizes: list[int]) -> tuple[np.ndarray, tuple[float, float]]:
        """The table of variables and the two penalties. `sizes` are the subfolds' numbers of rows."""
        unit, point = self.objective.unit(subfolds), self._mask(np.s_[: self.n_members, 0]) / self.n_members
        expansions = [self.objective.expand(subfold, point) for subfold in subfolds]
        penalties = _FIRST_PENALTIES if self.penalty is None else (self.penalty, self.penalty)
        if self.penalty is None and len(subfolds) > 1:
            if isinstance(self.objective, NewtonLoss):
                point = self._descend(subfolds, total(expansions), self._penalty(unit, *penalties), point, 0.5 * unit)
                expansions = [self.objective.expand(subfold, point) for subfold in subfolds]
            penalties = self._choose(expansions, sizes, unit, point)
        point = self._descend(subfolds, total(expansions), self._penalty(unit, *penalties), point, 0.005 * unit)
        return point.reshape(-1, self.n_terms), penalties

    def _mask(self, where: tuple[slice, slice | int], condition: bool = True) -> np.ndarray:
        mask = np.zeros((self.n_members + self.task.n_outputs, self.n_terms), bool)
        mask[where] = condition
        return mask.ravel()

    @property
    def _bounds(self) -> Bounds:
        members, simplex = slice(self.n_members), self.constraint == "simplex"
        return Bounds(
            signed=self._mask((members, slice(None) if self.positive_terms else 0), self.constraint != "none"),
            summed=self._mask((members, 0), simplex),
            zero=self._mask(np.s_[self.n_members :, 0], simplex),
        )

    def _penalty(self, unit: float, penalty: float, term_penalty: float) -> Quadratic:
        """The ridge penalty: weights towards each other and terms to zero; weakly, the sum to one, intercepts to 0."""
        count, step, on_sum = self.n_members, self.n_terms, min(penalty, 1.0)
        on_intercept = 0 if self.task.is_regression else min(penalty * 10, 4) * self.task.n_outputs
        diagonal = np.full((count + self.task.n_outputs, step), float(term_penalty))
        diagonal[:count, 0], diagonal[count:, 0] = penalty, on_intercept
        hessian = np.diag(unit * (diagonal.ravel() + 1e-9))
        hessian[: count * step : step, : count * step : step] += unit * (on_sum - penalty / count)
        return Quadratic(0.0, -unit * on_sum * self._mask(np.s_[:count, 0]), hessian)

    def _descend(
        self, subfolds: SubfoldIds, loss: Quadratic, penalty_term: Quadratic, point: np.ndarray, tolerance: float
    ) -> np.ndarray:
        """Newton's method from `point`, where `loss` was expanded. A Hessian is kept while it predicts well."""
        objective, bounds = self.objective, self._bounds
        for _ in range(100):
            model = total([loss, penalty_term])
            goal = minimise(model.hessian[None], model.gradient[None], bounds, point)[0]
            if isinstance(objective, SquaredLoss) or (expected := (before := model(point)) - model(goal)) < tolerance:
                return goal
            for halvings in range(40):
                trial = point + (goal - point) / 2**halvings
                found = objective.value_and_gradient(subfolds, trial)
                if (gained := before - found[0] - penalty_term(trial)) > 0:
                    break
            else:
                break
            point = trial
            if halvings or abs(gained / expected - 1) > 0.25:
                loss = total(objective.expand(subfold, point) for subfold in subfolds)
            else:
                loss = Quadratic.around(point, *found, loss.hessian)
        return point

    def _choose(
        self, expansions: list[Quadratic], sizes: list[int], unit: float, guess: np.ndarray
    ) -> tuple[float, float]:
        """Cross-validate the two penalties. The members' comes first, so that useless terms leave the plain blend."""
        step, plain = self.n_terms, replace(self, n_terms=1)
        constant_only = [expansion.every(step) for expansion in expansions]
        penalty = plain._search(constant_only, sizes, unit, guess[::step], None)
        return penalty, 0.0 if step == 1 else self._search(expansions, sizes, unit, guess, penalty)

    def _search(
        self, expansions: list[Quadratic], sizes: list[int], unit: float, guess: np.ndarray, chosen: float | None
    ) -> float:
        """Cross-validate the members' penalty or, once that is `chosen`, the terms'.

        The folds are quarters of the subfolds, fewer if they are wide, and only their expansions are read. The powers
        are averaged by their validation likelihood, which is steadier than taking the best.
        """
        powers, bounds, count = _POWERS if chosen is None else _TERM_POWERS, self._bounds, len(expansions)
        groups = [group.tolist() for group in np.array_split(range(count), min(4, count))][-max(1, 256 // len(guess)) :]
        valid = [total(expansions[i] for i in group) for group in groups]
        trains = [total(expansion for i, expansion in enumerate(expansions) if i not in group) for group in groups]
        _, gradients, hessians = map(np.array, zip(*trains, strict=True))
        losses = np.full(len(powers), np.inf)
        # From the strongest penalty down, each solution starting the next, until the validation loss is clearly worse.
        for i in reversed(range(len(powers))):
            tried = 10 ** powers[i]
            penalty = self._penalty(unit, tried, 0) if chosen is None else self._penalty(unit, chosen, tried)
            guess = minimise(hessians + penalty.hessian, gradients + penalty.gradient, bounds, guess)
            losses[i] = sum(loss(point) for loss, point in zip(valid, guess, strict=True)) / unit
            if losses[i] > losses.min() + 7:
                break
        if self.task.is_regression:  # The unit is the best member's noise, and the blend's may be far less.
            losses /= np.clip(2 * losses.min() / sum(sizes[i] for group in groups for i in group), 1e-9, 1)
        return float(10 ** np.average(powers, weights=np.exp(losses.min() - losses)))
