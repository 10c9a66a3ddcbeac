"""Reasons to keep an import out of automatic blends. Arrays hold the covered training rows, or the test rows."""

import numpy as np
import pandas as pd

from stacker.core import Target
from stacker.outside.repairs import SURE, correlations

# A lead is implausible if it leaves less than a share of the best peer's squared error, and the truth lies more
# than so many times as far from that peer as the import does. An honest model gives about 1; one that has seen the
# answers gives more, since it points straight at each row's noise.
_SHARES_AND_STEEPNESS = ((0.4, 0.0), (0.75, 1.1), (0.92, 1.4))
_MOST_ROWS = 20_000


def is_chance(oof: np.ndarray, target: Target) -> bool:
    """By rank as well as by value, since a few wild predictions hide any correlation."""
    rows = np.random.default_rng(0).permutation(len(oof))[:_MOST_ROWS]
    views = (oof, target.matrix), (_ranks(oof[rows]), _ranks(target.matrix[rows]))
    return all(correlations(a, b).trace() * np.sqrt(len(a) / a.shape[1]) < 3 for a, b in views)


def is_copy(oof: np.ndarray, other: np.ndarray) -> bool:
    """Up to rounding in a text file."""
    return bool(np.abs(oof - other).mean() <= 1e-3 * oof.std(axis=0).mean())


def leads_implausibly(oof: np.ndarray, peers: list[np.ndarray], target: Target) -> bool:
    """Whether predictions know more of each row's own target than a model that never saw it would."""
    truth = target.matrix - target.matrix.mean(axis=0)
    ours = _regressed(oof, truth)
    theirs = min((_regressed(peer, truth) for peer in peers), key=lambda fitted: np.square(truth - fitted).sum())
    our_error, their_error = (np.square(truth - fitted).sum(axis=1) for fitted in (ours, theirs))
    gain, step = their_error - our_error, ours - theirs
    if gain.mean() <= 3 * gain.std() / np.sqrt(len(gain)):
        return False
    share, steepness = our_error.sum() / their_error.sum(), (step * (truth - theirs)).sum() / np.square(step).sum()
    return any(share < most and steepness > least for most, least in _SHARES_AND_STEEPNESS)


def parts_ways(oof: np.ndarray, test: np.ndarray, peer_oof: np.ndarray, peer_test: np.ndarray) -> bool:
    """Whether predictions that agree with a peer's on the training rows cease to on the test rows."""
    if len(test) < 20:
        return False
    before, after = (
        correlations(_ranks(ours[:_MOST_ROWS]), _ranks(theirs[:_MOST_ROWS])).diagonal()
        for ours, theirs in ((oof, peer_oof), (test, peer_test))
    )
    noise = 1 / np.sqrt(min(len(oof), len(test), _MOST_ROWS))
    return bool(((before > 0.5) & (after < 0.4 * before) & (before - after > SURE * noise)).any())


def _ranks(values: np.ndarray) -> np.ndarray:
    return pd.DataFrame(values).rank().to_numpy()


def _regressed(values: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Centred and stretched to fit the centred truth, so that calibration does not count."""
    values = values - values.mean(axis=0, dtype=np.float64)
    return values * (values * truth).sum() / max(np.square(values).sum(), 1e-300)
