"""A candidate's scores on small blocks of rows. Their spread tells how much of a gap between two scores is luck."""

import warnings
from contextlib import suppress
from dataclasses import replace

import numpy as np

from stacker.core import Splits, Table, Target
from stacker.folds import inner_ids
from stacker.metrics import Metric
from stacker.metrics.decisions import Decision

# Stored scores are paired block by block, so these numbers are part of the workspace's format.
_BLOCKS, _MIN_ROWS = 30, 10
# The periods of one time fold share their luck, so folds stay whole unless there are too few.
_TIME_BLOCKS = 3


def split_blocks(train: Table, splits: Splits) -> list[np.ndarray]:
    """Cut each fold's validation rows into blocks. Groups and equal times stay together."""
    per_fold = -(-(_TIME_BLOCKS if splits.ordered else _BLOCKS) // len(splits.blend_pairs))
    bare, blocks = replace(Table.of_numbers(np.empty((len(train), 0))), groups=train.groups, times=train.times), []
    for _, valid in splits.blend_pairs:
        ids = inner_ids(bare.take(valid), int(np.clip(len(valid) // _MIN_ROWS, 1, per_fold)), seed=0)
        blocks += [valid[ids == block] for block in np.unique(ids)]
    return blocks


def score_blocks(
    metric: Metric, target: Target, oof: np.ndarray, blocks: list[np.ndarray], decision: Decision | None
) -> list[float | None]:
    """The metric on each block; `None` where it is undefined."""
    scores = [np.nan] * len(blocks)
    with warnings.catch_warnings(action="ignore"):
        for i, rows in enumerate(blocks):
            with suppress(Exception):  # A user's metric that served every fold may still fail on so few rows.
                scores[i] = metric.score(target.take(rows), oof[rows], decision)
    return [score if np.isfinite(score) else None for score in scores]
