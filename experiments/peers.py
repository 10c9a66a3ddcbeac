"""Make one submission with another tool: `peers.py TOOL FOLDER TASK_JSON SECONDS OUT`.

`benchmark.py` runs this in the peers' own environment (`make peers`), which has no Ray.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

CORES = len(os.sched_getaffinity(0))


def autogluon(features, y, test, metric, seconds):
    from autogluon.tabular import TabularPredictor

    name, kind = {"auc": ("roc_auc", "binary"), "logloss": ("log_loss", "multiclass")}.get(
        metric, ("root_mean_squared_error", "regression")
    )
    with tempfile.TemporaryDirectory() as folder:
        predictor = TabularPredictor(y.name, problem_type=kind, eval_metric=name, path=folder, verbosity=1)
        predictor.fit(
            features.join(y),
            presets="best_quality",
            time_limit=seconds,
            num_cpus=CORES,
            ag_args_ensemble={"fold_fitting_strategy": "sequential_local"},
            ds_args={"memory_safe_fits": False, "enable_ray_logging": False},
        )
        if kind == "regression":
            return predictor.predict(test).to_numpy()
        return predictor.predict_proba(test)[sorted(y.unique())].to_numpy()


def flaml(features, y, test, metric, seconds):
    from flaml import AutoML

    name = {"auc": "roc_auc", "logloss": "log_loss"}.get(metric, "rmse")
    task = "regression" if name == "rmse" else "classification"
    model = AutoML()
    model.fit(features, y, task=task, metric=name, time_budget=seconds, n_jobs=CORES, verbose=0)
    return model.predict(test) if task == "regression" else model.predict_proba(test)


def lightgbm(features, y, test, metric, seconds):
    from lightgbm import LGBMClassifier, LGBMRegressor

    both = pd.concat([features, test], ignore_index=True)
    both = both.astype(dict.fromkeys(both.select_dtypes(exclude=["number", "bool"]), "category"))
    both.columns = [f"column_{i}" for i in range(both.shape[1])]
    features, test = both[: len(y)], both[len(y) :]
    if metric in ("auc", "logloss"):
        return LGBMClassifier(verbose=-1).fit(features, y).predict_proba(test)
    return LGBMRegressor(verbose=-1).fit(features, y).predict(test)


def main(tool, folder, task, seconds, out):
    task = json.loads(task)
    train, test = (pd.read_csv(next(Path(folder).glob(f"{part}.csv*")), index_col="id") for part in ("train", "test"))
    fit = {"autogluon": autogluon, "flaml": flaml, "lightgbm": lightgbm}[tool]
    metric, columns = task["metric"], {}
    for target in np.atleast_1d(task["target"]).tolist():
        y = np.log1p(train[target]) if metric == "rmsle" else train[target]
        guess = fit(train[test.columns], y, test, metric, float(seconds))
        if metric == "logloss":
            columns = dict(zip(sorted(y.unique()), guess.T, strict=True))
        elif metric == "auc":
            columns[target] = guess[:, 1]
        elif metric == "qwk":
            columns[target] = guess.round().clip(y.min(), y.max()).astype(int)
        else:
            columns[target] = np.expm1(guess) if metric == "rmsle" else guess
    pd.DataFrame(columns, index=test.index).to_csv(out)


if __name__ == "__main__":
    main(*sys.argv[1:])
