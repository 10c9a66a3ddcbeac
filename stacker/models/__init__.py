"""One small adapter for each learner."""

from stacker.models.catboost import CatBoost
from stacker.models.estimator import Estimator, Function, as_model
from stacker.models.forests import ExtraTrees, RandomForest
from stacker.models.kernel import Kernel
from stacker.models.lightgbm import LightGBM
from stacker.models.linear import Linear
from stacker.models.neighbours import KNN
from stacker.models.network import Network
from stacker.models.xgboost import XGBoost

__all__ = [
    "KNN",
    "CatBoost",
    "Estimator",
    "ExtraTrees",
    "Function",
    "Kernel",
    "LightGBM",
    "Linear",
    "Network",
    "RandomForest",
    "XGBoost",
    "as_model",
]
