"""Why blends are fitted on out-of-fold predictions, and kept simple.

Judged on the rows it was trained on, a full-grown tree is perfect, so it is chosen and takes all the weight.
Out-of-fold predictions show its real worth. A blend that is too flexible can still overfit those.
"""

import numpy as np
import pandas as pd
from common import out_of_fold, panels, predictions, save, seeds, show
from sklearn.datasets import make_friedman1
from sklearn.linear_model import LinearRegression
from sklearn.metrics import root_mean_squared_error as rmse
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

from stacker import blends

learners = {"tree": DecisionTreeRegressor(random_state=0), "linear": LinearRegression(), "k-NN": KNeighborsRegressor(7)}
combiners = {
    "best": blends.Best(),
    "linear": blends.Linear(),
    "any: a full tree": blends.AnyBlend(DecisionTreeRegressor()),
}

rows, weights = [], []
for seed in seeds(30, __doc__):
    X, y = make_friedman1(2300, noise=1, random_state=seed)
    (X, X_test), (y, y_test) = np.split(X, [300]), np.split(y, [300])
    fitted = [learner.fit(X, y) for learner in learners.values()]
    sources = {"in-sample": predictions(fitted, X), "out-of-fold": out_of_fold(learners.values(), X, y)}
    for source, P in sources.items():
        for name, combiner in combiners.items():
            result = combiner.cross_validate(P, y)
            errors = (
                rmse(y, result.fitted.predict(P)),
                result.score,
                rmse(y_test, result.fitted.predict(predictions(fitted, X_test))),
            )
            rows.append((source, name, *errors))
            if name == "linear":
                weights.append((source, *result.fitted.weights["weight"]))

errors = pd.DataFrame(rows, columns=["fitted on", "blend", "apparent", "cross-fitted", "test"])
errors = errors.groupby(["fitted on", "blend"], sort=False).mean()
weights = pd.DataFrame(weights, columns=["fitted on", *learners]).groupby("fitted on", sort=False).mean()
show("RMSE", errors)
show("The linear blend's weights", weights)

figure, axes = panels(2)
for panel, source in zip(axes, weights.index, strict=True):
    errors.loc[source].plot.bar(ax=panel, rot=0, width=0.85, ylabel="RMSE", ylim=(0, 1.3 * errors.max(axis=None)))
    panel.set(title=f"Blends of {source} predictions", xlabel="")
    for bars in panel.containers:
        panel.bar_label(bars, fmt="%.1f")
    panel.legend(ncols=3, fontsize="small", loc="upper center")
save(figure, "overfitting")
