"""From a candidate to predictions for new rows, and to submissions."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stacker.core import CandidateRef, StackerError, log
from stacker.data import Dataset, write_submission
from stacker.data.arrow_columns import to_frame
from stacker.data.raw_table import listed, read_raw_table
from stacker.diagnostics.scale import off_scale
from stacker.engine.stack import Stack
from stacker.leaderboard.history import add_submission
from stacker.metrics import Metric
from stacker.workflow import user_files
from stacker.workflow.derived_features import DerivedSchema
from stacker.workflow.opened import OpenCompetition


@dataclass(frozen=True, eq=False)
class PortableModel:
    """A candidate that needs no workspace. `dataset` holds no rows, only their types and the submission's shape."""

    stack: Stack
    dataset: Dataset
    metric: Metric
    decision: dict[str, Any] | None

    @classmethod
    def of(cls, opened: OpenCompetition, ref: CandidateRef) -> "PortableModel":
        dataset, none = opened.setup.dataset, np.arange(0)
        rows = {name: getattr(dataset, name).take(none) for name in ("train", "test", "train_only", "target")}
        rows |= {name: getattr(dataset, name)[none] for name in ("train_ids", "test_ids")}
        rows |= {"sparse": None, "labelled": None, "original": None}
        empty = replace(dataset, sample=None if dataset.sample is None else dataset.sample.head(20).copy(), **rows)
        return cls(opened.stack(ref), empty, opened.setup.metric, opened.record(ref).decision)

    def values(self, source: Any, encoding: str = "utf-8") -> tuple[np.ndarray, np.ndarray]:
        """The rows' ids and their `(n_rows, n_outputs)` predictions."""
        ids, frame = self.dataset.read_rows(source, encoding)
        if not len(frame):
            raise StackerError("There are no rows to predict. Give a header and at least one row.")
        if any(node.schema != self.dataset.schema for node in self.stack.nodes.values()):
            # Feature functions may read the id, and older models columns that the data has lost since.
            raw = read_raw_table(source, encoding).spelled_as(frame.columns)
            frame = frame.join(to_frame({n: c for n, c in raw.columns.items() if n not in frame}, len(frame)))
        return ids, self.stack.predict(frame)

    def predict(self, source: Any) -> pd.DataFrame:
        """Predict rows, and answer in the submission's form."""
        return _as_submission(self.dataset, self.metric, self.decision, *self.values(source))


def _as_submission(dataset: Dataset, metric: Metric, decision: Any, ids: Any, values: np.ndarray) -> pd.DataFrame:
    return dataset.submission(metric.decide(dataset.target.task, values, decision), metric.form, ids)


def _refusal(opened: OpenCompetition, ref: CandidateRef, stack: Stack) -> StackerError | None:
    """Why the candidate cannot predict new rows, if a column that it needs cannot be derived for them."""
    names: dict[str, None] = {}
    for key, node in stack.nodes.items():
        if isinstance(node.schema, DerivedSchema) and (record := opened.store.record(key)):
            used = set(record.columns)
            if record.kind == "blend":
                asked = record.params["meta"] if "meta" in record.params else record.params.get("passthrough", [])
                is_named = isinstance(asked, list) and set(map(str, asked)) <= used
                used = set(asked) if is_named else set() if asked is False else used
            names |= dict.fromkeys(name for name in node.schema.unrepeatable if name in used)
    if not names:
        return None
    return StackerError(
        f"{ref.name!r} can predict the test rows only, since with_features made {listed(names)} from all rows "
        "together. Make such columns with in-fold steps, such as features.Count or features.GroupStats."
    )


def predict(
    opened: OpenCompetition, ref: CandidateRef, source: Any, encoding: str = "utf-8"
) -> tuple[np.ndarray, np.ndarray]:
    """The ids and predictions of new rows. A candidate that can only predict test gives its stored predictions."""
    predictor, dataset = PortableModel.of(opened, ref), opened.setup.dataset
    if (refusal := _refusal(opened, ref, predictor.stack)) is None:
        return predictor.values(source, encoding)
    ids, frame = dataset.read_rows(source, encoding)
    rows = pd.Index(dataset.test_ids, dtype=object).get_indexer(pd.Index(ids, dtype=object))
    rows = np.arange(len(frame)) if (rows < 0).any() and len(frame) == len(dataset.test) else rows
    if (rows < 0).any():
        raise refusal
    given, known = (dataset.schema.encode(some).values for some in (frame, dataset.test.take(rows)))
    if not np.allclose(given, known, rtol=1e-12, atol=0, equal_nan=True):
        raise refusal
    return ids, opened.predictions(ref, "test")[rows]


def portable(opened: OpenCompetition, ref: CandidateRef) -> tuple[PortableModel, pd.DataFrame]:
    """What an exported model holds, and rows to show as its input."""
    predictor, source = PortableModel.of(opened, ref), opened.setup.source
    if refusal := _refusal(opened, ref, predictor.stack):
        raise refusal
    frame, ids = (source.test, source.test_ids) if len(source.test) else (source.train, source.train_ids)
    frame = frame.drop(columns=source.joins.names if source.joins else [])
    return predictor, frame.head(5).assign(**({source.id_name: ids[:5]} if source.id_name else {}))


def submission(opened: OpenCompetition, ref: CandidateRef, source: Any = None, encoding: str = "utf-8") -> pd.DataFrame:
    """The submission for the test set, or for the rows of a frame or file. Test comes in the sample's order."""
    dataset, metric = opened.dataset, opened.setup.metric
    if source is None and not len(dataset.test):
        raise StackerError("This competition has no test rows. Give it a test set, or predict the rows of a file.")
    ids, values = (None, opened.predictions(ref, "test")) if source is None else predict(opened, ref, source, encoding)
    ids = None if ids is None or np.array_equal(ids, dataset.test_ids) else ids
    return _as_submission(dataset, metric, opened.record(ref).decision, ids, values)


def submit(opened: OpenCompetition, ref: CandidateRef, path: Path, is_interim: bool = False) -> None:
    """Write the submission, enter it in the history, and keep a copy with its candidate.

    An interim one, which a run in progress will write over, is written quietly and leaves nothing behind once it is.
    """
    frame, setup = submission(opened, ref), opened.setup
    with user_files.replacing(path, opened.store):
        write_submission(frame, path)
    add_submission(opened.store, ref.key, path, is_interim)
    if is_interim:
        return
    opened.store.keep_submission(ref.key, path.read_bytes(), "".join(path.suffixes[-2:]))
    opened.notify()
    opened.wait_for_tracker()
    log.info("Wrote %s from %s.", path, ref.name)
    if opened.store.note("files-holdout"):
        lacking = "the latest rows" if setup.fold_plan.splits.ordered else "the rows"
        log.warning("Its models never saw %s of the holdout. For the final file, run again without one.", lacking)
    if opened.record(ref).score is None:
        return
    predictions = opened.predictions(ref, "oof"), opened.predictions(ref, "test")
    if mismatch := off_scale(*predictions, setup.source.target, setup.fold_plan.splits, setup.metric):
        log.warning(
            "Check this submission: the test predictions of %r %s. `stacker report` shows the columns that differ.",
            ref.name,
            mismatch,
        )


def write_predictions(opened: OpenCompetition, ref: CandidateRef, source: Path, path: Path, encoding: str) -> None:
    """Predict a file's rows, and write them in the submission's form."""
    store = opened.store
    user_files.check_output(path, store, [source])
    frame = submission(opened, ref, source, encoding)
    with user_files.replacing(path, store):
        write_submission(frame, path)
