"""Writing candidates and folds for a teammate."""

import re
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from stacker.core import Splits
from stacker.data import Dataset, write_submission
from stacker.leaderboard.entries import current
from stacker.store import Store


def fold_ids(splits: Splits) -> list[np.ndarray]:
    """For each repeat, each row's validation fold, or -1."""
    repeats, number = [np.full(splits.n_rows, -1)], 0
    for _, valid in splits.pairs:
        if (repeats[-1][valid] >= 0).any():
            repeats, number = [*repeats, np.full(splits.n_rows, -1)], 0
        repeats[-1][valid], number = number, number + 1
    return repeats


def export(store: Store, dataset: Dataset, splits: Splits, keys: dict[str, str], folder: Path) -> None:
    """Write `folds.csv`, and `oof_NAME.csv` and `test_NAME.csv` for each candidate that has them."""
    task, id_name, repeats = dataset.named_task, dataset.id_name or "id", fold_ids(splits)
    folds = {f"fold_{number}" if number > 1 else "fold": ids for number, ids in enumerate(repeats, 1)}
    write_submission(pd.DataFrame({id_name: dataset.train_ids} | folds), folder / "folds.csv")
    outputs = [f"pred_{output}" for output in (task.classes if task.kind == "multiclass" else task.names)]
    verified = {record.key for _, record in current(store).values() if record.folds == "verified"}
    unscored = {key for key in keys.values() if (record := store.record(key)) and record.is_unscored}
    stems: set[str] = set()
    for name, key in keys.items():
        stem = re.sub(r"[^\w.@+-]", "_", name)[:60]
        stem += f"_{key[:6]}" * (stem.casefold() in stems)
        stems.add(stem.casefold())
        splits_held: list[Literal["oof", "test"]] = ["test"] if key in unscored else ["oof", "test"]
        for split in splits_held:
            frame = pd.DataFrame(store.predictions(key, split), columns=outputs)
            frame.insert(0, id_name, dataset.train_ids if split == "oof" else dataset.test_ids)
            # Fold numbers are written only for candidates known to have used these folds.
            frame = frame.assign(fold=repeats[0]) if split == "oof" and key in verified else frame
            write_submission(frame, folder / f"{split}_{stem}.csv")
