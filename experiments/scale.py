"""Wall time and peak memory of `stacker run` on a large synthetic competition.

scale.py FOLDER [--rows 1000000] [--budget 5m]

Memory is that of the command and all its processes, with shared pages counted once and the workers' shared file whole.
It needs Linux.
"""

import argparse
import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
from pyarrow import csv
from sklearn.metrics import roc_auc_score


def write(folder: Path, n_rows: int, n_numbers: int = 36) -> None:
    """Twelve or more numbers, 6 counts and 8 categories. Test has half as many rows."""
    rng, total = np.random.default_rng(0), n_rows * 3 // 2
    x, counts = rng.normal(size=(n_numbers, total)).round(3), rng.poisson(20, (6, total))
    codes = [rng.integers(0, levels, total) for levels in (3, 5, 8, 12, 20, 50, 200, 2000)]
    signal = x[0] * x[1] + np.sin(2 * x[2]) + 0.2 * x[3:12].sum(axis=0) + 2 * (counts[0] / (counts[1] + 1) - 1)
    signal += sum(rng.normal(0, 0.4, code.max() + 1)[code] for code in codes)
    columns = {"id": np.arange(total)} | {f"x{i}": v for i, v in enumerate(x)}
    columns |= {f"n{i}": v for i, v in enumerate(counts)}
    columns |= {f"c{i}": np.array([f"k{k}" for k in range(v.max() + 1)])[v] for i, v in enumerate(codes)}
    table = pa.table(columns | {"y": (signal + rng.logistic(size=total) > 0).astype(int)})
    folder.mkdir(parents=True)
    csv.write_csv(table[:n_rows], folder / "train.csv")
    csv.write_csv(table[n_rows:].drop_columns("y"), folder / "test.csv")
    np.save(folder / "answers.npy", table["y"][n_rows:].to_numpy())


def memory(pid: int) -> int:
    total, parent = 0, psutil.Process(pid)
    for process in (parent, *parent.children(recursive=True)):
        rollup = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
        total += 1024 * sum(map(int, re.findall(r"Pss_(?:Anon|File):\s*(\d+)", rollup)))
    shared = [file.stat() for file in Path(f"/proc/{pid}/fd").iterdir() if str(file.readlink()).startswith("/memfd:")]
    return total + sum({file.st_ino: file.st_size for file in shared}.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--budget", default="5m")
    options = parser.parse_args()
    if not options.folder.exists():
        write(options.folder, options.rows)
    place, peak, began = options.folder / f"run-{time.time():.0f}", 0, time.perf_counter()
    words = ["run", options.folder, "--metric", "auc", "--budget", options.budget, "--workspace", place]
    with subprocess.Popen([sys.executable, "-m", "stacker", *words, "--out", place / "out.csv"]) as run:
        while run.poll() is None:
            with suppress(psutil.Error, OSError):
                peak = max(peak, memory(run.pid))
            time.sleep(0.5)
    seconds = time.perf_counter() - began
    score = roc_auc_score(np.load(options.folder / "answers.npy"), pd.read_csv(place / "out.csv")["y"])
    print(f"{seconds:.0f} s, {peak / 1e9:.1f} GB at the peak, test AUC {score:.4f}")


if __name__ == "__main__":
    main()
