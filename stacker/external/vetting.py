"""Reasons to keep an import out of automatic blends. Arrays hold the covered training rows, or the test rows."""

import numpy as np

from stacker.core import Target
from stacker.core.table import column_ranks
from stacker.external.repairs import MIN_Z, correlations

# An import is implausible if, mixed with its peers, it leaves less than a share of their squared error and takes more
# than a weight. An honest model takes about 1 at most; one that has seen the answers takes more, since it points
# straight at each row's noise.
_SHARES_AND_WEIGHTS = ((0.75, 0.0), (0.9, 1.1))
_MAX_ROWS = 20_000


def is_noise(oof: np.ndarray, target: Target) -> bool:
    """Whether the predictions are uncorrelated with the target, by rank too, since outliers hide a correlation."""
    rows = np.random.default_rng(0).permutation(len(oof))[:_MAX_ROWS]
    views = (oof, target.matrix), (column_ranks(oof[rows]), column_ranks(target.matrix[rows]))
    return all(correlations(a, b).trace() * np.sqrt(len(a) / a.shape[1]) < 3 for a, b in views)


def is_copy(oof: np.ndarray, other: np.ndarray) -> bool:
    """Whether two sets of predictions are equal, up to rounding in a text file."""
    return bool(np.abs(oof - other).mean() <= 1e-3 * oof.std(axis=0).mean())


def leads_implausibly(oof: np.ndarray, peers: list[np.ndarray], target: Target) -> bool:
    """Whether predictions know more of each row's own target than models that never saw it would."""
    *theirs, ours, truth = ((v - v.mean(axis=0, dtype=np.float64)).ravel() for v in (*peers, oof, target.matrix))
    ours = ours * (ours @ truth) / (ours @ ours)
    (before, _), (after, weights) = (_least_squares(members, truth) for members in (theirs, [*theirs, ours]))
    gain = (before - after).reshape(len(oof), -1).sum(axis=1)
    if gain.mean() <= 3 * gain.std() / np.sqrt(len(gain)):
        return False
    return any(after.sum() < share * before.sum() and weights[-1] > weight for share, weight in _SHARES_AND_WEIGHTS)


def _least_squares(members: list[np.ndarray], truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The squared errors and the weights of the least-squares mix."""
    weights = np.linalg.lstsq(stack := np.column_stack(members), truth)[0]
    return np.square(truth - stack @ weights), weights


def diverges_on_test(oof: np.ndarray, test: np.ndarray, peer_oof: np.ndarray, peer_test: np.ndarray) -> bool:
    """Whether predictions that agree with a peer's on the training rows cease to on the test rows."""
    if len(test) < 20:
        return False
    before, after = (
        correlations(column_ranks(ours[:_MAX_ROWS]), column_ranks(theirs[:_MAX_ROWS])).diagonal()
        for ours, theirs in ((oof, peer_oof), (test, peer_test))
    )
    noise = 1 / np.sqrt(min(len(oof), len(test), _MAX_ROWS))
    return bool(((before > 0.5) & (after < 0.4 * before) & (before - after > MIN_Z * noise)).any())
