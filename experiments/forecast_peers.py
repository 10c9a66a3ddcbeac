"""Compare stacker's forecast with Nixtla's libraries, each set-up of which gets twice stacker's time.

    python -m venv PEERS && PEERS/bin/pip install mlforecast statsforecast lightgbm
    python experiments/forecast_peers.py DATA ANSWERS METRIC --time date --series store item --peers PEERS

DATA holds train.csv and test.csv, and ANSWERS has test's id and target. The peers are told the time and series columns,
which stacker infers. Every set-up is listed, so the best peer is chosen with hindsight. Daily and weekly data only.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

CORES = len(os.sched_getaffinity(0))
PEERS = [f"mlforecast:{name}" for name in ("plain", "scaled", "log", "yearly_differences")]
PEERS += [
    f"statsforecast:{name}" for name in ("SeasonalNaive", "SeasonalWindowAverage", "MSTL", "AutoETS", "AutoTheta")
]
ERRORS = {
    "mae": lambda guess, y: np.abs(guess - y).mean(),
    "rmse": lambda guess, y: np.sqrt(np.square(guess - y).mean()),
    "smape": lambda guess, y: np.nan_to_num(2 * np.abs(guess - y) / (np.abs(guess) + np.abs(y))).mean(),
}


def long_table(rows: pd.DataFrame, options: argparse.Namespace) -> pd.DataFrame:
    first, *others = (rows[name].astype(str) for name in options.series)
    names = first.str.cat(others, sep="|") if others else first
    return pd.DataFrame({"unique_id": names, "ds": pd.to_datetime(rows[options.time])})


def regular(history: pd.DataFrame, step: pd.Timedelta) -> pd.DataFrame:
    """Every series on every step, as both libraries need. A step without a row had no sales."""
    wide = history.pivot_table("y", "ds", "unique_id")
    wide = wide.reindex(pd.date_range(wide.index[0], wide.index[-1], freq=step, name="ds")).fillna(0)
    return wide.melt(ignore_index=False, value_name="y").reset_index()


def by_mlforecast(name: str, history: pd.DataFrame, step: pd.Timedelta, horizon: int, metric: str) -> pd.DataFrame:
    from lightgbm import LGBMRegressor
    from mlforecast import MLForecast
    from mlforecast import target_transforms as transforms
    from mlforecast.lag_transforms import RollingMean, SeasonalRollingMean

    year, is_daily = 364 // step.days, step.days == 1
    lags = [1, 7, 14, 28, year] if is_daily else [1, 2, 4, year - 1, year, year + 1]
    rolling = {1: [RollingMean(window, min_samples=1) for window in ((7, 28, 91) if is_daily else (4, 13))]}
    rolling |= {7: [SeasonalRollingMean(7, 8, min_samples=1)]} if is_daily else {}
    target = {
        "scaled": [transforms.LocalStandardScaler()],
        "log": [transforms.GlobalSklearnTransformer(_signed_log())],
        "yearly_differences": [transforms.Differences([year])],
    }.get(name)
    loss = "l2" if metric == "rmse" else "l1"
    booster = LGBMRegressor(objective=loss, n_estimators=400, num_leaves=63, n_jobs=CORES, verbose=-1)
    dates = ["dayofweek", "dayofyear", "month", "day"]
    model = MLForecast({"guess": booster}, f"{step.days}D", lags, rolling, dates, CORES, target)
    keys = history["unique_id"].str.split("|", expand=True).astype("category").add_prefix("key")
    known = history.join(keys).assign(y=history["y"] + 1e-6 * np.sin(np.arange(len(history))))  # No scale may be 0.
    return model.fit(known, static_features=list(keys), dropna=False).predict(horizon)


def _signed_log():
    from sklearn.preprocessing import FunctionTransformer

    return FunctionTransformer(np.arcsinh, np.sinh, check_inverse=False)


def by_statsforecast(name: str, history: pd.DataFrame, step: pd.Timedelta, horizon: int, metric: str) -> pd.DataFrame:
    from statsforecast import StatsForecast, models

    year, n_years = 364 // step.days, (history["ds"].max() - history["ds"].min()).days // 364
    short = 7 if step.days == 1 else year
    model = {
        "SeasonalNaive": lambda: models.SeasonalNaive(year),
        "SeasonalWindowAverage": lambda: models.SeasonalWindowAverage(year, min(n_years, 2)),
        "MSTL": lambda: models.MSTL(sorted({short, year})),
        "AutoETS": lambda: models.AutoETS(short),
        "AutoTheta": lambda: models.AutoTheta(short),
    }[name]()
    forecaster = StatsForecast([model], f"{step.days}D", CORES, fallback_model=models.SeasonalNaive(year))
    return forecaster.forecast(horizon, history).rename(columns={str(model): "guess"})


def forecast(options: argparse.Namespace) -> None:
    """Write one peer's submission. This runs in the peers' environment."""
    train, test = (pd.read_csv(options.data / f"{part}.csv") for part in ("train", "test"))
    key, target = pd.read_csv(options.answers, nrows=0).columns
    history, wanted = long_table(train, options).assign(y=train[target]), long_table(test, options)
    step = history["ds"].drop_duplicates().sort_values().diff().min()
    horizon = (wanted["ds"].max() - history["ds"].max()) // step
    library, _, name = options.run.partition(":")
    method = {"mlforecast": by_mlforecast, "statsforecast": by_statsforecast}[library]
    guesses = wanted.merge(method(name, regular(history, step), step, horizon, options.metric), how="left")["guess"]
    test[[key]].assign(**{target: guesses.fillna(0).clip(lower=0)}).to_csv(options.out, index=False)


def measure(run: str, options: argparse.Namespace, folder: Path) -> dict:
    """One set-up's error and seconds, and stacker's printed CV."""
    out, began = folder / f"{run}.csv", time.time()
    if run == "stacker":
        words = [sys.executable, "-m", "stacker", "run", options.data, "--metric", options.metric]
        words += ["--budget", str(options.seconds), "--workspace", folder / "work"]
    else:
        # `timeout` also ends the processes that statsforecast starts.
        words = [
            "timeout",
            str(2 * options.seconds),
            options.peers / "bin" / "python",
            __file__,
            *sys.argv[1:],
            "--run",
            run,
        ]
    done = subprocess.run([*words, "--out", out], capture_output=True, text=True)
    row = {"run": run, "seconds": round(time.time() - began)}
    if done.returncode:
        return row | {"note": "out of time" if done.returncode == 124 else done.stderr.strip().splitlines()[-1]}
    truth = pd.read_csv(options.answers, index_col=0).iloc[:, 0]
    cv = re.search(r"(?m)^\* +\S+ +\w+ +([\d.,]+)", done.stdout + done.stderr)
    error = ERRORS[options.metric](pd.read_csv(out, index_col=0).iloc[:, 0].loc[truth.index], truth)
    return row | {"error": error, "note": f"CV {cv[1]}" if cv else ""}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("answers", type=Path)
    parser.add_argument("metric", choices=ERRORS)
    parser.add_argument("--time", required=True)
    parser.add_argument("--series", nargs="+", required=True)
    parser.add_argument("--peers", type=Path, required=True, help="the peers' virtual environment")
    parser.add_argument("--seconds", type=int, default=60, help="stacker's budget")
    parser.add_argument("--only", nargs="+", default=["stacker", *PEERS], choices=["stacker", *PEERS], metavar="RUN")
    parser.add_argument("--run", help=argparse.SUPPRESS)
    parser.add_argument("--out", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.run:
        forecast(options)
        return
    with tempfile.TemporaryDirectory() as folder:
        print(pd.DataFrame([measure(run, options, Path(folder)) for run in options.only]).to_string(index=False))


if __name__ == "__main__":
    main()
