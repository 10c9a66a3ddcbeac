"""A regression whose test rows are of new groups: python recipes/special_groups.py FOLDER

The group column is inferred from how test differs from train. No group is on both sides of a fold, of an inner split
or of a bootstrap sample.
"""

import argparse

import stacker
from stacker import blends, models

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", help="holds train, test and a sample submission")
parser.add_argument("--group", help="the column of patients, customers or the like; inferred by default")
parser.add_argument("--metric", default="rmse")
parser.add_argument("--out", default="submission.csv")
parser.add_argument("--workspace", default="experiments")
args = parser.parse_args()

folds = stacker.Folds(5, group=args.group, repeats=2) if args.group else {"repeats": 2}
comp = stacker.Competition.from_dir(args.folder, metric=args.metric, folds=folds, workspace=args.workspace)

# With few groups, only strongly regularised models generalise to new ones.
comp.train(models.Linear(knots=0), name="linear")
comp.train(models.LightGBM(num_leaves=4, extra_trees=True), name="lgb")
comp.train(models.ExtraTrees(min_samples_leaf=50, max_features=0.3), name="extra_trees")
comp.train(models.Bagged(models.Linear(knots=0, alpha=300.0), 10), name="bagged_linear")
stack = comp.blend(blends.Mean(), name="stack")

print(comp.leaderboard()[["name", "score", "std", "recommended"]])
comp.submit(args.out, stack)
