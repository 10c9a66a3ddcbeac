"""Finding candidates by name, glob, tag or reference, and editing their aliases."""

import math
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from stacker.core import CandidateRef, StackerError, suggest
from stacker.leaderboard.entries import best_first, current
from stacker.leaderboard.gaps import is_sound
from stacker.store import Record, Store
from stacker.store.staleness import Staleness

KINDS = ("model", "import", "blend")


def find(store: Store, name: str) -> Record:
    """The record behind a name, archived or not."""
    aliases = store.aliases()
    if name not in aliases or (record := store.record(aliases[name].key)) is None:
        raise StackerError(f"There is no candidate {name!r}. {suggest(name, sorted(set(aliases) - {name}))}")
    return fresh(store, name, record)


def fresh(store: Store, name: str, record: Record) -> Record:
    """Return the record. Refuse it if the test data has changed since, and warn if it is stale in another way."""
    if (stale := Staleness(store).of(record)) and stale.is_refused:
        raise StackerError(
            f"The test data changed after {name!r} was made, so its predictions are stale. Make it again."
        )
    if stale:
        store.warn_once(
            record.key,
            f"{name!r} is set aside as stale: {stale.reason}. Its score and predictions come from the earlier data. "
            "It is used only where you name it; make it again to put it back on the leaderboard.",
        )
    return record


def record_of(store: Store, ref: CandidateRef) -> Record:
    """The record that a reference points to."""
    if (record := store.record(ref.key_in(store.key))) is None:
        raise StackerError(f"The record of {ref.name!r} is damaged. Rerun what made it.")
    return record


def members(
    store: Store, wanted: Sequence[str | CandidateRef] | None = None, without: str | None = None
) -> dict[str, str]:
    """Resolve names, globs and candidates to keys by name. The default is every unflagged model and import.

    A glob never matches the name `without`, so that rerunning a blend does not feed it to itself.
    """
    sound = {n: r for n, (_, r) in sorted(current(store).items()) if not r.error and not r.flags and n != without}
    chosen = {name: record for name, record in sound.items() if record.kind != "blend"} if wanted is None else {}
    aliases = store.aliases()
    for item in wanted or ():
        if not isinstance(item, str):
            chosen[item.name] = fresh(store, item.name, record_of(store, item))
        elif item not in aliases and (matches := {n: r for n, r in sound.items() if fnmatchcase(n, item)}):
            chosen |= matches
        else:
            chosen[item] = find(store, item)
    for name, record in chosen.items():
        if record.error:
            cause = record.error.splitlines()[0]
            raise StackerError(f"{name!r} failed, so it has no predictions ({cause}). Leave it out.")
    if not chosen:
        raise StackerError("There are no candidates to work on. Train or add some first.")
    unique = {record.key: name for name, record in reversed(chosen.items())}
    return {name: record.key for name, record in chosen.items() if unique[record.key] == name}


def select(
    store: Store, patterns: Sequence[str] = (), tag: str | None = None, kind: str | None = None, top: int | None = None
) -> list[str]:
    """The names of the finished, unflagged candidates that meet every condition, best first."""
    if kind not in (None, *KINDS):
        raise StackerError(f"There is no kind {kind!r}. {suggest(kind, KINDS)}")
    if top is not None and top < 1:
        raise StackerError(f"top must be 1 or more, not {top}.")
    tagged = {name: entry for name, entry in current(store).items() if tag in (None, *entry[0].tags)}
    names = [n for n, record in best_first(tagged, store).items() if is_sound(record) and kind in (None, record.kind)]
    return [n for n in names if not patterns or any(n == p or fnmatchcase(n, p) for p in patterns)][:top]


def names_of(store: Store, wanted: Sequence[str | CandidateRef]) -> list[str]:
    """The names that names, globs and candidates stand for, whether on the leaderboard or not."""
    aliases, names = store.aliases(), []
    for item in wanted:
        if not isinstance(item, str):
            key = record_of(store, item).key
            found = [name for name, alias in aliases.items() if alias.key == key]
            found = [item.name] if item.name in found else found
        else:
            found = [item] if item in aliases else [n for n in aliases if fnmatchcase(n, item) and "@" not in n[-7:-6]]
        if not found:
            raise StackerError(f"There is no candidate {item!r}. {suggest(item, aliases)}")
        names += found
    return names


def annotate(store: Store, wanted: Sequence[str | CandidateRef], tags: Sequence[str] = (), **changes: Any) -> None:
    """Add tags to candidates' aliases, and set their other fields."""
    if not all(isinstance(tag, str) and tag.strip() and tag.isprintable() for tag in tags):
        raise StackerError(f"Tags must be printable text, not {tags!r}.")
    if not math.isfinite(changes.get("public_score", 0)):
        raise StackerError(f"A public score must be a finite number, not {changes['public_score']}.")
    names = names_of(store, wanted)
    with store.editing_aliases() as aliases:
        for name in names:
            aliases[name] = replace(aliases[name], tags=sorted({*aliases[name].tags, *tags}), **changes)
