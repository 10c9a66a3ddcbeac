"""The leaderboard, finding candidates on it, and which to recommend. It reads metadata only."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache
from typing import Any

from stacker.core import CandidateRef, StackerError, suggest
from stacker.store import Alias, Record, Store
from stacker.store.staleness import Staleness

# pandas prints only the outer columns of a wide frame.
COLUMNS = ["name", "kind", "score", "std", "seconds", "family", "tags", "public_score", "notes", "recommended"]
KINDS = ("model", "import", "blend")


def current(store: Store) -> dict[str, tuple[Alias, Record]]:
    """The candidates in play: neither archived nor stale. A blend carries its members' flags and doubtful folds."""
    entries = store.entries()
    known = {record.key: record for _, record in entries.values()}

    @cache
    def judged(key: str) -> Record | None:
        if (record := known.get(key) or store.record(key)) is None or not record.members:
            return record
        members = {name: member for name, key in record.members.items() if (member := judged(key))}
        flags = [f"holds the flagged {name}" for name, member in members.items() if member.flags]
        kinds = {record.folds, *(member.folds for member in members.values())}
        folds: Any = next(kind for kind in ("foreign", "unknown", "declared", "verified") if kind in kinds)
        return replace(record, flags=[*record.flags, *flags[:1]], folds=folds)

    playing = _without_stale(store, {name: entry for name, entry in entries.items() if not entry[0].archived})
    return {name: (label, judged(record.key) or record) for name, (label, record) in playing.items()}


def _without_stale(store: Store, entries: dict[str, tuple[Alias, Record]]) -> dict[str, tuple[Alias, Record]]:
    """Says in one line how many are left out."""
    staleness = Staleness(store)
    verdicts = {name: staleness.of(record) for name, (_, record) in entries.items()}
    if reasons := [stale.reason for name, stale in verdicts.items() if stale and not entries[name][1].error]:
        many = "1 candidate is" if len(reasons) == 1 else f"{len(reasons)} candidates are"
        why = "; ".join(list(dict.fromkeys(reasons))[:3])
        store.warn_once(why, f"{many} set aside, since the present files cannot reproduce them: {why}.")
    if missing := sorted(staleness.unchecked):
        store.warn_once("unchecked", f"Some candidates read {missing[0]}, which is not here, so it cannot be checked.")
    return {name: entry for name, entry in entries.items() if not verdicts[name]}


def lead(challenger: Record, holder: Record) -> tuple[float, float]:
    """The mean difference of two candidates' fold scores, and its standard error."""
    pairs = zip(challenger.fold_scores, holder.fold_scores, strict=True)
    gaps = [a - b for a, b in pairs if a is not None and b is not None]
    if len(gaps) < 2:
        return 0.0, math.inf
    return statistics.fmean(gaps), _deviation(gaps) / math.sqrt(len(gaps) - 1)


def _deviation(values: list[float]) -> float:
    mean = statistics.fmean(values)
    return math.sqrt(statistics.fmean((value - mean) ** 2 for value in values))


def _recommended(ranked: dict[str, Record], sign: int) -> str | None:
    """The widest linear blend or mean of blends, unless another leads it by more than luck explains."""
    trusted = {name: record for name, record in ranked.items() if record.score is not None and not record.flags}
    by_key = {record.key: record for record in trusted.values()}

    def breadth(record: Record) -> float:
        if record.kind == "blend" and record.family == "Linear":
            return len(record.members)
        under = [by_key.get(key) for key in record.members.values()]
        if record.family == "Mean" and all(member and member.members for member in under):
            return max(len(member.members) for member in under if member) + 0.5
        return 0

    default = max(trusted, key=lambda name: breadth(trusted[name]), default=None)
    if default is None:
        return None
    n_blends = sum(record.kind == "blend" for record in trusted.values())
    for name, record in trusted.items():
        if name == default:
            break
        rivals = n_blends if record.kind == "blend" else len(trusted) - n_blends
        gap, error = lead(record, trusted[default])
        # Folds share training rows, so their spread understates the error, by about half again (Nadeau and Bengio).
        if sign * gap > (1.5 + 0.75 * math.log(rivals)) * 1.5 * error:
            return name
    return default


def _notes(record: Record) -> str:
    notes = [*record.flags, *(["cut short"] if record.cut_short else [])]
    notes += [f"{record.folds} folds"] if record.folds != "verified" else []
    notes += [f"failed: {record.error.splitlines()[0]}"] if record.error else []
    return "; ".join(notes)


def leaderboard(store: Store) -> list[dict[str, Any]]:
    """A row for each candidate in play: best first, failed ones last."""
    sign, entries = 1 if store.about["greater_is_better"] else -1, current(store)
    records = {name: record for name, (_, record) in entries.items()}
    ranked = dict(
        sorted(records.items(), key=lambda item: math.inf if item[1].score is None else -sign * item[1].score)
    )
    recommended, rows = _recommended(ranked, sign), []
    for name, record in ranked.items():
        scores, label = [score for score in record.fold_scores if score is not None], entries[name][0]
        rows.append(
            {
                "name": name,
                "kind": record.kind,
                "family": record.family,
                "score": record.score,
                "std": _deviation(scores) if scores else None,
                "seconds": record.seconds,
                "recommended": name == recommended,
                "public_score": label.public_score,
                "tags": label.tags,
                "notes": _notes(record),
                "flags": record.flags,
                "key": record.key,
            }
        )
    return rows


def recommended(store: Store) -> str:
    for row in leaderboard(store):
        if row["recommended"]:
            return str(row["name"])
    raise StackerError("There is no finished candidate to recommend. Train one, or name the one to use.")


def find(store: Store, name: str) -> Record:
    """The record behind a name, archived or not."""
    labels = store.labels()
    if name not in labels or (record := store.record(labels[name].key)) is None:
        raise StackerError(f"There is no candidate {name!r}. {suggest(name, sorted(set(labels) - {name}))}")
    return fresh(store, name, record)


def fresh(store: Store, name: str, record: Record) -> Record:
    """The record, unless its test predictions are for test data that has changed since. Other stale ones warn."""
    if (stale := Staleness(store).of(record)) and stale.is_refused:
        raise StackerError(
            f"The test data changed after {name!r} was made, so its predictions are stale. Make it again."
        )
    if stale:
        store.warn_once(
            record.key,
            f"{name!r} is set aside as stale: {stale.reason}. Its score and predictions come from the earlier data. "
            "It is used only where you name it; make it again to put it back in play.",
        )
    return record


def record_of(store: Store, ref: CandidateRef) -> Record:
    if (record := store.record(ref.key_in(store.key))) is None:
        raise StackerError(f"The record of {ref.name!r} is damaged. Rerun what made it.")
    return record


def members(
    store: Store, wanted: Sequence[str | CandidateRef] | None = None, without: str | None = None
) -> dict[str, str]:
    """Keys by name, for names, globs and candidates. The default is every sound level-one candidate.

    A glob never takes the name `without`, so that rerunning a blend does not feed it to itself.
    """
    sound = {n: r for n, (_, r) in sorted(current(store).items()) if not r.error and not r.flags and n != without}
    chosen = {name: record for name, record in sound.items() if record.kind != "blend"} if wanted is None else {}
    labels = store.labels()
    for item in wanted or ():
        if not isinstance(item, str):
            chosen[item.name] = fresh(store, item.name, record_of(store, item))
        elif item not in labels and (matches := {n: r for n, r in sound.items() if fnmatchcase(n, item)}):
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
    """The names of the sound candidates in play that meet every condition, best first."""
    if kind not in (None, *KINDS):
        raise StackerError(f"There is no kind {kind!r}. {suggest(kind, KINDS)}")
    if top is not None and top < 1:
        raise StackerError(f"top must be 1 or more, not {top}.")
    rows = [row for row in leaderboard(store) if row["score"] is not None and not row["flags"]]
    names = [row["name"] for row in rows if kind in (None, row["kind"]) and tag in (None, *row["tags"])]
    return [n for n in names if not patterns or any(n == p or fnmatchcase(n, p) for p in patterns)][:top]


def names_of(store: Store, wanted: Sequence[str | CandidateRef]) -> list[str]:
    """The names that names, globs and candidates stand for, whether in play or not."""
    labels, names = store.labels(), []
    for item in wanted:
        if not isinstance(item, str):
            key = record_of(store, item).key
            found = [name for name, label in labels.items() if label.key == key]
            found = [item.name] if item.name in found else found
        else:
            found = [item] if item in labels else [n for n in labels if fnmatchcase(n, item) and "@" not in n[-7:-6]]
        if not found:
            raise StackerError(f"There is no candidate {item!r}. {suggest(item, labels)}")
        names += found
    return names


def relabel(store: Store, wanted: Sequence[str | CandidateRef], tags: Sequence[str] = (), **changes: Any) -> None:
    """Add tags to candidates' labels, and set their other fields."""
    if not all(isinstance(tag, str) and tag.strip() and tag.isprintable() for tag in tags):
        raise StackerError(f"Tags must be printable text, not {tags!r}.")
    if not math.isfinite(changes.get("public_score", 0)):
        raise StackerError(f"A public score must be a finite number, not {changes['public_score']}.")
    names = names_of(store, wanted)
    with store.relabel() as labels:
        for name in names:
            labels[name] = replace(labels[name], tags=sorted({*labels[name].tags, *tags}), **changes)
