"""Stacking as scikit-learn estimators."""

from stacker.estimators.stackers import StackerClassifier, StackerRegressor

__all__ = ["StackerClassifier", "StackerRegressor"]
