import stacker.models.learner

from .catboost import CatBoost as CatBoost
from .estimator import Estimator as Estimator
from .estimator import as_model as as_model
from .forecasters import LastYear as LastYear
from .forecasters import Multiplicative as Multiplicative
from .forecasters import SeasonalNaive as SeasonalNaive
from .forests import ExtraTrees as ExtraTrees
from .forests import RandomForest as RandomForest
from .function import Function as Function
from .kernel.kernel_ridge import Kernel as Kernel
from .knn import KNN as KNN
from .lightgbm import LightGBM as LightGBM
from .linear import Linear as Linear
from .network import Network as Network
from .ngrams import Ngrams as Ngrams
from .wrappers.averaging import Bagged as Bagged
from .wrappers.averaging import Seeds as Seeds
from .wrappers.extra_rows import ExtraRows as ExtraRows
from .wrappers.extra_rows import WithoutOutliers as WithoutOutliers
from .wrappers.margins import FromMargins as FromMargins
from .wrappers.original_stats import OriginalStats as OriginalStats
from .wrappers.pseudo_labels import PseudoLabels as PseudoLabels
from .wrappers.ratio import Ratio as Ratio
from .wrappers.sampling import Sample as Sample
from .wrappers.transform_target import TransformTarget as TransformTarget
from .xgboost import XGBoost as XGBoost

def learners() -> dict[str, type[stacker.models.learner.Learner]]: ...
