"""Finding a competition's files, and getting their bytes out of archives."""

import bz2
import glob
import gzip
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from pathlib import Path, PurePosixPath
from typing import IO, Any

from stacker.core import StackerError
from stacker.data import limits

_PACKED = r"(\.(gz|bz2|xz|zip))?"
_USUAL = re.compile(rf"([^.~].*?)(\.(csv|tsv|txt|parquet|pq){_PACKED}|\.zip)", re.IGNORECASE)
# Used only where no file of the usual formats fits.
_OTHER = re.compile(rf"([^.~].*?)(\.(feather|arrow|ftr|jsonl|ndjson|json){_PACKED}|\.(gz|bz2|xz))", re.IGNORECASE)
_REMEDIES = {
    r"7z|rar|tar|tgz|tar\.(gz|bz2|xz)|zst": "Unpack it first",
    r"xlsx?|xls[mb]|ods": "Save it as CSV, in the spreadsheet program or with pandas.read_excel(...).to_csv(...)",
    r"pkl|pickle|joblib|np[yz]|h5|hdf5?|orc|avro|xml|arff|sas7bdat|dta|sav|rds|rdata|mat|db|sqlite3?": (
        "Load it in Python and pass the frame, or save it as CSV or Parquet"
    ),
}
_DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_READ_ERRORS = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)

_ROLES = {"train": r"(.*[\W_])?train(ing)?([\W_].*)?", "test": r"(.*[\W_])?test(ing)?([\W_].*)?"}
_LABELS = re.compile(r"(.*[\W_])?(train(ing)?|test)?(y|labels?|targets?|outcomes?|answers?|solutions?)([\W_].*)?")
_ANSWERS = r"(sub|submit|solutions?|outputs?|predictions?|answers?|results?|entry)"
_SAMPLES = (
    r".*sample[\W_]?submission.*",
    r".*submission[\W_]?(format|example|template|sample).*|.*(example|template)[\W_]?submission.*",
    rf"(.*[\W_])?(sample|example)[\W_]?{_ANSWERS}([\W_].*)?|{_ANSWERS}[\W_]?(sample|example|template|format)",
    r".*submission.*",
)
# Earlier outputs and their copies, whose columns need not suit this run.
_OUTPUT = re.compile(r"submission(?!.*(format|example|template|sample))(.*(\d|bak|backup|old|copy|prev|orig).*)?")


@dataclass(frozen=True)
class File:
    """A file on disk, or one `member` of the zip archive there."""

    path: Path
    member: str | None = None

    @classmethod
    def of(cls, source: "File | str | os.PathLike[str]") -> "File":
        return source if isinstance(source, File) else cls(Path(source).expanduser())

    def __str__(self) -> str:
        return str(self.path / self.member if self.member else self.path)

    @property
    def name(self) -> str:
        return PurePosixPath(self.member).name if self.member else self.path.name

    @property
    def stem(self) -> str:
        """The name in lower case without its format; empty if it is no table that we can read."""
        match = _USUAL.fullmatch(self.name) or _OTHER.fullmatch(self.name)
        return match[1].lower() if match and not format_remedy(self.name) else ""

    @property
    def format(self) -> str:
        """The suffix in lower case, without that of the compression."""
        return PurePosixPath(re.sub(rf"{_PACKED}$", "", self.name.lower())).suffix

    def read_bytes(self) -> bytearray:
        """The decompressed content. Reading stops at the memory limit, so a zip bomb is never unpacked whole."""
        _check_format(self)
        content, free = bytearray(), limits.free_memory()
        try:
            with self.path.open("rb") as raw, self._decompress(raw) as stream:
                while chunk := stream.read(1 << 24):
                    content += chunk
                    limits.check_memory(len(content), f"Reading {self}", free)
        except FileNotFoundError as error:
            raise StackerError(f"{self} does not exist. Check the path.") from error
        except _READ_ERRORS as error:
            raise StackerError(f"Cannot read {self}: {error}. Check that it is a whole table file.") from error
        return content

    def _decompress(self, stream: IO[bytes]) -> IO[bytes]:
        stream = zipfile.Path(stream, self.member).open("rb") if self.member else stream
        if (suffix := Path(self.name).suffix.lower()) != ".zip":
            return _DECOMPRESSORS[suffix](stream) if suffix in _DECOMPRESSORS else stream
        archive = zipfile.ZipFile(stream)
        usual, other = ([n for n in archive.namelist() if form.fullmatch(Path(n).name)] for form in (_USUAL, _OTHER))
        if len(members := usual or other) != 1:
            raise StackerError(f"{self} holds {len(members)} tables, not one. Unzip it and name the file to read.")
        return archive.open(members[0])


@dataclass(frozen=True)
class Files:
    """A competition's name, its three tables, and the `others` of its folder's files."""

    name: str
    train: File
    test: File
    sample: File | None
    others: tuple[File, ...] = ()


def find_files(folder: str | os.PathLike[str]) -> Files:
    """Find the train, test and sample submission files of a competition.

    Parameters
    ----------
    folder : path
        A folder, a zip as Kaggle serves it, or a folder with one such inside it. It holds `train*`, `test*` and
        optionally a sample such as `sample_submission.csv`. Earlier outputs such as `submission.csv` are ignored.

    Returns
    -------
    Files
        The competition's `name`; its `train`, `test` and `sample` (or `None`) to pass to `Dataset.read`; and the
        `others`, such as side tables.
    """
    path = Path(folder).expanduser()
    if not path.exists():
        raise StackerError(f"{path} does not exist. Give the folder or zip that holds train.csv and test.csv.")
    files = _list(path)
    named = [file for file in files if _is_named(file, "train") or _is_named(file, "test")]
    is_one_zip = len(named) == 1 and named[0].name.lower().endswith(".zip")
    if path.is_dir() and (is_one_zip or not any(_is_named(file, "train") for file in named)):
        files = _list_inside(path) or files
    tables = [file for file in files if file.stem and not _OUTPUT.fullmatch(file.stem)]
    train, test = _main_pair(tables) or (_choose_role(tables, role) for role in _ROLES)
    if train is None or test is None or train == test:
        role = "test" if train else "train"
        for file in sorted(files, key=lambda file: not _is_named(file, role)):
            if _is_named(file, role) or not tables:
                _check_format(file)
        found = f"Its tables are {', '.join(file.name for file in tables[:12])}" if tables else "It holds no tables"
        raise StackerError(f"{path} has no {role} file. {found}. Name the file {role}.csv or {role}.parquet.")
    sample = _choose([file for file in tables if file not in (train, test)], "sample_submission", *_SAMPLES)
    for file in files if sample is None else ():
        if any(re.fullmatch(pattern, file.name.lower().partition(".")[0]) for pattern in _SAMPLES[:-1]):
            _check_format(file)
    others = tuple(file for file in files if file not in (train, test, sample))
    return Files(path.resolve().name if path.is_dir() else path.stem, train, test, sample, others)


def label_files(train: File) -> list[File]:
    """The tables beside train that are named as if they held its labels, such as `y_train.csv`."""
    files = _list(train.path if train.member else train.path.parent)
    named = [file for file in files if file != train and _LABELS.fullmatch(file.stem)]
    return [file for file in named if not re.search(r"test|sample|example|submission", file.stem)]


def _check_format(file: File) -> None:
    """Refuse a known format that cannot be read, and say how to convert it."""
    if remedy := format_remedy(file.name):
        raise StackerError(f"Cannot read {file}, since that format is not supported. {remedy}.")


def format_remedy(name: str) -> str | None:
    """How to convert a file of a known format that cannot be read; `None` for any other file."""
    return next((fix for end, fix in _REMEDIES.items() if re.fullmatch(rf"[^.~].*\.({end})", name.lower())), None)


def _list(path: Path) -> list[File]:
    """The files in a folder or zip, but for hidden ones. `train.csv/train.csv` counts as in the folder."""
    try:
        if path.is_dir():
            files = []
            for entry in sorted(path.iterdir()):
                inner = entry.glob(f"{glob.escape(entry.name.partition('.')[0])}.*") if entry.is_dir() else [entry]
                files += [File(file) for file in sorted(inner) if file.is_file()]
        else:
            with zipfile.ZipFile(path) as archive:
                files = [File(path, name) for name in sorted(archive.namelist()) if not name.endswith("/")]
    except _READ_ERRORS as error:
        _check_format(File(path))
        raise StackerError(
            f"Cannot list {path}: {error}. Give the folder or zip that holds train.csv and test.csv."
        ) from error
    return [file for file in files if not file.name.startswith((".", "~"))]


def _list_inside(folder: Path) -> list[File]:
    """The files of the only subfolder or zip that has a train file."""
    places = [entry for entry in sorted(folder.glob("[!._]*")) if entry.is_dir() or entry.suffix.lower() == ".zip"]
    listings = {place: _list(place) for place in places if os.access(place, os.R_OK)}
    found = {place: files for place, files in listings.items() if any(_is_named(file, "train") for file in files)}
    if len(found) > 1:
        raise StackerError(f"{folder} holds several competitions: {', '.join(map(str, found))}. Give one of them.")
    return next(iter(found.values()), [])


def _is_named(file: File, role: str) -> bool:
    """Whether it is a table, readable or not, with this role in its name."""
    return bool((file.stem or format_remedy(file.name)) and re.fullmatch(_ROLES[role], file.name.lower()))


def _main_pair(files: list[File]) -> tuple[File, File] | None:
    """Train and test among several pairs, such as `train_transaction` and `train_identity` with their test files.

    They are the one pair whose train file has more columns, or else the pair whose test is as long as the sample.
    """
    features = [file for file in files if not _LABELS.fullmatch(file.stem)]
    trains, tests = ({file.stem: file for file in features if _is_named(file, role)} for role in _ROLES)
    pairs = [(file, tests[twin]) for stem, file in trains.items() if (twin := stem.replace("train", "test")) in tests]
    if len(pairs) < 2 or "train" in trains:
        return None
    shapes = {file: _rough_shape(file) for pair in pairs for file in pair}
    if wider := [(train, test) for train, test in pairs if shapes[train][1] > shapes[test][1]]:
        return wider[0] if len(wider) == 1 else None
    if (sample := _choose(files, "sample_submission", *_SAMPLES)) is None:
        return None
    n_rows = _rough_shape(sample)[0]
    return min(pairs, key=lambda pair: (abs(shapes[pair[1]][0] - n_rows), -shapes[pair[1]][1]))


def _rough_shape(file: File) -> tuple[int, int]:
    """The numbers of rows and columns. Text is not parsed: its lines are counted, and the marks in its header."""
    content = file.read_bytes().strip()
    if content.startswith(b"PAR1") and content.endswith(b"PAR1"):
        from pyarrow import BufferReader, parquet

        about = parquet.read_metadata(BufferReader(content))
        return about.num_rows, about.num_columns
    header = re.split(rb"[\r\n]", content[: 1 << 22], maxsplit=1)[0]
    return content.count(b"\n") or content.count(b"\r"), len(re.split(rb"[,;\t|]", header))


def _choose_role(files: list[File], role: str) -> File | None:
    """Train or test: the file of just that name, else one that is not named like labels, else any."""
    return _choose(files, role, role, rf"(?!(?:{_LABELS.pattern})$){_ROLES[role]}", _ROLES[role])


def _choose(files: list[File], role: str, *patterns: str) -> File | None:
    """The one file that matches the earliest pattern. It is preferred to its own archive and to deeper files."""
    for form, pattern in product((_USUAL, _OTHER), patterns):
        found = [file for file in files if form.fullmatch(file.name) and re.fullmatch(pattern, file.stem)]
        found = [file for file in found if not any(file.name.startswith(f"{other.name}.") for other in found)]
        found = [file for file in found if len(file.path.parts) == min(len(other.path.parts) for other in found)]
        if len(found) > 1:
            raise StackerError(
                f"Several files could be the {role} file: {', '.join(map(str, found))}. Keep one of them there."
            )
        if found:
            return found[0]
    return None
