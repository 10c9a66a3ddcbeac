"""Refusing, before training, what cannot fit. The sizes are lower bounds: a learner's own needs come on top."""

import shutil

from stacker.core import StackerError
from stacker.core.resources import free_memory, process_headroom
from stacker.engine.competition_data import CompetitionData
from stacker.store import Store
from stacker.store.backends import FolderBackend


def check_memory(data: CompetitionData, n_workers: int) -> None:
    """Refuse data that cannot fit in memory.

    Workers share one copy of the tables. Each copies a fold's rows, and holds and hands back its predictions.
    """
    tables = data.train.values.nbytes + data.test.values.nbytes
    predictions, free = 8 * _n_predictions(data), free_memory()
    once, each = tables + 2 * predictions, data.train.values.nbytes + predictions
    # A process's limits hold for each on its own. This one, which has the tables already, gathers the predictions.
    if (needed := max(2 * predictions, each)) > (headroom := process_headroom()):
        raise StackerError(
            f"Training needs at least {_size(needed)} of memory in one process, and its limit leaves "
            f"{_size(headroom)}. Raise the limit (`ulimit -v`, `ulimit -d`), or use fewer rows or classes."
        )
    if (needed := once + n_workers * each) > free:
        jobs = (free - once) // each
        fix = f"Use --jobs {jobs} (jobs={jobs} in Python)" if jobs > 0 else "Use fewer rows, columns or classes"
        raise StackerError(
            f"Training needs at least {_size(needed)} of memory, and {_size(free)} is free. {fix}, or a larger machine."
        )


def check_disk(data: CompetitionData, store: Store) -> None:
    """Refuse a workspace that is read-only or has no room for one more candidate."""
    if not store.on_disk:
        return
    FolderBackend(store.folder).check_writable()
    place = next(folder for folder in (store.folder, *store.folder.parents) if folder.exists())
    if (needed := 4 * _n_predictions(data) + 2**20) > (free := shutil.disk_usage(place).free):
        raise StackerError(
            f"A candidate needs at least {_size(needed)} on the disk of {store.workspace}, and "
            f"{_size(free)} is free. Free some space (`stacker prune` can) or name another workspace."
        )


def _n_predictions(data: CompetitionData) -> int:
    return (len(data.train) + len(data.test)) * data.target.task.n_outputs


def _size(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:.1f} MB"
