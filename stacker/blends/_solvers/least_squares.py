"""Squared loss from sums. The rows are read once, and the rows x (members x terms) matrix is never built."""

import hashlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import starmap

import numpy as np
from threadpoolctl import threadpool_limits

from stacker.blends._solvers.quadratic import Quadratic
from stacker.blends.blend_data import BlendData, SubfoldIds
from stacker.blends.meta_features import MetaTerms


def centre_and_scale(data: BlendData) -> tuple[float, float]:
    """The centre and spread of a typical member."""
    sample = data.sample[:, 0].astype(np.float64)
    return float(np.median(sample.mean(axis=1))), float(np.median(sample.std(axis=1))) or 1.0


class SquaredLoss:
    """For each subfold, the sums of products of (each member's error, one, the target) x terms.

    Errors are small beside the predictions, so float32 products keep the differences between members. Blocks are
    added up in float64.
    """

    def __init__(self, data: BlendData, terms: MetaTerms, subfolds: SubfoldIds, keep: bool) -> None:
        self._data, self._terms = data, terms
        self.centre, self.scale = centre_and_scale(data)
        if keep and data.sums is not None:
            grams = self._update()
        else:
            grams = [self._gram(data.subfolds[subfold], None) for subfold in subfolds]
        self._errors = dict(zip(subfolds, (gram[:-2, 0, :-2, 0].diagonal() for gram in grams), strict=True))
        self._losses = dict(zip(subfolds, map(_loss, grams), strict=True))

    def unit(self, subfolds: SubfoldIds) -> float:
        best = np.sum([self._errors[subfold] for subfold in subfolds], axis=0).min()
        return max(best / sum(len(self._data.subfolds[subfold]) for subfold in subfolds), 1e-12)

    def expand(self, subfold: int, point: np.ndarray) -> Quadratic:
        return self._losses[subfold]

    def _gram(self, subfold: np.ndarray, new: list[int] | None) -> np.ndarray:
        """`(columns, terms, columns, terms)`, or its rows for the `new` members."""
        data, width, depth = self._data, self._data.n_members + 2, len(self._terms.names)
        if new is None and (depth < 8 or width < 32):
            flats = ((columns[:, None] * terms).reshape(width * depth, -1) for columns, terms in self._read(subfold))
            return _sum_in_float64(flat @ flat.T for flat in flats).reshape(width, depth, width, depth)
        # The sums are symmetric in the columns and, apart from that, in the terms: a quarter of them is enough.
        left, right = np.triu_indices(depth)
        shifts, at = np.arange(width // 2 + 1), np.arange(width)

        def of_block(columns: np.ndarray, factors: np.ndarray) -> np.ndarray:
            pairs, twice = (factors[left] * factors[right]).T.copy(), np.vstack([columns, columns])
            partners = [twice[shift : shift + width] for shift in shifts] if new is None else columns[new]
            return np.array([(columns * partner) @ pairs for partner in partners])

        def of_rows(rows: np.ndarray) -> np.ndarray:
            return _sum_in_float64(starmap(of_block, self._read(rows)))

        with threadpool_limits(1), ThreadPoolExecutor(data.context.threads) as pool:
            sums = _sum_in_float64(pool.map(of_rows, np.array_split(subfold, 2 * (len(subfold) // 2**14) or 1)))
        if new is None:
            shifted, sums, partner = sums, np.empty((width, *sums.shape[1:])), (shifts[:, None] + at) % width
            sums[at, partner] = sums[partner, at] = shifted
        pair = np.empty((depth, depth), np.intp)
        pair[left, right] = pair[right, left] = np.arange(len(left))
        return np.ascontiguousarray(sums[..., pair].swapaxes(1, 2))

    def _read(self, subfold: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Blocks of the columns, and of the terms times the root of the weights."""
        data = self._data
        for rows in data.inputs.chunks(subfold):
            block, y = data.inputs.block(rows)[:, 0], data.target.values[rows, 0]
            columns = np.empty((data.n_members + 2, len(rows)), np.float32)
            columns[:-2] = (block - y.astype(block.dtype)) / self.scale
            columns[-2], columns[-1] = 1, (y - self.centre) / self.scale
            yield columns, (self._terms(data.inputs, rows) * np.sqrt(data.weight(rows))).astype(np.float32)

    def _update(self) -> list[np.ndarray]:
        """Every subfold's sums, computing only what `data.sums` lacks, and leaving them there."""
        data, sums = self._data, self._data.sums
        assert sums is not None
        rows, slot = data.rows(range(len(data.subfolds))), _digest([np.array(data.task.names)])[:8]
        factors = (self._terms(data.inputs, chunk) for chunk in np.array_split(rows, len(rows) // 2**16 + 1))
        setup = _digest([*data.subfolds, data.target.values[rows], data.weight(rows)]) + _digest(factors)
        keys = [_digest([data.inputs.member(t, rows)]) for t in range(data.n_members)] + [setup, "target"]
        known = sums[f"{slot}_keys"].tolist() if f"{slot}_keys" in sums else []
        if setup in known:
            # Moves the kept columns to their new places, and to the present centre and scale.
            centre, scale = sums[f"{slot}_frame"]
            places = np.eye(len(known) + 1, len(known))[[known.index(key) if key in known else -1 for key in keys]]
            places *= scale / self.scale
            places[-2:, -2] = 1, (centre - self.centre) / self.scale
            grams = np.einsum("ak,ckjli,bl->cajbi", places, sums[f"{slot}_grams"], places, optimize=True)
            new = [t for t, key in enumerate(keys) if key not in known]
            for gram, subfold in zip(grams, data.subfolds if new else [], strict=False):
                gram[new] = fresh = self._gram(subfold, new)
                gram[:, :, new] = fresh.transpose(2, 3, 0, 1)
        else:
            grams = np.array([self._gram(subfold, None) for subfold in data.subfolds])
        frame = np.array([self.centre, self.scale])
        sums.update({f"{slot}_keys": np.array(keys), f"{slot}_frame": frame, f"{slot}_grams": grams})
        return list(grams)


def _sum_in_float64(blocks: Iterator[np.ndarray]) -> np.ndarray:
    total = next(blocks).astype(np.float64)
    for block in blocks:
        total += block
    return total


def _digest(arrays: Iterable[np.ndarray]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
    return digest.hexdigest()[:32]


def _loss(gram: np.ndarray) -> Quadratic:
    """Half the squared error, by adding the target back to each member's error."""
    gram = gram.copy()
    np.einsum("ijij->ij", gram)[...] *= 1 + 1e-6  # Outweighs float32's rounding, so the sums stay positive definite.
    gram[:-2] += gram[-1]
    gram[:, :, :-2] += gram[:, :, -1:]
    size = (len(gram) - 1) * gram.shape[1]
    return Quadratic(gram[-1, 0, -1, 0] / 2, -gram[-1, 0, :-1].ravel(), gram[:-1, :, :-1].reshape(size, size))
