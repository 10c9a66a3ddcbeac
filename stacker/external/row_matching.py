"""Reading shared predictions, and putting their rows in the competition's order."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stacker.core import StackerError, log
from stacker.data import Dataset, read_frame
from stacker.data.arrow_columns import as_text, from_series
from stacker.data.raw_table import as_pandas, listed, name_key

PICKLES = (".pkl", ".pickle", ".joblib", ".pt", ".pth")
_SAVED_INDEX = "Unnamed: 0"
_FIX = "Give a prediction for each row, and check that the OOF and test files are not swapped."


def describe(source: object, otherwise: str) -> str:
    """The source's name in messages: its path, if it is a file."""
    return str(source) if isinstance(source, str | PathLike) else otherwise


def read_aligned(source: object, dataset: Dataset, where: str, train_rows: np.ndarray | None = None) -> pd.DataFrame:
    """Read the values for the training rows at these positions, or else for all test rows, without the id column.

    Rows are matched by id if the source has ids, and else by position. An array's columns are named "0", "1", ...
    """
    ids = dataset.test_ids if train_rows is None else dataset.train_ids
    rows = np.arange(len(ids)) if train_rows is None else train_rows
    wanted, n_rows, labelled = pd.Index(ids[rows], dtype=object), len(ids), dataset.labelled
    in_sample = list(dataset.sample)[:1] if dataset.sample is not None and dataset.sample.shape[1] > 1 else []
    id_names = list(dict.fromkeys(filter(None, [dataset.id_name, *in_sample, "id"])))
    frame = _load(as_pandas(source), dataset, id_names, wanted, where)
    if train_rows is not None and labelled is not None and (len(labelled), labelled.sum()) == (len(frame), n_rows):
        # The source also has the rows without a target.
        rows, n_rows = np.flatnonzero(labelled)[rows], len(frame)

    if (name := _id_column(frame, id_names, wanted)) is not None:
        order = _find_ids(_as_ids(frame[name]), wanted, where)
        if dataset.id_name is None and len(frame) == n_rows and (order < 0).any():
            # Without ids of its own, a competition's rows may be numbered from anywhere.
            order = _find_numbered(frame[name], rows, otherwise=order)
        if (order < 0).any():
            raise StackerError(f"The ids {listed(wanted[order < 0], 3)} are not in {where}. {_FIX}")
        if len(frame) > n_rows:
            log.info("%s rows of %s have unknown ids, and are left out.", len(frame) - n_rows, where)
    else:
        if len(frame) not in (n_rows, len(rows)):
            raise StackerError(f"There are {len(frame):,} rows in {where}, not {n_rows:,}. {_FIX}")
        order = rows if len(frame) == n_rows else np.arange(len(frame))
        if _SAVED_INDEX in frame:
            order = _find_numbered(frame[_SAVED_INDEX], order, otherwise=order)
    return frame.drop(columns=[name, _SAVED_INDEX], errors="ignore").take(order).reset_index(drop=True)


def _load(source: Any, dataset: Dataset, id_names: list[str], wanted: pd.Index, where: str) -> pd.DataFrame:
    """Read any source as a frame, in which ids are one column of text."""
    if isinstance(source, str | PathLike):
        if set(PICKLES) & {suffix.lower() for suffix in Path(source).suffixes}:
            raise StackerError(f"{where} is a pickle, and loading one can run code. Save it as .npy, CSV or Parquet.")
        if Path(source).suffix.lower() == ".npy":
            return _load(_load_npy(Path(source).expanduser()), dataset, id_names, wanted, where)
    elif isinstance(source, pd.DataFrame | pd.Series):
        source = pd.DataFrame(source)
        # An unnamed index counts as ids only where it cannot be row numbers.
        if dataset.id_name and (index := source.index).name is None and not isinstance(index, pd.RangeIndex):
            is_ids = wanted.isin(_as_ids(index.to_series())).all() and set(index) != set(range(len(index)))
            source = source.rename_axis(id_names[0]) if is_ids else source
    elif 1 <= (array := np.asarray(source)).ndim <= 2:
        return pd.DataFrame(array).rename(columns=str)
    else:
        raise StackerError(f"The shape of {where} is {array.shape}. Give (n_rows,) or (n_rows, n_columns).")
    frame = read_frame(source, text=[*id_names, *(dataset.key.columns if dataset.key else ())])
    merged = dataset.key.merge(frame, id_names[0]) if dataset.key else frame
    return merged if merged is not frame and merged[id_names[0]].is_unique else frame


def _load_npy(path: Path) -> np.ndarray:
    try:
        return np.asarray(np.load(path, allow_pickle=False))
    except (OSError, ValueError, EOFError) as error:
        raise StackerError(
            f"{path} is missing, or is no plain array of numbers; pickles are not read. Save it with numpy.save."
        ) from error


def _as_ids(column: pd.Series) -> pd.Index:
    return pd.Index(as_text(from_series(column)).to_pandas(), dtype=object)


def _id_column(frame: pd.DataFrame, id_names: list[str], wanted: pd.Index) -> str | None:
    """The column that is named like the id, or else a first column that holds the ids."""
    by_key = {name_key(name): name for name in frame}
    if named := [by_key[key] for key in map(name_key, id_names) if key in by_key]:
        return named[0]
    return frame.columns[0] if frame.shape[1] > 1 and wanted.isin(_as_ids(frame.iloc[:, 0])).all() else None


def _find_ids(found: pd.Index, wanted: pd.Index, where: str) -> np.ndarray:
    """Each wanted id's position, or -1. Ids that went through numbers may have lost leading zeros or gained `.0`."""
    if found.has_duplicates:
        twice = listed(found[found.duplicated()].unique(), 3)
        raise StackerError(f"There are duplicate ids in {where}: {twice}. Give one prediction for each row.")
    if ((order := found.get_indexer(wanted)) >= 0).all():
        return order
    found, wanted = (ids.str.replace(r"^0*(\d+?)(\.0+)?$", r"\1", regex=True) for ids in (found, wanted))
    return order if found.has_duplicates else found.get_indexer(wanted)


def _find_numbered(column: pd.Series, rows: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    """The positions of these rows, if the column holds row numbers in any order and from any start."""
    numbers = pd.to_numeric(column, errors="coerce").to_numpy()
    return np.argsort(numbers)[rows] if (np.diff(np.sort(numbers)) == 1).all() else otherwise
