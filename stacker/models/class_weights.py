"""The class weights among a booster's or an estimator's parameters."""

from dataclasses import replace

import numpy as np

from stacker.core import StackerError, Target


def class_weights(given: object, target: Target, name: str = "class_weight") -> np.ndarray:
    """A weight for each class, from "balanced", a list, or a dict by label or by position."""
    labels = [str(label) for label in target.task.classes]
    if labels and isinstance(given, str) and given == "balanced":
        counts = np.bincount(target.codes, minlength=len(labels))
        return len(target) / (np.count_nonzero(counts) * np.maximum(counts, 1))
    if labels and isinstance(given, dict):
        as_text: dict[object, float] = {str(key): weight for key, weight in given.items()}
        for keys, weights in ((target.task.classes, given), (labels, as_text), (range(len(labels)), given)):
            if weights.keys() <= set(keys):
                return np.array([weights.get(key, 1.0) for key in keys], dtype=np.float64)
    if labels and isinstance(given, list | tuple | np.ndarray) and len(given) == len(labels):
        return np.array(given, dtype=np.float64)
    fix = f"Give a dict with keys among {list(target.task.classes[:12])}." if labels else "Remove them."
    unknown = [key for key in given if str(key) not in labels] if isinstance(given, dict) else []
    cause = f"names {unknown[0]!r}, which is no class" if unknown else f"cannot be {given!r} for this target"
    raise StackerError(f"{name} {cause}. {fix}")


def by_class(target: Target, weights: np.ndarray) -> Target:
    """With each row's weight multiplied by its class's."""
    return replace(target, weight=weights[target.codes] * (1.0 if target.weight is None else target.weight))
