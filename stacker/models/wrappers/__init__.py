"""Techniques around any model: seeds, bagging, extra rows, sampling and pseudo-labels."""
