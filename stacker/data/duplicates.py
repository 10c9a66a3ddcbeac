"""Rows whose features repeat another row's."""

import numpy as np
import pandas as pd


def row_codes(train: pd.DataFrame, test: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """An integer for each row of train and of test. Two rows share one if all their features are equal."""
    codes = np.arange(len(train) + len(test))
    rows, hashes = codes.copy(), np.zeros(len(codes), dtype=np.uint64)
    # A few columns at a time, since most rows prove to be unique after the first ones.
    for start in range(0, train.shape[1], 4):
        halves = ((train, rows[rows < len(train)]), (test, rows[rows >= len(train)] - len(train)))
        blocks = [frame.iloc[:, start : start + 4].take(positions) for frame, positions in halves]
        hashed = [pd.util.hash_pandas_object(block, index=False).to_numpy() for block in blocks]
        hashes = hashes * np.uint64(1_000_003) + np.concatenate(hashed)
        repeated = pd.Series(hashes).duplicated(keep=False).to_numpy()
        rows, hashes = rows[repeated], hashes[repeated]
        if not len(rows):
            break
    if train.shape[1]:
        codes[rows] = len(codes) + pd.factorize(hashes)[0]
    return codes[: len(train)], codes[len(train) :]
