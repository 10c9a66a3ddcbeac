"""Three reasons to combine models (Dietterich, 2000).

Statistical: on few rows many models fit perfectly, and their mean is safer than a pick among them.
Computational: the right model is within reach, but searches stop short of it, each in another place.
Representational: no member can express the truth, and a blend of them can come close.
"""

import numpy as np
import pandas as pd
from common import panels, predictions, save, seeds, show
from scipy.optimize import least_squares
from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor

from stacker import blends, diagnostics

X = np.linspace(-1, 1, 400)[:, None]
MEMBERS = range(20)


def statistical(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Random trees, each without error on twelve rows."""
    truth, rows = np.sin(3 * X[:, 0]), rng.choice(len(X), 12, replace=False)
    return predictions([ExtraTreeRegressor(random_state=k).fit(X[rows], truth[rows]) for k in MEMBERS], X), truth


def bumps(centres: np.ndarray) -> np.ndarray:
    return np.exp(-np.square((X - centres) / 0.06)).sum(axis=1)


def computational(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The truth is eight bumps and so is each member, but its centres descend from a random start."""
    truth = bumps(np.linspace(-0.85, 0.85, 8) + rng.uniform(-0.05, 0.05, 8))
    searches = [least_squares(lambda centres: bumps(centres) - truth, rng.uniform(-1, 1, 8)) for _ in MEMBERS]
    return np.column_stack([bumps(search.x) for search in searches]), truth


def representational(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Stumps on a slope. The first sees every row, so there is no better stump; the others see four."""
    samples = [np.arange(len(X)), *rng.integers(len(X), size=(len(MEMBERS) - 1, 4))]
    return predictions([DecisionTreeRegressor(max_depth=1).fit(X[rows], X[rows, 0]) for rows in samples], X), X[:, 0]


figure, axes = panels(3)
repeats, errors = seeds(30, __doc__), {}
for reason, panel in zip((statistical, computational, representational), axes, strict=True):
    rows = []
    for seed in repeats:
        P, truth = reason(np.random.default_rng(seed))
        parts = diagnostics.ambiguity(P, truth)
        rows.append((parts.members["error"].min(), parts.member_error, parts.ambiguity, parts.blend_error))
    errors[reason.__name__] = pd.DataFrame(rows, columns=["best member", "average member", "ambiguity", "mean"]).mean()
    panel.plot(X, P, color="grey", linewidth=0.4)[0].set_label("members")
    panel.plot(X, truth, "--", color="black", label="truth")
    panel.plot(X, blends.Mean().fit(P, truth).predict(P), color="tab:red", linewidth=2, label="mean")
    panel.set(title=reason.__name__.capitalize(), xticks=[], yticks=[])

errors = pd.DataFrame(errors).T
show("Squared error: the mean's is the average member's less their ambiguity", errors)
axes[0].legend()
save(figure, "three_reasons")
