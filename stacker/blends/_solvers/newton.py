"""Log loss and absolute loss, with their gradients and Hessians, over blocks of the members' margins."""

from typing import NamedTuple

import numpy as np

from stacker.blends._solvers.least_squares import centre_and_scale
from stacker.blends._solvers.quadratic import Quadratic
from stacker.blends.blend_data import BlendData, SubfoldIds, thin
from stacker.blends.meta_features import MetaTerms
from stacker.core import Task
from stacker.core.task import TINY

# The margins are held in memory. Past this size the weights are fitted on a sample of the rows.
_MAX_BYTES = 10**9


def floors(data: BlendData) -> np.ndarray:
    """The smallest probability that each member is taken to mean.

    A forest's or a neighbour count's exact zero only says "less than my finest step", and taken at its word it would
    swamp the member's other logits.
    """
    if data.task.is_regression:
        return np.zeros(data.n_members)
    proba = data.sample if data.task.kind == "multiclass" else np.minimum(data.sample, 1 - data.sample)
    steps = np.where(proba > 0, proba, 1).min(axis=(1, 2))
    return np.where((proba <= 0).any(axis=(1, 2)), np.clip(steps / 2, TINY, 0.01), TINY)


def margins(task: Task, block: np.ndarray, min_proba: np.ndarray, dtype: type) -> np.ndarray:
    """A block as C-ordered margins, given its members' floors."""
    values: np.ndarray = np.array(block, dtype, order="C")
    if task.is_regression:
        return values
    min_proba = min_proba.astype(dtype)[:, None, None]
    rest = None if task.kind == "multiclass" else np.maximum(1 - values, min_proba)
    np.maximum(values, min_proba, out=values)
    return np.log(values if rest is None else np.divide(values, rest, out=values), out=values)


class Block(NamedTuple):
    """Some rows, as a loss reads them."""

    margins: np.ndarray  # (members, outputs, rows)
    factors: np.ndarray  # (terms, 1, rows)
    truth: np.ndarray  # (outputs, rows)
    weight: np.ndarray  # (rows,)


class NewtonLoss:
    """Log loss for classes; for regression, absolute loss with its corner rounded."""

    def __init__(self, data: BlendData, terms: MetaTerms, subfolds: SubfoldIds, min_proba: np.ndarray) -> None:
        self._task = data.task
        self._dtype = np.float64 if self._task.is_regression else np.float32
        self.centre, self.scale = centre_and_scale(data) if self._task.is_regression else (0.0, 1.0)
        size = sum(len(data.subfolds[subfold]) for subfold in subfolds) * data.n_members * self._task.n_outputs
        share = _MAX_BYTES / (size * np.dtype(self._dtype).itemsize)
        self._blocks, self._sizes, self._units = dict[int, list[Block]](), {}, {}
        for subfold in subfolds:
            rows = thin(data.subfolds[subfold], int(len(data.subfolds[subfold]) * share) + 1)
            self._blocks[subfold] = [self._read(data, terms, chunk, min_proba) for chunk in data.inputs.chunks(rows)]
            self._sizes[subfold] = len(rows)
            self._units[subfold] = np.sum([*map(self._unit_sums, self._blocks[subfold])], axis=0)
        self._smoothings = {subfold: self._smoothing(subfold) for subfold in subfolds}
        self._first: dict[int, tuple[np.ndarray, Quadratic]] = {}

    def _read(self, data: BlendData, terms: MetaTerms, rows: np.ndarray, min_proba: np.ndarray) -> Block:
        values = margins(self._task, data.inputs.block(rows), min_proba, self._dtype)
        truth, weight = data.target.take(rows).matrix.T, data.weight(rows)
        if self._task.is_regression:
            values, truth = (values - self.centre) / self.scale, (truth - self.centre) / self.scale
            truth = _clip_outliers(truth, values[:, 0])
        rest = (terms(data.inputs, rows)[:, None], truth, weight)
        return Block(values, *(np.ascontiguousarray(array, self._dtype) for array in rest))

    def _unit_sums(self, block: Block) -> np.ndarray:
        """The summed weight; for regression, each member's summed absolute error."""
        if self._task.is_regression:
            return np.abs(block.margins[:, 0] - block.truth) @ block.weight
        return block.weight.sum(keepdims=True, dtype=np.float64)

    def _smoothing(self, subfold: int) -> float:
        """The width over which absolute loss is rounded: a tenth of the best member's usual error."""
        if not self._task.is_regression:
            return 0.0
        block = self._blocks[subfold][0]
        errors = np.abs(block.margins[self._units[subfold].argmin()] - block.truth)
        return max(0.1 * float(np.median(errors)), 0.01 * errors.mean(), 1e-9)

    def unit(self, subfolds: SubfoldIds) -> float:
        best = np.sum([self._units[subfold] for subfold in subfolds], axis=0).min()
        return max(best / sum(self._sizes[subfold] for subfold in subfolds), 1e-12)

    def value_and_gradient(self, subfolds: SubfoldIds, point: np.ndarray) -> tuple[float, np.ndarray]:
        found = [self._evaluate(subfold, block, point) for subfold in subfolds for block in self._blocks[subfold]]
        return sum(each[0] for each in found), np.array([each[1] for each in found], np.float64).sum(axis=0)

    def expand(self, subfold: int, point: np.ndarray) -> Quadratic:
        """A subfold's loss to second order. Every fold starts from the same point, so the first one is cached."""
        if subfold in self._first and np.array_equal(self._first[subfold][0], point):
            return self._first[subfold][1]
        value, gradient, hessian = 0.0, np.zeros(len(point)), np.zeros((len(point), len(point)))
        for block in self._blocks[subfold]:
            loss, block_gradient, curvature = self._evaluate(subfold, block, point)
            value, gradient = value + loss, gradient + block_gradient
            self._add_hessian(hessian, block, curvature)
        # Outweighs rounding, so the Hessian stays positive definite. It slows a step but does not move the minimum.
        np.einsum("ii->i", hessian)[...] *= 1 + 20 * float(np.finfo(self._dtype).eps)
        expansion = Quadratic.around(point, value, gradient, hessian)
        self._first.setdefault(subfold, (point, expansion))
        return expansion

    def _evaluate(self, subfold: int, block: Block, point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The block's loss, its gradient, and each row's curvature (for multiclass, its probabilities)."""
        count, depth = len(block.margins), len(block.factors)
        table, flat = point.reshape(-1, depth).astype(self._dtype), block.margins.reshape(count, -1)
        by_term = (table[:count].T @ flat).reshape(depth, *block.truth.shape) + table[count:].T[:, :, None]
        blended = by_term[0] if depth == 1 else (by_term * block.factors).sum(axis=0)
        if self._task.is_regression:
            losses, row_gradients, curvature = _absolute(blended - block.truth, self._smoothings[subfold])
        else:
            losses, row_gradients, curvature = (_logistic if len(blended) == 1 else softmax_loss)(blended, block.truth)
        term_gradients = block.factors * (row_gradients * block.weight)
        gradient = np.concatenate([flat @ term_gradients.reshape(depth, -1).T, term_gradients.sum(axis=2).T]).ravel()
        return float((losses * block.weight).sum(dtype=np.float64)), gradient, curvature

    def _add_hessian(self, hessian: np.ndarray, block: Block, curvature: np.ndarray) -> None:
        """Add a block's part of the Hessian, in place."""
        (count, outputs, n_rows), depth = block.margins.shape, len(block.factors)
        values, split = block.margins, count * depth
        if outputs > 1:
            values = values - np.einsum("tkn,kn->tn", values, curvature)[:, None]
        roots = block.factors * np.sqrt(curvature * block.weight)
        products = (values[:, None] * roots).reshape(split, outputs, n_rows)
        flat, by_output = products.reshape(split, -1), roots.transpose(1, 0, 2)
        cross = (by_output @ products.transpose(1, 2, 0)).reshape(-1, split)
        hessian[:split, :split] += flat @ flat.T
        hessian[split:, :split] += cross
        hessian[:split, split:] += cross.T
        if outputs == 1:
            hessian[split:, split:] += roots[:, 0] @ roots[:, 0].T
            return
        # In float64, since a confident row's two parts all but cancel.
        factors = block.factors * np.sqrt(block.weight, dtype=np.float64)
        proba = curvature / curvature.sum(0, dtype=np.float64)
        shared = (factors * proba).transpose(1, 0, 2)
        corner = -shared.reshape(-1, n_rows) @ shared.reshape(-1, n_rows).T
        np.einsum("kikj->kij", corner.reshape(outputs, depth, outputs, depth))[...] += shared @ factors[:, 0].T
        hessian[split:, split:] += corner


def _clip_outliers(truth: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Clip wild targets towards the best member's predictions.

    Under absolute loss only their side counts, so the minimum stays. Their size would set the unit of the penalty.
    """
    errors = np.abs(members - truth)
    best = errors.sum(axis=1).argmin()
    reach = 100 * np.quantile(errors[best], 0.9, method="lower") or np.inf
    return truth.clip(members[best] - reach, members[best] + reach)


def _logistic(logits: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    odds = np.exp(np.maximum(-np.abs(logits), -40))
    min_proba = odds / (1 + odds)
    losses = np.log(1 + odds) + (np.maximum(logits, 0) - logits * truth)
    return losses, np.copysign(0.5 - min_proba, logits) + (0.5 - truth), min_proba * (1 - min_proba)


def softmax_loss(logits: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    logits = logits - logits.max(axis=0)
    proba = np.exp(np.maximum(logits, -40))
    proba /= (sums := proba.sum(axis=0))
    return np.log(sums) - (logits * truth).sum(axis=0), proba - truth, proba


def _absolute(errors: np.ndarray, corner: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Smoothed absolute loss, its gradient and its curvature, which is overstated far from zero to limit a step."""
    sizes = np.sqrt(np.square(errors) + corner**2)
    return sizes, errors / sizes, (np.square(corner / sizes) + 0.05) / sizes
