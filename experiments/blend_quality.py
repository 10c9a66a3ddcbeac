"""Every blend's cross-fitted error over the best member's, on the models' OOF predictions in some workspaces.

blend_quality.py WORKSPACE [WORKSPACE ...]
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd

from stacker import Competition, StackerError, blends, metrics, models

BLENDS = {
    "Best()": blends.Best(),
    "Linear()": blends.Linear(),
    'Linear("simplex")': blends.Linear("simplex"),
    'Linear("none")': blends.Linear("none"),
    "Greedy()": blends.Greedy(),
    "Greedy(bags=10)": blends.Greedy(bags=10),
    "FWLS()": blends.FWLS(),
    'FWLS(constraint="nonnegative")': blends.FWLS(constraint="nonnegative"),
    "Gated()": blends.Gated(),
    "AnyBlend(LightGBM(num_leaves=4))": blends.AnyBlend(models.LightGBM(num_leaves=4)),
    "MinVariance()": blends.MinVariance(),
    "Mean()": blends.Mean(),
    'Mean(space="logit")': blends.Mean(space="logit"),
    'Mean(space="rank")': blends.Mean(space="rank"),
    **{f'Algebraic("{rule}")': blends.Algebraic(rule) for rule in ("median", "min", "max", "product")},
    "Vote()": blends.Vote(),
    'Vote("majority")': blends.Vote("majority"),
    "BKS()": blends.BKS(),
    "DecisionTemplate()": blends.DecisionTemplate(),
}


def measure(workspace: Path) -> list[dict]:
    """Errors are the metric, or one less the metric if greater is better. Classes get the error rate too."""
    competition = Competition.open(workspace)
    data, store = competition.opened.data, competition.store
    target, metric, splits = data.target, data.metric, data.splits
    keys = [record.key for _, record in store.entries().values() if record.kind == "model" and not record.error]
    members, rows = [store.predictions(key, "oof") for key in keys], []
    print(f"{workspace.name}: {len(target)} rows, {len(keys)} members, {metric.name}")
    scorers = {metric.name: metric} | ({} if target.task.is_regression else {"accuracy": metrics.get("accuracy")})
    for name, blend in BLENDS.items():
        start = time.process_time()
        try:
            oof, _ = blends.cross_fit(blend, members, target, metric, splits, names=keys, table=data.train)
        except StackerError:  # The blend does not serve this task.
            continue
        about = {"blend": name, "seconds": time.process_time() - start}
        for label, scorer in scorers.items():
            score = metrics.cross_score(scorer, target, oof, splits).score
            about["error"] = 1 - score if scorer.greater_is_better else score
            rows.append(about | {"set": workspace.name, "metric": label.replace("rmsle", "rmse")})
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workspaces", type=Path, nargs="+")
    results = pd.DataFrame([row for workspace in parser.parse_args().workspaces for row in measure(workspace)])
    errors = results.pivot(index=["metric", "set"], columns="blend", values="error")
    logs = np.log(errors.div(errors["Best()"], axis=0)).groupby("metric")
    table = np.exp(logs.mean()).T.rename(columns=lambda name: f"{name} ({logs.size()[name]} sets)")
    table["median CPU seconds"] = results.groupby("blend")["seconds"].median()
    print(table.reindex(BLENDS).round(3).to_string())


if __name__ == "__main__":
    main()
