"""Which candidates are on the leaderboard, and in what order."""

import math
from dataclasses import replace
from functools import cache
from typing import Any

from stacker.store import Alias, Record, Store
from stacker.store.staleness import Staleness


def current(store: Store) -> dict[str, tuple[Alias, Record]]:
    """The candidates that are neither archived nor stale."""
    return _without_stale(store, {name: entry for name, entry in all_entries(store).items() if not entry[0].archived})


def all_entries(store: Store) -> dict[str, tuple[Alias, Record]]:
    """Every name's alias and record. A blend inherits its members' flags and doubtful folds."""
    entries = store.entries()
    known = {record.key: record for _, record in entries.values()}
    names = present_names({name: alias for name, (alias, _) in entries.items()})

    @cache
    def with_inherited(key: str) -> Record | None:
        if (record := known.get(key) or store.record(key)) is None or not record.members:
            return record
        is_scored = record.score is not None
        members = {names.get(key, key): member for key in record.members.values() if (member := with_inherited(key))}
        flags = [f"holds the flagged {name}" for name, member in members.items() if member.flags and is_scored]
        kinds = {record.folds, *(member.folds for member in members.values())}
        folds: Any = next(kind for kind in ("foreign", "unknown", "declared", "verified") if kind in kinds)
        return replace(record, flags=[*record.flags, *flags[:1]], folds=folds)

    return {name: (alias, with_inherited(record.key) or record) for name, (alias, record) in entries.items()}


def present_names(aliases: dict[str, Alias]) -> dict[str, str]:
    """A name for each key: its first that is not archived, if it has one."""
    listed_first = sorted(aliases.items(), key=lambda item: item[1].archived)
    return {alias.key: name for name, alias in reversed(listed_first)}


def is_replaced(name: str, alias: Alias) -> bool:
    """Whether it was archived because another candidate took its name."""
    return alias.archived and name.endswith(f"@{alias.key[:6]}")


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
