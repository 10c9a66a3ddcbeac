"""One small model of each kind."""

import re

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


def exported():
    """Every exported learner. One that `ZOO` lacks has its defaults."""
    found = {re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower(): kind for name, kind in models.learners().items()}
    return {name: kind() for name, kind in found.items() if kind not in map(type, ZOO.values())} | ZOO


def installed():
    libraries = {name: getattr(model, "libraries", ()) for name, model in exported().items()}
    return [name for name in libraries if all(library.is_installed for library in libraries[name])]


def model_for(name, task):
    return model[task.is_regression] if isinstance(model := exported()[name], tuple) else model
