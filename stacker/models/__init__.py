"""One small adapter for each learner, and the techniques that wrap them."""

from stacker.models.catboost import CatBoost
from stacker.models.estimator import Estimator, as_model
from stacker.models.forests import ExtraTrees, RandomForest
from stacker.models.function import Function
from stacker.models.kernel import Kernel
from stacker.models.knn import KNN
from stacker.models.learner import Learner
from stacker.models.lightgbm import LightGBM
from stacker.models.linear import Linear
from stacker.models.network import Network
from stacker.models.wrappers.averaging import Bagged, Seeds
from stacker.models.wrappers.extra_rows import ExtraRows, WithoutOutliers
from stacker.models.wrappers.margins import FromMargins
from stacker.models.wrappers.pseudo_labels import PseudoLabels
from stacker.models.wrappers.sampling import Sample
from stacker.models.xgboost import XGBoost

__all__ = [
    "KNN",
    "Bagged",
    "CatBoost",
    "Estimator",
    "ExtraRows",
    "ExtraTrees",
    "FromMargins",
    "Function",
    "Kernel",
    "LightGBM",
    "Linear",
    "Network",
    "PseudoLabels",
    "RandomForest",
    "Sample",
    "Seeds",
    "WithoutOutliers",
    "XGBoost",
    "as_model",
]


def learners() -> dict[str, type[Learner]]:
    """The exported learners by name, for the command, the cache keys and the tests. Each declares its libraries."""
    exported = {name: globals()[name] for name in __all__}
    return {name: kind for name, kind in exported.items() if Learner in getattr(kind, "__mro__", ()) and kind.libraries}
