"""Which side tables the user names, or a download holds. Nothing is read here."""

import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from stacker.core import StackerError, suggest
from stacker.data.files import File, Files, format_remedy
from stacker.data.raw_table import FrameLike, RawTable, Source

# A column, several, "main=side" where the names differ, or a dict from the main table's columns to the side table's.
KeyLike: TypeAlias = str | Sequence[str] | Mapping[str, str] | None
_Path: TypeAlias = str | os.PathLike[str]
SideTablesLike: TypeAlias = (
    Mapping[str, KeyLike | FrameLike | tuple[Source, KeyLike]] | Mapping[Path, KeyLike] | Sequence[_Path] | _Path | None
)
NewerTables: TypeAlias = Mapping[str, Source] | Sequence[_Path] | _Path

MAX_SIDE_TABLES = 100
_RESULTS = re.compile(
    r"submi(ssion|t)|(?<![a-z])(subm?s?|solutions?|oofs?|pred(s|ictions?|icted)?|blend|ensemble|leaderboard)(?![a-z])"
)
_ORIGINAL = re.compile(r"orig(?!in(?!al))")


class RowJoins(Protocol):
    """What gives raw rows their joined columns. `stacker.joins` makes it, and `key` is a digest of its inputs."""

    @property
    def key(self) -> str: ...

    @property
    def names(self) -> list[str]: ...

    def attach(self, raw: RawTable, wanted: Collection[str]) -> RawTable: ...

    def with_tables(self, newer: Mapping[str, Source], encoding: str) -> "RowJoins": ...

    def save(self, folder: Path) -> None: ...


@dataclass(frozen=True, eq=False)
class SideSource:
    """A table to join. `key` gives, by its key columns, the parent's column or `None`. Without any, they are found."""

    name: str
    source: Any
    key: Mapping[str, str | None] = field(default_factory=dict)
    is_named: bool = True


@dataclass(frozen=True, eq=False)
class SideTables:
    """The tables to read, and by name why each other file of the folder is not."""

    sources: tuple[SideSource, ...] = ()
    unread: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, given: "SideTablesLike | SideTables", folder: Sequence[File] = ()) -> "SideTables":
        """From the user's `side_tables=`. A bare name is looked for among the `folder`'s files first."""
        if isinstance(given, SideTables):
            return given
        entries: Mapping[Any, Any] = given if isinstance(given, Mapping) else dict.fromkeys(_paths(given))
        sources = tuple(_named_source(name, value, folder) for name, value in entries.items())
        if len({source.name for source in sources}) < len(sources):
            raise StackerError("Two side tables have the same file name. Name each once, or rename one.")
        return cls(sources)

    @classmethod
    def in_download(cls, files: Files, given: SideTablesLike) -> "SideTables":
        """The tables that the user names, or else all those of a download that may be side tables."""
        # Of a table in several forms, the one with the shortest name is read.
        forms = [files.train, files.test, *sorted(files.others, key=lambda file: len(file.name))]
        firsts = {file.stem: file for file in reversed(forms)}
        reasons = {file: _reason_not_to_read(file, firsts[file.stem]) for file in files.others}
        if given is None:
            if (n_tables := sum(not why for why in reasons.values())) > MAX_SIDE_TABLES:
                too_many = (
                    f"is one of {n_tables:,} tables, and at most {MAX_SIDE_TABLES} are joined unless they are named"
                )
                reasons = {file: why or too_many for file, why in reasons.items()}
            found = {file.name: SideSource(file.name, file, is_named=False) for file, why in reasons.items() if not why}
            return cls(
                tuple(found.values()), {f.name: why for f, why in reasons.items() if why and f.name not in found}
            )
        named = cls.of(given, files.others)
        names = {source.name for source in named.sources}
        other = "is not among the side tables named" if names else "is not joined, as asked"
        return replace(named, unread={f.name: why or other for f, why in reasons.items() if f.name not in names})


def with_newer(joins: RowJoins | None, given: NewerTables, encoding: str = "utf-8") -> RowJoins:
    """The joins on newer side tables, each under the name of the file that it replaces. Files may go by their own."""
    if joins is None or not joins.names:
        raise StackerError("This competition joins no side tables, so it takes no newer ones. Leave them out.")
    return joins.with_tables(
        given if isinstance(given, Mapping) else {os.fspath(p): p for p in _paths(given)}, encoding
    )


def _paths(given: Any) -> list[_Path]:
    is_one = isinstance(given, str | os.PathLike) or hasattr(given, "columns") or not isinstance(given, Iterable)
    paths = [] if given is None else [given] if is_one else list(given)
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise StackerError("Give side tables as a list of files, or as a dict such as {'stores': frame}; {} for none.")
    return paths


def _named_source(name: _Path, value: Any, folder: Sequence[File]) -> SideSource:
    if hasattr(value, "columns") or isinstance(value, os.PathLike):
        return SideSource(str(name), value)
    if isinstance(value, tuple) and len(value) == 2 and (not isinstance(value[0], str) or Path(value[0]).is_file()):
        return SideSource(str(name), value[0], _key(value[1]))
    wanted = os.fspath(name).lower()
    is_meant = (lambda file: wanted == file.name.lower(), lambda file: f"{file.name.lower()}.".startswith(f"{wanted}."))
    file = next((file for test in is_meant for file in folder if test(file)), File.of(name))
    if not file.path.is_file():
        raise StackerError(f"There is no side table {os.fspath(name)!r}. {suggest(name, [f.name for f in folder])}")
    return SideSource(file.name, file, _key(value))


def _key(given: KeyLike) -> dict[str, str | None]:
    if isinstance(given, Mapping):
        return {right: left for left, right in given.items()}
    columns = given.split(",") if isinstance(given, str) else given or ()
    if not (isinstance(columns, Sequence) and all(isinstance(column, str) for column in columns)):
        raise StackerError(f"A side table's key is a column's name, a list of them or None, not {given!r}.")
    return {right.strip(): left.strip() or None for left, _, right in (c.rpartition("=") for c in columns if c)}


def _reason_not_to_read(file: File, first_form: File) -> str | None:
    if remedy := format_remedy(file.name):
        return f"has a format that is not read. {remedy}"
    if not file.stem:
        return "is no table"
    if _RESULTS.search(file.stem):
        return "is named like a submission, a solution or predictions"
    if _ORIGINAL.search(file.stem):
        return "is named like original data"
    return None if first_form == file else f"is another form of {first_form.name}"
