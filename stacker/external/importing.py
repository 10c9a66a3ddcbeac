"""Making candidates from shared OOF and test predictions."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stacker import models
from stacker.core import StackerError, Target, log
from stacker.data import Dataset
from stacker.engine.session import Session
from stacker.engine.spec import Spec
from stacker.external import prediction_columns, repairs, row_matching, vetting
from stacker.external.exporting import fold_ids
from stacker.external.file_pairs import find_pairs
from stacker.leaderboard import naming, ranking
from stacker.store import Record
from stacker.store.fingerprint import fingerprint, versions

_BASELINES = {"yardstick_linear": models.Linear, "yardstick_lightgbm": models.LightGBM}
_BASELINE_SECONDS = 120


@dataclass(frozen=True)
class ImportOptions:
    """What the user says about shared predictions.

    folds : "same" if they were made with this competition's folds, or each row's fold as an array or file
    scale : "probability" or "logit" for classes; "raw", "log1p" or "log" for regression
    columns : the columns that hold one model's predictions, in the order of the classes or targets
    trust : take them without the checks of scale and plausibility
    """

    folds: Any = None
    scale: str | None = None
    columns: str | Sequence[str] | None = None
    trust: bool = False


@dataclass(frozen=True, eq=False)
class Importer:
    """`used` are the digests of the competition's own columns: an import goes stale when one changes in test."""

    session: Session
    dataset: Dataset
    used: dict[str, list[str]]
    hints: ImportOptions

    @cached_property
    def _covered(self) -> np.ndarray:
        return self.session.data.splits.covered

    @cached_property
    def _target(self) -> Target:
        return replace(self.dataset.target.take(self._covered), task=self.dataset.named_task)

    def add_dir(self, folder: Path) -> list[str]:
        """Add every pair of files that can be added, then refuse the rest together."""
        pairs, refused = find_pairs(folder)
        names = []
        for name, (oof, test) in pairs.items():
            try:
                names += self.add(name, oof, test)
            except StackerError as error:
                refused.append(str(error))
        if refused:
            raise StackerError("\n  ".join([f"{len(names)} candidates were added from {folder}, but:", *refused]))
        return names

    def add(self, name: str, oof: Any, test: Any) -> list[str]:
        """The names of the candidates: `name`, or `name_column` for each model of a wide table."""
        task, name = self._target.task, naming.name_for(name, "import", None)
        repairs.check_scale_name(self.hints.scale, task)
        where = row_matching.describe(oof, f"the OOF predictions of {name!r}")
        there = row_matching.describe(test, f"the test predictions of {name!r}")
        frame = self._read(oof, "train", where)
        marks = frame.pop(column) if (column := prediction_columns.fold_column(frame)) else None
        folds = self._folds(marks)
        oofs = self._split(prediction_columns.without_truth(frame, self._target, where), where)
        if len(self.dataset.test_ids):
            tests = prediction_columns.match(oofs, self._split(self._read(test, "test", there), there), there)
        else:
            tests = {part: some[:0] for part, some in oofs.items()}
        names = {part: self._free(f"{name}_{part}" if part else name) for part in oofs}
        made = {own: self._repair(own, oofs[part], tests[part], (where, there)) for part, own in names.items()}
        for own, arrays in made.items():
            self._keep(own, *arrays, folds)
        return list(made)

    def _free(self, name: str) -> str:
        """An import replaces an earlier import of its name, but never what was trained or blended here."""
        label, store = self.session.store.labels().get(name), self.session.store
        if label and (record := store.record(label.key)) and record.kind != "import":
            log.info("%r is a %s of yours, so the import is named %r.", name, record.kind, f"{name}_imported")
            return self._free(f"{name}_imported")
        return naming.name_for(name, "import", None)

    def _read(self, source: Any, part: str, where: str) -> pd.DataFrame:
        dataset = self.dataset
        if source is None:
            raise StackerError(f"A candidate needs both OOF and test predictions. Give {where}.")
        ids = dataset.train_ids if part == "train" else dataset.test_ids
        needed = self._covered if part == "train" else np.arange(len(ids))
        in_sample = list(dataset.sample)[:1] if dataset.sample is not None and dataset.sample.shape[1] > 1 else []
        names = tuple(dict.fromkeys(filter(None, [dataset.id_name, *in_sample, "id"])))
        labelled = dataset.labelled if part == "train" else None
        wanted = row_matching.ExpectedRows(ids, needed, names, dataset.id_name is not None, labelled, dataset.key)
        frame = row_matching.read(source, wanted, where)
        return frame.dropna(axis=1, how="all") if frame.shape[1] > 1 else frame

    def _split(self, frame: pd.DataFrame, where: str) -> dict[str, pd.DataFrame]:
        if (named := self.hints.columns) is not None:
            frame = prediction_columns.chosen(
                frame, [named] if isinstance(named, str) else list(map(str, named)), where
            )
        elif frame.shape[1] > self._target.task.n_outputs:
            frame = frame.drop(columns=[name for name in frame if name in self.dataset.train])
        return prediction_columns.split(frame, self._target.task, where)

    def _folds(self, marks: pd.Series | None) -> Any:
        given, splits = self.hints.folds, self.session.data.splits
        declared = given is True or (isinstance(given, str) and given == "same")
        if given is not None and not declared:
            frame = self._read(given, "train", where := row_matching.describe(given, "the folds"))
            if not (column := prediction_columns.fold_column(frame)) and frame.shape[1] != 1:
                raise StackerError(f"There is no column 'fold' in {where}. Give each row's fold, or 'same'.")
            marks = frame[column or frame.columns[0]]
        if marks is None:
            return "declared" if declared else "unknown"
        ours = fold_ids(splits)[0][self._covered]
        if not np.array_equal(pd.factorize(marks)[0], pd.factorize(ours)[0]):
            return "foreign"
        # Fold numbers cannot show that each fold was fitted on earlier rows only.
        return "declared" if splits.ordered else "verified"

    def _repair(
        self, name: str, oof_frame: pd.DataFrame, test_frame: pd.DataFrame, places: tuple[str, str]
    ) -> tuple[np.ndarray, np.ndarray]:
        target, task, scale = self._target, self._target.task, self.hints.scale
        if set(test_frame) == set(oof_frame):
            test_frame = test_frame[list(oof_frame)]
        oof, test = (
            prediction_columns.numbers(oof_frame, task, places[0]),
            prediction_columns.numbers(test_frame, task, places[1]),
        )
        if not task.is_regression:
            oof = repairs.as_probabilities(oof, task, scale, places[0])
            test = repairs.as_probabilities(test, task, scale, places[1]) if len(test) else test
        if repairs.is_inverted(oof, target):
            log.warning("%s holds the chances of %r, so they are turned into %r's.", name, *task.classes)
            oof, test = 1 - oof, 1 - test
        elif task.n_outputs > 1 and (np.diff(order := repairs.class_order(oof, target)) != 1).any():
            log.warning("%s has its columns in another order; they are read as %s.", name, order.tolist())
            named = [
                prediction_columns.output_names(task, list(frame)) is not None for frame in (oof_frame, test_frame)
            ]
            oof, test = oof[:, order], test if named == [False, True] else test[:, order]
        if task.is_regression:
            oof, test = repairs.as_values(oof, test, target, scale, name)
        if not self.hints.trust:
            repairs.check_scales(oof, test, target, name)
        return oof, test

    def _keep(self, name: str, oof: np.ndarray, test: np.ndarray, folds: Any) -> None:
        session, data = self.session, self.session.data
        key = fingerprint("import", name, oof, test, folds, self.hints.trust, self.used, versions()["stacker"])
        if record := session.store.finished(key):
            session.point(name, record)
        else:
            every = np.full((data.splits.n_rows, oof.shape[1]), np.nan)
            every[self._covered] = oof
            outcome = data.outcome(Record(key, "import", "Import", columns=self.used, folds=folds), every, test)
            flags = [] if self.hints.trust else self._flags(name, outcome.record, oof, test)
            record = session.keep(name, replace(outcome, record=replace(outcome.record, flags=flags)))
        if record.flags:
            log.warning("%s stays out of automatic blends: %s. If it is sound, add it with trust.", name, *record.flags)

    def _oof(self, key: str) -> np.ndarray:
        return self.session.store.predictions(key, "oof")[self._covered]

    def _flags(self, name: str, record: Record, oof: np.ndarray, test: np.ndarray) -> list[str]:
        store, target, metric = self.session.store, self._target, self.session.data.metric
        scored = [row for row in ranking.leaderboard(store) if row["score"] is not None]
        sound = [row for row in scored if not row["flags"] and row["name"] != name]
        for row in sound:
            near = np.isclose(row["score"], record.score or 0, rtol=1e-2)
            if near and vetting.is_copy(oof, self._oof(row["key"])):
                return [f"duplicate of {row['name']}"]
        if vetting.is_chance(oof, target):
            return ["no better than chance"]

        def leads(keys: list[str]) -> bool:
            others = [metric.to_space(self._oof(key)) for key in keys]
            return bool(keys) and vetting.leads_implausibly(
                metric.to_space(oof), others, metric.target_in_space(target)
            )

        peers = [row["key"] for row in sound if row["kind"] != "blend"][:1]
        if (not peers or leads(peers)) and leads(peers := peers + self._baselines()):
            return ["implausible lead, as if in-sample"]
        for key in peers:
            if vetting.parts_ways(oof, test, self._oof(key), store.predictions(key, "test")):
                return ["its test predictions do not match its OOF"]
        return []

    def _baselines(self) -> list[str]:
        """The keys of two plain models that show what can honestly be reached. They are kept archived."""
        session, keys = self.session, []
        for name, model in _BASELINES.items():
            spec, label = Spec.of(model()), session.store.labels().get(name)
            record = label and session.store.finished(label.key)
            if not record or record.columns != session.data.columns:
                log.info("Training %s, to judge imports by.", name)
                job = session.start(spec, name, session.workers.size, time.time() + _BASELINE_SECONDS)
                try:
                    session.wait([job])
                finally:
                    session.stop([job])
                    ranking.relabel(session.store, [name] if name in session.store.labels() else [], archived=True)
                record = job.record
            keys += [] if record.error else [record.key]
        return keys
