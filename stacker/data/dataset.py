"""A competition's rows: typed features, ids, the target and the shape of the submission."""

import json
import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from stacker.core import StackerError, Table, Target, Task, log, write_atomically
from stacker.core.task import Kind
from stacker.data import ids, roles, submission
from stacker.data.arrow_columns import ArrowColumn, as_text, count, is_text, matching, to_frame
from stacker.data.composite_ids import CompositeId, same_values
from stacker.data.feature_types import type_features
from stacker.data.fields import infer_field
from stacker.data.files import File, label_files
from stacker.data.leak_checks import duplicate_notes, leak_notes
from stacker.data.raw_table import RawTable, Source, is_saved_index, listed, match_names, read_raw_table
from stacker.data.schema import Schema
from stacker.data.spelling import Spelling, spelled
from stacker.data.submission import SubmissionFormat
from stacker.data.targets import allowed_kinds, read_target
from stacker.data.unlabelled import labelled_rows

_FRAMES = ("train", "test", "train_only", "sample")


@dataclass(frozen=True, eq=False)
class Dataset:
    """Everything read from the user's files.

    train, test : the typed features, without id, target or weight
    train_only : train's other columns that test lacks, such as a fold or a group
    train_ids, test_ids : text as it was written; row numbers if there is no id column
    sample : the sample submission as text
    notes : one sentence for each thing inferred or noticed
    spelling : pairs of a label and what train has for it, if any differ, such as `(10, "10%")`
    key : how the id is made, if no one column holds it
    headers : pairs of a sample's column and how its file writes it, where that has spaces around it
    labelled : if rows without a target were left out, a mask over the train file's rows of those that were kept
    sparse : a CSR matrix of further features of the training rows; there are then no test rows
    """

    train: pd.DataFrame
    test: pd.DataFrame
    train_only: pd.DataFrame
    train_ids: np.ndarray
    test_ids: np.ndarray
    id_name: str | None
    target: Target
    schema: Schema
    sample: pd.DataFrame | None
    notes: list[str]
    spelling: Spelling = ()
    key: CompositeId | None = None
    headers: Spelling = ()
    labelled: np.ndarray | None = None
    sparse: Any = None

    @classmethod
    def read(
        cls,
        train: Source,
        test: Source | None = None,
        *,
        target: str | Sequence[str] | None = None,
        id: str | Sequence[str] | None = None,
        task: str | None = None,
        kinds: Collection[Kind] | None = None,
        weight: Any = None,
        sample_submission: Source | None = None,
        encoding: str = "utf-8",
    ) -> "Dataset":
        """Read frames or files, inferring what is not given. `kinds` are the tasks that the metric can serve."""
        id_columns = [] if id is None else list(id) if pd.api.types.is_list_like(id) else [id]
        fit, new, sample = _read_raw_tables(train, test, sample_submission, encoding, id_columns)
        weight = fit.need(weight, "weight") if isinstance(weight, str) else weight
        id_columns = list(dict.fromkeys(new.need(name, "id") for name in id_columns))
        taken = [weight] if isinstance(weight, str) else []
        targets = roles.find_targets(fit, new, sample, target, [*taken, *id_columns], _label_tables(train, encoding))
        taken += targets
        notes: list[str] = []
        labelled = labelled_rows(fit, targets, sample, allowed_kinds(task, kinds), notes)
        weights = roles.read_weights(fit, weight, labelled)
        fit = fit if labelled.all() else fit.filter(labelled)
        id_name, key, no_features = ids.choose_id(fit, new, sample, id_columns, taken)
        values, spelling, about_task = read_target(fit, targets, sample, task, kinds)
        values = replace(values, weight=weights)
        row_ids = ids.read_train_ids(fit, id_name, key), ids.read_ids(new, id_name, key)
        about_id = f"Id: {id_name!r}." if id_name else "There is no id column, so rows are numbered from 0."
        about_id = (
            about_id
            if key is None
            else f"Id: made of {listed(key.columns)}, as in {str(row_ids[len(row_ids[1]) > 0][0])!r}."
        )
        notes = [about_task, about_id, *notes]

        shared, train_only = _split_columns(fit, new, {*taken, *no_features}, notes)
        schema, train_frame, test_frame = type_features(fit.keep(shared), new, notes)
        extra = to_frame({name: infer_field(fit, name, notes)[1] for name in train_only}, fit.n_rows)
        asked = None if sample is None else to_frame({n: as_text(c) for n, c in sample.columns.items()}, sample.n_rows)
        if fit.sparse is None:
            notes += leak_notes(schema, train_frame, values) + duplicate_notes(train_frame, test_frame)
        dataset = cls(train_frame, test_frame, extra, *row_ids, id_name, values, schema, asked, notes, spelling, key)
        headers = () if sample is None else sample.headers
        dataset = replace(dataset, headers=headers, labelled=None if labelled.all() else labelled, sparse=fit.sparse)
        if absent := dataset._layout.absent:
            notes.append(f"The sample's columns {listed(absent)} are no class of train, so they get zero.")
        if test is not None:
            dataset._sample_order()
            submission.check_position(asked, dataset._layout, has_ids=id_name is not None)
        return dataset

    @property
    def default_metric(self) -> str:
        """The metric to use when the user names none."""
        return submission.default_metric(self.target.task, self.sample, self._layout, self.spelling)

    @property
    def named_task(self) -> Task:
        """The task with its classes as train spells them, to name columns by."""
        labels = spelled(self.target.task.classes, self.spelling)
        return replace(self.target.task, classes=tuple(x.strip() if isinstance(x, str) else x for x in labels))

    def tables(self) -> tuple[Table, Table]:
        """Train and test as models see them."""
        train, test = map(self.schema.encode_typed, (self.train, self.test))
        if self.sparse is None:
            return train, test
        return replace(train, sparse=self.sparse), replace(test, sparse=self.sparse[:0])

    def with_frames(self, train: pd.DataFrame, test: pd.DataFrame) -> "Dataset":
        """The same rows with other features. The notes tell of the columns that are new or changed."""
        fit, new = read_raw_table(train, role="the new train"), read_raw_table(test, role="the new test")
        if (found := (fit.n_rows, new.n_rows)) != (rows := (len(self.train), len(self.test))):
            raise StackerError(f"The new features have {found} train and test rows, not {rows}. Keep every row.")
        if odd := sorted(set(fit.columns) ^ set(new.columns)):
            raise StackerError(f"Only one of train and test has the new features {listed(odd)}. Add them to both.")
        same = {name for name in self.train if name in train and self.train[name].equals(train[name])}
        notes: list[str] = []
        known = [feature for feature in self.schema.features if feature.field.name in same]
        schema, train, test = type_features(fit, new, notes, known)
        if added := tuple(feature for feature in schema.features if feature.field.name not in same):
            notes += leak_notes(Schema(added), train, self.target)
        return replace(self, train=train, test=test, schema=schema, notes=notes)

    def read_rows(self, source: Source, encoding: str = "utf-8") -> tuple[np.ndarray, pd.DataFrame]:
        """The ids and typed features of new rows."""
        raw = read_raw_table(source, encoding, "the new rows")
        raw = raw.spelled_as([*self.schema.names, *filter(None, [self.id_name])])
        notes: list[str] = []
        frame = to_frame(self.schema.convert(raw, notes), raw.n_rows)
        for note in notes:
            log.warning(note)
        return ids.read_ids(raw, self.id_name, self.key, unique=False), frame

    def check_form(self, form: str) -> None:
        """Refuse, before any training, a metric whose answers the sample has no room for."""
        submission.check_form(self.target.task, self._layout_for(form), form)

    def submission(self, answer: np.ndarray, form: str, ids: np.ndarray | None = None) -> pd.DataFrame:
        """The submission for a metric's `answer`: of the test set in the sample's order, or of the rows `ids`."""
        return self._submission(answer, form, ids).rename(columns=dict(self.headers))

    def _submission(self, answer: np.ndarray, form: str, ids: np.ndarray | None) -> pd.DataFrame:
        task, layout = self.target.task, self._layout_for(form)
        rows = self.test_ids if ids is None else np.asarray(ids, dtype=str)
        if len(answer) != len(rows):
            raise StackerError(f"There are {len(answer):,} predictions for {len(rows):,} rows. Predict each row once.")
        answer = answer[:, None] if answer.ndim == 1 else answer
        in_sample = self.sample if ids is None else None
        if in_sample is not None:
            answer = answer[self._sample_order()]
        labels = submission.spell_labels(task, self.sample, layout, self.spelling)
        columns = submission.fill_outputs(task, layout, answer, form, labels)
        if task.is_regression and form == "labels" and self.spelling:
            columns = {name: np.array(spelled(levels.tolist(), self.spelling)) for name, levels in columns.items()}
        if in_sample is not None:
            return pd.DataFrame({name: columns.get(name, in_sample[name]) for name in in_sample})
        if self.key is not None and self.key.apart:
            names = match_names(self.key.columns, self.key.columns if self.sample is None else self.sample)
            columns = {names[name]: cells for name, cells in self.key.split(rows).items() if name in names} | columns
        elif layout.id:
            columns = {layout.id: rows} | columns
        return pd.DataFrame({n: columns[n] for n in (columns if self.sample is None else self.sample) if n in columns})

    def save(self, folder: Path) -> None:
        """Write Parquet and JSON. `dataset.json` comes last, so a folder that has it is whole."""
        task, weight = self.target.task, self.target.weight
        rows = {"id": self.train_ids} | {f"target{i}": values for i, values in enumerate(self.target.values.T)}
        frames = {name: frame for name in _FRAMES if (frame := getattr(self, name)) is not None}
        frames["train_rows"] = pd.DataFrame(rows if weight is None else rows | {"weight": weight})
        frames["test_rows"] = pd.DataFrame({"id": self.test_ids})
        if self.labelled is not None:
            frames["file_rows"] = pd.DataFrame({"labelled": self.labelled})
        if self.sparse is not None:
            from scipy.sparse import save_npz

            with write_atomically(Path(folder, "sparse.npz")) as scratch, scratch.open("wb") as file:
                save_npz(file, self.sparse, compressed=False)
        for name, frame in frames.items():
            with write_atomically(Path(folder, f"{name}.parquet")) as scratch:
                pq.write_table(pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata(), scratch)
        about: dict[str, Any] = {"id_name": self.id_name, "task": asdict(task), "schema": self.schema.to_json()}
        about |= {"notes": self.notes, "frames": list(frames), "headers": self.headers}
        about |= {"spelling": self.spelling, "key": self.key and asdict(self.key), "sparse": self.sparse is not None}
        with write_atomically(Path(folder, "dataset.json")) as scratch:
            scratch.write_text(json.dumps(about))

    @classmethod
    def load(cls, folder: Path) -> "Dataset":
        try:
            about = json.loads(Path(folder, "dataset.json").read_bytes())
            tables = {name: pq.ParquetFile(Path(folder, f"{name}.parquet")).read() for name in about["frames"]}
            sparse = None
            if about.get("sparse"):
                from scipy.sparse import load_npz

                sparse = load_npz(Path(folder, "sparse.npz"))
        except (OSError, ValueError, BadZipFile) as error:
            raise StackerError(
                f"The data saved in {folder} is damaged: {error}. Delete that folder and read the files again."
            ) from error
        schema, frames = Schema.from_json(about["schema"]), {}
        for name, table in tables.items():
            raw = RawTable(name, dict(zip(table.column_names, table.columns, strict=True)), table.num_rows)
            columns = raw.columns
            if name in ("train", "test"):
                # Parquet forgets categories that no row uses.
                columns = schema.convert(raw, [])
            frames[name] = to_frame(columns, tables["train_rows"].num_rows)
        task = Task(about["task"]["kind"], tuple(about["task"]["classes"]), tuple(about["task"]["names"]))
        rows = frames["train_rows"]
        values = np.array(rows.filter(like="target"), order="C")
        target = Target(task, values, np.array(rows["weight"]) if "weight" in rows else None)
        row_ids = [np.array(frames[name]["id"].tolist(), dtype=str) for name in ("train_rows", "test_rows")]
        return cls(
            **{name: frames.get(name) for name in _FRAMES},
            train_ids=row_ids[0],
            test_ids=row_ids[1],
            id_name=about["id_name"],
            target=target,
            schema=schema,
            notes=about["notes"],
            spelling=tuple(map(tuple, about.get("spelling", ()))),
            headers=tuple(map(tuple, about.get("headers", ()))),
            key=CompositeId.from_json(about["key"]) if about.get("key") else None,
            labelled=np.array(frames["file_rows"]["labelled"]) if "file_rows" in frames else None,
            sparse=sparse,
        )

    @property
    def _joined_sample(self) -> pd.DataFrame | None:
        """The sample with one id column, in place of a key's columns that stand apart."""
        if self.sample is None or self.key is None or not self.key.apart:
            return self.sample
        raw = read_raw_table(self.sample)
        if (joined := self.key.join(raw)) is None:
            return self.sample
        others = self.sample.drop(columns=[raw.find(name) for name in self.key.columns])
        return to_frame({str(self.id_name): joined}, raw.n_rows).join(others)

    @cached_property
    def _layout(self) -> SubmissionFormat:
        if (sample := self._joined_sample) is None:
            return SubmissionFormat(self.id_name or "id", self.target.task.names)
        return submission.find_format(self.target.task, list(sample), self.id_name, self.named_task.classes)

    def _layout_for(self, form: str) -> SubmissionFormat:
        task = self.named_task
        if self.sample is None and task.kind == "multiclass" and form == "probabilities":
            prefix = f"{task.names[0]}_" if self._layout.id in set(map(str, task.classes)) else ""
            labels = spelled(self.target.task.classes, self.spelling)
            return replace(self._layout, outputs=tuple(f"{prefix}{label}" for label in labels), by_class=True)
        return self._layout

    def _sample_order(self) -> np.ndarray:
        if (sample := self._joined_sample) is None:
            return np.arange(len(self.test_ids))
        return submission.sample_order(sample, self._layout, self.test_ids, self.id_name is not None)


def read_frame(source: Source, encoding: str = "utf-8", text: Collection[str] = ()) -> pd.DataFrame:
    """Any table with its columns typed. Those named in `text`, and codes such as `007`, stay as they were written."""
    raw = read_raw_table(source, encoding)
    verbatim, columns = match_names(text, raw.columns).values(), {}
    for name, cells in raw.columns.items():
        if is_saved_index(name, cells) and np.all(np.diff(as_text(cells).cast(pa.float64())) == 1):
            continue
        is_code = is_text(cells) and count(matching(cells, r"^\s*(0\d+|\d{19,})\s*$")) > 0
        columns[name] = as_text(cells) if name in verbatim or is_code else infer_field(raw, name, [])[1]
    return to_frame(columns, raw.n_rows)


def _read_raw_tables(
    train: Source, test: Source | None, sample: Source | None, encoding: str, id_columns: Sequence[object]
) -> tuple[RawTable, RawTable, RawTable | None]:
    """Without saved row numbers, and with test's columns spelled as in train. No test is a test of no rows."""

    def is_id(name: str, cells: ArrowColumn, sample: RawTable | None) -> bool:
        if name in id_columns or sample is None:
            return name in id_columns
        asked = as_text(next(iter(sample.columns.values())))
        return not ids.are_row_numbers(asked) and same_values(as_text(cells), asked)

    def read(source: Source, role: str, sample: RawTable | None = None) -> RawTable:
        raw = read_raw_table(source, encoding, role)
        raw = raw.keep(n for n, c in raw.columns.items() if not is_saved_index(n, c) or is_id(n, c, sample))
        if not raw.columns or not (raw.n_rows or role == "test"):
            lacking = "named columns" if raw.n_rows else "rows"
            raise StackerError(f"There are no {lacking} in {raw.label}. It should hold a header and rows.")
        return raw

    fit = read(train, "train")
    new = RawTable("test", {name: cells[:0] for name, cells in fit.columns.items()}, 0)
    asked = None if sample is None else read(sample, "the sample submission")
    if test is not None:
        new = read(test, "test", asked).spelled_as(fit.columns)
    return fit, new, asked


def _label_tables(train: Source, encoding: str) -> Iterator[RawTable]:
    """The readable tables beside a train file that are named as if they held its labels."""
    for file in label_files(File.of(train)) if isinstance(train, File | str | os.PathLike) else ():
        with suppress(StackerError):
            yield read_raw_table(file, encoding)


def _split_columns(train: RawTable, test: RawTable, taken: set[str], notes: list[str]) -> tuple[list[str], list[str]]:
    """The columns with no other role that both have, and those that only train has."""
    shared = [name for name in train.columns if name not in taken and name in test.columns]
    train_only = [name for name in train.columns if name not in taken and name not in test.columns]
    test_only = [name for name in test.columns if name not in taken and name not in train.columns]
    for names, raw in ((train_only, train), (test_only, test)):
        if names:
            notes.append(f"Only in {raw.label}, and so not used as features: {listed(names)}.")
    return shared, train_only
