"""Original data: labelled rows from the data set that a competition was made from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from stacker.core import write_atomically
from stacker.data.arrow_columns import to_frame
from stacker.data.files import File, Files
from stacker.data.raw_table import read_raw_table
from stacker.data.schema import Schema


class FoundFile(File):
    """A file that the user did not name. If it does not suit, it is ignored rather than refused."""


def find_original(files: Files) -> list[FoundFile]:
    """The other tables beside train that have "orig" in their name."""
    return [FoundFile(file.path, file.member) for file in files.others if "orig" in file.stem]


@dataclass(frozen=True, eq=False)
class Original:
    """The original's rows, spelled as train's, without those that copy a row of train or test.

    files : the names of the files that they come from
    frame : train's feature columns; those that the original lacks are empty
    values : the target, as in `Target.values`
    groups, times : as in `Table`, where the folds go by them; a group that train lacks is -1
    """

    files: tuple[str, ...]
    frame: pd.DataFrame
    values: np.ndarray
    groups: np.ndarray | None = None
    times: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.values)

    @property
    def _arrays(self) -> dict[str, np.ndarray]:
        return {name: array for name in ("values", "groups", "times") if (array := getattr(self, name)) is not None}

    def take(self, rows: np.ndarray) -> "Original":
        """The rows at these integer positions."""
        arrays: dict[str, Any] = {name: array[rows] for name, array in self._arrays.items()}
        return replace(self, frame=self.frame.take(rows).reset_index(drop=True), **arrays)

    @classmethod
    def joined(cls, parts: Sequence["Original"], schema: Schema) -> "Original | None":
        """Several tables' rows as one; `None` if there are none."""
        if not parts:
            return None
        frame = _typed(pd.concat([part.frame for part in parts], ignore_index=True), schema)
        arrays = {name: np.concatenate([part._arrays[name] for part in parts]) for name in parts[0]._arrays}
        return cls(tuple(file for part in parts for file in part.files), frame, **arrays)

    def save(self, folder: Path) -> None:
        with write_atomically(Path(folder, "original.parquet")) as scratch:
            pq.write_table(pa.Table.from_pandas(self.frame, preserve_index=False).replace_schema_metadata(), scratch)
        arrays: dict[str, Any] = self._arrays | {"files": np.array(self.files)}
        with write_atomically(Path(folder, "original.npz")) as scratch, scratch.open("wb") as file:
            np.savez(file, **arrays)

    @classmethod
    def load(cls, folder: Path, schema: Schema) -> "Original":
        frame = _typed(pq.ParquetFile(Path(folder, "original.parquet")).read().to_pandas(), schema)
        with np.load(Path(folder, "original.npz")) as saved:
            return cls(tuple(saved["files"].tolist()), frame, saved["values"], saved.get("groups"), saved.get("times"))


def _typed(frame: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """The frame with train's types again, which joining and saving may lose."""
    return to_frame(schema.convert(read_raw_table(frame), []), len(frame))
