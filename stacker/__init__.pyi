from . import blends as blends
from . import diagnostics as diagnostics
from . import features as features
from . import metrics as metrics
from . import models as models
from . import testing as testing
from .candidate import Candidate as Candidate
from .competition import Competition as Competition
from .core import StackerError as StackerError
from .estimators import StackerClassifier as StackerClassifier
from .estimators import StackerRegressor as StackerRegressor
from .folds import Folds as Folds

__version__: str
