"""A competition's rows: typed features, ids, the target and the format of the submission."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import ArrayLike

from stacker.core import StackerError, Table, Target, Task, write_atomically
from stacker.core.task import Kind
from stacker.data import ids, roles
from stacker.data.arrow_columns import as_text, to_frame
from stacker.data.composite_ids import CompositeId, IdField
from stacker.data.feature_types import type_features
from stacker.data.fields import infer_field
from stacker.data.given_types import given_features
from stacker.data.label_file import LabelFile
from stacker.data.labels import Spelling, spelled
from stacker.data.leak_checks import duplicate_notes, leak_notes
from stacker.data.original import Original
from stacker.data.raw_table import RawTable, Source, listed, read_raw_table
from stacker.data.reading import read_tables
from stacker.data.schema import Schema
from stacker.data.side_tables import RowJoins
from stacker.data.submission import SubmissionFormat
from stacker.data.targets import allowed_kinds, read_target
from stacker.data.unlabelled import labelled_rows

_FRAMES = ("train", "test", "train_only", "sample")
_IN_JSON = ("id_name", "spelling", "headers")


@dataclass(frozen=True, eq=False)
class Dataset:
    """Everything read from a competition's files or frames. `Dataset.read` makes one; a competition's is `dataset`.

    Attributes
    ----------
    train, test : DataFrame
        The typed features, without id, target or weight.
    train_only : DataFrame
        Train's other columns that test lacks, such as a fold or a group.
    train_ids, test_ids : ndarray of str
        The ids as they were written; row numbers if there is no id column.
    id_name : str or None
        The id column.
    target : Target
        The target's values, the task and the weights.
    schema : Schema
        The features' types and encodings, learnt from train.
    sample : DataFrame or None
        The sample submission, as text.
    notes : list of str
        One sentence for each thing inferred or noticed.
    spelling : tuple
        Pairs of a label and how train writes it, if any differ, such as `(10, "10%")`.
    key : CompositeId or None
        How the id is made, if no one column holds it.
    headers : tuple
        Pairs of a sample's column and how its file writes it, where that has spaces around it.
    labelled : ndarray of bool or None
        If rows without a target were left out, a mask over the train file's rows of those that were kept.
    sparse : csr_matrix or None
        Further features of the training rows. There are then no test rows.
    original : Original or None
        The original data that is in use: the names of its `files`, its `frame` of features and its target `values`.
    joins : RowJoins or None
        What gives new rows the columns of side tables. Their `names` are among the features.
    label_file : LabelFile or None
        The second file that the targets were read from, if any. It is not saved.
    ignored_files : tuple
        Pairs of a download's unused file and the reason. They are not saved.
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
    original: Original | None = None
    joins: RowJoins | None = None
    label_file: LabelFile | None = None
    ignored_files: tuple[tuple[str, str], ...] = ()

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
        weight: str | ArrayLike | None = None,
        sample_submission: Source | None = None,
        types: Mapping[str, str] | None = None,
        encoding: str = "utf-8",
        awaits_joins: bool = False,
    ) -> "Dataset":
        """Read frames or files, inferring what is not given.

        Parameters
        ----------
        train : DataFrame or path
            The labelled rows.
        test : DataFrame or path, optional
            The rows to predict.
        target : str or list of str, optional
            The target columns; by default those that test lacks.
        id : str or list of str, optional
            The id column, or the columns that the sample's id is joined from; by default inferred.
        task : {"binary", "multiclass", "multilabel", "regression"}, optional
            By default inferred from the target, `kinds` and the sample.
        kinds : collection of str, optional
            The tasks that the metric can score; by default all.
        weight : str or array, optional
            Sample weights: a column of train, or one number for each row.
        sample_submission : DataFrame or path, optional
            It gives the submission's columns and order.
        types : dict, optional
            By column, "number", "category", "text", "date" or "ignore". Other columns' types are inferred.
        encoding : str, default "utf-8"
            The files' text encoding.
        awaits_joins : bool, default False
            Side tables will add features, so accept tables without any, and do not count duplicate rows yet.

        Returns
        -------
        Dataset

        Examples
        --------
        >>> data = Dataset.read(train, test)
        >>> data.target.task.kind, data.default_metric, len(data.test)
        ('binary', 'auc', 169)
        """
        id_columns = [] if id is None else list(id) if pd.api.types.is_list_like(id) else [id]
        raw_train, raw_test, raw_sample = read_tables(train, test, sample_submission, encoding, id_columns)
        id_columns = list(dict.fromkeys(raw_test.need(name, "id") for name in id_columns))
        taken = [weight := raw_train.need(weight, "weight")] if isinstance(weight, str) else []
        targets, raw_train, labels = roles.find_targets(
            train, (raw_train, raw_test, raw_sample), target, [*taken, *id_columns], encoding
        )
        notes = [str(labels)] if labels else []
        labelled = labelled_rows(raw_train, targets, raw_sample, allowed_kinds(task, kinds), notes)
        weights = roles.read_weights(raw_train, weight, labelled)
        raw_train = raw_train if labelled.all() else raw_train.filter(labelled)

        id_name, key, only_ids = ids.choose_id(raw_train, raw_test, raw_sample, id_columns, [*taken, *targets])
        y, spelling, about_task = read_target(raw_train, targets, raw_sample, task, kinds)
        y = replace(y, weight=weights)
        row_ids = ids.read_train_ids(raw_train, id_name, key), ids.read_ids(raw_test, id_name, key)
        about_id = f"Id: {id_name!r}." if id_name else "There is no id column, so rows are numbered from 0."
        if key is not None:
            about_id = f"Id: made of {listed(key.columns)}, as in {str(row_ids[raw_test.n_rows > 0][0])!r}."
        notes = [about_task, about_id, *notes]

        shared, train_only = roles.split_features(raw_train, raw_test, {*taken, *targets, *only_ids}, notes)
        raw_features, given = given_features(raw_train.keep(shared), types or {}, notes)
        schema, features = Schema(()), [to_frame({}, raw.n_rows) for raw in (raw_train, raw_test)]
        if raw_features.columns or not awaits_joins:
            schema, *features = type_features(raw_features, raw_test, notes, given)
        extra = to_frame({name: infer_field(raw_train, name, notes)[1] for name in train_only}, raw_train.n_rows)
        if raw_train.sparse is None:
            notes += leak_notes(schema, features[0], y) + ([] if awaits_joins else duplicate_notes(*features))
        sample = raw_sample and to_frame({n: as_text(c) for n, c in raw_sample.columns.items()}, raw_sample.n_rows)
        dataset = cls(features[0], features[1], extra, *row_ids, id_name, y, schema, sample, notes, spelling, key)
        headers, mask = raw_sample.headers if raw_sample else (), None if labelled.all() else labelled
        dataset = replace(dataset, headers=headers, labelled=mask, sparse=raw_train.sparse, label_file=labels)
        if absent := dataset._format.absent:
            notes.append(f"The sample's columns {listed(absent)} are no class of train, so they get zero.")
        if test is not None:
            dataset._format.check_ids(dataset.test_ids)
        return dataset

    @cached_property
    def _format(self) -> SubmissionFormat:
        return SubmissionFormat(self.target.task, self.spelling, self.sample, self.id_name, self.key)

    @property
    def default_metric(self) -> str:
        """The metric to use when the user names none."""
        return self._format.default_metric()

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
        """The same rows with other features. The notes describe the columns that are new or changed."""
        raw_train, raw_test = read_raw_table(train, role="the new train"), read_raw_table(test, role="the new test")
        if (found := (raw_train.n_rows, raw_test.n_rows)) != (rows := (len(self.train), len(self.test))):
            raise StackerError(f"The new features have {found} train and test rows, not {rows}. Keep every row.")
        if odd := sorted(set(raw_train.columns) ^ set(raw_test.columns)):
            raise StackerError(f"Only one of train and test has the new features {listed(odd)}. Add them to both.")
        same = {name for name in self.train if name in train and self.train[name].equals(train[name])}
        notes: list[str] = []
        known = [feature for feature in self.schema.features if feature.field.name in same]
        schema, train, test = type_features(raw_train, raw_test, notes, known)
        if added := tuple(feature for feature in schema.features if feature.field.name not in same):
            notes += leak_notes(Schema(added), train, self.target)
        return replace(self, train=train, test=test, schema=schema, notes=notes)

    def read_rows(self, source: Source, encoding: str = "utf-8") -> tuple[np.ndarray, pd.DataFrame]:
        """The ids and typed features of new rows."""
        raw = read_raw_table(source, encoding, "the new rows")
        raw = self.joins.attach(raw, self.schema.names) if self.joins else raw
        raw = raw.spelled_as([*self.schema.names, *filter(None, [self.id_name])])
        frame = to_frame(self.schema.convert(raw), raw.n_rows)
        return ids.read_ids(raw, self.id_name, self.key, unique=False), frame

    def check_form(self, form: str) -> None:
        """Refuse a metric whose form of predictions does not fit the sample's columns."""
        self._format.outputs_for(form)

    def submission(self, answer: np.ndarray, form: str, ids: np.ndarray | None = None) -> pd.DataFrame:
        """Lay out predictions as the competition asks for them.

        Parameters
        ----------
        answer : ndarray of shape (n_rows,) or (n_rows, n_columns)
            The predictions, in the order of test or of `ids`. Labels are positions in `target.task.classes`.
        form : {"values", "probabilities", "labels", "top_k"}
            What `answer` holds; this is a metric's `form`.
        ids : ndarray of str, optional
            The ids of other rows than test's.

        Returns
        -------
        DataFrame
            With the sample's columns and, for test, its row order. Labels are spelled as in train.
        """
        rows = self.test_ids if ids is None else np.asarray(ids, dtype=str)
        return self._format.fill(answer, form, rows, are_test=ids is None).rename(columns=dict(self.headers))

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
        if self.original:
            self.original.save(folder)
        for name, frame in frames.items():
            with write_atomically(Path(folder, f"{name}.parquet")) as scratch:
                pq.write_table(pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata(), scratch)
        about = {name: getattr(self, name) for name in _IN_JSON} | {"task": task, "schema": self.schema.to_json()}
        about |= {"notes": self.notes, "frames": list(frames), "key": self.key, "sparse": self.sparse is not None}
        about |= {"original": bool(self.original)}
        with write_atomically(Path(folder, "dataset.json")) as scratch:
            scratch.write_text(json.dumps(about, default=asdict))

    @classmethod
    def load(cls, folder: Path) -> "Dataset":
        """Read what `save` wrote, in this or an earlier format."""
        try:
            about = with_tuples(json.loads(Path(folder, "dataset.json").read_bytes()))
            tables = {name: pq.ParquetFile(Path(folder, f"{name}.parquet")).read() for name in about["frames"]}
            fields = {name: about[name] for name in _IN_JSON if name in about}
            schema, frames = Schema.from_json(about["schema"]), {}
            fields["original"] = Original.load(folder, schema) if about.get("original") else None
            if about.get("sparse"):
                from scipy.sparse import load_npz

                fields["sparse"] = load_npz(Path(folder, "sparse.npz"))
        except (OSError, ValueError, BadZipFile) as error:
            raise StackerError(
                f"The data saved in {folder} is damaged: {error}. Delete that folder and read the files again."
            ) from error
        for name, table in tables.items():
            raw = RawTable(name, dict(zip(table.column_names, table.columns, strict=True)), table.num_rows)
            # Parquet forgets categories that no row uses.
            columns = schema.convert(raw, []) if name in ("train", "test") else raw.columns
            frames[name] = to_frame(columns, tables["train_rows"].num_rows)
        rows = frames["train_rows"]
        values, weight = np.array(rows.filter(like="target"), order="C"), rows.get("weight")
        target = Target(Task(**about["task"]), values, None if weight is None else np.array(weight))
        fields |= {name: frames.get(name) for name in _FRAMES}
        fields |= {f"{s}_ids": np.array(frames[f"{s}_rows"]["id"].tolist(), dtype=str) for s in ("train", "test")}
        if key := about.get("key"):
            fields["key"] = CompositeId(tuple(IdField(**field) for field in key["fields"]), key["after"], key["apart"])
        labelled = np.array(frames["file_rows"]["labelled"]) if "file_rows" in frames else None
        return cls(**fields, target=target, schema=schema, notes=list(about["notes"]), labelled=labelled)


def with_tuples(saved: Any) -> Any:
    """Turn JSON's lists back into tuples, at any depth."""
    if isinstance(saved, dict):
        return {name: with_tuples(value) for name, value in saved.items()}
    return tuple(map(with_tuples, saved)) if isinstance(saved, list) else saved
