"""Train, tune, blend and submit. Run it twice: the second run trains nothing.

python recipes/demo_data.py experiments/demo_data
python recipes/quick_start.py
"""

from sklearn.neighbors import KNeighborsRegressor

import stacker
from stacker import blends, features, models

comp = stacker.Competition.from_dir("experiments/demo_data", metric="rmse", folds=stacker.Folds(5, seed=42))

comp.train(models.Linear(), name="linear")
comp.train(models.XGBoost(max_depth=2), features=[features.Arithmetic()], name="xgb_ratios")
comp.train(KNeighborsRegressor(20), name="knn")  # any scikit-learn estimator
comp.tune(models.LightGBM(), trials=5, name="lgb")  # finished trials stay as candidates

stack = comp.blend(blends.Linear(), name="stack")
comp.blend(blends.FWLS(meta=["bmi"]), members=["linear", "xgb*", "knn"], name="fwls")

print(comp.leaderboard()[["name", "kind", "score", "std", "recommended"]])
print(stack.weights.round(2))
comp.submit("submission.csv")  # the recommended candidate
