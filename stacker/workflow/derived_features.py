"""Columns that a user's function derives from train and test together, and again from new rows."""

import pickle
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from stacker.core import StackerError, Table, log
from stacker.data import Dataset, Schema
from stacker.data.arrow_columns import as_text, from_series, to_frame
from stacker.data.raw_table import as_pandas, listed, read_raw_table
from stacker.engine.competition_data import CompetitionData
from stacker.engine.nodes import pack, unpack
from stacker.folds.inference import empty_in_test
from stacker.store import Record, Store
from stacker.store.fingerprint import inspect_code
from stacker.store.keys import derivation_key
from stacker.store.reads import Reads, working_folders
from stacker.store.recording import inputs_of, record_reads
from stacker.store.staleness import Staleness
from stacker.workflow.setup import Setup, encode_competition

Function = Callable[[pd.DataFrame], pd.DataFrame | None]
_MAX_PROBES = 12


@dataclass(frozen=True)
class FunctionInputs:
    """What the functions get: the typed features, the columns that only serve the folds, and the id as text."""

    schema: Schema
    optional: tuple[str, ...]
    id_name: str | None

    def of(self, frame: pd.DataFrame) -> pd.DataFrame:
        raw = read_raw_table(frame, role="the rows").spelled_as([*self.schema.names, *filter(None, [self.id_name])])
        absent = set(self.optional) - set(raw.columns)
        schema = Schema(tuple(feature for feature in self.schema.features if feature.field.name not in absent))
        ids = {self.id_name: as_text(raw.columns[self.id_name])} if self.id_name in raw.columns else {}
        return to_frame(ids | schema.convert(raw, []), len(frame))


@dataclass(frozen=True)
class DerivedSchema(Schema):
    """Encodes raw rows by running the packed functions first.

    made : the columns that they make from a row alone
    unrepeatable : those whose values depend on the other rows; they are left empty
    only_filled : the unrepeatable ones that keep every value they were given
    """

    inputs: FunctionInputs
    functions: bytes
    made: tuple[str, ...]
    unrepeatable: tuple[str, ...]
    only_filled: tuple[str, ...] = ()

    def encode(self, frame: pd.DataFrame) -> Table:
        frame = self.inputs.of(frame)
        if self.made:
            try:
                made = _apply(unpack(self.functions), frame)[list(self.made)]
                frame = frame.drop(columns=list(self.made), errors="ignore").join(made)
            except Exception as error:
                raise StackerError(
                    f"The function that makes {listed(self.made)} failed on these rows: {error!r}. "
                    "Give them the test file's columns."
                ) from error
        frame = frame.drop(columns=[name for name in self.unrepeatable if name in frame])
        return super().encode(frame.reindex(columns=[*frame, *self.unrepeatable]))


def _apply(functions: Sequence[Function], frame: pd.DataFrame) -> pd.DataFrame:
    """Run the functions in turn. Each returns the whole frame, only new columns, or nothing if it works in place."""
    for function in functions:
        given = frame.copy()
        made = given if (returned := function(given)) is None else as_pandas(returned)
        if not isinstance(made, pd.DataFrame) or len(made) != len(frame):
            raise StackerError(f"The feature function must return a DataFrame of {len(frame):,} rows. Keep every row.")
        made = (made.sort_index() if frame.index.isin(made.index).all() else made).reset_index(drop=True)
        made = made.rename(columns=str)
        frame = made if made.columns.isin(frame.columns).any() else frame.join(made)
    return frame


def _alike(left: pd.Series, right: pd.Series) -> bool:
    if left.dtype.kind in "biuf" and right.dtype.kind in "biuf":
        floats = (side.to_numpy(float, na_value=np.nan) for side in (left, right))
        return np.allclose(next(floats), next(floats), rtol=1e-9, atol=1e-12, equal_nan=True)
    return bool(as_text(from_series(left)).to_pylist() == as_text(from_series(right)).to_pylist())


def _check_order(given: pd.DataFrame, made: pd.DataFrame) -> None:
    for name in given:
        if name in made and not given[name].equals(made[name]) and given[name].dtype == made[name].dtype:
            before, after = (frame[name].sort_values(ignore_index=True) for frame in (given, made))
            if before.equals(after):
                raise StackerError("The feature function changed the order of the rows. Keep it, or keep the index.")


def _unrepeatable(functions: Sequence[Function], given: pd.DataFrame, made: pd.DataFrame) -> list[str]:
    """The columns that depend on other rows. The functions are run again on each half, and on some single rows."""
    order, gaps, numbers = np.random.default_rng(0).permutation(len(given)), given.isna(), given.select_dtypes("number")
    numbers = numbers.loc[:, numbers.notna().any()]
    odd = [gaps.loc[:, gaps.any()].idxmax(), numbers.idxmax(), numbers.idxmin()]
    alone = {*order[:3], len(given) - 1, *(row for rows in odd for row in rows.unique()[:_MAX_PROBES])}
    repeatable = list(made)
    for rows in [*([row] for row in alone), *np.array_split(order, 2)]:
        if not repeatable:
            break
        try:
            again = _apply(functions, given.take(rows).reset_index(drop=True))
        except Exception:
            return list(made)
        repeatable = [name for name in repeatable if name in again and _alike(again[name], made[name].take(rows))]
    return [name for name in made if name not in repeatable]


def derive(setup: Setup, store: Store, functions: Sequence[Function]) -> tuple[Dataset, CompetitionData]:
    """Run the feature functions, and return the new data, raw and encoded. The store notes what it was made from."""
    source, plain, n_rows = setup.source, setup.dataset, len(setup.source.train)
    inputs = FunctionInputs(source.schema, tuple(setup.hidden), source.id_name)
    both = pd.concat([source.train, source.test] if len(source.test) else [source.train], ignore_index=True)
    id_name = None if source.id_name in source.train else source.id_name
    ids = {id_name: np.concatenate([source.train_ids, source.test_ids])} if id_name else {}
    given = inputs.of(both.assign(**ids))
    code = inspect_code(functions)
    made, recording = record_reads(lambda: _apply(functions, given), code.files)
    _check_order(given, made)
    untouched = [name for name in setup.hidden if name in made and made[name].equals(given[name])]
    made = made.drop(columns=[name for name in (*ids, *untouched) if name in made])
    for name in (unfilled := list(empty_in_test(made[:n_rows], made[n_rows:]))):
        log.info("%r is filled in train but not in test, so it is no feature.", name)
    made = made.drop(columns=unfilled)
    dataset = plain.with_frames(made[:n_rows], made[n_rows:].reset_index(drop=True))
    data, columns = encode_competition(dataset, setup.fold_plan, setup.metric), setup.data.columns
    new = [name for name in made if name not in given or not made[name].equals(given[name])]
    unrepeatable = _unrepeatable(functions, given, made[new])
    for note in dataset.notes:
        log.info("%s", note)
    if unrepeatable:
        log.info("%s depend on other rows, so what uses them can predict the test rows only.", listed(unrepeatable))
    made_columns = {name: digests for name, digests in data.columns.items() if digests != columns.get(name)}
    _note(store, {"from": columns, "made": made_columns, "code": code.digest}, functions, inputs_of([recording]))
    repeatable = tuple(name for name in new if name not in unrepeatable)
    filled = tuple(n for n in unrepeatable if n in given and _alike(given[n].dropna(), made[n][given[n].notna()]))
    packed = pack(tuple(functions)) if repeatable else b""
    schema = DerivedSchema(dataset.schema.features, inputs, packed, repeatable, tuple(unrepeatable), filled)
    return dataset, replace(data, schema=schema)


def versions_of(functions: Sequence[Function]) -> dict[str, str]:
    """A digest of each function's own code, by its file and name. A lambda has no name to know it by after an edit."""
    codes = [
        code for function in functions if (code := getattr(function, "__code__", None)) and code.co_name != "<lambda>"
    ]
    return {f"{code.co_filename}:{code.co_qualname}": inspect_code(code).digest for code in codes}


def _note(store: Store, derivation: dict[str, Any], functions: Sequence[Function], reads: Reads) -> None:
    """Keep what some columns were made from, and by which functions."""
    derivation["hidden"] = (store.present_columns() or {}).get("hidden", {})
    derivation["functions"] = versions_of(functions)
    key = derivation_key(derivation)
    # A function that caches a file reads it only the first time.
    reads = (store.note("features") or {}).get(key, {}).get("reads", {}) | reads
    with suppress(TypeError, pickle.PicklingError):
        store.keep_functions(key, pack(tuple(functions)))
    cwd = working_folders(store.workspace) if reads else []
    store.extend_note("features", {key: derivation | {"reads": reads, "cwd": cwd}})


def data_for(record: Record, setup: Setup, store: Store, own: CompetitionData) -> CompetitionData:
    """The data with the columns that a model was trained on, else `own`. This may unpickle feature functions."""
    used, staleness = record.columns.items(), Staleness(store)
    for data in (setup.data, own):
        if used <= data.columns.items():
            return data
    for key, derivation in (store.note("features") or {}).items():
        fits = used <= (derivation["from"] | derivation["made"]).items()
        if fits and not staleness.of_derivation(derivation) and (packed := store.functions(key)):
            return derive(setup, store, unpack(packed))[1]
    return own
