import numpy as np
import pytest

from stacker.core import Target, Task

TASKS = {
    "binary": Task("binary", (0, 1)),
    "multiclass": Task("multiclass", (0, 1, 2)),
    "multilabel": Task("multilabel", (0, 1), ("a", "b")),
    "regression": Task("regression"),
    "multitarget": Task("regression", names=("a", "b")),
}


@pytest.fixture
def make():
    """Correlated members of unequal skill, `(n_rows, n_members, n_outputs)`, and their target."""

    def make(kind, seed=0, n=300, members=4, weighted=False):
        rng, task = np.random.default_rng(seed), TASKS[kind]
        signal = 1.5 * rng.normal(size=(n, 1, task.n_outputs))
        noise = rng.normal(size=(n, members, task.n_outputs)) * rng.uniform(0.4, 1.2, (members, 1))
        P = task.inverse_link(signal + 0.3 * rng.normal(size=signal.shape) + noise)
        if task.is_regression:
            P, y = P + 10, signal[:, 0] + 10 + rng.normal(size=signal[:, 0].shape)
        elif kind == "multiclass":
            y = (signal + rng.gumbel(size=signal.shape)).argmax(axis=2)
        else:
            y = signal[:, 0] + rng.logistic(size=signal[:, 0].shape) > 0
        return P, Target(task, y * 1.0, rng.uniform(0, 2, n) if weighted else None)

    return make
