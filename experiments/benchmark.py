"""Run a folder of competitions through stacker and its peers, one run at a time on the same cores.

    benchmark.py SUITE_DIR ANSWERS_DIR --suite check stacker:60 autogluon:120 flaml:120 lightgbm:0

SUITE_DIR holds one folder a competition and an `index.json` that gives each one's target, metric and suite.
ANSWERS_DIR holds NAME.csv with the test targets; only this script reads them. Each run is `TOOL:SECONDS`.
Submissions, workspaces and wall times are kept under `--results`, and a run found there is not repeated.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn import metrics

from stacker.leaderboard import lookup, ranking
from stacker.store import Workspace

HERE = Path(__file__).resolve().parent


def error(guess: pd.DataFrame, truth: pd.DataFrame, metric: str) -> float:
    """Lower is better: 1 - AUC, 1 - kappa, log loss, RMSE or RMSLE."""
    guess = guess.loc[truth.index]
    if metric == "logloss":
        guess = guess[sorted(guess.columns)]
        proba = guess.div(guess.sum(axis=1), axis=0)
        return metrics.log_loss(truth.iloc[:, 0].astype(str), proba, labels=list(guess.columns))
    guess = guess[truth.columns]
    if metric == "auc":
        return 1 - np.mean([metrics.roc_auc_score(truth[name], guess[name]) for name in truth])
    if metric == "qwk":
        return 1 - metrics.cohen_kappa_score(truth.iloc[:, 0], guess.iloc[:, 0], weights="quadratic")
    measure = metrics.root_mean_squared_log_error if metric == "rmsle" else metrics.root_mean_squared_error
    return measure(truth, guess)


def command(run: str, folder: Path, task: dict, out: Path, peers: Path) -> list:
    """`stacker` may carry a label, as in `stacker-plain:60`, to keep runs of another installation apart."""
    tool, seconds = run.split(":")
    if not tool.startswith("stacker"):
        return [peers / "bin" / "python", HERE / "peers.py", tool, folder, json.dumps(task), seconds, out]
    words = [sys.executable, "-m", "stacker", "run", folder, "--metric", task["metric"], "--budget", f"{seconds}s"]
    for option in ("time", "group"):
        words += [f"--{option}", task[option]] if option in task else []
    return [*words, "--out", out, "--workspace", out.with_suffix("")]


def measure(run: str, name: str, task: dict, options: argparse.Namespace) -> dict:
    out = options.results / run.replace(":", "-") / f"{name}.csv"
    clock = out.with_suffix(".seconds")
    if not clock.exists():
        out.parent.mkdir(parents=True, exist_ok=True)
        with out.with_suffix(".log").open("w") as log:
            start = time.perf_counter()
            words = command(run, options.competitions / name, task, out, options.peers)
            if subprocess.run(words, stdout=log, stderr=log, check=False).returncode:
                print(f"{run} failed on {name}: see {log.name}", file=sys.stderr)
                return {"run": run, "competition": name, "error": np.nan, "seconds": np.nan}
            clock.write_text(str(time.perf_counter() - start))
    guess, truth = (pd.read_csv(path, index_col="id") for path in (out, options.answers / f"{name}.csv"))
    value = error(guess, truth, task["metric"])
    row = {"run": run, "competition": name, "error": value, "seconds": float(clock.read_text())}
    return row | ({"cv": cv_error(out.with_suffix(""))} if run.startswith("stacker") else {})


def cv_error(workspace: Path) -> float:
    """The recommended candidate's cross-validated error."""
    store = Workspace(workspace).current()
    score = lookup.find(store, ranking.recommended(store)).score
    return 1 - score if store.about["greater_is_better"] else score


def show(results: pd.DataFrame, reference: pd.Series | None, plot: Path) -> None:
    errors, seconds = (results.pivot(index="competition", columns="run", values=v) for v in ("error", "seconds"))
    if reference is None:
        reference = errors[next((run for run in errors if run.startswith("autogluon")), errors.columns[0])]
    ratios = errors.div(reference[errors.index], axis=0)
    mean = np.exp(np.log(ratios).mean(skipna=False))
    print(f"Test error\n{errors.round(5).to_string()}\n\nWall seconds\n{seconds.round(1).to_string()}\n")
    summary = pd.DataFrame({"geometric mean": mean, "better on": (ratios < 1).sum(), "worst": ratios.max()}).T
    print(f"Error over {reference.name}'s\n{pd.concat([ratios, summary]).round(3).to_string()}")
    if "cv" in results:
        gaps = (results.pivot(index="competition", columns="run", values="cv") / errors).dropna(axis=1, how="all")
        gaps.loc["geometric mean"] = np.exp(np.log(gaps).mean())
        print(f"\nCV error over test error\n{gaps.round(3).to_string()}")
    figure, axes = plt.subplots(layout="constrained")
    for run in ratios:
        dots = axes.scatter(seconds[run], ratios[run], s=12, alpha=0.5)
        axes.scatter(seconds[run].mean(), mean[run], s=120, color=dots.get_facecolor()[0][:3], label=run)
    axes.set(xscale="log", xlabel="wall seconds", ylabel=f"test error over {reference.name}'s")
    axes.legend()
    figure.savefig(plot)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("competitions", type=Path)
    parser.add_argument("answers", type=Path)
    parser.add_argument("runs", nargs="+", metavar="TOOL:SECONDS")
    parser.add_argument("--suite", help="only the competitions of this suite")
    parser.add_argument("--only", help="only these competitions, separated by commas")
    parser.add_argument("--reference", type=Path, help="JSON of errors by competition to take ratios against")
    parser.add_argument("--peers", type=Path, default=HERE.parent / ".venv-peers")
    parser.add_argument("--results", type=Path, default=HERE / "results")
    options = parser.parse_args()
    tasks = json.loads((options.competitions / "index.json").read_text())
    rows = [
        measure(run, name, task, options)
        for name, task in tasks.items()
        if options.suite in (None, task["suite"]) and (not options.only or name in options.only.split(","))
        for run in options.runs
    ]
    reference = options.reference and pd.Series(json.loads(options.reference.read_text()), name="the reference")
    show(pd.DataFrame(rows), reference, options.results / "error_against_time.png")


if __name__ == "__main__":
    main()
