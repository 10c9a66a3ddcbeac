"""Small seeded forecasts for tests. The target is `y`."""

import numpy as np
import pandas as pd

from stacker import Competition
from stacker.parallel.threads import thread_workers
from stacker.store import Workspace


def grid(**levels):
    return pd.MultiIndex.from_product(list(levels.values()), names=list(levels)).to_frame(index=False)


def monthly(noise=0.02):
    """Six years of eight series, with a season and growth of 15% a year."""
    rows = grid(date=pd.date_range("2015-01-01", periods=72, freq="MS"), shop=["a", "b"], item=[1, 2, 3, 4])
    step, size = np.arange(len(rows)) // 8, 10 * rows["item"] * (1 + (rows["shop"] == "b"))
    wobble = np.random.default_rng(0).normal(0, noise, len(rows))
    return rows.assign(y=size * 1.15 ** (step / 12) * np.exp(0.3 * np.sin(step * np.pi / 6) + wobble))


def daily(n_days=140, noise=0.02):
    """Four shops with weekends, promotions that add half, and closed days."""
    rng, rows = np.random.default_rng(0), grid(date=pd.date_range("2020-01-06", periods=n_days), shop=[1, 2, 3, 4])
    rows = rows.assign(promo=rng.integers(2, size=len(rows)), open=(rng.random(len(rows)) > 0.15).astype(int))
    usual = 100 * rows["shop"] * np.where(rows["date"].dt.day_of_week > 4, 1.3, 1) * (1 + rows["promo"] / 2)
    return rows.assign(y=usual * rows["open"] * np.exp(rng.normal(0, noise, len(rows))))


def split(rows, horizon, time="date"):
    """Train, and test with its answers."""
    is_test = rows[time] >= np.unique(rows[time])[-horizon]
    return rows[~is_test], rows[is_test]


def competition(train, test, **keywords):
    defaults = {"target": "y", "metric": "smape", "workspace": Workspace.in_memory(), "jobs": thread_workers(1)}
    settings = defaults | keywords
    return Competition(train, test.drop(columns=settings["target"]), **settings)
