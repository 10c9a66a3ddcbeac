"""Feature steps, which are fitted inside each fold. Any object with `fit` and `transform` is one too."""

from stacker.core import Table as Table
from stacker.core import Target as Target
from stacker.features.arithmetic import Arithmetic, GroupStats
from stacker.features.distances import Distances
from stacker.features.embedding import Embed
from stacker.features.encoding import Categories, Count, TargetEncode
from stacker.features.geometry import Neighbours, Rotate
from stacker.features.lags import Horizon, Lags
from stacker.features.pipeline import as_step as as_step
from stacker.features.pipeline import fit_steps as fit_steps
from stacker.features.seasons import Calendar
from stacker.features.selecting import Codes, Drop, Select, SignedLog
from stacker.features.text import TextScore, Tfidf
from stacker.features.text_style import TextStyle
from stacker.features.transformer import Transformer

__all__ = [
    "Arithmetic",
    "Calendar",
    "Categories",
    "Codes",
    "Count",
    "Distances",
    "Drop",
    "Embed",
    "GroupStats",
    "Horizon",
    "Lags",
    "Neighbours",
    "Rotate",
    "Select",
    "SignedLog",
    "TargetEncode",
    "TextScore",
    "TextStyle",
    "Tfidf",
    "Transformer",
]
