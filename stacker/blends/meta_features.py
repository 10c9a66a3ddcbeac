"""Meta-features: those given, those a blend chooses for itself, and the terms that are made of them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from stacker.blends.blend_data import BlendData, BlendInputs, Rule, thin
from stacker.core import Column, StackerError, Table
from stacker.core.table import cell_limit

# Gives a meta-feature's values for some rows; NaN where missing.
Reader = Callable[[BlendInputs, np.ndarray], np.ndarray]

_MAX_CHOSEN = 3


@dataclass(frozen=True, eq=False)
class MetaFeature:
    """A meta-feature and its terms, each a piecewise linear function that is flat beyond the knots.

    heights : (n_terms, n_knots)
    fill : what a missing value is taken to be
    """

    read: Reader
    names: tuple[str, ...]
    knots: np.ndarray
    heights: np.ndarray
    fill: float

    def __call__(self, inputs: BlendInputs, rows: np.ndarray) -> list[np.ndarray]:
        values = self.read(inputs, rows)
        values = np.where(np.isnan(values), self.fill, values)
        if len(self.knots) > 2:
            return [np.interp(values, self.knots, heights) for heights in self.heights]
        along = (values.clip(*self.knots) - self.knots[0]) / (self.knots[1] - self.knots[0])
        return [low + (high - low) * along for low, high in self.heights]


@dataclass(frozen=True, eq=False)
class MetaTerms:
    """The constant, then each meta-feature's terms."""

    features: tuple[MetaFeature, ...] = ()

    @property
    def names(self) -> list[str]:
        return ["constant", *(name for feature in self.features for name in feature.names)]

    @property
    def reads_members(self) -> bool:
        return any(feature.read in (_disagreement, _consensus) for feature in self.features)

    def __call__(self, inputs: BlendInputs, rows: np.ndarray) -> np.ndarray:
        """`(n_terms, n_rows)`."""
        return np.array([np.ones(len(rows)), *(term for feature in self.features for term in feature(inputs, rows))])


def fit_terms(readers: dict[str, Reader], inputs: BlendInputs, rows: np.ndarray, gates: bool) -> MetaTerms:
    """Make the terms: each meta-feature standardised, or as `gates`: up to four hat functions that sum to one."""
    features = []
    for name, read in readers.items():
        values = read(inputs, rows)
        values = values[np.abs(values) <= cell_limit(values)]
        if not len(values) or (ends := np.array([values.min(), values.max()])).std() == 0:
            continue
        name, mean = name + "'" * (name == "constant"), float(values.mean())
        if gates:
            knots = np.unique(np.quantile(values, [0.05, 0.4, 0.6, 0.95]))
            knots = knots if len(knots) > 1 else ends
            names = tuple(f"{name} at {knot:.8g}" for knot in knots)
            features.append(MetaFeature(read, names, knots, np.eye(len(knots)), mean))
        else:
            features.append(MetaFeature(read, (name,), ends, (ends[None] - mean) / values.std(), mean))
    return MetaTerms(tuple(features))


def given(meta: Table) -> dict[str, Reader]:
    """A reader for each meta-feature that the user gave."""
    return {name: _ColumnReader("meta", name) for name in meta.names}


def choose(data: BlendData, rows: np.ndarray, plain: Rule) -> dict[str, Reader]:
    """Choose the members' disagreement, and the few meta-features along which the weights of `plain` are clearly wrong.

    An option's evidence is the largest score statistic of its products with a member's departure from `plain`.
    """
    inputs, options = data.inputs, dict(_options(data.inputs.table, rows))
    rows = thin(rows, min(30_000, 2**24 // (data.n_members * data.task.n_outputs)))
    blended = plain.predict_all(inputs, rows).T
    errors = (blended - data.target.take(rows).matrix.T) * data.weight(rows)
    departures = data.task.link(inputs.block(rows).T).T - data.task.link(blended.T).T
    scores = np.vstack([np.einsum("tkn,kn->tn", departures, errors), errors])
    squares, evidence = np.square(scores), {}
    for name, read in options.items():
        for feature in fit_terms({name: read}, inputs, rows, gates=False).features:
            values = feature(inputs, rows)[0]
            evidence[name] = (np.square(scores @ values) / (squares @ np.square(values) + 1e-300)).max()
    noise_level = 2 * np.log(len(options) * len(scores)) + 2
    best = sorted(evidence, key=lambda name: -evidence[name])[:_MAX_CHOSEN]
    return {"disagreement": _disagreement} | {name: options[name] for name in best if evidence[name] > noise_level}


def _options(table: Table | None, rows: np.ndarray) -> Iterator[tuple[str, Reader]]:
    yield "consensus", _consensus
    if table is None:
        return
    yield "missing values", _MissingCountReader(tuple(table.names))
    for column in table.columns:
        read = _ColumnReader("table", column.name)
        if column.levels <= 2:
            if not _follows_time(table, column, rows):
                yield column.name, read
        else:
            codes = table.values[rows, table.position(column.name)]
            counts = np.bincount(codes[~np.isnan(codes)].astype(np.intp), minlength=column.levels)
            yield f"support of {column.name}", _SupportReader(read, np.log1p(counts, dtype=np.float32))


def _follows_time(table: Table, column: Column, rows: np.ndarray) -> bool:
    """Whether, under time folds, a column is a date or moves one way with time, so that test lies beyond it."""
    if table.times is None:
        return False
    rows = thin(rows, 5000)
    values = table.values[rows[np.argsort(table.times[rows], kind="stable")], table.position(column.name)]
    steps = np.diff(values[~np.isnan(values)])
    return column.kind == "date" or bool((steps >= 0).all() or (steps <= 0).all())


def _disagreement(inputs: BlendInputs, rows: np.ndarray) -> np.ndarray:
    """The root of the members' standard deviation, which tames its long tail."""
    variances = [inputs.block(chunk).var(axis=0, dtype=np.float64).sum(axis=0) for chunk in inputs.chunks(rows)]
    return np.concatenate(variances) ** 0.25


def _consensus(inputs: BlendInputs, rows: np.ndarray) -> np.ndarray:
    """The members' mean prediction; for several classes, that of the likeliest."""
    return np.concatenate([inputs.block(c).mean(axis=0, dtype=np.float64).max(axis=0) for c in inputs.chunks(rows)])


def columns(table: Table | None, names: Sequence[str]) -> tuple[Table, list[int]]:
    """The table and the positions in it of columns that a fitted blend needs."""
    have = [] if table is None else table.names
    if (missing := [name for name in names if name not in have]) or table is None:
        raise StackerError(f"The blend was fitted with the meta-features {missing}. Pass them as meta=.")
    return table, [have.index(name) for name in names]


@dataclass(frozen=True)
class _ColumnReader:
    source: str
    name: str

    def __call__(self, inputs: BlendInputs, rows: np.ndarray) -> np.ndarray:
        table, (position,) = columns(getattr(inputs, self.source), [self.name])
        return table.values[:, position][rows]


@dataclass(frozen=True)
class _MissingCountReader:
    names: tuple[str, ...]

    def __call__(self, inputs: BlendInputs, rows: np.ndarray) -> np.ndarray:
        table, positions = columns(inputs.table, self.names)
        return np.isnan(table.values[rows])[:, positions].sum(axis=1, dtype=np.float64)


@dataclass(frozen=True, eq=False)
class _SupportReader:
    """The log of how many train rows share a row's category."""

    codes: _ColumnReader
    logs: np.ndarray

    def __call__(self, inputs: BlendInputs, rows: np.ndarray) -> np.ndarray:
        codes = self.codes(inputs, rows)
        return np.where(np.isnan(codes), 0.0, self.logs[np.nan_to_num(codes).astype(np.intp)]).astype(np.float64)
