"""Which candidates are on the leaderboard, and in what order."""

import math
from dataclasses import replace
from functools import cache
from typing import Any

from stacker.store import Alias, Record, Store
from stacker.store.staleness import Staleness


def current(store: Store) -> dict[str, tuple[Alias, Record]]:
    """The candidates that are neither archived nor stale. A blend inherits its members' flags and doubtful folds."""
    entries = store.entries()
    known = {record.key: record for _, record in entries.values()}

    @cache
    def with_inherited(key: str) -> Record | None:
        if (record := known.get(key) or store.record(key)) is None or not record.members:
            return record
        members = {name: member for name, key in record.members.items() if (member := with_inherited(key))}
        flags = [f"holds the flagged {name}" for name, member in members.items() if member.flags]
        kinds = {record.folds, *(member.folds for member in members.values())}
        folds: Any = next(kind for kind in ("foreign", "unknown", "declared", "verified") if kind in kinds)
        return replace(record, flags=[*record.flags, *flags[:1]], folds=folds)

    listed = _without_stale(store, {name: entry for name, entry in entries.items() if not entry[0].archived})
    return {name: (alias, with_inherited(record.key) or record) for name, (alias, record) in listed.items()}


def _without_stale(store: Store, entries: dict[str, tuple[Alias, Record]]) -> dict[str, tuple[Alias, Record]]:
    """Leave out the stale entries, and say in one line how many there are."""
    staleness = Staleness(store)
    verdicts = {name: staleness.of(record) for name, (_, record) in entries.items()}
    if reasons := [stale.reason for name, stale in verdicts.items() if stale and not entries[name][1].error]:
        many = "1 candidate is" if len(reasons) == 1 else f"{len(reasons)} candidates are"
        why = "; ".join(list(dict.fromkeys(reasons))[:3])
        store.warn_once(why, f"{many} set aside, since the present files cannot reproduce them: {why}.")
    if missing := sorted(staleness.unchecked):
        store.warn_once("unchecked", f"Some candidates read {missing[0]}, which is not here, so it cannot be checked.")
    return {name: entry for name, entry in entries.items() if not verdicts[name]}


def best_first(entries: dict[str, tuple[Alias, Record]], store: Store) -> dict[str, Record]:
    """The entries' records by name, from the best score to the worst, and then the failed ones."""
    sign = -1 if store.about["greater_is_better"] else 1
    records = ((name, record) for name, (_, record) in entries.items())
    return dict(sorted(records, key=lambda item: math.inf if item[1].score is None else sign * item[1].score))


def role_of(record: Record) -> str:
    """A blend's declared `role`. Format 1 recorded none, and its blends' roles are their families."""
    return record.family.lower() if record.role is None and record.kind == "blend" else record.role or ""
