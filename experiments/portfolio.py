"""What each zoo entry adds and costs, from the OOF predictions that `auto` runs have stored.

    portfolio.py WORKSPACE...

An entry's gain is how much the cross-fitted linear blend's error rises when all its versions are left out. Its cost
is compared with the planner's guess. Revise the gains and costs in `stacker/automl/zoo.py` and `cost_model.py`.
"""

import re
import sys

import numpy as np
import pandas as pd

from stacker import Competition, blends
from stacker.automl.cost_model import expected_costs
from stacker.automl.dataset_stats import DatasetStats
from stacker.automl.zoo import built_in_zoo
from stacker.leaderboard import lookup


def study(workspace: str) -> list[dict]:
    comp = Competition.open(workspace)
    data, keys, stats = comp.opened.data, lookup.members(comp.store), DatasetStats.of(comp.opened.data)
    owner = {name: re.sub(r"^auto_|(_trial)?_\d+$", "", name) for name in keys}
    runs = [run for file in comp.store.folder.glob("notes/auto-*") for run in comp.store.note(file.stem)["runs"]]

    def error(names: list[str]) -> float:
        oof = [comp.store.predictions(keys[name], "oof") for name in names]
        blended = blends.cross_fit(blends.Linear(), oof, data.target, comp.metric, comp.splits, names=names).oof
        score = comp.metric.score(data.target.take(comp.splits.covered), blended[comp.splits.covered])
        return 1 - score if comp.metric.greater_is_better else score

    whole, rows = error(list(keys)), []
    guesses = expected_costs(zoo := built_in_zoo(stats), [], stats)
    for entry in zoo:
        if own := [run for run in runs if run["member"].partition("@")[0] == entry.name]:
            rows.append(
                {
                    "entry": entry.name,
                    "gain": 100 * (error([name for name in keys if owner[name] != entry.name]) / whole - 1),
                    "expected": entry.gain,
                    "seconds": sum(run["seconds"] for run in own),
                    "cost": own[0]["seconds"] / own[0]["effort"] / guesses[entry.name],
                }
            )
    return rows


if __name__ == "__main__":
    results = pd.DataFrame([row for workspace in sys.argv[1:] for row in study(workspace)]).groupby("entry")
    columns = {
        "runs": results.size(),
        "mean gain %": results["gain"].mean(),
        "max gain %": results["gain"].max(),
        "expected %": results["expected"].mean(),
        "seconds": results["seconds"].mean(),
        "cost over guess": results["cost"].agg(lambda ratios: np.exp(np.log(ratios).mean())),
        "max cost over guess": results["cost"].max(),
    }
    print(pd.DataFrame(columns).sort_values("mean gain %", ascending=False).round(2).to_string())
