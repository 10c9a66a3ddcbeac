"""Helpers of the experiments: the `--repeats` option, members' predictions, printing and plotting."""

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.model_selection import cross_val_predict

# Points that fill the square from -1 to 1, to draw classifiers' regions on.
SIDE = np.linspace(-1, 1, 150)
GRID = np.stack(np.meshgrid(SIDE, SIDE), axis=-1).reshape(-1, 2)


def seeds(default: int, description: str | None) -> range:
    """A seed for each data set that `--repeats` asks for."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--repeats", type=int, default=default, help="how many data sets to average over")
    if (count := parser.parse_args().repeats) < 2:
        parser.error("--repeats must be 2 or more.")
    return range(count)


def predictions(fitted: Iterable[Any], X: np.ndarray) -> np.ndarray:
    """Fitted models' predictions, `(n_rows, n_members)`, as blends take them."""
    return np.column_stack([model.predict(X) for model in fitted])


def out_of_fold(learners: Iterable[Any], X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Out-of-fold predictions, `(n_rows, n_members)`."""
    return np.column_stack([cross_val_predict(learner, X, y) for learner in learners])


def show(title: str, figures: pd.DataFrame | pd.Series) -> None:
    print(f"\n{title}\n{figures.to_string(float_format='{:.4f}'.format)}")


def panels(count: int) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(4.8 * count, 4.2), layout="constrained")
    return figure, figure.subplots(1, count)


def draw_vote(axes: Axes, shares: np.ndarray, X: np.ndarray, y: np.ndarray, title: str) -> None:
    """Shade `GRID` by the second class's share of the vote, and draw the boundary and the training rows."""
    square = shares.reshape(len(SIDE), -1)
    axes.imshow(square, cmap="coolwarm", vmin=0, vmax=1, alpha=0.4, origin="lower", extent=(-1, 1, -1, 1))
    axes.contour(SIDE, SIDE, square, [0.5], colors="black")
    axes.scatter(*X.T, c=y, cmap="coolwarm", s=12)
    axes.set(title=title, xticks=[], yticks=[])


def save(figure: Figure, name: str) -> None:
    path = Path("experiments", f"{name}.png")
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=110)
    print(f"\nSaved {path}.")
