"""Several numbers to predict for each row: python recipes/special_multitarget.py FOLDER

The sample submission names the targets. The blend has its own weights for each.
"""

import argparse

import stacker
from stacker import blends, models

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", help="holds train, test and a sample submission")
parser.add_argument("--metric", default="rmse")
parser.add_argument("--out", default="submission.csv")
parser.add_argument("--workspace", default="experiments")
args = parser.parse_args()

comp = stacker.Competition.from_dir(args.folder, metric=args.metric, workspace=args.workspace)

comp.train(models.LightGBM(min_child_samples=5, learning_rate=0.1), name="lgb")
comp.train(models.XGBoost(max_depth=4, learning_rate=0.1), name="xgb")
comp.train(models.Kernel(), name="kernel")
stack = comp.blend(blends.Linear(), name="stack")
print(stack.weights.round(2))

print(comp.leaderboard()[["name", "score", "std", "recommended"]])
comp.submit(args.out, stack)
