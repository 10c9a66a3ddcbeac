"""Ordered grades, judged by quadratic weighted kappa: python recipes/special_ordinal.py FOLDER

Models and blend predict a number. The cut points that turn it into a grade are cross-fitted too.
"""

import argparse

import stacker
from stacker import blends, features, models

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", help="holds train, test and a sample submission")
parser.add_argument("--out", default="submission.csv")
parser.add_argument("--workspace", default="experiments")
args = parser.parse_args()

comp = stacker.Competition.from_dir(args.folder, metric="qwk", task="regression", workspace=args.workspace)

comp.train(models.LightGBM(), features.Arithmetic(), name="lgb")
comp.train(models.ExtraTrees(), name="extra_trees")
comp.train(models.Kernel(), name="kernel")
stack = comp.blend(blends.Linear(), name="stack")
print(stack.record.decision)

print(comp.leaderboard()[["name", "score", "std", "recommended"]])
comp.submit(args.out, stack)
