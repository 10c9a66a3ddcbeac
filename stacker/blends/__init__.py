"""Ways to combine members' predictions. Arithmetic on arrays: no files, no tracking."""

from stacker.blends.blend import Blend, Validated, cross_fit
from stacker.blends.calibrate import Calibrate
from stacker.blends.custom_blend import as_blend
from stacker.blends.fitted import CrossFit, Fitted
from stacker.blends.greedy import Greedy
from stacker.blends.linear import FWLS, Gated, Linear
from stacker.blends.simple import Algebraic, Best, Mean, MinVariance
from stacker.blends.stacking import AnyBlend
from stacker.blends.votes import BKS, DecisionTemplate, Vote
from stacker.blends.without_labels import from_scores, stack_densities

BY_NAME: dict[str, type[Blend]] = {
    "linear": Linear,
    "greedy": Greedy,
    "fwls": FWLS,
    "gated": Gated,
    "any": AnyBlend,
    "best": Best,
    "mean": Mean,
    "vote": Vote,
    "algebraic": Algebraic,
    "min_variance": MinVariance,
    "bks": BKS,
    "decision_template": DecisionTemplate,
    "calibrate": Calibrate,
}

__all__ = [
    "BKS",
    "BY_NAME",
    "FWLS",
    "Algebraic",
    "AnyBlend",
    "Best",
    "Blend",
    "Calibrate",
    "CrossFit",
    "DecisionTemplate",
    "Fitted",
    "Gated",
    "Greedy",
    "Linear",
    "Mean",
    "MinVariance",
    "Validated",
    "Vote",
    "as_blend",
    "cross_fit",
    "from_scores",
    "stack_densities",
]
