"""The leaderboard's rows. They are made from metadata only."""

from typing import Any

from stacker.core import StackerError
from stacker.leaderboard.entries import best_first, current
from stacker.leaderboard.gaps import GapTest, deviation
from stacker.leaderboard.recommendation import recommend
from stacker.store import Alias, Record, Store

# pandas prints only the outer columns of a wide frame.
COLUMNS = ["name", "kind", "score", "std", "seconds", "family", "tags", "public_score", "notes", "recommended"]


def _notes(record: Record) -> str:
    notes = [*record.flags, *(["cut short"] if record.cut_short else [])]
    notes += [f"{record.folds} folds"] if record.folds != "verified" else []
    notes += [f"failed: {record.error.splitlines()[0]}"] if record.error else []
    return "; ".join(notes)


def _row(name: str, alias: Alias, record: Record, is_recommended: bool) -> dict[str, Any]:
    scores = [score for score in record.fold_scores if score is not None]
    return {
        "name": name,
        "kind": record.kind,
        "family": record.family,
        "score": record.score,
        "std": deviation(scores) if scores else None,
        "seconds": record.seconds,
        "recommended": is_recommended,
        "public_score": alias.public_score,
        "tags": alias.tags,
        "notes": _notes(record),
        "flags": record.flags,
        "key": record.key,
    }


def leaderboard(store: Store) -> list[dict[str, Any]]:
    """A row for each candidate that is neither archived nor stale: best first, failed ones last."""
    ranked = best_first(entries := current(store), store)
    chosen = recommend(ranked, GapTest(ranked, store.about["greater_is_better"]))
    return [_row(name, *entries[name], name == chosen) for name in ranked]


def recommended(store: Store) -> str:
    """The name of the candidate to submit."""
    for row in leaderboard(store):
        if row["recommended"]:
            return str(row["name"])
    raise StackerError("There is no finished candidate to recommend. Train one, or name the one to use.")


def gap_test(store: Store) -> GapTest:
    """The test of gaps between this leaderboard's candidates."""
    return GapTest(best_first(current(store), store), store.about["greater_is_better"])
