"""The built-in metrics, by name."""

import re
from collections.abc import Callable

from stacker.core import StackerError, suggest
from stacker.core.task import Kind
from stacker.metrics import confusion, measures
from stacker.metrics.confusion import OfLabels
from stacker.metrics.functions import custom
from stacker.metrics.metric import Metric

_CLASSES: tuple[Kind, ...] = ("binary", "multiclass", "multilabel")
_NUMBERS: tuple[Kind, ...] = ("regression",)

_BUILT_IN = {
    metric.name: metric
    for metric in (
        Metric("auc", True, _CLASSES, measures.auc, "probabilities"),
        Metric("gini", True, _CLASSES, measures.gini, "probabilities"),
        Metric("average_precision", True, _CLASSES, measures.average_precision, "probabilities"),
        Metric("logloss", False, _CLASSES, measures.logloss, "probabilities"),
        Metric("brier", False, _CLASSES, measures.brier, "probabilities"),
        Metric("accuracy", True, _CLASSES, OfLabels(confusion.accuracy), "labels"),
        Metric("balanced_accuracy", True, _CLASSES, OfLabels(confusion.balanced_accuracy), "labels"),
        Metric("f1", True, ("binary", "multilabel"), OfLabels(confusion.f1), "labels"),
        Metric("macro_f1", True, _CLASSES, OfLabels(confusion.macro_f1), "labels"),
        Metric("mcc", True, _CLASSES, OfLabels(confusion.mcc), "labels"),
        Metric("qwk", True, ("regression", "binary", "multiclass"), OfLabels(confusion.qwk), "labels"),
        Metric("rmse", False, _NUMBERS, measures.rmse, "values"),
        Metric("rmsle", False, _NUMBERS, measures.rmse, "values", space="log1p"),
        Metric("r2", True, _NUMBERS, measures.r2, "values"),
        Metric("mae", False, _NUMBERS, measures.mae, "values", absolute=True),
        Metric("mape", False, _NUMBERS, measures.mape, "values", absolute=True, relative=True),
        Metric("smape", False, _NUMBERS, measures.smape, "values", absolute=True, relative=True),
    )
}
_ALIASES = {"roc_auc": "auc", "log_loss": "logloss", "f1_macro": "macro_f1"}

NAMES = (*_BUILT_IN, "map@k")


def get(metric: str | Callable[..., float] | Metric) -> Metric:
    """Look up a metric by name, or make one from a function.

    Parameters
    ----------
    metric : str, callable or Metric
        One of `NAMES`, or a function `(y_true, y_pred)` as for `custom`. A `Metric` is returned as it is.

    Returns
    -------
    Metric

    Examples
    --------
    >>> metrics.get("roc_auc").name, metrics.get("rmse").greater_is_better
    ('auc', False)
    """
    if isinstance(metric, Metric):
        return metric
    if callable(metric):
        return custom(metric)
    name = str(metric).strip().lower()
    if top := re.fullmatch(r"map@([1-9]\d*)", name):
        return Metric(name, True, ("binary", "multiclass"), measures.mean_average_precision, "top_k", k=int(top[1]))
    if name.startswith("map@"):
        raise StackerError(f"The metric {metric!r} needs a whole number of labels, as in 'map@3'.")
    if (name := _ALIASES.get(name, name)) not in _BUILT_IN:
        raise StackerError(f"There is no metric {metric!r}. {suggest(name, NAMES, most=len(NAMES))}")
    return _BUILT_IN[name]
