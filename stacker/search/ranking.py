"""The leaderboard, and which candidate to recommend. It reads metadata only."""

import math
import statistics
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

from stacker.core import StackerError, suggest
from stacker.store import Label, Record, Store

COLUMNS = ["name", "kind", "family", "score", "std", "seconds", "recommended", "public_score", "notes"]


def current(store: Store) -> dict[str, tuple[Label, Record]]:
    """The candidates in play. One is out if it is archived, or if a test column it used has changed since."""
    now = store.note("columns") or {}

    def stale(record: Record) -> bool:
        pairs = ((used, now[name]) for name, used in record.columns.items() if name in now)
        return any(used[0] == present[0] and used[1] != present[1] for used, present in pairs)

    return {name: entry for name, entry in store.entries().items() if not entry[0].archived and not stale(entry[1])}


def lead(challenger: Record, holder: Record) -> tuple[float, float]:
    """The mean difference of two candidates' fold scores, and its standard error."""
    pairs = zip(challenger.fold_scores, holder.fold_scores, strict=True)
    gaps = [a - b for a, b in pairs if a is not None and b is not None]
    if len(gaps) < 2:
        return 0.0, math.inf
    return statistics.fmean(gaps), statistics.stdev(gaps) / math.sqrt(len(gaps))


def _recommended(ranked: dict[str, Record], sign: int) -> str | None:
    """The widest linear blend, unless another leads it by more than the best of so many would by luck."""
    trusted = {name: record for name, record in ranked.items() if record.score is not None and not record.flags}
    linear = [name for name, record in trusted.items() if record.kind == "blend" and record.family == "Linear"]
    if not linear:
        return next(iter(trusted), None)
    default = max(linear, key=lambda name: len(trusted[name].members))
    for name, record in trusted.items():
        if name == default:
            break
        rivals = sum((other.kind == "blend") == (record.kind == "blend") for other in trusted.values())
        gap, error = lead(record, trusted[default])
        if sign * gap > (1.5 + 0.75 * math.log(rivals)) * error:
            return name
    return default


def leaderboard(store: Store) -> list[dict[str, Any]]:
    """A row for each candidate in play: best first, failed ones last."""
    sign, entries = 1 if store.about["greater_is_better"] else -1, current(store)
    records = {name: record for name, (_, record) in entries.items()}
    ranked = dict(
        sorted(records.items(), key=lambda item: math.inf if item[1].score is None else -sign * item[1].score)
    )
    recommended, rows = _recommended(ranked, sign), []
    for name, record in ranked.items():
        scores = [score for score in record.fold_scores if score is not None]
        notes = [*record.flags, *(["cut short"] if record.cut_short else [])]
        notes += [f"{record.folds} folds"] if record.folds != "verified" else []
        notes += [f"failed: {record.error.splitlines()[0]}"] if record.error else []
        rows.append(
            {
                "name": name,
                "kind": record.kind,
                "family": record.family,
                "score": record.score,
                "std": statistics.pstdev(scores) if scores else None,
                "seconds": record.seconds,
                "recommended": name == recommended,
                "public_score": entries[name][0].public_score,
                "notes": "; ".join(notes),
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
        raise StackerError(f"There is no candidate {name!r}. {suggest(name, set(labels) - {name})}")
    if not labels[name].archived and name not in current(store):
        raise StackerError(
            f"The test data changed after {name!r} was made, so its predictions are stale. Make it again."
        )
    return record


def members(store: Store, wanted: Sequence[Any] | str | None = None, without: str | None = None) -> dict[str, str]:
    """Keys by name, for names, globs and candidates. The default is every sound level-one candidate.

    A glob never takes the name `without`, so that rerunning a blend does not feed it to itself.
    """
    sound = {n: r for n, (_, r) in sorted(current(store).items()) if not r.error and not r.flags and n != without}
    if wanted is None:
        chosen = {name: record for name, record in sound.items() if record.kind != "blend"}
    else:
        chosen, labels = {}, store.labels()
        for item in [wanted] if isinstance(wanted, str) or hasattr(wanted, "record") else wanted:
            if not isinstance(item, str):
                if store.record(item.record.key) is None:
                    raise StackerError(f"{item.name!r} was made for other rows, folds or metric. Train it here.")
                chosen[item.name] = item.record
            elif item not in labels and (matches := {n: r for n, r in sound.items() if fnmatchcase(n, item)}):
                chosen |= matches
            else:
                chosen[item] = find(store, item)
    for name, record in chosen.items():
        if record.error:
            raise StackerError(f"{name!r} failed, so it has no predictions to blend ({record.error}). Leave it out.")
    if not chosen:
        raise StackerError("There are no candidates to blend. Train or add some first.")
    unique = {record.key: name for name, record in reversed(chosen.items())}
    return {name: record.key for name, record in chosen.items() if unique[record.key] == name}
