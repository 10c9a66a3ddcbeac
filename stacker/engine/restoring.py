"""Getting pruned fold models back: what to train again, and how to store the result."""

from dataclasses import replace

import numpy as np

from stacker.core import StackerError, log
from stacker.engine.competition_data import CompetitionData
from stacker.engine.nodes import unpack
from stacker.engine.spec import Spec
from stacker.engine.upgrades import made_with
from stacker.store import Outcome, Record, Store
from stacker.store.staleness import Staleness


def load_pruned(data: CompetitionData, store: Store, key: str, name: str) -> tuple[CompetitionData, Spec, Record]:
    """The data, spec and record of a pruned candidate. Columns that were added since are left out of the data."""
    record, packed = store.finished(key), store.spec(key)
    is_unchanged = record and record.columns.items() <= data.columns.items()
    is_unchanged = record and is_unchanged and record.original in ("", data.original_key)
    if not (record and packed and is_unchanged) or Staleness(store).of_files(record.reads, record.cwd):
        raise StackerError(f"The models of {name!r} were pruned, and its data has changed since. Make it again.")
    with made_with(record.versions, repr(name)):
        spec = unpack(packed)
    return data.without(spec.columns(data).keys() - record.columns.keys()), spec, record


def store_restored(store: Store, record: Record, again: Outcome, name: str) -> None:
    """Store the new fold models. The record and predictions stay as they are, since blends rest on them."""
    oof, test = store.predictions(record.key, "oof"), store.predictions(record.key, "test")
    if again.oof is None or not np.allclose(again.oof, oof, rtol=0, atol=1e-3 * float(np.nanstd(oof)), equal_nan=True):
        log.warning("The new models of %s differ from those that made its stored predictions.", name)
    store.put(replace(again, record=record, oof=oof, test=test), name)
