"""How every candidate stands, for views that also list those that are off the leaderboard."""

from typing import NamedTuple

from stacker.leaderboard.entries import all_entries, best_first
from stacker.leaderboard.gaps import GapTest
from stacker.leaderboard.history import files_by_key
from stacker.leaderboard.recommendation import recommend
from stacker.store import Store
from stacker.store.staleness import Staleness


class Standing(NamedTuple):
    """The marks that a candidate's score must be read with, and the submission files written from it."""

    marks: tuple[str, ...] = ()
    files: tuple[str, ...] = ()


def standings(store: Store) -> dict[str, Standing]:
    """Each name's standing. Unlike the leaderboard, it warns of nothing, so it may run in the background."""
    entries, staleness, files = all_entries(store), Staleness(store), files_by_key(store)
    ranked = best_first(entries, store)
    stale = {name for name, record in ranked.items() if staleness.of(record)}
    live = {name: record for name, record in ranked.items() if name not in stale and not entries[name][0].archived}
    chosen = recommend(live, GapTest(live, store.about["greater_is_better"]))
    best_trials = {record.study: name for name, record in reversed(ranked.items()) if record.score is not None}
    found = {}
    for name, (alias, record) in entries.items():
        marks = {
            "★ recommended": name == chosen,
            "archived": alias.archived,
            "stale": name in stale,
            "unscored" if record.score is None else "flagged": bool(record.flags),
            "best trial": record.study is not None and best_trials.get(record.study) == name,
        }
        found[name] = Standing(tuple(mark for mark in marks if marks[mark]), tuple(files.get(record.key, ())))
    return found
