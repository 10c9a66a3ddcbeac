"""Learn the zoo's portfolio from the library that `library.py` built, and judge it leave-one-set-out.

    portfolio.py LIBRARY_DIR [--write]

Settings are added greedily, by how much they lower the blend's error on the average competition for their cost. That
orders each entry's versions. An entry's gain is its contribution over random orders of the entries. It is a root mean
square over the competitions of each task, since leaving out what one of them needs costs far more than trying it on the
others. Its cost is that of its first version over that of its defaults. `--write` saves all this as
`stacker/automl/portfolio.json`, instead of judging it.
"""

import argparse
import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import nnls

from stacker import blends

N_CHOSEN, MAX_VERSIONS, N_ORDERS = 30, 4, 150
# No single competition counts for more than this gain in the log error, so that one cannot decide for all.
MAX_GAIN = 0.05
KINDS = ("binary", "multiclass", "regression")
# Budgets to judge at, in multiples of the plain booster's seconds.
BUDGETS = (8, 25, 80)


class LibrarySet:
    """One competition's predictions by config, which is an entry's name and its settings as JSON."""

    def __init__(self, folder: Path) -> None:
        self.name, truth = folder.name, np.load(folder / "truth.npz")
        self.y, self.kind = truth["y"], str(truth["kind"])
        self.is_regression = self.kind == "regression"
        self.folds = np.repeat([0, 1], truth["sizes"])
        self.fits = {str(fit["config"]): dict(fit) for fit in map(np.load, sorted(folder.glob("*-*.npz")))}
        self.positions = {config: i for i, config in enumerate(self.fits)}
        errors = np.array([fit["predictions"] - truth["matrix"] for fit in self.fits.values()], dtype=float)
        by_fold = [errors[:, self.folds == fold].reshape(len(errors), -1) for fold in (0, 1)]
        self.products = [each @ each.T / np.square(errors[0]).sum() for each in by_fold]
        self.unit = float(
            np.median([fit["seconds"] for config, fit in self.fits.items() if entry_of(config)[:3] == "lgb"])
        )
        self.quick_error = cache(self._quick_error)

    def _quick_error(self, configs: frozenset[str]) -> float:
        """The log of the cross-fitted squared error of a convex blend; of its root, for regression."""
        if not (chosen := [self.positions[config] for config in configs if config in self.fits]):
            return np.inf
        products, total = [each[np.ix_(chosen, chosen)] for each in self.products], 0.0
        for fitted, scored in (products, products[::-1]):
            root = np.linalg.cholesky(fitted + 2e-3 * fitted.diagonal().min() * np.eye(len(chosen)))
            weights = nnls(root.T, np.linalg.solve(root, np.ones(len(chosen))))[0]
            total += weights @ scored @ weights / weights.sum() ** 2
        return float(np.log(total)) / (1 + self.is_regression)

    def gain(self, configs: frozenset[str], config: str, limit: float = MAX_GAIN) -> float:
        before, after = self.quick_error(configs), self.quick_error(configs | {config})
        return 0.0 if np.isinf(before) else float(np.clip(before - after, -limit, limit))

    def error(self, order: list[str], budget: float) -> float:
        """The log loss or RMSE of the product's linear blend, over the first configs that the budget pays for."""
        order = [config for config in order if config in self.fits]
        n_paid = np.searchsorted(np.cumsum([self.fits[config]["seconds"] for config in order]), budget * self.unit)
        P = np.stack([self.fits[config]["predictions"] for config in order[: max(n_paid, 1)]], axis=1)
        metric = "rmse" if self.is_regression else "logloss"
        return blends.Linear().cross_validate(P, self.y, metric, folds=self.folds).score


def entry_of(config: str) -> str:
    return json.loads(config)[0]


def mean_cost(sets: list[LibrarySet], config: str) -> float:
    return float(np.exp(np.mean([np.log(s.fits[config]["seconds"] / s.unit) for s in sets if config in s.fits])))


def greedy_order(sets: list[LibrarySet]) -> list[str]:
    """The best plain booster for its cost, and then the configs that add most for theirs."""
    costs = {config: mean_cost(sets, config) for config in sorted({config for s in sets for config in s.fits})}

    def alone(config: str) -> float:
        return np.mean([s.quick_error(frozenset([config])) for s in sets if config in s.fits]) + 0.01 * np.log(
            costs[config]
        )

    order = [min((config for config in costs if entry_of(config) == "lgb"), key=alone)]
    while len(order) < N_CHOSEN:
        chosen = frozenset(order)
        gains = {config: np.mean([s.gain(chosen, config) for s in sets]) for config in costs if config not in chosen}
        order.append(max(gains, key=lambda config: gains[config] / costs[config] ** 0.6))
    return order


def drawn_order(sets: list[LibrarySet], seed: int) -> list[str]:
    """The order to beat: the plain booster, every entry's defaults from the cheapest, then other settings at random."""
    configs = sorted({config for s in sets for config in s.fits})
    defaults = sorted(
        (c for c in configs if not json.loads(c)[1]), key=lambda c: (entry_of(c) != "lgb", mean_cost(sets, c))
    )
    return defaults + np.random.default_rng(seed).permutation([c for c in configs if c not in defaults]).tolist()


def portfolio(sets: list[LibrarySet]) -> dict[str, dict]:
    """Each entry's factors and versions, as `stacker.automl.portfolio` reads them."""
    versions: dict[str, list[str]] = {}
    for config in greedy_order(sets):
        versions.setdefault(entry_of(config), []).append(config)
    for config in drawn_order(sets, 0):
        versions.setdefault(entry_of(config), [config])
    first, rng = {name: configs[0] for name, configs in versions.items()}, np.random.default_rng(0)
    others = [name for name in first if name != "lgb"]
    gains = {name: np.zeros(len(sets)) for name in first}
    for _ in range(N_ORDERS):
        chosen = frozenset([first["lgb"]])
        for name in rng.permutation(others):
            gains[name] += [s.gain(chosen, first[name], 2 * MAX_GAIN) / N_ORDERS for s in sets]
            chosen |= {first[name]}
    gains["lgb"] += MAX_GAIN
    learnt = {}
    for name, config in first.items():
        own, default, by_kind = [s for s in sets if config in s.fits], json.dumps([name, {}]), {}
        for kind in KINDS:
            alike = {s: gain for s, gain in zip(sets, gains[name], strict=True) if s in own and s.kind == kind}
            size = np.sqrt(np.square(np.clip(list(alike.values()), 0, None)).mean())
            by_kind[kind] = round(float(100 * size / np.mean([s.fits[config]["suitability"] for s in alike])), 2)
        learnt[name] = {
            "gain": by_kind,
            "cost": round(mean_cost(own, config) / mean_cost(own, default), 2),
            "versions": [json.loads(each)[1] for each in versions[name][:MAX_VERSIONS]],
        }
    return learnt


def judge(sets: list[LibrarySet]) -> pd.DataFrame:
    """Each competition's error under the order learnt from the others, over its error under the drawn order."""
    ratios = {}
    for seed, held_out in enumerate(sets):
        others = [s for s in sets if s is not held_out]
        learnt, drawn = greedy_order(others), drawn_order(others, seed)
        ratios[held_out.name] = [held_out.error(learnt, budget) / held_out.error(drawn, budget) for budget in BUDGETS]
    table = pd.DataFrame.from_dict(ratios, orient="index", columns=[f"{budget} boosters" for budget in BUDGETS])
    table.loc["geometric mean"] = np.exp(np.log(table).mean())
    return table


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("library", type=Path)
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    library = [LibrarySet(folder) for folder in sorted(options.library.iterdir()) if any(folder.glob("lgb-*"))]
    print(text := json.dumps(portfolio(library), indent=1), flush=True)
    if options.write:
        (Path(__file__).resolve().parents[1] / "stacker/automl/portfolio.json").write_text(text + "\n")
    else:
        print(judge(library).round(3).to_string())
