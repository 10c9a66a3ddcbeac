"""After an automatic run: how long `importance()` and ten feature ideas take, and whether `code()` gives each score.

The run is skipped if the workspace holds one. Each candidate's code is run in a second workspace, which starts empty.
"""

import argparse
import logging
import tempfile
import time
from contextlib import contextmanager
from itertools import combinations, islice
from pathlib import Path

import pandas as pd

from stacker import Competition, features

PARTS = ("importance", "errors", "ideas", "code")


@contextmanager
def timed(what):
    began = time.time()
    yield
    print(f"{what}: {time.time() - began:.1f} s\n", flush=True)


def ten_ideas(comp):
    """Four feature steps, and ratios of numeric columns."""
    steps = [features.TargetEncode(), features.Count(), features.GroupStats(), features.Rotate(3)]
    pairs = islice(combinations(comp.dataset.train.select_dtypes("number"), 2), 6)
    ratios = {f"{a} / {b}": lambda rows, a=a, b=b: rows[a] / (1 + rows[b].abs()) for a, b in pairs}
    return {type(step).__name__: step for step in steps} | ratios


def reproduce(comp, new):
    rows = {}
    for candidate in reversed(comp.select()):
        exec(code := candidate.code(), scope := {"comp": new})
        rows[candidate.name] = {"score": candidate.score, "again": scope["candidate"].score, "cut": "clock cut" in code}
    table = pd.DataFrame.from_dict(rows, orient="index").eval("gap = again - score")
    print(table.to_string())
    print(f"Largest gap where the clock cut nothing short: {table.loc[~table['cut'], 'gap'].abs().max():.2g}")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder")
parser.add_argument("--metric")
parser.add_argument("--budget", default="60s")
parser.add_argument("--workspace", type=Path, help="by default a temporary one")
parser.add_argument("--parts", nargs="*", choices=PARTS, default=PARTS)
arguments = parser.parse_args()
logging.getLogger("stacker").setLevel(logging.WARNING)
with tempfile.TemporaryDirectory() as scratch:
    workspace = arguments.workspace or Path(scratch, "first")
    comp = Competition.from_dir(arguments.folder, metric=arguments.metric, workspace=workspace)
    best = comp.recommended if comp.select() else comp.auto(arguments.budget)
    comp.tracker.close()
    print(best, "\n")
    if "importance" in arguments.parts:
        with timed("importance()"):
            print(best.importance().head(20).to_string())
    if "errors" in arguments.parts:
        with timed("errors()"):
            print(best.errors().to_string())
    if "ideas" in arguments.parts:
        with timed("try_features()"):
            print(comp.try_features(ten_ideas(comp)).to_string())
    if "code" in arguments.parts:
        new = Competition.from_dir(arguments.folder, metric=arguments.metric, workspace=Path(scratch, "second"))
        reproduce(comp, new)
        new.tracker.close()
