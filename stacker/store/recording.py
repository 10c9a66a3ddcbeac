"""Recording the files and environment variables that the user's code reads while it runs.

Python's audit events show `open`, listings and SQLite. They miss a look at a file's existence, and readers written
in C or Rust, such as pyarrow's and polars'. Those pass the path through `os.stat` or `os.path.expanduser` first, so
these two are wrapped while anything is being recorded, as are `os.environ` and the start of a thread.
"""

import os
import re
import site
import sys
import sysconfig
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, wraps
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit
from weakref import WeakKeyDictionary

from stacker.store.origins import is_users
from stacker.store.reads import ABSENT, PRESENT, Reads, files_of, merge_reads, state_of

# What these modules read, they read for their own purposes.
_HOUSEKEEPING = re.compile(
    r"_frozen_importlib|importlib[._](_bootstrap|metadata)|stacker\.store\.(?!recording)"
    r"|(linecache|inspect|tempfile|ctypes|platform|zoneinfo|gettext|mimetypes|threadpoolctl)\b"
)
# These only pass a call on.
_PLUMBING = {"os", "posixpath", "ntpath", "genericpath", "pathlib", "glob", "codecs", "collections"}
_READER = re.compile(r"read|load|scan|dataset")
# Their readers take a folder of parts, or a pattern of files.
_TABLE_LIBRARIES = ("pandas", "pyarrow", "polars")
_VIRTUAL = ("/proc/", "/sys/", "/dev/")
# File systems stamp by a coarser clock than `time.time`.
_CLOCK_LAG_SECONDS = 0.02

_RECORDERS: "WeakKeyDictionary[threading.Thread, Recorder]" = WeakKeyDictionary()
_RUNNING: set["Recorder"] = set()
_BUSY, _LOCK, _UNWRAP = threading.local(), threading.Lock(), ExitStack()


class _Caller(NamedTuple):
    """Who touched a file.

    library : the one that did it, if the user's code did not do it itself
    for_user : whether the user's code is among the callers
    is_reader : whether a function with a reader's name is
    """

    library: str | None
    for_user: bool
    is_reader: bool

    @property
    def is_user(self) -> bool:
        return self.for_user and self.library is None


class Recorder:
    """What one thread, and the threads that it starts, read and write."""

    def __init__(self) -> None:
        self.cwd, self.began = Path.cwd(), time.time()
        self.reads: Reads = {}
        # Absolute paths of the files that the code wrote.
        self.written: set[str] = set()
        self._set_variables: set[str] = set()
        # Reads of paths that were only looked at or passed on, which writers do too, or that may be new.
        self._unsure: set[str] = set()

    def _caller(self) -> _Caller | None:
        """`None` for housekeeping, such as an import."""
        frame: FrameType | None = sys._getframe(1)
        library, is_reader = None, False
        while frame and frame.f_code is not record_reads.__code__:
            module = frame.f_globals.get("__name__") or "__main__"
            if _HOUSEKEEPING.match(module):
                return None
            # Code that was pickled by value has no module of its own.
            if "__spec__" not in frame.f_globals or _is_users(module):
                return _Caller(library, True, is_reader)
            if module != __name__ and (top := module.partition(".")[0]) not in _PLUMBING:
                if (library := library or top) == "stacker":
                    return None
                is_reader = is_reader or bool(_READER.match(frame.f_code.co_name.lstrip("_")))
            frame = frame.f_back
        return _Caller(library, False, is_reader)

    def _name(self, path: Any) -> str:
        """As the code gave it, so that a relative path is looked up again from the working directory."""
        name = os.fsdecode(path)
        return name if Path.cwd() == self.cwd else str(Path(name).absolute())

    def _absolute(self, name: str) -> str:
        return os.path.normpath(self.cwd / name)

    def touch(self, kind: str, path: Any, is_sure: bool = False) -> None:
        """Note a path that is about to be read, or perhaps only to be looked at or written."""
        if not isinstance(path, str | bytes | os.PathLike) or (caller := self._caller()) is None:
            return
        absolute = self._absolute(name := self._name(path))
        # Compilers such as Numba look at the user's source and keep their caches beside it.
        if not caller.is_user and ("__pycache__" in absolute or (name.endswith(".py") and not is_sure)):
            return
        is_sure = is_sure or caller.is_reader
        if absolute.startswith(_VIRTUAL) and not absolute.startswith("/dev/shm/"):
            return
        if caller.is_user or ((caller.for_user or is_sure) and not absolute.startswith(_library_folders())):
            self.add(kind, name, is_sure)

    def add(self, kind: str, name: str, is_sure: bool = False) -> None:
        read = f"{kind}:{name}"
        if read not in self.reads and self._absolute(name) not in self.written:
            self.reads[read] = state_of(read, self.cwd)
            self._unsure.add(read)
            if kind != "listing" and self._is_new(kind, name):
                self.written.add(self._absolute(name))
        if is_sure and not self._is_new(kind, name, _CLOCK_LAG_SECONDS):
            self._unsure.discard(read)

    def _is_new(self, kind: str, name: str, lag: float = 0.0) -> bool:
        """Whether it was written since the recording began. A writer in C, such as `torch.save`, shows no other way."""
        with suppress(OSError, ValueError):
            files = (file for file in files_of(kind, self.cwd / name) if file.is_file())
            return any(self.began - lag <= file.stat().st_mtime <= time.time() for file in files)
        return False

    def on_open(self, path: Any, mode: Any, flags: int) -> None:
        if isinstance(path, int):
            return
        if flags & (os.O_WRONLY | os.O_TRUNC | os.O_APPEND | os.O_EXCL):
            self.on_write(path)
        else:
            self.touch("file", path, is_sure=not flags & os.O_RDWR)

    def on_write(self, path: Any, *_: Any) -> None:
        self.written.add(self._absolute(self._name(path)))

    def on_mkdir(self, path: Any, *_: Any) -> None:
        if not Path(os.fsdecode(path)).exists():
            self.on_write(path)

    def on_rename(self, source: Any, destination: Any, *_: Any) -> None:
        self.on_write(source)
        self.on_write(destination)

    def on_listing(self, path: Any) -> None:
        self.touch("listing", path or ".")

    def on_stat(self, path: Any, *_: Any) -> None:
        self.touch("file", path)

    def on_path(self, path: Any) -> None:
        path, caller = Path(os.fsdecode(path)).expanduser(), self._caller()
        reads_tables = caller and caller.is_reader and caller.library in _TABLE_LIBRARIES
        self.touch("tree" if reads_tables and ("*" in str(path) or path.is_dir()) else "file", path)

    def on_connect(self, database: Any) -> None:
        name = os.fsdecode(database)
        if (name := unquote(urlsplit(name).path) if name.startswith("file:") else name) not in ("", ":memory:"):
            self.touch("database", name)

    def on_command(self, executable: Any, arguments: Any, *_: Any) -> None:
        """Another program's reads are unseen, but the files among its arguments are known."""
        for argument in [] if isinstance(arguments, str | bytes) else arguments:
            for word in filter(os.path.isfile, {argument, *os.fsdecode(argument).split()}):
                self.touch("file", word)

    def on_variable(self, environment: Any, name: str | None = None) -> None:
        name = name and os.fsdecode(name)
        read = "variables:" if name is None else f"variable:{name}"
        if read not in self.reads and name not in self._set_variables and (caller := self._caller()) and caller.is_user:
            self.reads[read] = state_of(read, self.cwd)

    def on_set_variable(self, name: Any, *_: Any) -> None:
        self._set_variables.add(os.fsdecode(name))

    def on_thread(self, thread: threading.Thread) -> None:
        _RECORDERS[thread] = self

    def finish(self) -> None:
        """A file is the code's own if it is gone now, or was absent or only looked at and has been written since."""
        for read, (digest, _) in self.reads.items():
            kind, _, name = read.partition(":")
            if kind in ("file", "database"):
                is_doubtful = read in self._unsure or digest in (ABSENT, PRESENT)
                is_gone = digest != ABSENT and not os.path.lexists(self.cwd / name)
                if is_gone or (is_doubtful and self._is_new(kind, name)):
                    self.written.add(self._absolute(name))


class Recording(NamedTuple):
    """`paths` has the absolute path of each read of a file, and `written` those that the code wrote."""

    reads: Reads
    paths: dict[str, str]
    written: set[str]


def inputs_of(recordings: Iterable[Recording]) -> Reads:
    """What the parts of one job read, without the files that any of them wrote."""
    recordings = list(recordings)
    written = set[str]().union(*(recording.written for recording in recordings))
    return merge_reads(
        {read: state for read, state in reads.items() if paths.get(read) not in written}
        for reads, paths, _ in recordings
    )


def record_reads(work: Callable[[], Any], named: Iterable[str] = ()) -> tuple[Any, Recording]:
    """Do the work, and return its result with what it read. The `named` files count as read, unless it writes them."""
    recorder, thread = Recorder(), threading.current_thread()
    for name in named:
        recorder.add("file", name)
    outer = _RECORDERS.get(thread)
    with _hooked(recorder):
        _RECORDERS[thread] = recorder
        try:
            result = work()
        finally:
            for other in [other for other, own in list(_RECORDERS.items()) if own is recorder]:
                del _RECORDERS[other]
            if outer:
                _RECORDERS[thread] = outer
    recorder.finish()
    files = (read for read in recorder.reads if not read.startswith("variable"))
    paths = {read: recorder._absolute(read.partition(":")[2]) for read in files}
    return result, Recording(recorder.reads, paths, recorder.written)


_is_users = cache(is_users)


@cache
def _library_folders() -> tuple[str, ...]:
    """Where libraries keep their own files, settings and caches."""
    folders = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    folders += [str(Path(__file__).parents[1]), "/etc", "/lib", "/usr/bin", "/usr/lib", "/usr/share"]
    folders += [os.path.expanduser(f"~/{name}") for name in (".cache", ".config", "Library", "AppData/Roaming")]  # noqa: PTH111
    return tuple(os.path.normpath(folder) + os.sep for folder in folders)


def _tell(handler: Callable[..., None], *arguments: Any) -> None:
    """Pass an event to this thread's recorder, unless the recorder caused it."""
    if getattr(_BUSY, "flag", False):
        return
    _BUSY.flag = True
    try:
        if recorder := _RECORDERS.get(threading.current_thread()):
            # Bad arguments are for the real call to refuse.
            with suppress(TypeError, ValueError, OSError, RuntimeError):
                handler(recorder, *arguments)
    finally:
        _BUSY.flag = False


_EVENTS: dict[str, Callable[..., None]] = {
    "open": Recorder.on_open,
    "os.listdir": Recorder.on_listing,
    "os.scandir": Recorder.on_listing,
    "os.mkdir": Recorder.on_mkdir,
    "os.remove": Recorder.on_write,
    "os.rename": Recorder.on_rename,
    "os.putenv": Recorder.on_set_variable,
    "sqlite3.connect": Recorder.on_connect,
    "subprocess.Popen": Recorder.on_command,
}
_WRAPPED: list[tuple[Any, str, Callable[..., None]]] = [
    (threading.Thread, "start", Recorder.on_thread),
    (os, "stat", Recorder.on_stat),
    (os.path, "expanduser", Recorder.on_path),
    (type(os.environ), "__getitem__", Recorder.on_variable),
    (type(os.environ), "__iter__", Recorder.on_variable),
]


def _on_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _EVENTS and _RUNNING:
        _tell(_EVENTS[event], *arguments)


@cache
def _wrapped(function: Callable[..., Any], handler: Callable[..., None]) -> Callable[..., Any]:
    @wraps(function)
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        _tell(handler, *arguments)
        return function(*arguments, **keywords)

    # The standard library looks a function up in these sets to learn what it can do.
    for able in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        able.update([wrapper] if function in able else [])
    return wrapper


@cache
def _add_audit_hook() -> None:
    sys.addaudithook(_on_audit_event)


@contextmanager
def _hooked(recorder: Recorder) -> Iterator[None]:
    """Keep the wrappers in place from the first recording's start to the last one's end. An audit hook stays."""
    with _LOCK:
        _add_audit_hook()
        for owner, name, handler in [] if _RUNNING else _WRAPPED:
            _UNWRAP.callback(setattr, owner, name, original := getattr(owner, name))
            setattr(owner, name, _wrapped(original, handler))
        _RUNNING.add(recorder)
    try:
        yield
    finally:
        with _LOCK:
            _RUNNING.remove(recorder)
            if not _RUNNING:
                _UNWRAP.close()
