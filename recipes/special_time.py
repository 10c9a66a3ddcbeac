"""A regression whose test rows come after the training rows: python recipes/special_time.py FOLDER

The time column is inferred from how test differs from train. Each fold, encoder and blend is fitted on earlier rows
only, and each model is refitted on all rows for the test set.
"""

import argparse

import stacker
from stacker import blends, models

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", help="holds train, test and a sample submission")
parser.add_argument("--time", help="the column of dates or numbers; inferred by default")
parser.add_argument("--metric", default="rmse")
parser.add_argument("--out", default="submission.csv")
parser.add_argument("--workspace", default="experiments")
args = parser.parse_args()

folds = stacker.Folds(4, time=args.time) if args.time else None
comp = stacker.Competition.from_dir(args.folder, metric=args.metric, folds=folds, workspace=args.workspace)

comp.train(models.LightGBM(), name="lgb")
comp.train(models.XGBoost(), name="xgb")
comp.train(models.ExtraTrees(), name="extra_trees")
# Trees cannot continue a trend. A linear model can, and the booster learns its residuals.
comp.train(models.FromMargins(models.LightGBM(), models.Linear(knots=0)), name="lgb_on_trend")
stack = comp.blend(blends.Linear("simplex"), name="stack")

print(comp.leaderboard()[["name", "score", "std", "recommended"]])
comp.submit(args.out, stack)
