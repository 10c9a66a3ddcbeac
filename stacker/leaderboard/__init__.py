"""Ranking and selecting candidates, the recommendation, and judging whether a gap is real."""
