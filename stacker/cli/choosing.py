"""Which of a workspace's competitions a command works on."""

from pathlib import Path

from stacker.core import StackerError, log
from stacker.store import Store, Workspace


def announce(store: Store) -> None:
    """Name the competition on stderr, since stdout may be JSON or a path."""
    name, about = Workspace(store.workspace).names()[store.key], store.about
    folds = "one holdout" if about["n_folds"] == 1 else f"{about['n_folds']} folds"
    log.info("Competition: %s (%s, %s rows, %s).", name, about["metric"], f"{about['n_rows']:,}", folds)


def chosen_store(workspace: Path, name: str | None) -> Store:
    """The competition of this name, or else the one last used. It is announced."""
    announce(store := Workspace(workspace).current(name))
    return store


def name_for_run(workspace: Path, name: str | None) -> dict[str, str]:
    """The keywords that give a run's competition this name. If one has it, its metric and folds carry over."""
    if name is not None and (known := (place := Workspace(workspace)).named(name)):
        place.switch(known[-1])
        name = known[-1].about["name"]
    return {} if name is None else {"name": name}


def check_name(store: Store, keywords: dict[str, str]) -> None:
    """Refuse a run whose rows, metric and folds are already a competition of another name."""
    if keywords and keywords["name"] != (name := store.about["name"]):
        raise StackerError(
            f"These files, metric and folds are the competition {name!r}. Use that name, or another workspace."
        )
