"""Cases that break other stackers, each through every adapter and every blend to a submission."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import TimeSeriesSplit

from stacker import Competition, Folds, blends, models
from stacker.parallel.threads import thread_workers
from stacker.store import Workspace
from tests.zoo import installed, model_for

N = 180
RNG = np.random.default_rng(0)
# The class can be read off `a`, with a wide margin, so every sound predictor must get the test rows right.
SIDE = np.arange(N + 12) % 3
ROWS = pd.DataFrame(
    {
        "id": np.arange(N + 12),
        "a": 4.0 * (SIDE - 1) + RNG.normal(0, 0.2, N + 12),
        "b": 4.0 * (SIDE == 1) + RNG.normal(0, 0.2, N + 12),
        "city": np.array(["東京", "Århus", "Zürich"])[SIDE],
        "[odd]: a,b<c": RNG.integers(0, 2, N + 12),
    }
)
THREE, TWO = ["x", "y", "z"], ["no", "yes", "yes"]


def with_rare_class(train):
    return train.assign(y=train["y"].where(train["id"] != 5, "rare"))


CASES = {
    "a class with one row": {"labels": THREE, "change": with_rare_class},
    "booleans": {"labels": [False, True, True]},
    "minus one and one": {"labels": [-1, 1, 1]},
    "3, 7 and 9": {"labels": [9, 3, 7]},
    "a shuffled index": {"labels": TWO, "change": lambda train: train.sample(frac=1, random_state=0)},
    "a repeated index": {"labels": THREE, "change": lambda train: train.set_index(train.index % 2)},
    "one test row": {"labels": THREE, "n_test": 1},
    "weights": {"labels": TWO, "weight": RNG.uniform(0.2, 3, N)},
    "TimeSeriesSplit": {"labels": THREE, "folds": Folds.from_splitter(TimeSeriesSplit(2))},
    "as many groups as folds": {"labels": TWO, "folds": Folds(3, group=np.arange(N) // 60)},
}
ARGUMENTS = {"any": [models.Linear(alpha=1.0)], "algebraic": ["median"]}


@pytest.mark.parametrize("case", CASES)
def test_every_model_and_blend_submits_the_right_labels(case, tmp_path):
    keywords = {"folds": Folds(3)} | CASES[case]
    labels = np.array(keywords.pop("labels"))[SIDE]
    train = keywords.pop("change", lambda train: train)(ROWS[:N].assign(y=labels[:N]))
    test = ROWS[N : N + keywords.pop("n_test", 12)]
    comp = Competition(
        train, test, metric="accuracy", workspace=Workspace.in_memory(), jobs=thread_workers(1), **keywords
    )

    made = [comp.train(model_for(name, comp.opened.data.target.task), name=name) for name in installed()]
    for name, blend in blends.BY_NAME.items():
        members = ["linear"] if name == "calibrate" else installed()
        made.append(comp.blend(blend(*ARGUMENTS.get(name, [])), members, name=f"blend {name}"))

    for candidate in made:
        submission = pd.read_csv(comp.submit(tmp_path / "submission.csv", candidate))
        assert submission.to_dict("list") == {"id": list(test["id"]), "y": labels[test.index].tolist()}, candidate
        assert candidate.score > 0.95, candidate
