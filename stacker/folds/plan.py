"""A competition's folds: made from a request, saved, and carried over to later runs."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stacker.core import Splits, StackerError
from stacker.data import Dataset
from stacker.folds import inference
from stacker.folds.splitting import Folds, splits_of

ROLES = {"group": "grouped by", "time": "in the order of", "column": "as given by"}


@dataclass(frozen=True, eq=False)
class FoldPlan:
    """The folds, with the groups and times that inner splits respect.

    plan : the keywords of `Folds` that made them, with columns by name. `own` lists those that were given as values.
    why : how test differs from train, if the folds were inferred ("" if it does not); `None` if the user chose them
    """

    splits: Splits
    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    plan: dict[str, Any] = field(default_factory=dict)
    own: tuple[str, ...] = ()
    why: str | None = None

    def save(self, folder: Path) -> None:
        arrays: dict[str, Any] = {name: v for name in ("groups", "times") if (v := getattr(self, name)) is not None}
        for name in ("pairs", "blend_pairs"):
            # For each fold and row: 1 if it is fitted on, 2 if it is held out.
            arrays[name] = np.zeros((len(getattr(self.splits, name)), self.splits.n_rows), dtype=np.int8)
            for roles, (fit, valid) in zip(arrays[name], getattr(self.splits, name), strict=True):
                roles[fit], roles[valid] = 1, 2
        arrays |= {"request": json.dumps([self.plan, self.own]), "why": json.dumps(self.why)}
        np.savez(folder / "folds.npz", ordered=self.splits.ordered, **arrays)

    @classmethod
    def load(cls, folder: Path) -> "FoldPlan":
        with np.load(folder / "folds.npz") as saved:
            pairs, blend_pairs = (
                tuple((np.flatnonzero(roles == 1), np.flatnonzero(roles == 2)) for roles in saved[name])
                for name in ("pairs", "blend_pairs")
            )
            splits = Splits(saved["pairs"].shape[1], pairs, blend_pairs, bool(saved["ordered"]))
            plan, own = json.loads(str(saved["request"]))
            layout = cls(splits, saved.get("groups"), saved.get("times"), plan, tuple(own))
            return replace(layout, why=json.loads(str(saved["why"]))) if "why" in saved else layout._upgraded()

    def _upgraded(self) -> "FoldPlan":
        """Release 0.1 did not record whether plain folds were asked for, so they count as its default."""
        is_plain = not self.columns and not self.own and self.plan["repeats"] == 1 and self.plan["share"] is None
        return replace(self, why="") if is_plain else self

    @property
    def columns(self) -> list[str]:
        return [self.plan[role] for role in ROLES if role in self.plan]

    def __str__(self) -> str:
        ways = [f"{words} {self.plan[role]!r}" for role, words in ROLES.items() if role in self.plan]
        ways += [f"{ROLES.get(role, 'from')} your own {role}" for role in self.own]
        ways += ["with the copies of a row in one fold"] if "copies" in self.plan else []
        if horizon := self.plan.get("horizon"):
            gap = f" after a gap of {self.plan['gap']:,}" if self.plan["gap"] else ""
            ways.append(f"each validating {horizon:,} of its times{gap}")
        return ", ".join([str(len(self.splits.pairs)), *ways])

    def take(self, rows: np.ndarray, dataset: Dataset) -> "FoldPlan":
        """The same folds among these rows, which are `dataset`'s. Folds with a horizon move back to end with them."""
        groups, times = (None if codes is None else codes[rows] for codes in (self.groups, self.times))
        if times is not None and (horizon := self.plan.get("horizon")):
            n, gap = self.plan["n"], self.plan["gap"]
            horizon = max(1, min(horizon, (len(np.unique(times)) - gap) // (n + 1)))
            splits = Folds(n, time=times, gap=gap, horizon=horizon).split(dataset.target, dataset.train)
            return replace(self, splits=splits, times=times, plan=self.plan | {"horizon": horizon})
        pairs = [tuple(np.flatnonzero(np.isin(rows, side)) for side in pair) for pair in self.splits.pairs]
        if not (whole := [(fit, valid) for fit, valid in pairs if len(fit) and len(valid)]):
            raise StackerError("The holdout leaves no fold with rows on both sides. Hold out a smaller share.")
        return replace(self, splits=splits_of(whole, len(rows), groups, times, Folds.seed), groups=groups, times=times)


def make_fold_plan(folds: Any, dataset: Dataset) -> FoldPlan:
    """`folds` is a `Folds` or a scikit-learn splitter."""
    folds = _for_labelled_rows(Folds.of(folds), dataset)
    frame = pd.concat([dataset.train, dataset.train_only], axis=1)
    roles = {role: value for role in (*ROLES, "splitter") if (value := getattr(folds, role)) is not None}
    if dataset.id_name in [value for value in roles.values() if isinstance(value, str)]:
        frame[dataset.id_name] = inference.typed_ids(dataset.train_ids)
    splits, times = folds.split_with_times(dataset.target, frame)
    named = {role: name for role, value in roles.items() if (name := _column_name(value, frame))}
    plan = {"n": int(folds.n), "seed": int(folds.seed), "gap": int(folds.gap), "repeats": int(folds.repeats)}
    plan |= {"horizon": int(folds.horizon)} if folds.horizon else {}
    own = tuple(role for role in roles if role not in named)
    return FoldPlan(splits, folds.groups(frame), times, plan | {"share": folds.share} | named, own)


def _for_labelled_rows(folds: Folds, dataset: Dataset) -> Folds:
    """Values and pairs that cover the whole train file, without its rows that have no target."""
    if (kept := dataset.labelled) is None:
        return folds
    given = {role: value for role in ROLES if np.ndim(value := getattr(folds, role)) and len(value) == len(kept)}
    changes: dict[str, Any] = {role: pd.Series(values)[kept] for role, values in given.items()}
    if isinstance(folds.splitter, list):
        positions = np.where(kept, np.cumsum(kept) - 1, -1)
        pairs = ([positions[np.asarray(rows)] for rows in pair] for pair in folds.splitter)
        changes["splitter"] = [(fit[fit >= 0], valid[valid >= 0]) for fit, valid in pairs]
    return replace(folds, **changes)


def infer_fold_plan(dataset: Dataset, plain: Folds, is_n_fixed: bool, **changes: Any) -> FoldPlan:
    """The folds that imitate the test split, with any keywords of `Folds` changed."""
    choice = inference.imitate_test(dataset, plain, is_n_fixed)
    changes |= {"horizon": None} if changes.get("share") else {}
    layout = make_fold_plan(replace(choice.folds, **changes), dataset)
    return replace(layout, plan=layout.plan | choice.names, own=(), why=choice.why)


def _column_name(given: Any, frame: pd.DataFrame) -> str | None:
    if isinstance(given, pd.Series) and given.name in frame and given.tolist() == frame[given.name].tolist():
        return str(given.name)
    return given if isinstance(given, str) else None


def hidden_columns(dataset: Dataset, layout: FoldPlan) -> dict[str, str]:
    """The columns that are no features, each with the reason."""
    train, test = dataset.train, dataset.test
    names = [layout.plan["column"]] if layout.plan.get("column") in train else []
    group = layout.plan.get("group")
    if group in train and train[group].dtype.kind != "M" and not test[group].dropna().isin(train[group]).any():
        names.append(group)
    hidden = dict.fromkeys(inference.empty_in_test(train, test), "is filled in train but not in test")
    hidden |= dict.fromkeys(names, "only serves the folds")
    return hidden if len(hidden) < train.shape[1] else {}
