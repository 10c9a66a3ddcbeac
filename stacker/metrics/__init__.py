"""Scores, and the decision rules that turn predictions into what is submitted."""

from stacker.metrics.built_in import NAMES, get
from stacker.metrics.functions import custom
from stacker.metrics.metric import Metric, cross_score

__all__ = ["NAMES", "Metric", "cross_score", "custom", "get"]
