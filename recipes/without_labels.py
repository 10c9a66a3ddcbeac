"""Two blends that need no target column.

Density stacking (Smyth and Wolpert, 1999) mixes density estimates by their out-of-fold likelihood.
Score-based blending finds ridge weights from the members' leaderboard RMSEs alone, as Netflix Prize teams did.
"""

import numpy as np
import pandas as pd
from common import panels, save, seeds, show
from scipy.stats import norm
from sklearn.metrics import root_mean_squared_error as rmse
from sklearn.model_selection import KFold

from stacker import blends

WIDTHS = [0.03, 0.1, 0.3, 1.0]
repeats = seeds(30, __doc__)


def densities(known: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """Kernel estimates of each width, and one normal curve: `(len(asked), n_members)`."""
    kernels = [norm.pdf(asked[:, None], known, width).mean(axis=1) for width in WIDTHS]
    return np.column_stack([*kernels, norm.pdf(asked, known.mean(), known.std())]) + 1e-300


# The truth is a narrow peak on a wide hill, so no one width suits it.
line = np.linspace(-8, 8, 1601)
truth = 0.7 * norm.pdf(line, 0, 1.5) + 0.3 * norm.pdf(line, 1, 0.08)
rows = []
for seed in repeats:
    sample = np.random.default_rng(seed).choice(line, 200, p=truth / truth.sum())
    oof = np.vstack([densities(sample[train], sample[valid]) for train, valid in KFold(10).split(sample)])
    members = densities(sample, line)
    estimates = {
        "best member": members[:, np.log(oof).mean(axis=0).argmax()],
        "mean": members.mean(axis=1),
        "stacked": members @ blends.stack_densities(oof),
    }
    rows.append({name: np.average(np.log(truth / estimate), weights=truth) for name, estimate in estimates.items()})
divergences = pd.DataFrame(rows).mean()
show("Densities: Kullback-Leibler divergence from the truth", divergences)

# Eight submissions, each seeing part of the signal. The leaderboard scores half of the test rows, to four decimals.
rows = []
for seed in repeats:
    rng = np.random.default_rng(seed)
    causes = rng.normal(size=(40_000, 12))
    y = 3 + causes.sum(axis=1) / 4 + rng.normal(0, 0.6, len(causes))
    P = 3 + causes @ (rng.random((12, 8)) < 0.5) / 4 + rng.normal(size=(len(y), 8)) * rng.uniform(0.1, 0.6, 8)
    public, private = np.split(np.arange(len(y)), 2)
    *scores, of_constant = (round(rmse(y[public], column[public]), 4) for column in [*P.T, np.full(len(y), 3.0)])
    blended = {
        "best member": P[:, np.argmin(scores)],
        "mean": P.mean(axis=1),
        "from scores": blends.from_scores(P, scores, 3.0, of_constant, penalty=0.01).predict(P),
        "from labels": blends.Linear("none").fit(P[public], y[public]).predict(P),
    }
    rows.append({name: rmse(y[private], predicted[private]) for name, predicted in blended.items()})
private_errors = pd.DataFrame(rows).mean()
show("Leaderboard: RMSE on the private rows", private_errors)

figure, (left, right) = panels(2)
left.fill_between(line, truth, color="lightgrey", label="truth")
for name in ("best member", "stacked"):
    left.plot(line, estimates[name], label=name)
left.set(title="Density stacking", xlim=(-4, 4), ylabel="density")
left.legend()
private_errors.plot.bar(ax=right, rot=0, ylabel="private RMSE", title="Blending by leaderboard scores")
right.bar_label(right.containers[0], fmt="%.3f")
save(figure, "without_labels")
