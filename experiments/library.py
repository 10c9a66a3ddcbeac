"""Build a library of validation predictions: many settings of each zoo entry, on many competitions.

    library.py LIBRARY_DIR FOLDER...

A FOLDER is a competition whose parent has an `index.json` with its metric. Each setting is fitted at effort 1 on two of
five folds, on one thread, and kept with its CPU seconds. What the library holds is not fitted again.
`portfolio.py` learns the zoo's portfolio from it.
"""

import argparse
import json
import time
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from stacker import Competition
from stacker.automl.cost_model import expected_costs
from stacker.automl.dataset_stats import DatasetStats
from stacker.automl.settings_search import applied, neighbour
from stacker.automl.zoo import built_in_zoo
from stacker.automl.zoo_entry import ParamSampler, ZooEntry
from stacker.core import Context
from stacker.data import Dataset, find_files
from stacker.engine.competition_data import CompetitionData
from stacker.engine.cross_validation import fit_folds
from stacker.engine.spec import Spec
from stacker.store import Workspace

FOLDS = [0, 1]
N_SETTINGS = {
    **{"lgb": 6, "lgb_encoded": 5, "lgb_arithmetic": 5, "lgb_neighbours": 2, "lgb_distances": 3, "lgb_random": 4},
    **{"network": 10, "network_levels": 4, "network_distances": 3},
    **{"kernel": 5, "xgb": 4, "catboost": 4, "linear": 2, "forest": 1},
}
# Settings are drawn for data like this, so that every competition gets the same ones.
TYPICAL = DatasetStats(8000, 0, 5, 20, 12, 6, levels=(3, 40), large=("b",), words=0, outputs=1, skewed=True)


def unlearnt_zoo(stats: DatasetStats) -> dict[str, ZooEntry]:
    """The entries that the library covers, with their gains and costs before the portfolio's factors."""
    return {entry.name: entry for entry in built_in_zoo(stats, is_learnt=False) if entry.name in N_SETTINGS}


def drawn_settings(entry: ZooEntry) -> list[dict[str, str]]:
    """The entry's defaults, and others that differ from them in a few choices."""
    rng, drawn = np.random.default_rng(zlib.crc32(entry.name.encode())), [{}]
    while len(drawn) < N_SETTINGS[entry.name]:
        if (settings := neighbour(entry, TYPICAL, {}, 6, rng)) not in drawn:
            drawn.append(settings)
    return drawn


def load(folder: Path, max_rows: int) -> CompetitionData:
    """A competition's data, on a sample of its rows and without test."""
    task, files = json.loads((folder.parent / "index.json").read_text()).get(folder.name, {}), find_files(folder)
    dataset = Dataset.read(files.train, files.test, target=task.get("target"), sample_submission=files.sample)
    rows = dataset.train.assign(**{"target!": dataset.target.y}).sample(frac=1, random_state=0)[:max_rows]
    keywords = {"metric": task.get("metric"), "folds": 5, "jobs": 1, "workspace": Workspace.in_memory()}
    return Competition(rows, target="target!", **keywords).opened.data


def fit(data: CompetitionData, spec: Spec) -> dict:
    """The validation predictions and their CPU seconds. A copy of the data has no features left by earlier fits."""
    spec.layers[-1].start_up("cpu")
    began, result = time.process_time(), fit_folds(replace(data), spec, FOLDS, Context())
    predictions = np.vstack([result.valid[fold] for fold in FOLDS]).astype(np.float32)
    return {"predictions": predictions, "seconds": time.process_time() - began}


def add(folder: Path, library: Path, max_rows: int, max_seconds: float) -> None:
    """Fit what the library lacks for one competition. An entry that takes too long gets no further settings."""
    data, home = load(folder, max_rows), library / folder.name
    stats, valid = DatasetStats.of(data), np.concatenate([data.splits.pairs[fold][1] for fold in FOLDS])
    zoo, target = unlearnt_zoo(stats), data.fit_target.take(valid)
    guesses = expected_costs(list(zoo.values()), [], replace(stats, folds=len(FOLDS)))
    home.mkdir(parents=True, exist_ok=True)
    sizes = [len(data.splits.pairs[fold][1]) for fold in FOLDS]
    np.savez(home / "truth.npz", y=target.y, matrix=target.matrix, sizes=sizes, kind=target.task.kind)
    for name, entry in zoo.items():
        for settings in drawn_settings(entry) if entry.gain and guesses[name] < max_seconds else ():
            config = json.dumps([name, settings])
            if not (path := home / f"{name}-{zlib.crc32(config.encode()):08x}.npz").exists():
                spec = Spec.of(*entry.build(stats, 1.0, ParamSampler(applied(entry, stats, settings))))
                np.savez(path, config=config, suitability=entry.gain, **fit(data, spec))
            if np.load(path)["seconds"] > max_seconds:
                break
    print(folder.name, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("library", type=Path)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--max-rows", type=int, default=12_000)
    parser.add_argument("--max-seconds", type=float, default=4)
    options = parser.parse_args()
    with threadpool_limits(1):
        for each in options.folders:
            add(each.resolve(), options.library, options.max_rows, options.max_seconds)
