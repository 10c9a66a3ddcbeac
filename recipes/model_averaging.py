"""Stacking against Bayesian model averaging (Clarke, 2003).

Model averaging weighs each member by the probability that it is the true model, so with more rows it settles on one.
If none is true, that is the least wrong one. Stacking looks for the best mixture, and keeps its lead.
"""

import numpy as np
import pandas as pd
from common import panels, save, seeds, show
from scipy.special import softmax

from stacker import blends

EFFECTS = np.array([1.0, 0.9, 0.8, 0.7])
WORLDS = {
    "no member is true": [[0, 1], [1, 2], [2, 3], [0, 3]],
    "one member is true": [[0, 1], [1, 2], [2, 3], [0, 1, 2, 3]],
}


def regress(X: np.ndarray, y: np.ndarray, X_test: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Least squares: leave-one-out predictions, test predictions, and the log evidence by Schwarz's criterion."""
    solver = np.linalg.pinv(X)
    residuals, leverage = y - X @ (solver @ y), (X * solver.T).sum(axis=1)
    evidence = -(len(y) * np.log(np.mean(residuals**2)) + X.shape[1] * np.log(len(y))) / 2
    return y - residuals / (1 - leverage), X_test @ (solver @ y), evidence


rows = []
for seed in seeds(50, __doc__):
    rng = np.random.default_rng(seed)
    X_test = rng.normal(size=(2000, 4))
    for size in (25, 100, 400, 1600):
        X = rng.normal(size=(size, 4))
        y = X @ EFFECTS + rng.normal(size=size)
        for world, members in WORLDS.items():
            oof, test, evidence = zip(*(regress(X[:, used], y, X_test[:, used]) for used in members), strict=True)
            posterior = softmax(evidence)
            combiners = blends.Mean(posterior), blends.Linear("simplex")
            blended = [combiner.fit(np.transpose(oof), y).predict(np.transpose(test)) for combiner in combiners]
            rows.append((world, size, *np.square(blended - X_test @ EFFECTS).mean(axis=1), posterior.max()))

errors = pd.DataFrame(rows, columns=["world", "rows", "averaging", "stacking", "top posterior"])
errors = errors.groupby(["world", "rows"]).mean()
show("Squared error beyond the noise, and the posterior of the likeliest member", errors)

figure, axes = panels(2)
for world, panel in zip(WORLDS, axes, strict=True):
    errors.loc[world][["averaging", "stacking"]].plot(ax=panel, marker="o", logx=True, title=world.capitalize())
    panel.set(ylabel="squared error beyond the noise", ylim=(0, 1.1 * errors["averaging"].max()))
save(figure, "model_averaging")
