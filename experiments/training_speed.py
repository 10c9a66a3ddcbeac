"""Training through stacker against a bare parallel loop over the same fits, and two cores against one.

    python experiments/training_speed.py [bare] [stacker] [scaling]

Each runs in a new process and is timed from its start to its exit, imports and MLflow included.
"""

import subprocess
import sys
import tempfile
import time

ROWS, COLUMNS, FOLDS = 40_000, 20, 5
BOOSTERS = [{"n_estimators": 150, "num_leaves": leaves, "learning_rate": 0.1} for leaves in (15, 31, 63)]
FORESTS = [{"n_estimators": 40, "min_samples_leaf": leaf, "max_features": 0.3} for leaf in (3, 10)]


def data():
    import numpy as np
    import pandas as pd

    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(ROWS * 5 // 4, COLUMNS))).add_prefix("x")
    y = frame.x0 * frame.x1 + np.sin(frame.x2) + rng.normal(size=len(frame))
    return frame[:ROWS].assign(y=y), frame[ROWS:]


def competition(workspace: str, jobs: int):
    from stacker import Competition, Folds

    return Competition(*data(), target="y", metric="rmse", folds=Folds(FOLDS), workspace=workspace, jobs=jobs)


def learners() -> dict[str, list]:
    from sklearn.ensemble import ExtraTreesRegressor

    from stacker import models

    forests = [ExtraTreesRegressor(**params, n_jobs=-1) for params in FORESTS]
    return {"LightGBM": [models.LightGBM(**params) for params in BOOSTERS], "ExtraTreesRegressor": forests}


def through_stacker() -> None:
    with tempfile.TemporaryDirectory() as workspace:
        comp = competition(workspace, 2)
        for family in learners().values():
            for model in family:
                comp.train(model)
        comp.opened.tracker.close()


def scaling() -> None:
    """The fastest of three runs each, taken in turn, once the workers and MLflow have started."""
    from stacker.models import as_model

    seconds = {family: [] for family in learners()}
    for jobs in (1, 2) * 3:
        with tempfile.TemporaryDirectory() as workspace:
            comp = competition(workspace, jobs)
            for model, *_ in learners().values():
                comp.train(as_model(model).with_params(n_estimators=1))
            comp.opened.tracker.close()
            for family, group in learners().items():
                began = time.monotonic()
                for model in group:
                    comp.train(model)
                seconds[family].append(time.monotonic() - began)
            comp.opened.tracker.close()
    for family, times in seconds.items():
        one, two = min(times[::2]), min(times[1::2])
        print(f"{family}: {one:.1f} s on one core, {two:.1f} s on two, {one / two:.2f}x")


def fit_bare(model, x, y, test, train, valid):
    model.fit(x[train], y[train])
    return model.predict(x[valid]), model.predict(test)


def bare() -> None:
    """All folds of all models in one queue. It scores, stores and logs nothing."""
    from joblib import Parallel, delayed
    from lightgbm import LGBMRegressor
    from sklearn.ensemble import ExtraTreesRegressor
    from sklearn.model_selection import KFold

    train, test = data()
    y, x = train.pop("y").to_numpy(), train.to_numpy()
    same = {"colsample_bytree": 0.6, "subsample": 0.8, "subsample_freq": 1, "reg_lambda": 1.0, "force_col_wise": True}
    estimators = [LGBMRegressor(**same, **params, n_jobs=1, verbosity=-1) for params in BOOSTERS]
    estimators += [ExtraTreesRegressor(**params) for params in FORESTS]
    pairs = list(KFold(FOLDS, shuffle=True, random_state=42).split(x))
    Parallel(2)(delayed(fit_bare)(model, x, y, test.to_numpy(), *pair) for model in estimators for pair in pairs)


WAYS = {"bare": bare, "stacker": through_stacker, "scaling": scaling}

if __name__ == "__main__":
    if sys.argv[1:2] == ["--inside"]:
        WAYS[sys.argv[2]]()
    else:
        for way in sys.argv[1:] or WAYS:
            began = time.monotonic()
            subprocess.run([sys.executable, __file__, "--inside", way], check=True)
            print(f"{way}: {time.monotonic() - began:.1f} s", flush=True)
