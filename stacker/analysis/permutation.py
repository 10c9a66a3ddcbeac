"""Out-of-fold permutation importance: how much a score worsens when one column's values change rows."""

from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice, product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stacker import metrics
from stacker.analysis.quick_model import quick_steps, stand_in, with_enough_rare_rows
from stacker.blends.blend_data import thin
from stacker.core import Context, StackerError, Table, log
from stacker.data import Schema
from stacker.engine.competition_data import CompetitionData
from stacker.engine.cross_validation import fit_folds
from stacker.engine.nodes import ModelNode, unpack
from stacker.engine.session import Session
from stacker.engine.spec import Spec
from stacker.engine.stack import Stack
from stacker.features import vector_cache
from stacker.folds import inner_ids
from stacker.metrics.decisions import Decision
from stacker.parallel.workers import WorkerError
from stacker.store import Record, Store
from stacker.store.backends import ReadOnlyError

# Predictions with each column shuffled, and under `None` with none.
ByColumn = dict[str | None, np.ndarray]

# What a sparse matrix's unnamed features are listed as, together.
SPARSE = "(sparse features)"
# By default, rows x columns x fold models x outputs stays near this, between these numbers of rows.
_PREDICTIONS, _MIN_ROWS, _MAX_ROWS = 2_000_000, 500, 20_000
# A small table is shuffled up to this many times.
_MAX_SHUFFLES = 5
_BLOCKS, _BATCH_ROWS, _BATCH_CELLS = 20, 20_000, 2_000_000
_STAND_IN_PREDICTIONS = 100_000


@dataclass(frozen=True, eq=False)
class _Shuffle:
    """Some of a fold's validation rows, and for each the row of that fold whose value it takes."""

    fold: int
    rows: np.ndarray
    donors: np.ndarray


def _shuffles(data: CompetitionData, folds: list[int], n_rows: int) -> list[_Shuffle]:
    """Draw about `n_rows` rows from these folds. Under repeated folds, a row belongs to the first that validates it."""
    owners, rng = np.full(len(data.train), -1), np.random.default_rng(0)
    for fold in reversed(folds):
        owners[data.splits.pairs[fold][1]] = fold
    chosen = thin(data.splits.scored[owners[data.splits.scored] >= 0], n_rows)
    times, shuffles = min(max(n_rows // len(chosen), 1), _MAX_SHUFFLES), []
    for fold in np.unique(owners[chosen]).tolist():
        orders = [rng.permutation(chosen[owners[chosen] == fold]) for _ in range(times)]
        shuffles.append(_Shuffle(fold, np.concatenate(orders), np.concatenate([np.roll(o, 1) for o in orders])))
    return shuffles


def _as_seen_by(schema: Schema, table: Table) -> Table:
    """The table with the columns that a stored model knows. Those that the data has lost since, it does not use."""
    if schema.columns == table.columns:
        return table
    encoded = Schema(schema.features).encode(table.frame.reindex(columns=schema.names))
    return replace(encoded, sparse=table.sparse, groups=table.groups, times=table.times)


class _ShuffledTable:
    """Rows and their donors, from which tables with one column shuffled are made."""

    def __init__(self, schema: Schema, train: Table, rows: np.ndarray, donors: np.ndarray) -> None:
        self.size = len(rows)
        both = _as_seen_by(schema, train.take(np.concatenate([rows, donors])))
        self._both = replace(both, original=both.frame, rows=None)
        self.plain = self._both.take(np.arange(self.size))

    def changed(self, name: str) -> np.ndarray:
        """The rows whose value in this column is not their donor's."""
        if name == SPARSE:
            return np.arange(self.size)
        frame = self._both.original
        codes = pd.factorize(frame[name])[0] if frame is not None and name in frame else np.zeros(2 * self.size)
        return np.flatnonzero(codes[: self.size] != codes[self.size :])

    def shuffled(self, rows_by_name: Mapping[str, np.ndarray]) -> Table:
        """For each column in turn, some rows with their donors' values in it and in the columns cut from it."""
        rows = np.concatenate(list(rows_by_name.values()))
        turns = np.repeat(np.arange(len(rows_by_name)), [len(some) for some in rows_by_name.values()])
        table, original = self._both.take(rows), self._both.original
        frame, sparse = table.frame, table.sparse
        for turn, name in enumerate(rows_by_name):
            sources = rows + self.size * (turns == turn)
            if name == SPARSE:
                sparse = self._both.take(sources).sparse
            elif original is not None and name in original:
                frame[name] = original[name].array.take(sources)
                parts = [i for i, column in enumerate(table.columns) if name == (column.source or column.name)]
                table.values[:, parts] = self._both.values[np.ix_(sources, parts)]
        return replace(table, original=frame, rows=None, sparse=sparse)


def _fitted(data: CompetitionData, spec: Spec, folds: list[int], context: Context) -> ModelNode:
    fitted = fit_folds(data, spec, folds, context).models
    return ModelNode(data.schema, list(fitted.values()), [1 / len(fitted)] * len(fitted), list(fitted))


def _predict_shuffled(
    data: CompetitionData, model: ModelNode | Spec, context: Context, shuffle: _Shuffle, names: list[str]
) -> ByColumn:
    """One fold model's predictions. A spec is fitted first."""
    if isinstance(model, Spec):
        model = _fitted(data, model, [shuffle.fold], context).of_fold(shuffle.fold)
    table = _ShuffledTable(model.schema, data.train, shuffle.rows, shuffle.donors)
    plain = data.metric.from_space(model.predict(table.plain))
    found: ByColumn = {None: plain}
    changed = ((name, rows) for name in names if len(rows := table.changed(name)))
    per_batch = max(1, min(_BATCH_ROWS, _BATCH_CELLS // max(1, len(table.plain.columns))) // table.size)
    while batch := dict(islice(changed, per_batch)):
        predictions, start = data.metric.from_space(model.predict(table.shuffled(batch))), 0
        for name, rows in batch.items():
            found[name] = plain.copy()
            found[name][rows], start = predictions[start : start + len(rows)], start + len(rows)
    return found


def _predict_in_workspace(data: CompetitionData, workspace: Path, *arguments: Any) -> ByColumn:
    """`_predict_shuffled` on a worker, which finds the texts' embeddings in the workspace."""
    vector_cache.look_in(workspace)
    return _predict_shuffled(data, *arguments)


def _joined(folds: list[ByColumn], name: str | None) -> np.ndarray:
    return np.concatenate([fold.get(name, fold[None]) for fold in folds])


def _table(
    data: CompetitionData,
    decision: Decision | None,
    shuffles: list[_Shuffle],
    names: list[str],
    predict: Callable[[str | None], np.ndarray],
) -> pd.DataFrame:
    """Each column's importance, with the jackknife's standard error over blocks of rows."""
    distinct, positions = np.unique(np.concatenate([shuffle.rows for shuffle in shuffles]), return_inverse=True)
    blocks, target = inner_ids(data.train.take(distinct), _BLOCKS, seed=0)[positions], data.target.take(distinct)
    subsets = [np.arange(len(blocks)), *(np.flatnonzero(blocks != block) for block in np.unique(blocks))]
    targets, metric = [target.take(positions[rows]) for rows in subsets], data.metric

    def scores(predictions: np.ndarray) -> np.ndarray:
        answers = metric.decide(target.task, predictions, decision)
        return np.array(
            [metric.score_answers(some, answers[rows]) for some, rows in zip(targets, subsets, strict=True)]
        )

    plain = scores(predict(None))
    drops = metric.sign * np.array([plain - scores(predict(name)) for name in names]) + 0.0
    errors = drops[:, 1:].std(axis=1) * np.sqrt(len(subsets) - 2)
    table = pd.DataFrame({"importance": drops[:, 0], "error": errors}, pd.Index(names, dtype=object, name="column"))
    return table.sort_values("importance", ascending=False, kind="stable")


def _names(data: CompetitionData, record: Record) -> list[str]:
    return [*record.columns, *([SPARSE] if data.train.sparse is not None else [])]


def _default_rows(data: CompetitionData, predictions: int, n_columns: int) -> int:
    """The rows for which one fold model makes about this many predictions."""
    affordable = predictions // ((n_columns + 1) * data.target.task.n_outputs)
    return min(with_enough_rare_rows(max(affordable, _MIN_ROWS), data), _MAX_ROWS)


def _fold_model(store: Store, key: str, node: ModelNode, fold: int) -> ModelNode | Spec:
    """A fold's stored models, or what to train if only the model fitted on all rows was kept."""
    if (own := node.of_fold(fold)).folds:
        return own
    if not (packed := store.spec(key)):
        raise StackerError(f"{store.name_of(key)!r} kept no fold models. Train it again with refit=0.")
    return replace(unpack(packed), refit=0.0)


def _predict_on_workers(
    session: Session, nodes: dict[str, ModelNode], made_from: dict[str, CompetitionData], shuffles: list[_Shuffle]
) -> dict[str, list[ByColumn]]:
    """By model and fold, the predictions with each of the model's columns shuffled."""
    store, submit = session.store, session.workers.submit
    futures = {key: list[Future[ByColumn]]() for key in nodes}
    try:
        for (key, node), shuffle in product(nodes.items(), shuffles):
            record, model = store.record(key), _fold_model(store, key, node, shuffle.fold)
            assert record is not None
            arguments = (
                model,
                Context(rounds=record.rounds, device=session.device),
                shuffle,
                _names(session.data, record),
            )
            futures[key].append(submit(_predict_in_workspace, made_from[key], store.workspace, *arguments, threads=1))
        return {key: [future.result() for future in some] for key, some in futures.items()}
    except WorkerError as error:
        raise StackerError(f"A model failed on the shuffled rows. {error}") from error
    finally:
        for future in reversed([future for some in futures.values() for future in some]):
            session.workers.stop(future)


def _plan(data: CompetitionData, nodes: Collection[ModelNode], n_columns: int, n_rows: int | None) -> list[_Shuffle]:
    """The rows to shuffle, from every fold that all the models can predict."""
    folds = list(range(len(data.splits.pairs)))
    sizes = [len(node.of_fold(0).folds) for node in nodes]
    if n_refits := sizes.count(0):
        log.info("%d of the models kept only their fit on all rows, so their last fold is trained again.", n_refits)
    n_rows = n_rows or _default_rows(data, _PREDICTIONS // (sum(sizes) + n_refits), n_columns)
    return _shuffles(data, folds[-1:] if n_refits else folds, n_rows)


def importance(
    session: Session, stack: Stack, record: Record, made_from: dict[str, CompetitionData], n_rows: int | None = None
) -> pd.DataFrame:
    """A candidate's importance by column, which is also stored for the report.

    made_from : by key, the data with the columns that each of the stack's nodes was made from
    """
    data, names = session.data, _names(session.data, record)
    models = {key: node for key, node in stack.nodes.items() if isinstance(node, ModelNode)}
    shuffles = _plan(data, models.values(), len(names), n_rows)
    predicted = _predict_on_workers(session, models, made_from, shuffles)
    rows, donors = (np.concatenate([getattr(shuffle, side) for shuffle in shuffles]) for side in ("rows", "donors"))
    # Most blends of a stack see the same columns, and share one table.
    views = {key: (node.schema.columns, made_from[key]) for key, node in stack.nodes.items() if key not in models}
    schemas = {view: stack.nodes[key].schema for key, view in views.items()}
    tables = {view: _ShuffledTable(schema, view[1].train, rows, donors) for view, schema in schemas.items()}

    def predict(name: str | None) -> np.ndarray:
        shuffled = cache(lambda table: table.plain if name is None else table.shuffled({name: np.arange(len(rows))}))
        return stack.combine(lambda key: _joined(predicted[key], name), lambda key: shuffled(tables[views[key]]))

    found = _table(data, record.decision, shuffles, names, predict)
    with suppress(ReadOnlyError):
        session.store.keep_note(f"importance-{record.key}", found.reset_index().to_dict("list"))
    return found


def for_report(data: CompetitionData, store: Store, record: Record) -> tuple[pd.DataFrame, bool]:
    """A candidate's stored importance and `True`; else that of a small model on its columns, and `False`.

    No stored model is unpickled.
    """
    if stored := store.note(f"importance-{record.key}"):
        return pd.DataFrame(stored).set_index("column"), True
    data = data.without(data.columns.keys() - record.columns.keys())
    if not (names := _names(data, replace(record, columns=data.columns))):
        raise StackerError("There are no columns to rank.")
    # A workspace does not hold the user's own metric, and on a sample, counting labels is too coarse.
    if data.metric.function or data.metric.form not in ("values", "probabilities"):
        data = replace(data, metric=metrics.get("rmse" if data.target.task.is_regression else "logloss"))
    data = replace(data, test=data.test.take(np.arange(0)))
    spec = Spec.of(model := stand_in(data), quick_steps(data, model))
    n_rows = _default_rows(data, _STAND_IN_PREDICTIONS, len(names))
    # As few folds as hold that many rows, the latest first.
    sizes = np.cumsum([len(valid) for _, valid in reversed(data.splits.pairs)])
    n_folds = min(int(sizes.searchsorted(min(n_rows, len(data.splits.covered)))) + 1, 5)
    shuffles = _shuffles(data, list(range(len(sizes)))[-n_folds:], n_rows)
    node = _fitted(data, spec, [shuffle.fold for shuffle in shuffles], Context())
    predicted = [_predict_shuffled(data, node.of_fold(each.fold), Context(), each, names) for each in shuffles]
    return _table(data, None, shuffles, names, lambda name: _joined(predicted, name)), False
