"""One small model of each kind."""

from importlib.util import find_spec

from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC, LinearSVR

from stacker import models


def pipeline(last):
    columns = make_column_transformer((SimpleImputer(), ["a", "b"]), (OneHotEncoder(handle_unknown="ignore"), ["city"]))
    return make_pipeline(columns, last)


# Parameters are fixed, the stopping round among them. Pairs are (for classes, for numbers).
ZOO = {
    "lightgbm": models.LightGBM(n_estimators=30, learning_rate=0.2, min_child_samples=5),
    "xgboost": models.XGBoost(n_estimators=20, learning_rate=0.2, max_depth=3),
    "catboost": models.CatBoost(n_estimators=30, learning_rate=0.2, depth=3),
    "random_forest": models.RandomForest(n_estimators=10),
    "extra_trees": models.ExtraTrees(n_estimators=10),
    "linear": models.Linear(alpha=1.0),
    "knn": models.KNN(n_neighbors=10),
    "kernel": models.Kernel(steps=5, cell=150),
    "network": models.Network(width=16, depth=1, epochs=6, learning_rate=0.02, early_stopping=False),
    "no_weights": (KNeighborsClassifier(15), KNeighborsRegressor(10)),
    "no_probabilities": (LinearSVC(), LinearSVR(max_iter=10_000)),
    "pipeline": (pipeline(LogisticRegression()), pipeline(Ridge())),
}
NEEDS = {"catboost": "catboost", "network": "torch"}


def installed():
    return [name for name in ZOO if name not in NEEDS or find_spec(NEEDS[name])]


def model_for(name, task):
    return ZOO[name][task.is_regression] if isinstance(ZOO[name], tuple) else ZOO[name]
