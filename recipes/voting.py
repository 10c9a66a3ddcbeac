"""A vote can be more flexible than its members, or less.

Stumps act as a feature transform: a weighted vote of them draws a circle, which no stump or line can.
Perceptrons that all fit the training rows act as a regulariser: their vote is moderate, and has less test error.
"""

import numpy as np
import pandas as pd
from common import GRID, SIDE, draw_vote, panels, predictions, save, seeds, show
from perceptron import Pocket
from sklearn.linear_model import LogisticRegression

from stacker import blends


def stumps(X: np.ndarray) -> np.ndarray:
    """The votes of 32 stumps: is this coordinate on the centre's side of that threshold?"""
    return (X[:, :, None] / np.linspace(-0.9, 0.9, 16) < 1).reshape(len(X), -1)


def circle(X: np.ndarray) -> np.ndarray:
    return np.hypot(*X.T) < 0.75


def slope(X: np.ndarray) -> np.ndarray:
    return X[:, 1] > 0.5 * X[:, 0]


on_circle, on_slope = [], []
for seed in reversed(seeds(100, __doc__)):  # The plot shows the last, and so is the same for any --repeats.
    rng = np.random.default_rng(seed)
    many, few = rng.uniform(-1, 1, (400, 2)), rng.uniform(-1, 1, (20, 2))

    weighted = blends.Linear().fit(stumps(many), circle(many)).predict(stumps(GRID))
    wrong = (stumps(GRID) != circle(GRID)[:, None]).mean(axis=0)
    on_circle.append(
        {
            "best stump": np.minimum(wrong, 1 - wrong).min(),
            "line": 1 - LogisticRegression().fit(many, circle(many)).score(GRID, circle(GRID)),
            "weighted vote": np.mean((weighted > 0.5) != circle(GRID)),
        }
    )

    perceptrons = [Pocket(2000, random_state=number).fit(few, slope(few)) for number in range(25)]
    votes = predictions(perceptrons, GRID)
    plurality = blends.Vote().fit(predictions(perceptrons, few), slope(few)).predict(votes)
    on_slope.append(
        {
            "average perceptron": np.mean(votes != slope(GRID)[:, None]),
            "vote": np.mean((plurality > 0.5) != slope(GRID)),
        }
    )

circle_errors, slope_errors = pd.DataFrame(on_circle).mean(), pd.DataFrame(on_slope).mean()
show("Test error on a circle, from 400 rows", circle_errors)
show("Test error on a line, from 20 rows", slope_errors)

figure, (left, right) = panels(2)
draw_vote(left, weighted, many, circle(many), "A weighted vote of 32 stumps")
draw_vote(right, plurality, few, slope(few), "25 perceptrons (grey) and their vote")
for bias, across, up in (perceptron.line_ for perceptron in perceptrons):
    right.plot(SIDE, -(bias + across * SIDE) / up, color="grey", linewidth=0.4, scalex=False, scaley=False)
save(figure, "voting")
