"""Where out-of-fold predictions fail: scores by segment, the worst segments and the worst rows."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import pandas as pd

from stacker.blends.blend_data import by_class, thin
from stacker.core import Target
from stacker.engine.block_scores import score_blocks
from stacker.engine.competition_data import CompetitionData
from stacker.metrics import Metric, measures
from stacker.metrics.decisions import Decision

_MISSING = "missing"
# A table by column has a row for each of this many whole numbers at most, and else one for each tenth of the rows.
_MAX_VALUES, _TABLE_BINS = 100, 10
# The search tries every run of these bins of a number, and these commonest levels of a category.
_SEARCH_BINS, _MAX_LEVELS = 20, 200
_MAX_CELLS, _MAX_SEGMENTS = 5_000_000, 10
# A segment is reported only with this many rows, this many times the mean loss, and at this rate of chance findings.
_MIN_ROWS, _MIN_RATIO, _FALSE_ALARMS = 20, 1.1, 0.05
# The rows of a group share their luck. With fewer groups than this, nothing could be shown of whole groups.
_MIN_GROUPS = 50


def metric_losses(metric: Metric, target: Target, predictions: np.ndarray) -> np.ndarray:
    """Each row's loss: the metric's kind of error for values, and log loss for classes."""
    if not target.task.is_regression:
        return target.row_losses(predictions)
    truth, predictions = metric.to_space(target.values), metric.to_space(predictions.astype(np.float64))
    errors = np.abs(predictions - truth)
    if metric.relative:
        sizes = np.abs(truth) + (0 if metric.measure is measures.mape else np.abs(predictions))
        errors /= np.where(sizes > 0, sizes, 1)
    return (errors if metric.absolute else np.square(errors)).mean(axis=1)


def _biases(target: Target, predictions: np.ndarray) -> np.ndarray:
    """Each row's prediction less its target. With several classes, that of the likeliest class: overconfidence."""
    errors = predictions.astype(np.float64) - target.matrix
    if target.task.kind == "multiclass":
        return errors[np.arange(len(target)), predictions.argmax(axis=1)]
    return errors.mean(axis=1)


def _describe(
    data: CompetitionData, oof: np.ndarray, decision: Decision | None, segments: list[np.ndarray]
) -> pd.DataFrame:
    """The figures of some segments, each given as positions among the scored rows."""
    target, oof = data.target.take(data.splits.scored), oof[data.splits.scored]
    losses, weight = metric_losses(data.metric, target, oof), target.relative_weight

    def means(values: np.ndarray) -> np.ndarray:
        return np.array([values[rows] @ weight[rows] / (weight[rows].sum() or np.nan) for rows in segments])

    figures = {
        "rows": np.array([len(rows) for rows in segments], dtype=np.intp),
        "score": np.array(score_blocks(data.metric, target, oof, segments, decision), dtype=np.float64),
        "bias": means(_biases(target, oof)),
        "loss_ratio": means(losses) / (np.average(losses, weights=weight) or np.nan),
    }
    return pd.DataFrame(figures)


def _is_ordered(column: pd.Series) -> bool:
    return column.dtype.kind in "iufM"


def _text(value: object) -> str:
    if isinstance(value, pd.Timestamp):
        return str(value).removesuffix(" 00:00:00")
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _range_of(values: pd.Series) -> str:
    """The values of some rows in words, such as "3 to 7"."""
    if values.isna().all():
        return _MISSING
    low, high = (values.min(), values.max()) if _is_ordered(values) else (values.iloc[0], values.iloc[0])
    return _text(low) if low == high else f"{_text(low)} to {_text(high)}"


def _quantile_bins(column: pd.Series, n_bins: int) -> np.ndarray:
    """Each row's bin, in order and of about equal size; -1 if it is missing. Few values get a bin each."""
    codes, values = pd.factorize(column, sort=True)
    if len(values) <= n_bins:
        return codes
    counts = np.bincount(codes[codes >= 0])
    bins = np.unique((counts.cumsum() - counts / 2) * n_bins // counts.sum(), return_inverse=True)[1]
    return np.where(codes < 0, -1, bins[codes])


def _table_bins(column: pd.Series) -> tuple[np.ndarray, bool]:
    """Each row's bin in a table by this column, with the missing ones last, and whether a bin is one value."""
    is_whole = column.dtype.kind in "iuf" and bool((column.dropna() % 1 == 0).all())
    by_value = not _is_ordered(column) or column.nunique() <= (_MAX_VALUES if is_whole else _SEARCH_BINS)
    bins = pd.factorize(column, sort=_is_ordered(column))[0] if by_value else _quantile_bins(column, _TABLE_BINS)
    return np.where(bins < 0, bins.max() + 1, bins), by_value


def errors_by(data: CompetitionData, oof: np.ndarray, decision: Decision | None, labels: pd.DataFrame) -> pd.DataFrame:
    """The figures for each value of `labels`, which has a row for each training row.

    Numbers and dates come in order, in ranges if there are many. Categories come worst first.
    """
    labels, keys = labels.take(data.splits.scored).reset_index(drop=True), []
    binned = [_table_bins(column) for _, column in labels.items()]
    for (_, column), (bins, by_value) in zip(labels.items(), binned, strict=True):
        parts = (part for _, part in column.groupby(bins))
        names = [part.iloc[0] if by_value and part.notna().all() else _range_of(part) for part in parts]
        keys.append(np.array(names, dtype=object)[bins])
    segments = [rows for _, rows in sorted(labels.groupby([bins for bins, _ in binned]).indices.items())]
    firsts = [rows[0] for rows in segments]
    index = pd.MultiIndex.from_arrays([key[firsts].tolist() for key in keys], names=list(labels))
    table = _describe(data, oof, decision, segments).set_axis(index if len(keys) > 1 else index.get_level_values(0))
    is_ordered = all(_is_ordered(column) for _, column in labels.items())
    return table if is_ordered else table.sort_values("loss_ratio", ascending=False, kind="stable")


@dataclass(frozen=True, eq=False)
class _ColumnSegments:
    """The segments that one column offers.

    bins : each row's bin. The last but one holds the missing values, and the last the rare levels.
    members : `(n_segments, n_bins)`, whether a segment holds a bin; narrow segments come first
    """

    values: pd.Series
    bins: np.ndarray
    members: np.ndarray

    @classmethod
    def of(cls, column: pd.Series) -> "_ColumnSegments":
        if _is_ordered(column):
            bins = _quantile_bins(column, _SEARCH_BINS)
            size = widest = bins.max() + 1
        else:
            codes = pd.factorize(column)[0]
            counts = np.bincount(codes[codes >= 0], minlength=1)
            size, widest = min(int((counts >= _MIN_ROWS).sum()), _MAX_LEVELS), 1
            ranks = np.argsort(np.argsort(-counts, kind="stable"))
            bins = np.where(codes < 0, -1, np.where(ranks < size, ranks, size + 1)[codes])
        runs = [(start, start + width) for width in range(1, widest + 1) for start in range(size - width + 1)]
        starts, ends = np.array([*runs, (size, size + 1)]).T[:, :, None]
        places = np.arange(size + 2)
        return cls(column, np.where(bins < 0, size, bins), (starts <= places) & (places < ends))

    def totals(self, by_row: np.ndarray) -> np.ndarray:
        """Each segment's sum."""
        return self.members @ np.bincount(self.bins, by_row, self.members.shape[1])

    def z_scores(self, excess: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
        """Each segment's sum over the root of its rows' or groups' sum of squares, which outliers cannot inflate."""
        if groups is None:
            squares = self.totals(np.square(excess))
        else:
            from scipy import sparse

            sums = sparse.csr_matrix((excess, (groups, self.bins)), shape=(groups.max() + 1, self.members.shape[1]))
            squares = (self.members @ (sums.T @ sums).toarray() * self.members).sum(axis=1)
        return self.totals(excess) / np.sqrt(np.maximum(squares, 1e-300))


class _Finding(NamedTuple):
    """A segment's rows as a mask, and the share of the losses' variance that it explains, up to a factor."""

    strength: float
    values: pd.Series
    rows: np.ndarray


def _strongest(
    columns: list[_ColumnSegments], losses: np.ndarray, weight: np.ndarray, groups: np.ndarray | None
) -> _Finding | None:
    """The segment that stands out most among the rows with weight, if any does beyond chance."""
    # Roots have lighter tails than losses, so fewer rows suffice to show a difference.
    roots = np.sqrt(losses)
    excess, mean_loss = weight * (roots - np.average(roots, weights=weight)), np.average(losses, weights=weight)
    best = None
    for column in columns:
        sizes, counts = column.totals(weight), column.totals((weight > 0).astype(np.float64))
        # Overlapping runs are far from independent, so the bins count the chances, with room for their runs.
        critical = NormalDist().inv_cdf(1 - _FALSE_ALARMS / len(columns) / (2 * column.members.shape[1]))
        is_clear = (column.z_scores(excess, groups) > critical) & (counts >= _MIN_ROWS)
        is_clear &= column.totals(weight * losses) >= _MIN_RATIO * mean_loss * sizes
        spreads = np.where(is_clear, sizes * (weight.sum() - sizes), np.inf)
        strengths = np.square(column.totals(excess)) / spreads
        if strengths[top := strengths.argmax()] > (best.strength if best else 0):
            best = _Finding(strengths[top], column.values, column.members[top][column.bins])
    return best


def worst_segments(data: CompetitionData, oof: np.ndarray, decision: Decision | None) -> pd.DataFrame:
    """The levels and ranges of single columns whose loss is clearly above that of the other rows, worst first.

    Each is looked for among the rows that the earlier ones left, so a column that mirrors another adds nothing.
    """
    scored = data.splits.scored
    frame = data.train.take(scored).frame
    sample = thin(np.arange(len(scored)), max(10_000, _MAX_CELLS // max(1, frame.shape[1])))
    target, groups = data.target.take(scored[sample]), data.train.groups
    groups = None if groups is None else pd.factorize(groups[scored[sample]])[0]
    groups = None if groups is None or groups.max() < _MIN_GROUPS else groups
    losses, weight = metric_losses(data.metric, target, oof[scored[sample]]), target.relative_weight
    columns = [_ColumnSegments.of(column) for _, column in frame.take(sample).items()]
    found: list[pd.Series] = []
    while len(found) < _MAX_SEGMENTS and (finding := _strongest(columns, losses, weight, groups)):
        rows, weight = finding.rows & (weight > 0), weight * ~finding.rows
        found.append(finding.values[rows])
    table = _describe(data, oof, decision, [_rows_like(values, frame[values.name]) for values in found])
    table.insert(0, "column", [values.name for values in found])
    table.insert(1, "value", [_range_of(values) for values in found])
    table.index = pd.Index([f"{values.name} = {_range_of(values)}" for values in found], dtype=object, name="segment")
    return table[table["loss_ratio"] >= _MIN_RATIO].sort_values("loss_ratio", ascending=False, kind="stable")


def _rows_like(values: pd.Series, column: pd.Series) -> np.ndarray:
    """The positions in a whole column of the segment that these values come from."""
    if values.isna().all():
        return np.flatnonzero(column.isna())
    inside = column.between(values.min(), values.max()) if _is_ordered(column) else column == values.iloc[0]
    return np.flatnonzero(inside.to_numpy(bool, na_value=False))


def worst_rows(data: CompetitionData, oof: np.ndarray, n: int = 10) -> pd.DataFrame:
    """The rows with the largest weighted losses, by position in train. Of several targets, the worst one is shown."""
    scored, task = data.splits.scored, data.target.task
    losses = metric_losses(data.metric, data.target.take(scored), oof[scored])
    worst = np.argsort(-losses * data.target.take(scored).relative_weight, kind="stable")[:n]
    target, predictions, each = data.target.take(scored[worst]), oof[scored[worst]], np.arange(len(worst))
    table, truth = pd.DataFrame(index=pd.Index(scored[worst], name="row")), target.values[:, 0]
    if (width := len(task.names)) > 1:
        by_column = [metric_losses(data.metric, target.column(k), predictions[:, [k]]) for k in range(width)]
        shown = np.argmax(by_column, axis=0)
        table["column"] = [task.names[k] for k in shown]
        truth, predictions = target.values[each, shown], predictions[each, shown, None]
    if task.is_regression:
        return table.assign(target=truth, prediction=predictions[:, 0], loss=losses[worst])
    proba, classes, codes = by_class(predictions), np.array(task.classes, dtype=object), truth.astype(np.intp)
    labels = {"target": classes[codes], "prediction": classes[proba.argmax(axis=1)]}
    return table.assign(**labels, probability=proba[each, codes], loss=losses[worst])
