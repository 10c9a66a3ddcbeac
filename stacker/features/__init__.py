"""Steps that are fitted inside a fold. A scikit-learn transformer is one too."""

from stacker.features.arithmetic import Arithmetic, GroupStats
from stacker.features.encoding import Categories, Count, TargetEncode
from stacker.features.geometry import Neighbours, Rotate
from stacker.features.pipeline import as_step, fit_steps
from stacker.features.selecting import Codes, Drop, Select
from stacker.features.text import TextScore, Tfidf
from stacker.features.transformer import Transformer

__all__ = [
    "Arithmetic",
    "Categories",
    "Codes",
    "Count",
    "Drop",
    "GroupStats",
    "Neighbours",
    "Rotate",
    "Select",
    "TargetEncode",
    "TextScore",
    "Tfidf",
    "Transformer",
    "as_step",
    "fit_steps",
]
