"""Which of a workspace's stores a competition is: one for each combination of rows, folds and metric."""

import warnings
from typing import Any

import numpy as np

from stacker.core import Target, log
from stacker.metrics import Metric
from stacker.store import Store, Workspace, keys

_MAX_PROBE_ROWS = 20_000


def open_store(workspace: Workspace, about: dict[str, Any], metric: Metric, target: Target) -> Store:
    """The store for this metric and for the digests "data" and "folds" in `about`, made if need be.

    A user's metric is known by its code and by how it scores fixed predictions, which shows a change in whatever
    it reads and in the parts that cannot be fingerprinted.
    """
    code = keys.competition_key(about["data"], about["folds"], metric)
    if metric.function is None:
        return workspace.store(code.digest, about)
    if code.obstacles:
        log.warning(
            "The metric %r cannot be fingerprinted: %s. It counts as unchanged while it gives the same scores.",
            metric.name,
            "; ".join(code.obstacles[:3]),
        )
    known, probe = {store.key: store.about for store in workspace.stores()}, _probe(metric, target)
    key, before = code.digest, known.get(code.digest, {}).get("probe")
    if before and probe and before != probe:
        key = keys.changed_metric_key(key, probe)
    same = ("data", "folds", "metric")
    if key not in known and any(all(other.get(word) == about[word] for word in same) for other in known.values()):
        log.warning(
            "The metric %r, or something that it reads, has changed, so this is another competition. "
            "The earlier candidates are kept, but are not ranked with these.",
            metric.name,
        )
    return workspace.store(key, about | ({"probe": probe} if probe else {}))


def _probe(metric: Metric, target: Target) -> list[str] | None:
    """The scores of a poor and of a good prediction; `None` if the metric refuses them or is random."""
    target = target.take(np.arange(0, len(target), 1 + len(target) // _MAX_PROBE_ROWS))
    truth = target.matrix
    # A fixed shuffle, since random generators may change with NumPy's version.
    others = truth[np.argsort(np.arange(len(truth)) * 2654435761 % 2**32)]
    blurred = 0.8 * others + 0.2 * truth.mean(axis=0)
    shares = (np.arange(len(truth)) * 0.6180339887 % 1)[:, None]
    predictions = [share * truth + (1 - share) * blurred for share in (0.5 * shares, 0.99 * shares)]
    try:
        with warnings.catch_warnings(action="ignore"):
            scores = [f"{metric.score(target, each):.8g}" for each in predictions * 2]
    except Exception:
        return None
    return scores[:2] if scores[:2] == scores[2:] else None
