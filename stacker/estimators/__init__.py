"""The engine behind scikit-learn's interface."""

from stacker.estimators.stackers import StackerClassifier, StackerRegressor

__all__ = ["StackerClassifier", "StackerRegressor"]
