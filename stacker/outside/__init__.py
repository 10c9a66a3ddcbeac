"""Predictions made elsewhere: reading, repairing and vetting them, and writing ours for others."""

from stacker.outside.adding import Adder, Hints
from stacker.outside.folders import find_pairs
from stacker.outside.sharing import export

__all__ = ["Adder", "Hints", "export", "find_pairs"]
