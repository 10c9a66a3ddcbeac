"""How much an automatic run flatters itself: the recommended candidate's CV AUC on labels that are pure noise.

noise.py [SECONDS] [SEEDS]
"""

import logging
import sys
import tempfile

import numpy as np
import pandas as pd

from stacker import Competition, Folds

seconds, seeds = (int(word) for word in [*sys.argv[1:], *["15", "20"][len(sys.argv) - 1 :]])
logging.getLogger("stacker").setLevel(logging.WARNING)
rows = []
for seed in range(seeds):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(1000, 8))).add_prefix("x")
    frame = frame.assign(count=rng.poisson(4, 1000), place=rng.choice(list("abcdefghijkl"), 1000))
    with tempfile.TemporaryDirectory() as workspace:
        train = frame.assign(y=rng.permutation(1000) % 2)
        comp = Competition(train, frame[:10], metric="auc", folds=Folds(5, seed), workspace=workspace)
        recommended, board = comp.auto(seconds), comp.leaderboard()
        comp.opened.tracker.close()
    rows.append(
        {"recommended": recommended.score, "top of the leaderboard": board["score"].max(), "candidates": len(board)}
    )
    print(seed, recommended, file=sys.stderr)
print(pd.DataFrame(rows).agg(["mean", "sem"]).round(4))
