"""Collaborative-filtering members for movielens.py. Each takes ratings and returns a function that predicts others."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

Predict = Callable[[pd.DataFrame], np.ndarray]
KEYS = ["userId", "movieId"]


class Ratings:
    """Shrunken user and movie biases, and users x movies matrices of their residuals and of who rated what.

    The last row and column stand for unknown users and movies.
    """

    def __init__(self, frame: pd.DataFrame, y: np.ndarray) -> None:
        self.known = [pd.Index(frame[key].unique()) for key in KEYS]
        shape = n_users, n_movies = tuple(len(known) + 1 for known in self.known)
        user, movie = self.codes(frame)
        self.seen = sparse.csr_array((np.ones(len(y)), (user, movie)), shape, dtype=np.float32)
        self.of_user = np.full(n_users, y.mean())
        for _ in range(10):
            self.of_movie = np.bincount(movie, y - self.of_user[user], n_movies) / (self.seen.sum(axis=0) + 4)
            rest = y - y.mean() - self.of_movie[movie]
            self.of_user = y.mean() + np.bincount(user, rest, n_users) / (self.seen.sum(axis=1) + 6)
        self.residuals = sparse.csr_array((y - self.baseline(frame), (user, movie)), shape, dtype=np.float32)

    def codes(self, frame: pd.DataFrame) -> list[np.ndarray]:
        return [known.get_indexer(frame[key]) % (len(known) + 1) for known, key in zip(self.known, KEYS, strict=True)]

    def baseline(self, frame: pd.DataFrame) -> np.ndarray:
        user, movie = self.codes(frame)
        return self.of_user[user] + self.of_movie[movie]


def biases(frame: pd.DataFrame, y: np.ndarray) -> Predict:
    return Ratings(frame, y).baseline


def factors(frame: pd.DataFrame, y: np.ndarray, rank: int, penalty: float, per_rating: float) -> Predict:
    """Matrix factorisation by alternating ridge regressions."""
    ratings = Ratings(frame, y)

    def solve(residuals: sparse.sparray, seen: sparse.sparray, others: np.ndarray) -> np.ndarray:
        grams = (seen @ (others[:, :, None] * others[:, None]).reshape(len(others), -1)).reshape(-1, rank, rank)
        grams += (penalty + per_rating * seen.sum(axis=1)[:, None, None]) * np.eye(rank)
        return np.linalg.solve(grams, (residuals @ others)[..., None])[..., 0]

    users = 8 * randomized_svd(ratings.residuals, rank, random_state=0)[0]
    for _ in range(5):
        movies = solve(ratings.residuals.T, ratings.seen.T, users)
        users = solve(ratings.residuals, ratings.seen, movies)

    def predict(new: pd.DataFrame) -> np.ndarray:
        user, movie = ratings.codes(new)
        return ratings.baseline(new) + (users[user] * movies[movie]).sum(axis=1)

    return predict


def _directions(rows: sparse.sparray, damping: float) -> np.ndarray:
    """Normalise the rows, so that their dot products are cosine similarities, shrunk where there are few ratings."""
    dense = rows.toarray(order="C")
    return dense / np.sqrt(np.square(dense).sum(axis=1, keepdims=True) + damping)


def similar_users(frame: pd.DataFrame, y: np.ndarray) -> Predict:
    """User-based neighbours: how similar users rated the movie."""
    ratings = Ratings(frame, y)

    def predict(new: pd.DataFrame) -> np.ndarray:
        pairs, users = tuple(ratings.codes(new)), _directions(ratings.residuals, 10)
        similarity = np.maximum(users @ users.T, 0)
        total, weight = (similarity @ ratings.residuals)[pairs], (similarity @ ratings.seen)[pairs]
        return ratings.baseline(new) + total / (weight + 0.1)

    return predict


def similar_movies(frame: pd.DataFrame, y: np.ndarray, by: str, damping: float, power: int, shrink: float) -> Predict:
    """Item-based neighbours: how the user rated movies with similar ratings (`by="residuals"`) or raters ("seen")."""
    ratings = Ratings(frame, y)

    def predict(new: pd.DataFrame) -> np.ndarray:
        user, movie = ratings.codes(new)
        movies, predictions = _directions(getattr(ratings, by).T, damping), ratings.baseline(new)
        for who, rows in new.groupby(user).indices.items():
            own = ratings.residuals[[who]]
            similarity = np.maximum(movies[movie[rows]] @ movies[own.indices].T, 0) ** power
            predictions[rows] += similarity @ own.data / (similarity.sum(axis=1) + shrink)
        return predictions

    return predict
