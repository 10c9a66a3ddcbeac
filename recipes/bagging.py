"""Bagging: the boundaries that it can draw, the learners that it helps, and estimates of its error.

Bagged lines make a bent boundary. Averaging over bootstrap samples removes much of a tree's variance, and little of
the stable k-NN's. The out-of-bag error runs high, since only a third of the bag predicts each row. After Wolpert and
Macready (1999), the members' spread corrects that, and stacking on the spread carries the estimate to given test rows.
"""

import numpy as np
import pandas as pd
from common import GRID, draw_vote, panels, save, seeds, show
from perceptron import Pocket
from sklearn.datasets import make_friedman1
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeRegressor

from stacker import blends, diagnostics, models

repeats = seeds(100, __doc__)

# Bagged pocket perceptrons, on a boundary that no line follows.
points = np.random.default_rng(0).uniform(-1, 1, (300, 2))
above, truth = (rows[:, 1] > 2 * np.abs(rows[:, 0]) - 0.9 for rows in (points, GRID))
single = Pocket(random_state=0).fit(points, above)
shares = models.Bagged(Pocket(), 51, size=15).fit_arrays(points, above).predict(GRID)
regions = {"one perceptron": single.predict(GRID), "bag of 51": shares > 0.5}
pockets = pd.DataFrame(
    {
        name: {
            "test error": np.mean(predicted != truth),
            "off a line": 1 - LinearSVC(C=100).fit(GRID, predicted).score(GRID, predicted),
        }
        for name, predicted in regions.items()
    }
).T
show("Pocket perceptrons, and the share of the square where the nearest line disagrees with them", pockets)


def error_estimates(bag, X: np.ndarray, y: np.ndarray, X_test: np.ndarray) -> dict[str, float]:
    """Estimates of the bag's squared error that need no further fit of the learner, and no test targets."""
    each = np.ma.masked_array(bag.predict_each(X), bag.counts.T > 0)
    rows = each.count(axis=1) > 1
    each, size = each[rows], each.shape[1]
    spread = each.var(axis=1, ddof=1).data
    # A mean of few members errs more than the whole bag's would, by a known share of their spread.
    corrected = np.square(bag.out_of_bag - y)[rows] - spread * (1 / each.count(axis=1) - 1 / size)
    second_level = blends.Linear().fit(spread[:, None], corrected)
    stacked = second_level.predict(bag.predict_each(X_test).var(axis=1, ddof=1)[:, None])
    return {
        "out of bag": np.nanmean(np.square(bag.out_of_bag - y)),
        "corrected": corrected.mean(),
        "stacked": stacked.mean(),
    }


learners = {
    "tree": DecisionTreeRegressor(random_state=0),
    "k-NN": make_pipeline(StandardScaler(), KNeighborsRegressor(10)),
}
X_test, y_test = make_friedman1(500, n_features=5, noise=1, random_state=10**6)
answers, estimates = {}, []
for seed in repeats:
    X, y = make_friedman1(200, n_features=5, noise=1, random_state=seed)
    bags = {name: models.Bagged(learner, 10).fit_arrays(X, y, seed=seed) for name, learner in learners.items()}
    for name, learner in learners.items():
        answers.setdefault(name, []).append(learner.fit(X, y).predict(X_test))
        answers.setdefault(f"bagged {name}", []).append(bags[name].predict(X_test))
    true_error = np.mean(np.square(answers["bagged tree"][-1] - y_test))
    estimates.append({"test": true_error} | error_estimates(bags["tree"], X, y, X_test))

parts = pd.DataFrame([diagnostics.bias_variance(np.transpose(P), y_test) for P in answers.values()], list(answers))
show("Squared error over training sets; the bias includes the noise", parts)
estimates = pd.DataFrame(estimates)
gaps = pd.DataFrame({"mean": estimates.mean(), "distance": estimates.sub(estimates["test"], axis=0).abs().mean()})
show("Ten bagged trees' squared error, its estimates, and their mean distance from it", gaps)

figure, (left, middle, right) = panels(3)
draw_vote(left, shares, points, above, "51 bagged pocket perceptrons")
parts[["bias", "variance"]].plot.bar(
    ax=middle, stacked=True, rot=0, ylabel="squared error", title="Bagging helps the unstable"
)
for name in ("out of bag", "stacked"):
    right.plot(estimates["test"], estimates[name], ".", label=name)
right.axline((gaps["mean"]["test"],) * 2, slope=1, color="grey", label="exact")
right.set(title="Estimates of bagged trees' error", xlabel="test error", ylabel="estimate")
right.legend()
save(figure, "bagging")
