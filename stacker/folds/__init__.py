"""Splitting rows into folds."""

from stacker.folds.splitting import Folds, inner_ids, inner_pairs, pairs_of, splits_of

__all__ = ["Folds", "inner_ids", "inner_pairs", "pairs_of", "splits_of"]
