"""Write `format1.tar.xz`: a workspace of the first release, its input files, and the answers that the release gave.

It must be run with commit 5826b9f and every extra, in an empty folder. Feed it through stdin, so that pickled
functions hold no file name:

    PYTHONPATH=CHECKOUT_OF_5826b9f python - < make_format1.py

Run it again only to cover more. If a test of the archive fails, the product has broken its users' workspaces.
"""

import json
import lzma
import sys
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from stacker import Competition, Folds, blends, features, models
from stacker.store.origins import versions
from stacker.tracking import Tracker

RELEASE_DIGEST = "06c6742e8db5"
ROOT = Path("format1")
N_TRAIN, N_TEST, N_NEW, N_EXTRA = 150, 20, 12, 20
NUMBERS = ["a", "b", "c"]
EXTRAS = {"CatBoost": "catboost", "Network": "torch"}

LGB = models.LightGBM(n_estimators=6, num_leaves=4, learning_rate=0.3, min_data_in_leaf=5)
XGB = models.XGBoost(n_estimators=5, max_depth=2, learning_rate=0.4)
CATBOOST = models.CatBoost(n_estimators=5, depth=2, learning_rate=0.4)
NETWORK = models.Network(width=4, depth=1, members=1, epochs=6, batch=32, frequencies=2, learning_rate=0.05)
KERNEL = models.Kernel(steps=2, inputs=4)
LINEAR = models.Linear(knots=2)
FAMILIES = {
    "lgb": LGB,
    "xgb": XGB,
    "catboost": CATBOOST,
    "network": NETWORK,
    "kernel": KERNEL,
    "linear": LINEAR,
    "knn": models.KNN(n_neighbors=7),
    "forest": models.RandomForest(n_estimators=2, max_depth=3),
    "extra_trees": models.ExtraTrees(n_estimators=2, max_depth=3),
}


def make_rows(mixed):
    """The features, and a noisy signal to make targets from. `mixed` adds text, dates, codes and gaps."""
    rng, n = np.random.default_rng(0), N_TRAIN + N_TEST + N_NEW + N_EXTRA
    rows = pd.DataFrame(rng.normal(size=(n, 3)).round(2), columns=NUMBERS)
    rows.insert(0, "id", np.arange(n) + 1000)
    rows["rooms"], rows["city"] = rng.integers(1, 5, n), rng.choice(["Oslo", "Århus", "Bern", "Graz"], n)
    signal = rows.a + 0.6 * rows.a * rows.b + (rows.city == "Oslo") + 0.3 * (rows.rooms - 3) + rng.normal(0, 0.4, n)
    rows.loc[N_TRAIN + N_TEST, "city"] = "Unseen"
    if mixed:
        words = ["the", "room", "was", "near", "a", "station", "and", "quite", "small", "for", "us"]
        mood = np.where(signal + rng.normal(size=n) > 0, "lovely", "noisy")
        rows["review"] = [" ".join([*rng.choice(words, 8), word]) for word in mood]
        rows["booked"] = (pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 9000, n), "h")).astype(str)
        rows["cabin"] = [f"{rng.choice(list('ABC'))}/{rng.integers(9)}/{rng.choice(list('PS'))}" for _ in range(n)]
        rows["member"] = rng.random(n) < 0.4
        for column in ("b", "city", "review", "booked"):
            rows[column] = rows[column].mask(rng.random(n) < 0.1)
    return rows, signal.to_numpy()


def start(name, rows, targets, folds, **keywords):
    """Write the input files. Return the competition, the keywords that read them again, and more labelled rows."""
    folder, ends = ROOT / name, np.cumsum([N_TRAIN, N_TEST, N_NEW])
    folder.mkdir(parents=True)
    labelled, unlabelled = rows.assign(**targets), rows.drop(columns=keywords.get("weight", []))
    labelled[: ends[0]].to_csv(folder / "train.csv", index=False)
    unlabelled[ends[0] : ends[1]].to_csv(folder / "test.csv", index=False)
    unlabelled[ends[1] : ends[2]].to_csv(folder / "new.csv", index=False)
    labelled[ends[0] : ends[1]][["id", *targets]][::-1].to_csv(folder / "sample_submission.csv", index=False)
    comp = Competition.from_dir(folder, folds=Folds(**folds), workspace=ROOT / "workspace", jobs=1, **keywords)
    return comp, {"folds": folds, "keywords": keywords}, labelled[ends[2] :]


def own_fit(frame, y, seed, shrink):
    slope = np.polyfit(frame.a, y, 1)
    return lambda rows: np.clip(shrink * np.polyval(slope, rows.a) + (1 - shrink) * y.mean(), 0.02, 0.98)


def own_columns(frame):
    return frame.assign(ab=frame.a * frame.b, place=frame.city.str[:1] + frame.rooms.astype(str))


def own_rule(frame, y):
    return frame.a.abs() > 2


class OwnRegressor(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.coef_ = np.linalg.lstsq(X, y - y.mean(), rcond=0.01)[0]
        self.mean_ = y.mean()
        return self

    def predict(self, X):
        return X @ self.coef_ + self.mean_


def blend_all(comp, members, chosen):
    for name, blend in chosen.items():
        comp.blend(blend, members, name=name)


def binary():
    rows, signal = make_rows(mixed=True)
    comp, given, extra = start("binary", rows, {"y": np.where(signal > 0, "yes", "no")}, {"n": 2}, metric="auc")
    comp.train_all(FAMILIES)
    columns = make_column_transformer((SimpleImputer(), NUMBERS), (OneHotEncoder(handle_unknown="ignore"), ["rooms"]))
    comp.train_all(
        {
            "estimator": LogisticRegression(),
            "margins_only": RidgeClassifier(),
            "pipeline": make_pipeline(columns, LogisticRegression()),
            "own_function": models.Function(own_fit, shrink=0.9),
            "seeds": models.Seeds(LGB.with_params(colsample_bytree=0.5), 2),
            "bagged": models.Bagged(DecisionTreeClassifier(max_depth=2), 2),
            "sample": models.Sample(LGB, 50),
            "extra_rows": models.ExtraRows(LGB, extra, weight=0.5),
            "own_outliers": models.WithoutOutliers(LGB, own_rule),
            "pseudo_labels": models.PseudoLabels(LGB, comp["linear"], confidence=0.6),
            "lgb_margins": models.FromMargins(LGB, comp["linear"]),
            "xgb_margins": models.FromMargins(XGB, LINEAR),
            "catboost_margins": models.FromMargins(CATBOOST, LINEAR),
        }
    )
    steps = {
        "target_encode": features.TargetEncode(["city", "rooms"], order=2, counts=True),
        "count": features.Count(["city", "rooms"], order=2),
        "categories": features.Categories(["city", "rooms"], order=2),
        "arithmetic": features.Arithmetic(NUMBERS, most=3),
        "group_stats": features.GroupStats("city", ["a"]),
        "neighbours": features.Neighbours(["a", "b"], sizes=(3,)),
        "rotate": features.Rotate(2),
        "tfidf": features.Tfidf(most=20),
        "topics": features.Tfidf(most=20, components=2),
        "text_score": features.TextScore(most=20),
        "select": features.Select(["a", "city"]),
        "drop": features.Drop(["review", "cabin"]),
        "codes": features.Codes(),
        "transformer": features.Transformer(PCA(2), ["a", "c"]),
        "sparse_transformer": features.Transformer(CountVectorizer(analyzer="char"), "cabin"),
    }
    for name, step in steps.items():  # A linear model, since a small booster may ignore the new columns.
        comp.train(models.Linear(knots=0, alpha=1.0), [step], name=name)
    comp.train(LGB, [steps["tfidf"], steps["target_encode"]], name="refit", refit=0.5)
    comp.train(LINEAR, [features.Transformer(PCA(2), NUMBERS)], name="failed")  # PCA takes no gaps.
    derived = comp.with_features(own_columns)
    derived.train(LINEAR, name="own_columns")
    members = ["lgb", "linear", "knn"]
    derived.blend(blends.FWLS(["ab"], penalty=1.0), [*members, "own_columns"], name="own_meta")
    chosen = {
        "blend_linear": blends.Linear(),
        "greedy": blends.Greedy(),
        "fwls_chosen": blends.FWLS(),
        "fwls_given": blends.FWLS(["b", "city", comp["xgb"], features.Count(["cabin"])], penalty=1.0),
        "gated": blends.Gated(["a"], penalty=1.0),
        "any": blends.AnyBlend(LGB, passthrough=["a", "city"]),
        "best": blends.Best(),
        "mean": blends.Mean(),
        "mean_rank": blends.Mean(space="rank"),
        "mean_logit": blends.Mean(space="logit"),
        "vote": blends.Vote(),
        "majority": blends.Vote("majority"),
        "median": blends.Algebraic("median"),
        "min_variance": blends.MinVariance(),
        "bks": blends.BKS(),
        "decision_template": blends.DecisionTemplate(),
    }
    blend_all(comp, members, chosen)
    blend_all(comp, ["lgb"], {"platt": blends.Calibrate("platt"), "isotonic": blends.Calibrate("isotonic")})
    comp.blend(blends.Mean(), ["greedy", "fwls_given"], name="level_three")
    oof, test = (1 / (1 + np.exp(-part)) for part in np.split(rows.a.to_numpy()[: N_TRAIN + N_TEST], [N_TRAIN]))
    comp.add("imported", oof, test, folds="same")
    comp.blend(blends.Mean(), ["lgb", "imported"], name="imported_mean")
    pruned = comp.train(LGB, [steps["count"]], name="pruned")
    comp.store.prune(label.key for label in comp.store.labels().values() if label.key != pruned.record.key)
    comp.tag(["lgb", "linear"], "keepers")
    comp.record_lb("lgb", 0.8125)
    comp.archive(comp.train(models.Linear(knots=0), name="archived"))
    return comp, given


def multiclass():
    rows, signal = make_rows(mixed=False)
    labels = np.array(["low", "mid", "high"])[np.digitize(signal, [-0.4, 0.7])]
    comp, given, _ = start("multiclass", rows, {"grade": labels}, {"n": 2}, metric="accuracy")
    comp.train_all(FAMILIES | {"estimator": LogisticRegression(), "margins": models.FromMargins(LGB, LINEAR)})
    comp.train(LINEAR, [features.TargetEncode(["city"])], name="target_encode")
    chosen = {"blend_linear": blends.Linear(), "fwls": blends.FWLS(["a"]), "vote": blends.Vote(), "bks": blends.BKS()}
    blend_all(comp, ["lgb", "linear", "knn"], chosen)
    return comp, given


def rmsle():
    rows, signal = make_rows(mixed=False)
    comp, given, _ = start("rmsle", rows, {"price": np.exp(3 + signal / 2).round(2)}, {"n": 2}, metric="rmsle")
    comp.train_all(FAMILIES | {"own_class": OwnRegressor(), "outliers": models.WithoutOutliers(LGB, 1.0)})
    comp.train(models.Kernel(steps=2, inputs=4, cell=40), name="kernel_cells")
    comp.tune(Ridge(), space={"alpha": (0.1, 100.0, "log")}, trials=3, name="tuned")
    chosen = {"blend_linear": blends.Linear(), "greedy": blends.Greedy(), "any": blends.AnyBlend(Ridge())}
    blend_all(comp, ["lgb", "linear", "knn"], chosen)
    return comp, given


def mape():
    rows, signal = make_rows(mixed=False)
    comp, given, _ = start("mape", rows, {"sold": np.exp(5 + signal / 2).round(1)}, {"n": 2}, metric="mape")
    comp.train_all({"lgb": LGB, "xgb": XGB, "catboost": CATBOOST, "linear": LINEAR})
    comp.train_all({"kernel_log": KERNEL.with_params(log=True), "network_log": NETWORK.with_params(log=True)})
    blend_all(comp, ["lgb", "xgb", "linear"], {"blend_linear": blends.Linear(), "greedy": blends.Greedy()})
    return comp, given


def weighted():
    rows, signal = make_rows(mixed=False)
    rows["w"], folds = 10.0 * rows.rooms + rows.id % 3, {"n": 2, "repeats": 2}
    comp, given, _ = start("weighted", rows, {"y": (signal > 0.9).astype(int)}, folds, metric="f1", weight="w")
    comp.train_all({"lgb": LGB, "linear": LINEAR, "estimator": LogisticRegression()})
    comp.blend(blends.Linear(), name="blend_linear")
    return comp, given


def time():
    rows, signal = make_rows(mixed=False)
    rows["day"] = (pd.Timestamp("2021-03-01") + pd.to_timedelta(rows.index // 3, "D")).astype(str)
    comp, given, _ = start("time", rows, {"y": signal.round(3)}, {"n": 3, "time": "day", "gap": 2}, metric="rmse")
    comp.train_all({"lgb": LGB, "linear": LINEAR})
    stopped = models.LightGBM(n_estimators=12, early_stopping_rounds=2, num_leaves=3, learning_rate=0.5)
    comp.train(stopped, [features.TargetEncode(["city"])], name="stopped", refit=0)
    blend_all(comp, None, {"blend_linear": blends.Linear(), "fwls": blends.FWLS([features.Count(["city"])])})
    return comp, given


def groups():
    """Several targets, one of them far from zero."""
    rows, signal = make_rows(mixed=False)
    rows["user"] = [f"u{row // 6}" for row in rows.index]
    targets = {"near": signal.round(3), "far": (1e6 + signal + rows.c).round(3)}
    targets["rare"] = 2.5 * (rows.index == 5)  # Constant in the training rows of one fold.
    comp, given, _ = start("groups", rows, targets, {"n": 2, "group": "user"}, metric="rmse")
    comp.train_all({"lgb": LGB, "xgb": XGB, "linear": LINEAR, "margins": models.FromMargins(LGB, LINEAR)})
    comp.train(models.Bagged(DecisionTreeRegressor(max_depth=2), 2), name="bagged")
    comp.blend(blends.Linear(), name="blend_linear")
    return comp, given


def multilabel():
    rows, signal = make_rows(mixed=False)
    targets = {"red": (signal > 0).astype(int), "blue": (signal + 2 * rows.c > 0.5).astype(int)}
    comp, given, _ = start("multilabel", rows, targets, {"n": 2}, metric="auc")
    comp.train_all({name: FAMILIES[name] for name in ("lgb", "xgb", "catboost", "network", "linear", "forest")})
    comp.train(LogisticRegression(), name="estimator")
    blend_all(comp, ["lgb", "linear"], {"blend_linear": blends.Linear(), "mean": blends.Mean()})
    return comp, given


def ordinal():
    rows, signal = make_rows(mixed=False)
    comp, given, _ = start("ordinal", rows, {"stars": np.digitize(signal, [-1, 0, 1]) + 1}, {"n": 2}, metric="qwk")
    comp.train_all({"lgb": LGB, "linear": LINEAR})
    comp.blend(blends.Linear(), name="blend_linear")
    return comp, given


def switching():
    """Members that are good in different places, so that FWLS finds a meta-feature of each kind for itself."""
    rng, n = np.random.default_rng(0), N_TRAIN + N_TEST + N_NEW + N_EXTRA
    rows = pd.DataFrame({"id": np.arange(n), "a": rng.choice([-1.0, 1.0], n), "b": rng.choice([-1.0, 1.0], n)})
    rare, gap = rng.random(n) < 0.5, rng.random(n) < 0.5
    rows["shop"] = np.where(rare, rng.choice(list("bcdefg"), n), "a")
    rows["c"] = np.where(gap, np.nan, rng.normal(size=n).round(2))
    y = (0.2 + rare) * rows.a + (0.2 + gap) * rows.b + rng.normal(0, 0.05, n)
    comp, given, _ = start("switching", rows, {"y": y.round(3)}, {"n": 2}, metric="rmse")
    for column in ("a", "b"):
        comp.train(models.Linear(knots=0), [features.Select([column])], name=f"on_{column}")
    terms = comp.blend(blends.FWLS(), name="fwls").weights.columns
    assert {"disagreement", "missing values", "support of shop"} <= set(terms), terms
    return comp, given


def auto():
    rows, signal = make_rows(mixed=False)
    comp, given, _ = start("auto", rows, {"y": signal > 0}, {"n": 2}, metric="logloss")
    comp.auto("0.6s")  # Each further second adds about a megabyte of models.
    return comp, given


def needs(comp, candidate):
    """The extras that its models were made with, and "python" if they hold code of this script."""
    under = comp.store.under([candidate.record.key])
    found = {EXTRAS.get(comp.store.record(key).family) for key in under} - {None}
    return sorted(found | {"python" for key in under if comp.store.name_of(key).startswith("own_")})


def answers(name, comp):
    board, candidates = comp.leaderboard(), {}
    for candidate in (comp[own] for own in board.name if own != "failed"):
        submission = comp.submit("submission.csv", candidate).read_bytes().decode()
        found = candidates[candidate.name] = {"submission": submission, "needs": needs(comp, candidate)}
        if not candidate.name.startswith("imported"):
            found["new"] = candidate.predict(ROOT / name / "new.csv").tolist()
    comp.store.prune(label.key for own, label in comp.store.labels().items() if own != "pruned")
    board = board[["name", "kind", "score", "family", "tags", "public_score"]].to_dict("list")
    return {"key": comp.store.key, "board": board, "recommended": comp.recommended.name, "candidates": candidates}


def anonymous(entry):
    entry.uid, entry.gid, entry.uname, entry.gname, entry.mtime = 0, 0, "", "", 0
    return entry


def main():
    assert versions()["stacker"] == RELEASE_DIGEST, "Run this with commit 5826b9f."
    Tracker.notify = lambda self: None  # MLflow's database holds absolute paths.
    cases = {}
    for make in (binary, multiclass, rmsle, mape, weighted, time, groups, multilabel, ordinal, switching, auto):
        comp, given = make()
        cases[make.__name__] = given | answers(make.__name__, comp)
    (ROOT / "answers.json").write_text(json.dumps({"python": sys.version_info[:2], "cases": cases}))
    with tarfile.open("format1.tar.xz", "w:xz", preset=6 | lzma.PRESET_EXTREME) as archive:
        archive.add(ROOT, filter=anonymous)


if __name__ == "__main__":
    main()
