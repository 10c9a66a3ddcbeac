"""The blends by the names that the command takes: their classes' names in snake case, and "any" for `AnyBlend`."""

import re

from stacker.blends.calibrate import Calibrate
from stacker.blends.class_weighted import PerClass
from stacker.blends.greedy import Greedy
from stacker.blends.linear import FWLS, Gated, Linear
from stacker.blends.simple import Best, Mean, MinVariance
from stacker.blends.stacking import AnyBlend
from stacker.blends.votes import BKS, Algebraic, DecisionTemplate, Vote

_ALL = (
    *(Linear, Greedy, FWLS, Gated, AnyBlend, Best, Mean, Vote, Algebraic, MinVariance, BKS, DecisionTemplate),
    *(Calibrate, PerClass),
)
BY_NAME = {re.sub("([a-z])([A-Z])", r"\1_\2", kind.__name__.removesuffix("Blend")).lower(): kind for kind in _ALL}
