"""The time and memory that a side table of five million events takes, with random folds and with time folds.

python experiments/join_speed.py [--rows 5000000] [--folder experiments/join_speed]
"""

import argparse
import json
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

N_MAIN, N_CUSTOMERS = 100_000, 50_000


def write_download(folder: Path, n_events: int) -> None:
    """Orders in time order, and their customers' events with a date, a category of 30 levels and an amount."""
    rng, start = np.random.default_rng(0), np.datetime64("2023-01-01")
    orders = {"id": np.arange(N_MAIN), "customer_id": rng.integers(N_CUSTOMERS, size=N_MAIN)}
    orders |= {"date": start + np.sort(rng.integers(365, size=N_MAIN)), "y": rng.integers(2, size=N_MAIN)}
    events = {"customer_id": rng.integers(N_CUSTOMERS, size=n_events), "date": start + rng.integers(365, size=n_events)}
    events["kind"] = pa.array([f"kind_{chr(97 + k % 26)}{'x' * (k // 26)}" for k in range(30)]).take(
        rng.integers(30, size=n_events)
    )
    events["amount"] = rng.gamma(2, 20, n_events).round(2)
    main, n_train = pa.table(orders), N_MAIN * 4 // 5
    folder.mkdir(parents=True)
    for name, table in {"train": main[:n_train], "test": main[n_train:].drop("y"), "events": pa.table(events)}.items():
        pyarrow.csv.write_csv(table, folder / f"{name}.csv")


def measure(folder: Path, time_column: str, workspace: Path, joins: str) -> None:
    """Open the competition once, in this process."""
    from stacker import Competition

    began, cpu = time.perf_counter(), time.process_time()
    side_tables = None if joins == "yes" else {}
    comp = Competition.from_dir(
        folder, folds={"time": time_column}, side_tables=side_tables, workspace=workspace, jobs=1, device="cpu"
    )
    found = {"seconds": time.perf_counter() - began, "cpu": time.process_time() - cpu}
    found |= {"peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6}
    print(
        json.dumps({name: round(value, 2) for name, value in found.items()} | {"columns": comp.dataset.train.shape[1]})
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--folder", type=Path, default=Path("experiments/join_speed"))
    parser.add_argument("--measure", nargs=3, help=argparse.SUPPRESS)
    given = parser.parse_args()
    data = given.folder / f"data-{given.rows}"
    if given.measure:
        return measure(data, given.measure[0], Path(given.measure[1]), given.measure[2])
    if not data.exists():
        write_download(data, given.rows)
    shutil.rmtree(workspace := given.folder / "workspace", ignore_errors=True)
    cases = {
        "no joins": ("", "no"),
        "random folds": ("", "yes"),
        "time folds": ("date", "yes"),
        "rerun": ("date", "yes"),
    }
    for name, (time_column, joins) in cases.items():
        command = [sys.executable, *sys.argv, "--measure", time_column, str(workspace), joins]
        print(
            f"{name:14}", subprocess.run(command, capture_output=True, text=True, check=True).stdout, end="", flush=True
        )


if __name__ == "__main__":
    main()
