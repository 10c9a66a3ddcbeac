"""Multiclass log loss where each class has weights of its own."""

import numpy as np

from stacker.blends._solvers.newton import Block, NewtonLoss, softmax_loss


def class_weights(table: np.ndarray, n_members: int) -> tuple[np.ndarray, np.ndarray]:
    """The `(n_members, n_classes)` weights and the intercepts. The table's terms are a constant and the classes."""
    return table[:n_members, :1] + table[:n_members, 1:], table[n_members:, 0]


class PerClassLoss(NewtonLoss):
    """The variables are laid out as in `Ridge`. A class's term holds its weights' offsets from the shared ones."""

    def _evaluate(self, subfold: int, block: Block, point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        count, n_classes, _ = block.margins.shape
        weights, intercepts = class_weights(point.reshape(-1, n_classes + 1).astype(np.float32), count)
        logits = np.einsum("tk,tkn->kn", weights, block.margins) + intercepts[:, None]
        losses, errors, proba = softmax_loss(logits, block.truth)
        errors *= block.weight
        by_class = np.vstack([np.einsum("tkn,kn->tk", block.margins, errors), errors.sum(axis=1)])
        return float((losses * block.weight).sum(dtype=np.float64)), _to_table(by_class.ravel(), n_classes), proba

    def _add_hessian(self, hessian: np.ndarray, block: Block, curvature: np.ndarray) -> None:
        count, n_classes, n_rows = block.margins.shape
        # In float64, since a confident row's two parts all but cancel.
        proba = curvature / curvature.sum(axis=0, dtype=np.float64)
        inputs = np.concatenate([block.margins, np.ones((1, n_classes, n_rows))]) * np.sqrt(block.weight)
        weighted = inputs * proba
        by_class = -weighted.reshape(-1, n_rows) @ weighted.reshape(-1, n_rows).T
        within = weighted.transpose(1, 0, 2) @ inputs.transpose(1, 2, 0)
        np.einsum("tkuk->ktu", by_class.reshape(count + 1, n_classes, count + 1, n_classes))[...] += within
        hessian += _to_table(_to_table(by_class, n_classes).T, n_classes)


def _to_table(derivatives: np.ndarray, n_classes: int) -> np.ndarray:
    """Derivatives by each member's weight for each class and then the intercepts, as derivatives by the table."""
    by_class = derivatives.reshape(-1, n_classes, *derivatives.shape[1:])
    count = len(by_class) - 1
    table = np.zeros((count + n_classes, n_classes + 1, *derivatives.shape[1:]))
    table[:count, 0], table[:count, 1:], table[count:, 0] = by_class[:count].sum(axis=1), by_class[:count], by_class[-1]
    return table.reshape(-1, *derivatives.shape[1:])
