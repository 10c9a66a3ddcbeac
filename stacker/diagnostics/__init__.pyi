from .contribution import contributions as contributions
from .decompositions import Ambiguity as Ambiguity
from .decompositions import BiasVariance as BiasVariance
from .decompositions import ErrorCovariance as ErrorCovariance
from .decompositions import ambiguity as ambiguity
from .decompositions import bias_variance as bias_variance
from .decompositions import error_covariance as error_covariance
