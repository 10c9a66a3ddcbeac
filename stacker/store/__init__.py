"""The record of finished work: frozen records and arrays on disk, by content key."""

from stacker.store.records import Alias, Outcome, Record, Weights
from stacker.store.store import Store
from stacker.store.workspace import FORMAT, Workspace

__all__ = ["FORMAT", "Alias", "Outcome", "Record", "Store", "Weights", "Workspace"]
