"""Finding a competition's files, and getting their bytes out of archives."""

import bz2
import gzip
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from stacker.core import StackerError
from stacker.data import limits


@dataclass(frozen=True)
class File:
    """A file on disk, or one `member` of the zip archive there."""

    path: Path
    member: str | None = None

    def __str__(self) -> str:
        return str(self.path / self.member if self.member else self.path)

    @property
    def name(self) -> str:
        return PurePosixPath(self.member).name if self.member else self.path.name


@dataclass(frozen=True)
class Files:
    """A competition's name and its tables."""

    name: str
    train: File
    test: File
    sample: File | None


_TABLE = re.compile(r"([^.~].*?)(\.(csv|tsv|txt|parquet|pq)(\.(gz|bz2|xz|zip))?|\.zip)", re.IGNORECASE)
_UNPACK: dict[str, Callable[[Any], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DAMAGE = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)


def find_files(folder: str | os.PathLike[str]) -> Files:
    """The train, test and sample submission files in a folder, or in a zip as Kaggle serves it."""
    path = Path(folder).expanduser()
    if not path.exists():
        raise StackerError(f"{path} does not exist. Give the folder or zip that holds train.csv and test.csv.")
    files = _list(path)
    if len(files) == 1 and files[0].member is None and files[0].name.lower().endswith(".zip"):
        files = _list(files[0].path)
    train = _choose(files, "train", r"train", r"(.*[\W_])?train(ing)?([\W_].*)?")
    test = _choose(files, "test", r"test", r"(.*[\W_])?test(ing)?([\W_].*)?")
    if train is None or test is None or train == test:
        role = "test" if train else "train"
        found = f"Its tables are {', '.join(file.name for file in files[:12])}" if files else "It holds no tables"
        raise StackerError(f"{path} has no {role} file. {found}. Name the file {role}.csv or {role}.parquet.")
    # A file called just "submission" is an earlier output, whose columns need not suit this run.
    others = [file for file in files if file not in (train, test) and _stem(file) != "submission"]
    sample = _choose(others, "sample_submission", r".*sample[\W_]?submission.*", r".*submission.*")
    return Files(path.resolve().name if path.is_dir() else path.stem, train, test, sample)


def read_bytes(file: File) -> bytes:
    """The file's content, decompressed."""
    chunks: list[bytes] = []
    free = limits.free_memory()
    try:
        with file.path.open("rb") as raw, _unpacked(file, raw) as stream:
            while chunk := stream.read(1 << 24):
                chunks.append(chunk)
                limits.check_memory(sum(map(len, chunks)), f"Reading {file}", free)
    except FileNotFoundError as error:
        raise StackerError(f"{file} does not exist. Check the path.") from error
    except _DAMAGE as error:
        raise StackerError(f"Cannot read {file}: {error}. Check that it is a whole, readable table file.") from error
    return b"".join(chunks)


def _unpacked(file: File, stream: Any) -> Any:
    if file.member:
        stream = zipfile.Path(stream, file.member).open("rb")
    suffix = Path(file.name).suffix.lower()
    if suffix == ".zip":
        archive = zipfile.ZipFile(stream)
        if len(members := _tables(archive.namelist())) != 1:
            raise StackerError(f"{file} holds {len(members)} tables, not one. Unzip it and name the file to read.")
        return archive.open(members[0])
    return _UNPACK[suffix](stream) if suffix in _UNPACK else stream


def _tables(names: Iterable[str]) -> list[str]:
    return sorted(name for name in names if _TABLE.fullmatch(PurePosixPath(name).name))


def _list(path: Path) -> list[File]:
    try:
        if path.is_dir():
            return [File(path / name) for name in _tables(file.name for file in path.iterdir() if file.is_file())]
        with zipfile.ZipFile(path) as archive:
            return [File(path, name) for name in _tables(archive.namelist())]
    except _DAMAGE as error:
        raise StackerError(
            f"Cannot list {path}: {error}. Give the folder or zip that holds train.csv and test.csv."
        ) from error


def _stem(file: File) -> str:
    return _TABLE.sub(r"\1", file.name).lower()


def _choose(files: list[File], role: str, *patterns: str) -> File | None:
    """The file that fits the first pattern that any does. One that lies beside its own archive is preferred."""
    for pattern in patterns:
        found = [file for file in files if re.fullmatch(pattern, _stem(file))]
        found = [file for file in found if not any(str(file).startswith(f"{other}.") for other in found)]
        if len(found) > 1:
            raise StackerError(
                f"Several files could be the {role} file: {', '.join(map(str, found))}. Keep one of them there."
            )
        if found:
            return found[0]
    return None
