"""Time every feature through a recipe, the command and the estimator, on synthetic competitions of several sizes.

    product_speed.py FOLDER [--rows 1000 100000 1000000] [--limit 30] [--only 'blend*' ...]

The data has 26 columns and three folds, and each model does a small, fixed amount of work. A command is timed from its
start to its exit. Where a usual tool does the same job, it is timed beside them. A model or blend is skipped at a size
where it would take more than `--limit` seconds, going by the size before.
"""

import argparse
import logging
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scale import write

from stacker import Competition, Folds, StackerClassifier, blends, models, tracking
from stacker.cli.specs import blend_from
from stacker.store import Workspace

FOLDS = 3
MODELS = {
    "LightGBM": models.LightGBM(n_estimators=20),
    "XGBoost": models.XGBoost(n_estimators=20),
    "CatBoost": models.CatBoost(n_estimators=20),
    "RandomForest": models.RandomForest(n_estimators=4),
    "ExtraTrees": models.ExtraTrees(n_estimators=4),
    "Linear": models.Linear(alpha=10.0),
    "KNN": models.Sample(models.KNN(), 2000),
    "Kernel": models.Kernel(steps=10, cell=500),
    "Network": models.Network(epochs=1, batch=1024, members=1, early_stopping=False),
}
MEMBERS = {f"member_{leaves}": models.LightGBM(n_estimators=10, num_leaves=leaves) for leaves in (4, 12, 31)}


class Bench:
    """The timings at one size, by feature and interface."""

    def __init__(self, data: Path, place: Path, wanted: Callable[[str], bool]) -> None:
        self.data, self.place, self.wanted = data, place, wanted
        self.seconds: dict[tuple[str, str], float] = {}

    def clock(self, feature: str, interface: str, work: Callable[[], object]) -> object:
        began, result = time.perf_counter(), work()
        self.seconds[feature, interface] = seconds = time.perf_counter() - began
        print(f"{self.data.name} rows, {feature}, {interface}: {seconds:.2f} s", file=sys.stderr, flush=True)
        return result

    def feature(self, name: str, command: list | None = None, **ways: Callable[[], object]) -> None:
        """MLflow catches up after each way, so that it takes no time from the next."""
        if command:
            words = [sys.executable, "-m", "stacker", *command]
            ways["command"] = partial(subprocess.run, words, cwd=self.place, check=True, capture_output=True)
        for interface, work in ways.items() if self.wanted(name) else ():
            self.clock(name, interface, work)
            self.comp.opened.tracker.close()

    def open(self, workspace: str) -> Competition:
        return Competition.from_dir(self.data, metric="auc", folds=Folds(FOLDS), workspace=self.place / workspace)

    def estimator(self, members: list | None, **keywords: object) -> StackerClassifier:
        return StackerClassifier(members, metric="auc", cv=FOLDS, **keywords).fit(self.X, self.y)

    def load(self) -> None:
        self.comp = self.clock("load", "recipe", partial(self.open, "recipe"))
        self.comp.opened.tracker.close()
        files = [self.data / "train.csv", self.data / "test.csv"]
        self.X, self.test = self.clock("load", "usual tool", lambda: [pd.read_csv(f, index_col="id") for f in files])
        self.X, self.test = self.X.reset_index(drop=True), self.test.reset_index(drop=True)
        self.y = self.X.pop("y")
        self.comp.train_all(MEMBERS)
        self.comp.opened.tracker.close()
        self.fitted = self.estimator(list(MEMBERS.items()))
        # The commands work on a copy, or they would find the recipe's results in the store.
        shutil.copytree(self.place / "recipe", self.place / "experiments")
        tracking.sync(Competition.open(self.place / "experiments").store)

    def blend(self) -> None:
        def refit(blend: blends.Blend) -> None:
            self.fitted.set_params(blend=blend).fit(self.X, self.y)

        for method in reversed(blends.BY_NAME):
            blend, members = blend_from(method, [], [], None), [*MEMBERS][: 1 if method == "calibrate" else None]
            ways = {"recipe": partial(self.comp.blend, blend, members)}
            ways |= {} if method == "calibrate" else {"estimator": partial(refit, blend)}
            self.feature(f"blend {method}", ["blend", method, *members], **ways)

    def use(self) -> None:
        comp, place, new = self.comp, self.place, self.data / "test.csv"
        self.feature("leaderboard", ["leaderboard"], recipe=comp.leaderboard)
        self.feature("report", ["report"], recipe=partial(comp.report, place / "report.html"))
        ways = {"recipe": partial(comp.recommended.predict, new), "estimator": partial(self.fitted.predict, self.test)}
        self.feature("predict", ["predict", new], **ways)
        usual = partial(pd.Series(comp.recommended.test).to_csv, place / "usual.csv")
        self.feature("submit", ["submit"], recipe=partial(comp.submit, place / "out.csv"), **{"usual tool": usual})
        for part in ("oof", "test"):
            np.save(place / f"{part}.npy", sum(getattr(comp[name], part) for name in MEMBERS) / len(MEMBERS))
        adding = partial(comp.add, "outside", place / "oof.npy", place / "test.npy")
        self.feature("add", ["add", "outside", "--oof", "oof.npy", "--test", "test.npy"], recipe=adding)
        shutil.copytree(place / "recipe", place / "unlogged", ignore=shutil.ignore_patterns("ml*"))
        store = Workspace(place / "unlogged").current()
        self.feature("MLflow sync, from nothing", recipe=partial(tracking.sync, store))

    def train(self) -> None:
        for name, model in MODELS.items():
            ways = {"recipe": partial(self.comp.train, model), "estimator": partial(self.estimator, [model])}
            self.feature(f"train {name}", **ways)
        self.feature("tune, 4 trials", recipe=partial(self.comp.tune, MODELS["LightGBM"], trials=4))

        def automatic() -> None:
            (comp := self.open("auto")).auto("5s", since=began)
            comp.submit(self.place / "out.csv")

        words = ["run", self.data, "--metric", "auc", "--budget", "5s", "--folds", str(FOLDS), "--workspace", "run"]
        began = time.time()
        self.feature("auto, 5 s budget", words, recipe=automatic, estimator=partial(self.estimator, None, budget="5s"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 100_000, 1_000_000])
    parser.add_argument("--limit", type=float, default=30)
    parser.add_argument("--only", nargs="+", default=["*"], help="globs of features")
    options = parser.parse_args()
    logging.getLogger("stacker").setLevel(logging.WARNING)
    found: dict[int, dict[tuple[str, str], float]] = {}

    def wanted(n_rows: int, feature: str) -> bool:
        # On few rows the time is mostly overhead, which says nothing of more rows.
        before = [(rows, times.get((feature, "recipe"), np.inf)) for rows, times in found.items() if rows >= 10_000]
        slow = feature.startswith(("train", "blend")) and any(
            took * n_rows / rows > options.limit for rows, took in before
        )
        return not slow and any(fnmatch(feature, pattern) for pattern in options.only)

    for n_rows in options.rows:
        if not (data := options.folder.resolve() / str(n_rows)).exists():
            write(data, n_rows, n_numbers=12)
        with tempfile.TemporaryDirectory(dir=data.parent) as place:
            bench = Bench(data, Path(place), partial(wanted, n_rows))
            for stage in (bench.load, bench.blend, bench.use, bench.train):
                stage()
            found[n_rows] = bench.seconds
    table = pd.DataFrame(found)
    print(table.unstack().reindex(table.index.unique(0)).round(2).to_string(na_rep=""))


if __name__ == "__main__":
    main()
