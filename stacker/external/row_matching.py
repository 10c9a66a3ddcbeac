"""From a shared file or array to its columns, in the competition's row order."""

from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stacker.core import StackerError, log
from stacker.data import read_frame
from stacker.data.composite_ids import CompositeId
from stacker.data.raw_table import as_pandas, listed, name_key, read_raw_table

PICKLES = (".pkl", ".pickle", ".joblib", ".pt", ".pth")
_SAVED_INDEX = "Unnamed: 0"


@dataclass(frozen=True, eq=False)
class ExpectedRows:
    """The rows that a file should hold. `needed` are the positions of those that it may not leave out.

    `labelled` marks these rows among the train file's, if that also has rows without a target.
    """

    ids: np.ndarray
    needed: np.ndarray
    id_names: tuple[str, ...]
    has_ids: bool
    labelled: np.ndarray | None = None
    key: CompositeId | None = None

    @property
    def text_columns(self) -> list[str]:
        return [*self.id_names, *(self.key.columns if self.key else ())]

    def among(self, n_rows: int) -> "ExpectedRows":
        """The same rows in a table of `n_rows`, which may hold those without a target too."""
        if self.labelled is None or (len(self.labelled), self.labelled.sum()) != (n_rows, len(self.ids)):
            return self
        ids = np.zeros(n_rows, dtype=self.ids.dtype)
        ids[self.labelled] = self.ids
        return replace(self, ids=ids, needed=np.flatnonzero(self.labelled)[self.needed], labelled=None)


def describe(source: Any, otherwise: str) -> str:
    return str(source) if isinstance(source, str | PathLike) else otherwise


def read(source: Any, rows: ExpectedRows, where: str) -> pd.DataFrame:
    """A row for each of `rows.needed`, without the id column. An array's columns are named "0", "1", ..."""
    frame = _load(as_pandas(source), rows, where)
    frame, rows = _with_joined_id(frame, rows), rows.among(len(frame))
    if (name := _id_column(frame, rows)) is not None:
        return _by_id(frame.drop(columns=[name, _SAVED_INDEX], errors="ignore"), _as_ids(frame[name]), rows, where)
    if _SAVED_INDEX in frame:
        numbers = pd.to_numeric(frame.pop(_SAVED_INDEX), errors="coerce").to_numpy()
        if np.array_equal(np.sort(numbers), np.arange(len(frame))):
            frame = frame.take(np.argsort(numbers))
    if len(frame) not in (len(rows.ids), len(rows.needed)):
        raise StackerError(
            f"There are {len(frame):,} rows in {where}, not {len(rows.ids):,}. Give a prediction for each row, "
            "and check that the OOF and test files are not swapped."
        )
    return (frame.take(rows.needed) if len(frame) == len(rows.ids) else frame).reset_index(drop=True)


def _load(source: Any, rows: ExpectedRows, where: str) -> pd.DataFrame:
    if isinstance(source, str | PathLike):
        path = Path(source).expanduser()
        if set(PICKLES) & {suffix.lower() for suffix in path.suffixes}:
            raise StackerError(f"{where} is a pickle, and loading one can run code. Save it as .npy, CSV or Parquet.")
        if path.suffix.lower() != ".npy":
            return read_frame(path, text=rows.text_columns)
        try:
            source = np.load(path, allow_pickle=False)
        except (OSError, ValueError, EOFError) as error:
            raise StackerError(
                f"{where} is missing, or is no plain array of numbers; pickles are not read. Save it with numpy.save."
            ) from error
    if not isinstance(source, pd.DataFrame | pd.Series):
        if not 1 <= (array := np.asarray(source)).ndim <= 2:
            raise StackerError(f"The shape of {where} is {array.shape}. Give (n_rows,) or (n_rows, n_columns).")
        return pd.DataFrame(array).rename(columns=str)
    frame = pd.DataFrame(source).rename(columns=str)
    if rows.has_ids and frame.index.name is None and not isinstance(frame.index, pd.RangeIndex):
        # An unnamed index counts as ids only where it cannot be row numbers.
        is_ids = _holds_ids(frame.index.to_series(), rows) and set(frame.index) != set(range(len(frame)))
        frame = frame.rename_axis(rows.id_names[0]) if is_ids else frame
    return read_frame(frame, text=rows.text_columns)


def _with_joined_id(frame: pd.DataFrame, rows: ExpectedRows) -> pd.DataFrame:
    """With one id column in place of the columns that the id is made of."""
    if rows.key is None or (joined := rows.key.join(raw := read_raw_table(frame))) is None:
        return frame
    ids = pd.Series(joined.to_pylist())
    if ids.duplicated().any():
        return frame
    return frame.drop(columns=[raw.find(name) for name in rows.key.columns]).assign(**{rows.id_names[0]: ids})


def _as_ids(column: pd.Series) -> pd.Series:
    if column.dtype.kind == "f" and (column % 1 == 0).all():
        column = column.astype(np.int64)
    return column.astype(str)


def _holds_ids(column: pd.Series, rows: ExpectedRows) -> bool:
    if column.dtype.kind == "f" and (column % 1 != 0).any():
        return False
    return bool(pd.Index(rows.ids[rows.needed], dtype=object).isin(_as_ids(column)).all())


def _id_column(frame: pd.DataFrame, rows: ExpectedRows) -> str | None:
    """One named like the id, or else a first column that holds the ids."""
    keys = {name_key(name): name for name in frame}
    for name in rows.id_names:
        if name_key(name) in keys:
            return keys[name_key(name)]
    return frame.columns[0] if frame.shape[1] > 1 and _holds_ids(frame.iloc[:, 0], rows) else None


def _spelled(ids: Any) -> pd.Index:
    """Without what a round trip through numbers adds or takes away."""
    return pd.Index(ids, dtype=object).str.replace(r"^0*(\d+?)(\.0+)?$", r"\1", regex=True)


def _by_id(frame: pd.DataFrame, ids: pd.Series, rows: ExpectedRows, where: str) -> pd.DataFrame:
    found, wanted = pd.Index(ids, dtype=object), pd.Index(rows.ids[rows.needed], dtype=object)
    if found.has_duplicates:
        twice = listed(found[found.duplicated()].unique(), 3)
        raise StackerError(f"There are duplicate ids in {where}: {twice}. Give one prediction for each row.")
    order = found.get_indexer(wanted)
    if (order < 0).any() and not (loose := _spelled(found)).has_duplicates:
        order = loose.get_indexer(_spelled(wanted))
    if not rows.has_ids and len(found) == len(rows.ids) and (order < 0).any():
        # Without ids of its own, a competition's rows may be numbered from anywhere.
        numbers = pd.to_numeric(ids, errors="coerce").to_numpy()
        order = np.argsort(numbers)[rows.needed] if (np.diff(np.sort(numbers)) == 1).all() else order
    if (order < 0).any():
        raise StackerError(
            f"The ids {listed(wanted[order < 0], 3)} are not in {where}. Give a prediction for each row, "
            "and check that the OOF and test files are not swapped."
        )
    if len(found) > len(rows.ids):
        log.info("%s rows of %s have ids that are not here, and are left out.", len(found) - len(rows.ids), where)
    return frame.take(order).reset_index(drop=True)
