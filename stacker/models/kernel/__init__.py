"""A Gaussian process whose metric is learnt, on numpy and scipy."""

from stacker.models.kernel.model import Kernel

__all__ = ["Kernel"]
