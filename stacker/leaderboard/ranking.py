"""The leaderboard's rows. They are made from metadata only."""

from typing import Any

from stacker.core import StackerError
from stacker.leaderboard.entries import all_entries, best_first, current, is_replaced
from stacker.leaderboard.gaps import GapTest, deviation
from stacker.leaderboard.history import files_by_key
from stacker.leaderboard.recommendation import recommend, why_not_top
from stacker.store import Alias, Record, Store

# pandas prints only the outer columns of a wide frame.
COLUMNS = [
    *("name", "kind", "score", "std", "seconds", "family", "tags", "submitted", "public_score", "notes", "recommended")
]


def _notes(alias: Alias, record: Record) -> str:
    notes = [*(["replaced"] if alias.archived else []), *record.flags, *(["cut short"] if record.cut_short else [])]
    notes += [f"{record.folds} folds"] if record.folds != "verified" else []
    notes += [f"failed: {record.error.splitlines()[0]}"] if record.error else []
    return "; ".join(notes)


def _row(
    name: str, alias: Alias, record: Record, files: list[str], is_recommended: bool, reason: str
) -> dict[str, Any]:
    scores = [score for score in record.fold_scores if score is not None]
    return {
        "name": name,
        "kind": record.kind,
        "family": record.family,
        "score": record.score,
        "std": deviation(scores) if scores else None,
        "seconds": record.seconds,
        "recommended": is_recommended,
        "reason": reason if is_recommended else "",
        "submitted": files,
        "public_score": alias.public_score,
        "tags": alias.tags,
        "notes": _notes(alias, record),
        "flags": record.flags,
        "key": record.key,
    }


def leaderboard(store: Store) -> list[dict[str, Any]]:
    """A row for each candidate that is neither archived nor stale: best first, failed ones last.

    One that has a public score keeps its row when another takes its name.
    """
    live = best_first(entries := current(store), store)
    chosen = recommend(live, test := GapTest(live, store.about["greater_is_better"]))
    ranked, files = best_first(entries := entries | _published(store), store), files_by_key(store)
    reason = why_not_top(chosen, ranked, live, test) if chosen else ""
    return [_row(n, *entries[n], files.get(record.key, []), n == chosen, reason) for n, record in ranked.items()]


def _published(store: Store) -> dict[str, tuple[Alias, Record]]:
    """The replaced candidates that have a public score."""
    names = [n for n, alias in store.aliases().items() if alias.public_score is not None and is_replaced(n, alias)]
    return {name: entry for name, entry in all_entries(store).items() if name in names} if names else {}


def recommended(store: Store) -> str:
    """The name of the candidate to submit."""
    for row in leaderboard(store):
        if row["recommended"]:
            return str(row["name"])
    raise StackerError("There is no finished candidate to recommend. Train one, or name the one to use.")


def gap_test(store: Store) -> GapTest:
    """The test of gaps between this leaderboard's candidates."""
    return GapTest(best_first(current(store), store), store.about["greater_is_better"])
