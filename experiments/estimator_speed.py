"""Time `StackerClassifier.fit` against scikit-learn's `StackingClassifier`, with the same members and folds.

    python experiments/estimator_speed.py [--rows 200 1000 20000] [--repeats 2]

The first, cold fits start each side's worker processes. Each later time is the minimum of the repeats, taken in
turn; scikit-learn's is that of its better `n_jobs`.
"""

import argparse
import time

import pandas as pd
from loky import cpu_count
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.ensemble import (
    ExtraTreesClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    StackingClassifier,
)
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from stacker import StackerClassifier, blends

MEMBERS = [
    ("forest", RandomForestClassifier(50, random_state=0)),
    ("extra", ExtraTreesClassifier(50, random_state=0)),
    ("boosting", HistGradientBoostingClassifier(early_stopping=False, random_state=0)),
    ("linear", make_pipeline(StandardScaler(), LogisticRegression())),
    ("knn", make_pipeline(StandardScaler(), KNeighborsClassifier(15))),
]
FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)


def seconds(call, *arguments) -> float:
    began = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - began


def compare(n_rows: int, repeats: int) -> pd.DataFrame:
    X, y = make_classification(n_rows + 5000, 20, n_informative=10, flip_y=0.05, random_state=0)
    train, test = (X[:n_rows], y[:n_rows]), (X[n_rows:], y[n_rows:])
    rivals = {f"scikit-learn, n_jobs={n}": StackingClassifier(MEMBERS, cv=FOLDS, n_jobs=n) for n in (1, cpu_count())}
    rivals["stacker"] = StackerClassifier(MEMBERS, cv=FOLDS)
    rows = []
    for _ in range(repeats):
        for name, rival in rivals.items():
            row = {"name": name, "fit": seconds((model := clone(rival)).fit, *train)}
            began = time.perf_counter()
            proba = model.predict_proba(test[0])[:, 1]
            row |= {"predict": time.perf_counter() - began, "test auc": roc_auc_score(test[1], proba)}
            if name == "stacker":
                row["new blend"] = seconds(model.set_params(blend=blends.Greedy()).fit, *train)
            rows.append(row)
    return pd.DataFrame(rows).groupby("name").min()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[200, 1000, 20_000])
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    print(f"Cold, 200 rows\n{compare(200, 1).round(4)}")
    for n_rows in options.rows:
        table = compare(n_rows, options.repeats)
        speed = table["fit"].drop("stacker").min() / table["fit"]["stacker"]
        print(f"\n{n_rows:,} rows: stacker fits {speed:.2f}x as fast\n{table.round(4)}", flush=True)
