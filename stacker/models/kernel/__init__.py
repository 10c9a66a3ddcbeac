"""A Gaussian process whose metric is learnt, on numpy and scipy."""

from stacker.models.kernel.kernel_ridge import Kernel

__all__ = ["Kernel"]
