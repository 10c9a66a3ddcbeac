"""Forecast many series: python recipes/forecast.py FOLDER METRIC

The time column, its step, the series and the horizon are inferred from how test differs from train.
"""

import sys

import stacker
from stacker import blends, features, models

comp = stacker.Competition.from_dir(sys.argv[1], metric=sys.argv[2])

comp.train(models.SeasonalNaive(), name="naive")
comp.train(models.LastYear(), name="last_year")
comp.train(models.Multiplicative(trend=0), name="level")
comp.train(models.Multiplicative(trend=1), name="trend")
comp.train(models.Ratio(models.LightGBM(learning_rate=0.1), n=100_000), [features.Calendar()], name="lgb_ratio")
stack = comp.blend(blends.Linear("simplex"), name="stack")

print(comp.leaderboard()[["name", "score", "std"]])
comp.submit("submission.csv", stack)
