"""`FoldPlan`: a competition's folds with the request that made them, so that later runs can repeat it."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stacker.core import Splits, StackerError
from stacker.data import Dataset
from stacker.folds import inference
from stacker.folds.splitting import Folds, split_rows, splits_of
from stacker.forecasting.panel import Panel, infer_panel

ROLES = {"group": "grouped by", "time": "in the order of", "column": "as given by"}


@dataclass(frozen=True, eq=False)
class FoldPlan:
    """The folds, with the groups and times that inner splits respect.

    keywords : the keywords of `Folds` that made them, with columns by name
    given_as_values : the keywords that were given as arrays or a splitter, and so cannot be saved by name
    reason : how test differs from train, if the folds were inferred ("" if it does not); `None` if the user chose them
    """

    splits: Splits
    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    keywords: dict[str, Any] = field(default_factory=dict)
    given_as_values: tuple[str, ...] = ()
    reason: str | None = None

    def save(self, folder: Path) -> None:
        arrays: dict[str, Any] = {name: v for name in ("groups", "times") if (v := getattr(self, name)) is not None}
        for name in ("pairs", "blend_pairs"):
            # For each fold and row: 1 if it is a train row, 2 if it is a valid row.
            arrays[name] = np.zeros((len(getattr(self.splits, name)), self.splits.n_rows), dtype=np.int8)
            for roles, (train, valid) in zip(arrays[name], getattr(self.splits, name), strict=True):
                roles[train], roles[valid] = 1, 2
        arrays |= {"request": json.dumps([self.keywords, self.given_as_values]), "why": json.dumps(self.reason)}
        np.savez(folder / "folds.npz", ordered=self.splits.ordered, **arrays)

    @classmethod
    def load(cls, folder: Path) -> "FoldPlan":
        with np.load(folder / "folds.npz") as saved:
            pairs, blend_pairs = (
                tuple((np.flatnonzero(roles == 1), np.flatnonzero(roles == 2)) for roles in saved[name])
                for name in ("pairs", "blend_pairs")
            )
            splits = Splits(saved["pairs"].shape[1], pairs, blend_pairs, bool(saved["ordered"]))
            keywords, given_as_values = json.loads(str(saved["request"]))
            fold_plan = cls(splits, saved.get("groups"), saved.get("times"), keywords, tuple(given_as_values))
            return replace(fold_plan, reason=json.loads(str(saved["why"]))) if "why" in saved else fold_plan._upgraded()

    def _upgraded(self) -> "FoldPlan":
        """A plan of format 1, which did not record whether plain folds were asked for. They count as inferred."""
        is_chosen = self.columns or self.given_as_values or self.keywords["repeats"] > 1 or self.keywords["share"]
        return self if is_chosen else replace(self, reason="")

    @property
    def columns(self) -> list[str]:
        return [self.keywords[role] for role in ROLES if role in self.keywords]

    def panel(self, dataset: Dataset) -> Panel | None:
        """How the rows form series, if these are time folds for a forecast."""
        if self.times is None or "time" not in self.keywords:
            if self.keywords.get("series", False) is not False:
                raise StackerError("Series need time folds by a column's name. Name the time column too.")
            return None
        horizon = len(np.unique(self.times[self.splits.pairs[-1][1]])) + self.keywords["gap"]
        return infer_panel(dataset, self.keywords["time"], self.keywords.get("series"), horizon)

    def __str__(self) -> str:
        ways = [f"{words} {self.keywords[role]!r}" for role, words in ROLES.items() if role in self.keywords]
        ways += [f"{ROLES.get(role, 'from')} your own {role}" for role in self.given_as_values]
        ways += ["with the copies of a row in one fold"] if "copies" in self.keywords else []
        if horizon := self.keywords.get("horizon"):
            gap = f" after a gap of {self.keywords['gap']:,}" if self.keywords["gap"] else ""
            ways.append(f"each validating {horizon:,} of its times{gap}")
        if self.keywords.get("season"):
            ways.append("at test's season where history allows")
        return ", ".join([str(len(self.splits.pairs)), *ways])

    def take(self, rows: np.ndarray, dataset: Dataset) -> "FoldPlan":
        """The same folds among these rows, which are `dataset`'s. Folds with a horizon move back to end with them."""
        groups, times = (None if codes is None else codes[rows] for codes in (self.groups, self.times))
        if times is not None and (horizon := self.keywords.get("horizon")):
            n, gap = self.keywords["n"], self.keywords["gap"]
            horizon = max(1, min(horizon, (len(np.unique(times)) - gap) // (n + 1)))
            folds = Folds(n, time=times, gap=gap, horizon=horizon, season=self.keywords.get("season"))
            splits = folds.split(dataset.target, dataset.train)
            return replace(self, splits=splits, times=times, keywords=self.keywords | {"horizon": horizon})
        pairs = [tuple(np.flatnonzero(np.isin(rows, side)) for side in pair) for pair in self.splits.pairs]
        if not (whole := [(train, valid) for train, valid in pairs if len(train) and len(valid)]):
            raise StackerError("The holdout leaves no fold with rows on both sides. Hold out a smaller share.")
        return replace(self, splits=splits_of(whole, len(rows), groups, times, Folds.seed), groups=groups, times=times)


def make_fold_plan(folds: Any, dataset: Dataset) -> FoldPlan:
    """Split the data by a `Folds` or a scikit-learn splitter."""
    folds = _for_labelled_rows(Folds.of(folds), dataset)
    frame = pd.concat([dataset.train, dataset.train_only], axis=1)
    roles = {role: value for role in (*ROLES, "splitter") if (value := getattr(folds, role)) is not None}
    if dataset.id_name in [value for value in roles.values() if isinstance(value, str)]:
        frame[dataset.id_name] = inference.typed_ids(dataset.train_ids)
    splits, groups, times = split_rows(folds, dataset.target, frame)
    named = {role: name for role, value in roles.items() if (name := _column_name(value, frame))}
    keywords = {"n": int(folds.n), "seed": int(folds.seed), "gap": int(folds.gap), "repeats": int(folds.repeats)}
    keywords |= {name: int(value) for name in ("horizon", "season") if (value := getattr(folds, name))}
    if folds.series is not None:
        keywords["series"] = folds.series is not False and np.atleast_1d(folds.series).tolist()
    given_as_values = tuple(role for role in roles if role not in named)
    return FoldPlan(splits, groups, times, keywords | {"share": folds.share} | named, given_as_values)


def _for_labelled_rows(folds: Folds, dataset: Dataset) -> Folds:
    """Values and pairs that cover the whole train file, without its rows that have no target."""
    if (kept := dataset.labelled) is None:
        return folds
    given = {role: value for role in ROLES if np.ndim(value := getattr(folds, role)) and len(value) == len(kept)}
    changes: dict[str, Any] = {role: pd.Series(values)[kept] for role, values in given.items()}
    if isinstance(folds.splitter, list):
        positions = np.where(kept, np.cumsum(kept) - 1, -1)
        pairs = ([positions[np.asarray(rows)] for rows in pair] for pair in folds.splitter)
        changes["splitter"] = [(train[train >= 0], valid[valid >= 0]) for train, valid in pairs]
    return replace(folds, **changes)


def infer_fold_plan(dataset: Dataset, plain: Folds, is_n_fixed: bool, **changes: Any) -> FoldPlan:
    """The folds that imitate the test split, with any keywords of `Folds` changed."""
    choice = inference.imitate_test(dataset, plain, is_n_fixed)
    changes |= {"horizon": None, "season": None} if changes.get("share") else {}
    fold_plan = make_fold_plan(replace(choice.folds, **changes), dataset)
    return replace(fold_plan, keywords=fold_plan.keywords | choice.names, given_as_values=(), reason=choice.reason)


def _column_name(given: Any, frame: pd.DataFrame) -> str | None:
    if isinstance(given, pd.Series) and given.name in frame and given.tolist() == frame[given.name].tolist():
        return str(given.name)
    return given if isinstance(given, str) else None


def hidden_columns(dataset: Dataset, fold_plan: FoldPlan) -> dict[str, str]:
    """The columns that are no features, each with the reason."""
    train, test = dataset.train, dataset.test
    names = [fold_plan.keywords["column"]] if fold_plan.keywords.get("column") in train else []
    group = fold_plan.keywords.get("group")
    if group in train and train[group].dtype.kind != "M" and not test[group].dropna().isin(train[group]).any():
        names.append(group)
    hidden = dict.fromkeys(inference.empty_in_test(train, test), "is filled in train but not in test")
    hidden |= dict.fromkeys(names, "only serves the folds")
    return hidden if len(hidden) < train.shape[1] else {}
