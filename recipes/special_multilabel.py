"""Several yes-or-no labels for each row: python recipes/special_multilabel.py FOLDER

The sample submission names the labels. These models fit all labels at once, so they cost little more than one.
"""

import argparse

import stacker
from stacker import blends, models

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", help="holds train, test and a sample submission")
parser.add_argument("--metric", default="auc")
parser.add_argument("--out", default="submission.csv")
parser.add_argument("--workspace", default="experiments")
args = parser.parse_args()

comp = stacker.Competition.from_dir(args.folder, metric=args.metric, workspace=args.workspace)

comp.train(models.ExtraTrees(n_estimators=200, max_features=0.2), name="extra_trees")
comp.train(models.Kernel(), name="kernel")
comp.train(models.KNN(), name="knn")
comp.train(models.Linear(), name="linear")
stack = comp.blend(blends.Linear(), name="stack")

print(comp.leaderboard()[["name", "score", "std", "recommended"]])
comp.submit(args.out, stack)
