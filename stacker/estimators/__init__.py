"""The engine behind scikit-learn's interface."""

from stacker.estimators.predictors import StackerClassifier, StackerRegressor

__all__ = ["StackerClassifier", "StackerRegressor"]
