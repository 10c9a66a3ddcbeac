"""A Gaussian process whose metric is learnt, on numpy and scipy."""
