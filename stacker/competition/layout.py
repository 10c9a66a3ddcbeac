"""A competition's folds: made from a request, saved, and carried over to later runs."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stacker.core import Splits, StackerError
from stacker.data import Dataset, read_frame
from stacker.folds import Folds

ROLES = {"group": "grouped by", "time": "in the order of", "column": "as given by"}


@dataclass(frozen=True, eq=False)
class Layout:
    """The folds, with the groups and times that inner splits respect.

    plan : the keywords of `Folds` that made them, with columns by name. `own` lists those that were given as values.
    """

    splits: Splits
    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    plan: dict[str, Any] = field(default_factory=dict)
    own: tuple[str, ...] = ()

    def save(self, folder: Path) -> None:
        arrays: dict[str, Any] = {name: v for name in ("groups", "times") if (v := getattr(self, name)) is not None}
        for name in ("pairs", "blend_pairs"):
            # For each fold and row: 1 if it is fitted on, 2 if it is held out.
            arrays[name] = np.zeros((len(getattr(self.splits, name)), self.splits.n_rows), dtype=np.int8)
            for roles, (fit, held) in zip(arrays[name], getattr(self.splits, name), strict=True):
                roles[fit], roles[held] = 1, 2
        np.savez(folder / "folds.npz", ordered=self.splits.ordered, request=json.dumps([self.plan, self.own]), **arrays)

    @classmethod
    def load(cls, folder: Path) -> "Layout":
        with np.load(folder / "folds.npz") as saved:
            pairs, blend_pairs = (
                tuple((np.flatnonzero(roles == 1), np.flatnonzero(roles == 2)) for roles in saved[name])
                for name in ("pairs", "blend_pairs")
            )
            splits = Splits(saved["pairs"].shape[1], pairs, blend_pairs, bool(saved["ordered"]))
            plan, own = json.loads(str(saved["request"]))
            return cls(splits, saved.get("groups"), saved.get("times"), plan, tuple(own))

    @property
    def columns(self) -> list[str]:
        return [self.plan[role] for role in ROLES if role in self.plan]

    def __str__(self) -> str:
        ways = [f"{words} {self.plan[role]!r}" for role, words in ROLES.items() if role in self.plan]
        ways += [f"{ROLES.get(role, 'from')} your own {role}" for role in self.own]
        return ", ".join([str(len(self.splits.pairs)), *ways])

    def take(self, rows: np.ndarray, dataset: Dataset) -> "Layout":
        """The same folds among these rows, which are `dataset`'s."""
        pairs = [[np.flatnonzero(np.isin(rows, side)) for side in pair] for pair in self.splits.pairs]
        groups, times = (None if codes is None else codes[rows] for codes in (self.groups, self.times))
        if not (pairs := [pair for pair in pairs if all(map(len, pair))]):
            raise StackerError("The holdout leaves no fold with rows on both sides. Hold out a smaller share.")
        splits = Folds.from_splitter(pairs, group=groups).split(dataset.target, dataset.train)
        if self.splits.ordered:
            # Rows need not be sorted by time, so the pairs alone do not tell their order.
            before = [[np.flatnonzero(np.isin(rows, side)) for side in pair] for pair in self.splits.blend_pairs]
            kept = tuple((fit, held) for fit, held in before if len(held))
            splits = replace(splits, blend_pairs=kept, ordered=True)
        return replace(self, splits=splits, groups=groups, times=times)


def lay_out(folds: Any, dataset: Dataset) -> Layout:
    """`folds` is a `Folds`, their number, or a scikit-learn splitter."""
    folds = Folds.of(folds)
    frame = pd.concat([dataset.train, dataset.train_only], axis=1)
    roles = {role: value for role in (*ROLES, "splitter") if (value := getattr(folds, role)) is not None}
    if dataset.id_name in [value for value in roles.values() if isinstance(value, str)]:
        ids = read_frame(pd.DataFrame({"id": dataset.train_ids}))["id"]
        numbers = pd.to_numeric(ids, errors="coerce") if ids.dtype.kind != "M" else ids
        frame[dataset.id_name] = numbers if numbers.notna().all() else ids
    splits, times = folds.split(dataset.target, frame), folds.times(frame)
    named = {role: name for role, value in roles.items() if (name := _column_name(value, frame))}
    plan = {"n": int(folds.n), "seed": int(folds.seed), "gap": int(folds.gap), "repeats": int(folds.repeats)}
    return Layout(
        splits,
        folds.groups(frame),
        np.arange(len(frame)) if times is None and splits.ordered else times,
        plan | {"share": folds.share} | named,
        tuple(role for role in roles if role not in named),
    )


def _column_name(given: Any, frame: pd.DataFrame) -> str | None:
    if isinstance(given, pd.Series) and given.name in frame and given.tolist() == frame[given.name].tolist():
        return str(given.name)
    return given if isinstance(given, str) else None


def amended(last: Layout | None, changes: dict[str, Any], same_rows: bool) -> Folds:
    """The last folds with some keywords changed. A column named "" asks for plain folds."""
    plan = dict(last.plan) if last else {}
    if changes.keys() & ROLES.keys():
        plan = {key: plan[key] for key in ("n", "seed") if key in plan}
    elif last and same_rows:
        plan |= {role: codes for role, codes in (("group", last.groups), ("time", last.times)) if role in last.own}
        if "n" in changes and {"column", "splitter"} & {*plan, *last.own}:
            raise StackerError(
                f"The workspace's folds are your own ({last}), so their number is fixed. Leave it out, "
                "or ask for other folds with --group, --time, or --group '' for plain ones."
            )
    plan |= {"share": None} if "n" in changes else {}
    return Folds(**plan | {key: value for key, value in changes.items() if value != ""})


def hidden_columns(dataset: Dataset, layout: Layout) -> list[str]:
    """The columns that are no features: the folds', and a group's if test has none of train's groups."""
    names = [layout.plan["column"]] if layout.plan.get("column") in dataset.train else []
    group = layout.plan.get("group")
    if group in dataset.train and not dataset.test[group].dropna().isin(dataset.train[group]).any():
        names.append(group)
    return names if len(names) < dataset.train.shape[1] else []
