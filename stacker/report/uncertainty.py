"""How sure a score is, and how sure the gap between two scores."""

import warnings
from typing import NamedTuple

import numpy as np

from stacker.engine.competition_data import CompetitionData
from stacker.store import Record, Store

_DRAWS = 50
# Resampling is affordable up to this many predictions over all candidates: a few seconds' work.
_MAX_PREDICTIONS = 1_500_000


class StandardErrors(NamedTuple):
    """Standard errors, NaN if unknown: of the reference's score, and of each candidate's gap to it."""

    own: float
    gaps: dict[str, float]
    method: str


def standard_errors(data: CompetitionData, store: Store, records: dict[str, Record], reference: str) -> StandardErrors:
    """Candidates are scored on the same resamples or folds, so the luck that they share cancels in their gaps."""
    size = len(records) * len(data.splits.scored) * data.target.task.n_outputs
    by_folds = len(data.splits.blend_pairs) > 1 and (size > _MAX_PREDICTIONS or data.splits.ordered)
    if by_folds or data.metric.function is not None:
        scores = np.array([record.fold_scores for record in records.values()], dtype=float)
        divisor, method = np.sqrt(np.isfinite(scores).sum(axis=1).clip(1)), "the fold scores"
    else:
        scores, divisor = _resampled(data, store, records), np.ones(len(records))
        method = f"{_DRAWS} bootstrap resamples of the {'rows' if data.train.groups is None else 'groups'}"
    position = list(records).index(reference)
    with warnings.catch_warnings(action="ignore"):
        own = np.nanstd(scores[position], ddof=1) / divisor[position]
        gaps = np.nanstd(scores - scores[position], axis=1, ddof=1) / divisor
    return StandardErrors(float(own), dict(zip(records, gaps.tolist(), strict=True)), method)


def _resampled(data: CompetitionData, store: Store, records: dict[str, Record]) -> np.ndarray:
    """`(n_candidates, n_draws)` scores. Rows of one group are drawn together."""
    rows, metric, rng = data.splits.scored, data.metric, np.random.default_rng(0)
    units = np.unique(rows if data.train.groups is None else data.train.groups[rows], return_inverse=True)[1]
    count, task = units.max() + 1, data.target.task
    answers = [metric.decide(task, store.predictions(r.key, "oof")[rows], r.decision) for r in records.values()]
    scores = np.empty((len(records), _DRAWS))
    for draw in range(_DRAWS):
        drawn = np.repeat(np.arange(len(rows)), np.bincount(rng.integers(count, size=count), minlength=count)[units])
        target = data.target.take(rows[drawn])
        scores[:, draw] = [metric.score_answers(target, said[drawn]) for said in answers]
    return scores
