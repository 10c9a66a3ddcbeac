"""Time the blends beside AutoGluon's `EnsembleSelection` and scikit-learn, on the same arrays and cores.

    blend_speed.py 5000x10 300000x100 50000x30x10 --workspace experiments
    blend_speed.py 1000000x200 1000000x100x10 --scale

A size is ROWSxMEMBERS of synthetic predictions, or ROWSxMEMBERSxCLASSES. A workspace gives real OOF predictions.
The peers are slow, so their results are kept under `--results` and not measured again.
"""

import argparse
import json
import subprocess
import tempfile
import time
import tracemalloc
import warnings
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegressionCV, Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from stacker import Competition, blends, metrics
from stacker.core import Target, Task

HERE = Path(__file__).resolve().parent

AUTOGLUON = """
import sys, time, json, numpy as np
from autogluon.core.metrics import get_metric
from autogluon.core.models.greedy_ensemble.ensemble_selection import EnsembleSelection
path, kind, metric = sys.argv[1:]
data, times = dict(np.load(path)), []
while sum(times) < 1.5 and len(times) < 5:
    start = time.perf_counter()
    selection = EnsembleSelection(25, kind, get_metric(metric, kind)).fit(list(data["members"]), data["y"])
    times.append(time.perf_counter() - start)
print(json.dumps([min(times), selection.weights_.tolist()]))
"""


@dataclass
class Case:
    """`P` is float32 `(n_rows, n_members, n_outputs)`."""

    name: str
    P: np.ndarray
    target: Target
    meta: np.ndarray

    @property
    def y(self) -> np.ndarray:
        return self.target.values[:, 0] if self.target.task.is_regression else self.target.codes

    @property
    def folds(self) -> np.ndarray:
        return np.random.default_rng(0).permutation(len(self.P)) % 5


def synthetic(size: str, task: Task) -> Case:
    """Members in five families whose errors are shared, and grow or shrink along the first meta-feature."""
    n, count = map(int, size.split("x")[:2])
    rng = np.random.default_rng(0)
    normal = partial(rng.standard_normal, dtype=np.float32)
    signal, meta = 1.5 * normal((n, task.n_outputs)), normal((n, 10))
    families = [0.4 * normal(signal.shape) * np.exp(tilt * meta[:, :1]) for tilt in (-0.4, -0.2, 0, 0.2, 0.4)]
    P = np.empty((count, n, task.n_outputs), np.float32).swapaxes(0, 1)
    for t in range(count):
        P[:, t] = task.inverse_link(signal + families[t % 5] + rng.uniform(0.2, 0.6) * normal(signal.shape))
    if task.kind == "multiclass":
        y = (signal + rng.gumbel(size=signal.shape)).argmax(axis=1, keepdims=True)
    else:
        y = signal + rng.normal(size=(n, 1)) if task.is_regression else signal + rng.logistic(size=(n, 1)) > 0
    return Case(size, P, Target(task, y.astype(np.float64)), meta)


def real(workspace: Path) -> Case:
    """The models' OOF predictions, with the first ten varying columns as meta-features."""
    competition = Competition.open(workspace)
    data, store, rows = competition.opened.data, competition.store, competition.splits.covered
    keys = [record.key for _, record in store.entries().values() if record.kind == "model" and not record.error]
    P = data.metric.to_space(np.stack([store.predictions(key, "oof")[rows] for key in keys], axis=1))
    columns = pd.DataFrame(data.train.values[rows])
    meta = ((columns - columns.mean()) / columns.std()).dropna(axis=1, how="all").fillna(0).iloc[:, :10]
    target = data.metric.target_in_space(data.target).take(rows)
    name = f"{workspace.name} {len(rows)}x{len(keys)}"
    return Case(name, P.astype(np.float32), Target(target.task, target.values), meta.to_numpy(np.float32))


def cases(options: argparse.Namespace) -> Iterator[Case]:
    for size in options.sizes:
        if classes := size.split("x")[2:]:
            yield synthetic(size, Task("multiclass", tuple(range(int(classes[0])))))
        else:
            yield from (synthetic(size, task) for task in (Task("binary", (0, 1)), Task("regression")))
    yield from map(real, options.workspace)


def measure(work: Callable[[], object]) -> tuple[float, float, object]:
    """Seconds, peak megabytes beyond the inputs, and the result. The work is timed again, untraced, for its best."""
    tracemalloc.start()
    start, result = time.perf_counter(), work()
    times, peak = [time.perf_counter() - start], tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    while len(times) < 2 or (sum(times) < 2 and len(times) < 6):
        start, _ = time.perf_counter(), work()
        times.append(time.perf_counter() - start)
    return min(times), peak, result


def our_greedy(case: Case, metric: str) -> tuple:
    seconds, peak, fitted = measure(partial(blends.Greedy(25).fit, case.P, case.y, metric))
    return seconds, peak, metrics.get(metric).score(case.target, fitted.predict(case.P))


def our_cross_fit(case: Case, blend: blends.Blend, metric: str, n_meta: int = 0) -> tuple:
    meta = case.meta[:, :n_meta] if n_meta else None
    return measure(lambda folds=case.folds: blend.cross_validate(case.P, case.y, metric, meta, folds=folds).score)


def autogluon(case: Case, metric: str, peers: Path) -> tuple:
    name = {"auc": "roc_auc", "logloss": "log_loss", "rmse": "root_mean_squared_error"}[metric]
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder) / "case.npz", members=case.P.swapaxes(0, 1).squeeze().copy(), y=case.y)
        words = [peers / "bin" / "python", "-c", AUTOGLUON, path, case.target.task.kind, name]
        seconds, weights = json.loads(subprocess.run(words, stdout=subprocess.PIPE, check=True).stdout)
    return seconds, np.nan, metrics.get(metric).score(case.target, np.einsum("t,ntk->nk", weights, case.P))


def ridge(case: Case) -> tuple:
    def work(folds: np.ndarray = case.folds) -> float:
        ones = np.ones((len(case.P), 1), np.float32)
        products = np.hstack([case.P[..., 0], ones])[:, :, None] * np.hstack([ones, case.meta])[:, None]
        oof = cross_val_predict(Ridge(), products.reshape(len(ones), -1), case.y, cv=PredefinedSplit(folds))
        return metrics.get("rmse").score(case.target, oof)

    return measure(work)


def logistic(case: Case) -> tuple:
    """The faster of two solvers. Its score is that of its best penalty, which flatters it a little."""

    def work(solver: str, folds: np.ndarray) -> float:
        search = LogisticRegressionCV(Cs=10, cv=PredefinedSplit(folds), scoring="neg_log_loss", solver=solver)
        search.fit(case.target.task.link(case.P).reshape(len(case.P), -1), case.y)
        return -float(next(iter(search.scores_.values())).mean(axis=0).max())

    solvers = ["lbfgs", "newton-cholesky"][: 1 + (case.target.task.kind == "binary")]
    return min(measure(partial(work, solver, case.folds)) for solver in solvers)


def jobs(case: Case, options: argparse.Namespace) -> Iterator[tuple[str, Callable, Callable | None]]:
    """Each job's name, our way and the peer's."""
    kind, ours = case.target.task.kind, partial(our_cross_fit, case)
    names = {"binary": ["auc", "logloss"], "multiclass": ["logloss"], "regression": ["rmse"]}[kind]
    if options.scale:
        yield f"Greedy {names[0]}, 5 folds", partial(ours, blends.Greedy(), names[0]), None
        yield f"Linear {names[-1]}, 5 folds", partial(ours, blends.Linear(), names[-1]), None
        if kind == "regression":
            yield "FWLS, 5 meta-features, 5 folds", partial(ours, blends.FWLS(), "rmse", 5), None
        return
    for name in names:
        yield f"Greedy {name}", partial(our_greedy, case, name), partial(autogluon, case, name, options.peers)
    if kind == "regression":
        yield "FWLS, 5 folds", partial(ours, blends.FWLS(), "rmse", 10), partial(ridge, case)
    else:
        yield "Linear, 5 folds", partial(ours, blends.Linear("none"), "logloss"), partial(logistic, case)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sizes", nargs="*")
    parser.add_argument("--workspace", type=Path, nargs="+", default=[])
    parser.add_argument("--scale", action="store_true", help="cross-fit every blend, and run no peer")
    parser.add_argument("--peers", type=Path, default=HERE.parent / ".venv-peers", help="an environment with AutoGluon")
    parser.add_argument("--results", type=Path, default=HERE / "results")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", module="sklearn")
    options.results.mkdir(parents=True, exist_ok=True)
    path = options.results / "blend_peers.json"
    kept = json.loads(path.read_text()) if path.exists() else {}
    for case in cases(options):
        if not options.scale:  # At scale each member stays an array of its own, as in a competition.
            case.P = np.ascontiguousarray(case.P)
        for job, ours, peer in jobs(case, options):
            seconds, peak, score = ours()
            line = f"{case.name:30} {job:31} {seconds:7.3f} s {peak:5.0f} MB  score {score:.5f}"
            if peer:
                if (key := f"{case.name} {job} {zlib.crc32(case.P)}") not in kept:
                    kept[key] = peer()
                    path.write_text(json.dumps(kept))
                slow, peak, score = kept[key]
                line += f" | peer {slow:7.3f} s {peak:5.0f} MB  score {score:.5f} | {slow / seconds:.1f}x"
            print(line, flush=True)


if __name__ == "__main__":
    main()
