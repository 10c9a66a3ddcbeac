"""The user's files: noticing that the inputs have changed, and never losing a file by writing over it."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from stacker.core import StackerError, log
from stacker.core.atomic_files import check_writable
from stacker.store import Store, Workspace
from stacker.store.reads import state_of

_MAX_REMEMBERED = 2000


def _state(path: Path, known: list[str] | None = None) -> list[str]:
    """A digest of a file's content, and a stamp that spares reading it again."""
    return state_of(f"file:{path}", Path(), known)


def _outputs(store: Store) -> set[str]:
    """The digests of the files that were written from this workspace."""
    stores = Workspace(store.workspace).stores() if store.on_disk else [store]
    return {digest for each in stores for digest in each.note("outputs") or ()}


def describe_inputs(sources: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """The path and content of each source that is a file, by its role. Call it before they are read."""
    places = {role: getattr(source, "path", source) for role, source in sources.items() if not hasattr(source, "shape")}
    paths = {role: Path(place).expanduser() for role, place in places.items() if isinstance(place, str | os.PathLike)}
    return {
        role: {"path": str(path.resolve()), "state": _state(path)} for role, path in paths.items() if path.is_file()
    }


def keep_inputs(store: Store, inputs: dict[str, dict[str, Any]]) -> None:
    """Note what the store's copy of the data was read from."""
    if "sample" in inputs and inputs["sample"]["state"][0] in _outputs(store):
        inputs = {role: file for role, file in inputs.items() if role != "sample"}  # An earlier submission of ours.
    store.keep_note("inputs", {"workspace": str(store.workspace), "files": inputs})


def inputs_of(store: Store) -> dict[str, dict[str, Any]]:
    """The inputs that the store was last read from. Files that moved along with the workspace are found there."""
    note = store.note("inputs") or {"files": {}}
    for file in note["files"].values():
        with suppress(ValueError):  # On Windows there is no relative path to another drive.
            beside = store.workspace / os.path.relpath(file["path"], note["workspace"])
            file["path"] = str(beside.resolve()) if beside.is_file() else file["path"]
    return note["files"]


def check_inputs(store: Store, is_named: bool) -> None:
    """Refuse to submit from files that have changed since they were read. Files that are gone do no harm.

    A candidate that the user names may come from an older train file, since its predictions are still for this test.
    """
    files = {role: file for role, file in inputs_of(store).items() if Path(file["path"]).is_file()}
    changed = {
        r: file["path"] for r, file in files.items() if _state(file["path"], file["state"])[0] != file["state"][0]
    }
    if not changed:
        return
    cause = f"{' and '.join(dict.fromkeys(changed.values()))} changed after the candidates were made."
    if is_named and changed.keys() == {"train"}:
        log.warning("%s This submission comes from the earlier file.", cause)
    else:
        raise StackerError(f"{cause} Run the competition again: it trains only what the change affects.")


def check_output(path: Path, store: Store, also_read: Iterable[Path] = ()) -> None:
    """Refuse a path that cannot be written, or that is one of the inputs."""
    check_writable(path)
    path = path.resolve()  # `new/../train.csv` does not exist until `new` is made.
    inputs = [*(Path(file["path"]) for file in inputs_of(store).values()), *also_read]
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise StackerError(f"{path} is an input, and writing there would destroy it. Name another file with --out.")


@contextmanager
def replacing(path: Path, store: Store) -> Iterator[None]:
    """Guard the writing of an output: refuse an input, and first copy a file that this workspace did not write."""
    check_output(path, store)
    path = path.parent.resolve() / path.name
    if path.is_file() and path.stat().st_size and (digest := _state(path)[0]) not in _outputs(store):
        shutil.copy2(path, backup := path.with_name(f"{path.name}.{digest[:8]}.bak"))
        log.warning("%s was not written from this workspace, so it is kept as %s.", path, backup.name)
    yield
    # A read-only workspace cannot remember, which costs only a needless copy next time.
    with suppress(StackerError):
        store.keep_note("outputs", [*(store.note("outputs") or ())[-_MAX_REMEMBERED:], _state(path)[0]])


@contextmanager
def writing_into(folder: Path, store: Store) -> Iterator[Path]:
    """Yield a scratch folder, and then move its files into `folder`, each guarded as by `replacing`."""
    check_writable(folder / "file")
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=folder) as scratch:
        yield Path(scratch)
        for file in sorted(Path(scratch).iterdir()):
            with replacing(folder / file.name, store):
                file.replace(folder / file.name)
