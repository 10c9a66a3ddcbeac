"""Kill a fixed recipe at random moments, and check that no finished work is lost.

    python experiments/kills.py [--kills 100] [--seed 0] [--mlflow]

The recipe is rerun in one workspace until a run ends by itself, and then begins again in a new one. Every fourth
kill is a Ctrl-C, the others are `kill -9`. Every fifth may land anywhere; the others land after the run has added
a candidate, since otherwise most would hit the workers' start.
"""

import argparse
import logging
import multiprocessing
import os
import random
import signal
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from stacker import Competition, Folds, blends, features, models
from stacker.store import Workspace
from stacker.tracking import Tracker


def fit_ridge(frame: pd.DataFrame, y: np.ndarray, penalty: float):
    x = frame.to_numpy()
    weights = np.linalg.solve(x.T @ x + penalty * np.eye(x.shape[1]), x.T @ y)
    return lambda new: new.to_numpy() @ weights


def recipe(folder: Path) -> None:
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 4)), columns=list("abcd"))
    frame = frame.assign(id=frame.index, y=frame.a * frame.b + frame.c)
    train, test = frame[:400], frame[400:].drop(columns="y")
    comp = Competition(train, test, target="y", metric="rmse", folds=Folds(3), workspace=folder / "workspace")
    for penalty in range(20):
        comp.train(
            models.Function(fit_ridge, penalty=2**penalty), features.Drop("abcd"[penalty % 4]), name=f"r{penalty}"
        )
    comp.train(models.LightGBM(n_estimators=30), name="lgb")
    comp.blend(blends.Greedy(), name="greedy")
    comp.submit(folder / "submission.csv", comp.blend(blends.Linear(), name="linear"))
    comp.opened.tracker.close()


def run_quietly(folder: Path, mlflow: bool) -> None:
    logging.getLogger("stacker").setLevel(logging.WARNING)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if not mlflow:
        Tracker.notify = lambda self: None
    with suppress(KeyboardInterrupt):
        recipe(folder)


def run(folder: Path, mlflow: bool, seconds: float = 600, how: int = signal.SIGKILL, at_work: bool = False) -> bool:
    """Whether the run had to be killed. With `at_work`, the seconds count from the first candidate that it adds."""
    process = multiprocessing.get_context("fork").Process(target=run_quietly, args=(folder, mlflow))
    n_before = n_named(folder)
    process.start()
    while at_work and process.is_alive() and n_named(folder) == n_before:
        time.sleep(0.01)
    process.join(seconds)
    if not process.is_alive():
        assert process.exitcode == 0, "a run failed by itself"
        return False
    children = psutil.Process(process.pid).children(recursive=True)
    os.kill(process.pid, how)
    process.join()
    end = time.monotonic() + 60
    while any(map(is_alive, children)):
        assert time.monotonic() < end, "a worker outlived its parent"
        time.sleep(0.02)
    return True


def n_named(folder: Path) -> int:
    return sum(len(store.aliases()) for store in Workspace(folder / "workspace").stores())


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def finished(folder: Path) -> dict[str, tuple[str, float]]:
    """Each name's key and the time it was trained. A name without an intact candidate is a failure."""
    found = {}
    for store in Workspace(folder / "workspace").stores():
        for name, alias in store.aliases().items():
            record = store.finished(alias.key)
            assert record, f"{name} is named but not whole"
            found[name] = record.key, record.created
    return found


def main(kills: int, seed: int, mlflow: bool = False) -> str:
    rng, done, workspaces, midway = random.Random(seed), 0, 0, 0
    with tempfile.TemporaryDirectory() as scratch:
        clean, began = Path(scratch, "clean"), time.monotonic()
        run(clean, mlflow)
        span, whole = time.monotonic() - began, finished(clean)
        work = time.time() - min(created for _, created in whole.values())
        while done < kills:
            folder, kept, killed = Path(scratch, str(workspaces := workspaces + 1)), {}, True
            while killed:
                how = signal.SIGINT if done % 4 == 3 else signal.SIGKILL
                at_work = done % 5 > 0
                seconds = rng.uniform(0, 0.4 * work if at_work else span)
                killed = run(folder, mlflow, seconds if done < kills else 600, how, at_work)
                before, kept = kept, finished(folder)
                assert kept.items() >= before.items(), "a finished candidate was lost or trained again"
                done, midway = done + killed, midway + (killed and 0 < len(kept) < len(whole))
            assert kept.keys() == whole.keys(), "the candidates differ from the clean run's"
            assert (folder / "submission.csv").read_bytes() == (clean / "submission.csv").read_bytes()
            left = list(folder.rglob(".*"))
            assert not left, f"scratch files are left: {left}"
    return (
        f"{done} kills in {workspaces} workspaces, {midway} of them with some of the {len(whole)} candidates finished: "
        "none was lost, and every submission equals the clean run's."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--mlflow", action="store_true", help="log to MLflow too, which then takes most of the time")
    print(main(**vars(parser.parse_args())))
