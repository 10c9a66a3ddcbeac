"""Making candidates from shared OOF and test predictions."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stacker import models
from stacker.core import StackerError, Target, log
from stacker.data import Dataset
from stacker.engine.blend_jobs import outcome_of
from stacker.engine.session import Session
from stacker.engine.spec import Spec
from stacker.external import prediction_columns, repairs, row_matching, vetting
from stacker.external.exporting import fold_ids
from stacker.external.file_pairs import find_pairs
from stacker.leaderboard import lookup, naming, ranking
from stacker.store import Record
from stacker.store.keys import import_key

_REFERENCE_MODELS = {"reference_linear": models.Linear, "reference_lightgbm": models.LightGBM}
_REFERENCE_SECONDS = 120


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
    """Adds shared predictions to a competition as candidates.

    `used` are the digests of the competition's columns: an import goes stale when one changes in test.
    """

    session: Session
    dataset: Dataset
    used: dict[str, list[str]]
    options: ImportOptions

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

    def add(self, name: str, oof: object, test: object) -> list[str]:
        """Import predictions, and return the candidates' names: `name`, or `name_column` for each model of a table."""
        task, name = self._target.task, naming.name_for(name, "import", None)
        repairs.check_scale_name(self.options.scale, task)
        where = row_matching.describe(oof, f"the OOF predictions of {name!r}")
        in_test = row_matching.describe(test, f"the test predictions of {name!r}")
        if oof is None and test is not None:
            return self._add_unscored(name, test, in_test)
        frame = self._read(oof, where, self._covered)
        fold_numbers = frame.pop(column) if (column := prediction_columns.fold_column(frame)) else None
        folds = self._fold_status(fold_numbers)
        oofs = self._split(prediction_columns.drop_target(frame, self._target, where), where)
        if len(self.dataset.test_ids):
            tests = prediction_columns.match_models(oofs, self._split(self._read(test, in_test), in_test), in_test)
        else:
            tests = {model: columns[:0] for model, columns in oofs.items()}
        names = {model: self._free_name(f"{name}_{model}" if model else name) for model in oofs}
        repair = partial(repairs.repair, target=self._target, scale=self.options.scale, where=[where, in_test])
        made = {own: repair(own, oofs[model], tests[model]) for model, own in names.items()}
        for own, arrays in () if self.options.trust else made.items():
            repairs.check_scales(*arrays, self._target, own)
        for own, arrays in made.items():
            self._keep(own, *arrays, folds)
        return list(made)

    def _add_unscored(self, name: str, test: object, where: str) -> list[str]:
        """Import test predictions alone. They are repaired as if the best candidate's were the truth."""
        session, options = self.session, self.options
        if options.folds is not None or not len(self.dataset.test_ids):
            why = "no folds" if len(self.dataset.test_ids) else "no use in a competition without test rows"
            raise StackerError(f"Test predictions alone have {why}. Give the OOF predictions of {name!r} too.")
        frame, made = repairs.labels_as_probabilities(self._read(test, where), self._target.task), {}
        best = [lookup.find(session.store, own) for own in lookup.select(session.store, top=1)]
        guide = session.store.predictions(best[0].key, "test") if best else None
        for model, columns in self._split(frame, where).items():
            own = self._free_name(f"{name}_{model}" if model else name)
            made[own] = repairs.repair_test(own, columns, self._target, guide, options.scale, where)
            if not options.trust:
                repairs.check_test(made[own], self._target, guide, own)
        for own, values in made.items():
            record = Record(import_key(own, values[:0], values, self.used), "import", "Import", columns=self.used)
            session.keep(own, outcome_of(session.data, record, None, values))
            log.info("%s has test predictions only, so it is unscored. A blend with fixed weights can hold it.", own)
        return list(made)

    def _free_name(self, name: str) -> str:
        """The name to use. An import replaces an earlier import, but never what was trained or blended here."""
        alias, store = self.session.store.aliases().get(name), self.session.store
        if alias and (record := store.record(alias.key)) and record.kind != "import":
            log.info("%r is a %s of yours, so the import is named %r.", name, record.kind, f"{name}_imported")
            return self._free_name(f"{name}_imported")
        return naming.name_for(name, "import", None)

    def _read(self, source: object, where: str, train_rows: np.ndarray | None = None) -> pd.DataFrame:
        if source is None:
            raise StackerError(f"A candidate needs both OOF and test predictions, or test ones alone. Give {where}.")
        frame = row_matching.read_aligned(source, self.dataset, where, train_rows)
        return frame.dropna(axis=1, how="all") if frame.shape[1] > 1 else frame

    def _split(self, frame: pd.DataFrame, where: str) -> dict[str, pd.DataFrame]:
        if (named := self.options.columns) is not None:
            frame = prediction_columns.select(frame, list(map(str, np.atleast_1d(named))), where)
        elif frame.shape[1] > self._target.task.n_outputs:
            frame = frame.drop(columns=[name for name in frame if name in self.dataset.train])
        return prediction_columns.split_models(frame, self._target.task, where)

    def _fold_status(self, fold_numbers: pd.Series | None) -> Any:
        """Whether the import's folds are "verified", "declared", "unknown" or "foreign"."""
        given, splits = self.options.folds, self.session.data.splits
        declared = given is True or (isinstance(given, str) and given == "same")
        if given is not None and not declared:
            frame = self._read(given, where := row_matching.describe(given, "the folds"), self._covered)
            if not (column := prediction_columns.fold_column(frame)) and frame.shape[1] != 1:
                raise StackerError(f"There is no column 'fold' in {where}. Give each row's fold, or 'same'.")
            fold_numbers = frame[column or frame.columns[0]]
        if fold_numbers is None:
            return "declared" if declared else "unknown"
        ours = fold_ids(splits)[0][self._covered]
        if not np.array_equal(pd.factorize(fold_numbers)[0], pd.factorize(ours)[0]):
            return "foreign"
        # Fold numbers cannot show that each fold was fitted on earlier rows only.
        return "declared" if splits.ordered else "verified"

    def _keep(self, name: str, oof: np.ndarray, test: np.ndarray, folds: Any) -> None:
        session, data = self.session, self.session.data
        key = import_key(name, oof, test, folds, self.options.trust, self.used)
        if record := session.store.finished(key):
            session.point(name, record)
        else:
            all_oof = np.full((data.splits.n_rows, oof.shape[1]), np.nan)
            all_oof[self._covered] = oof
            outcome = data.outcome(Record(key, "import", "Import", columns=self.used, folds=folds), all_oof, test)
            flags = [] if self.options.trust else self._flags(name, outcome.record, oof, test)
            record = session.keep(name, replace(outcome, record=replace(outcome.record, flags=flags)))
        if record.flags:
            log.warning("%s stays out of automatic blends: %s. If it is sound, add it with trust.", name, *record.flags)

    def _oof(self, key: str) -> np.ndarray:
        return self.session.store.predictions(key, "oof")[self._covered]

    def _flags(self, name: str, record: Record, oof: np.ndarray, test: np.ndarray) -> list[str]:
        """The reason, if there is one, to keep these predictions out of automatic blends."""
        store, target, metric = self.session.store, self._target, self.session.data.metric
        scored = [row for row in ranking.leaderboard(store) if row["score"] is not None]
        sound = [row for row in scored if not row["flags"] and row["name"] != name]
        for row in sound:
            near = np.isclose(row["score"], record.score or 0, rtol=1e-2)
            if near and vetting.is_copy(oof, self._oof(row["key"])):
                return [f"duplicate of {row['name']}"]
        if vetting.is_noise(oof, target):
            return ["no better than chance"]

        def leads(keys: list[str]) -> bool:
            others = [metric.to_space(self._oof(key)) for key in keys]
            return bool(keys) and vetting.leads_implausibly(
                metric.to_space(oof), others, metric.target_in_space(target)
            )

        peers = [row["key"] for row in sound if row["kind"] != "blend"][:1]
        if (not peers or leads(peers)) and leads(peers := peers + self._reference_keys()):
            return ["implausible lead, as if in-sample"]
        for key in peers:
            if vetting.diverges_on_test(oof, test, self._oof(key), store.predictions(key, "test")):
                return ["its test predictions do not match its OOF"]
        return []

    def _reference_keys(self) -> list[str]:
        """Train two default models that show what score is honestly reachable, archive them and return their keys."""
        session, keys = self.session, []
        for name, model in _REFERENCE_MODELS.items():
            spec, alias = Spec.of(model()), session.store.aliases().get(name)
            record = alias and session.store.finished(alias.key)
            if not record or record.columns != session.data.columns:
                log.info("Training %s, as a reference for checking imports.", name)
                job = session.start(spec, name, session.workers.size, time.time() + _REFERENCE_SECONDS)
                try:
                    session.wait([job])
                finally:
                    session.stop([job])
                    lookup.annotate(session.store, [name] if name in session.store.aliases() else [], archived=True)
                record = job.record
            keys += [] if record.error else [record.key]
        return keys
