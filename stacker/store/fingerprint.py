"""Content keys: a digest of data, specs and the user's code that is the same in every process."""

import hashlib
import sys
import uuid
from collections.abc import Callable, Iterator
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
import pandas as pd

from stacker.store.code import reduce_cache
from stacker.store.origins import is_importable, is_users, release
from stacker.store.reach import PartialModule, contents, files_named, is_users_module, reach

# What Python notes on a class by itself. A dataclass's defaults are in its `__init__`.
_BOOKKEEPING = {"__dict__", "__weakref__", "__module__", "__doc__", "__firstlineno__", "__static_attributes__"}
_BOOKKEEPING |= {"__slotnames__", "__annotations__", "_abc_impl", "__dataclass_fields__", "__dataclass_params__"}
# With these, code can reach what its text does not name.
_DYNAMIC = {"eval", "exec", "globals", "__import__", "import_module"}
# The libraries that stacker's own models and steps are made of.
_OWN = {"stacker", "builtins", "copyreg", "collections", "numpy", "pandas", "pyarrow", "scipy"}
_CODE = ("code", "consts", "names", "varnames", "freevars", "exceptiontable", "flags", "argcount", "kwonlyargcount")


def fingerprint(*things: Any) -> str:
    """A digest of data and code. If a part cannot be fingerprinted it is random, and so never found in the store."""
    found = inspect_code(*things)
    return uuid.uuid4().hex[:20] if found.obstacles else found.digest


class Inspection(NamedTuple):
    """What fingerprinting finds out about some objects.

    digest : of all that can be fingerprinted; it is the same in every process
    obstacles : a phrase for each part that cannot be, saying why
    files : the data files that the user's functions name
    is_foreign : whether they hold code of the user or of another library, which may read files
    """

    digest: str
    obstacles: list[str]
    files: list[str]
    is_foreign: bool


def inspect_code(*things: Any) -> Inspection:
    """Fingerprint things, and say what else was found."""
    (walk := _Walk()).add(things)
    return Inspection(walk.hash.hexdigest()[:20], list(dict.fromkeys(walk.obstacles)), walk.files, walk.is_foreign)


class _Walk:
    """Hashes objects by content, so equal data digest alike. Code is hashed once, wherever it recurs."""

    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        self.open: list[int] = []
        self.seen: dict[int, tuple[int, Any]] = {}
        self.obstacles: list[str] = []
        self.files: list[str] = []
        self.is_foreign = False
        # For messages: what the user's code calls an object, and those of the objects being walked.
        self.names: dict[int, str] = {}
        self.inside: list[str] = ["it"]

    def _text(self, *parts: object) -> None:
        self.hash.update(repr(parts).encode())

    def add(self, thing: Any) -> None:
        if thing is None or type(thing) in (bool, int, float, complex, str, bytes):
            self._text(thing)
        elif id(thing) in self.seen:
            self._text("seen", self.seen[id(thing)][0])
        elif id(thing) in self.open:
            self._text("cycle", self.open.index(id(thing)))
        elif isinstance(thing, type | FunctionType | ModuleType) or is_users_module(thing):
            self.seen[id(thing)] = len(self.seen), thing
            self._attempt(self._code, thing)
        else:
            self.open.append(id(thing))
            self._attempt(self._data, thing)
            self.open.pop()

    def _attempt(self, walk: Callable[[Any], None], thing: Any) -> None:
        """Hash a thing. One that cannot be hashed is noted as an obstacle, and counts by its type alone."""
        self.inside.append(self.names.get(id(thing), self.inside[-1]))
        try:
            walk(thing)
        except Exception as error:
            self.obstacles.append(f"{self.inside[-1]} holds a {type(thing).__name__} ({error})")
            self._text(type(thing).__name__)
        finally:
            self.inside.pop()

    def _each(self, kind: str, things: Any) -> None:
        self._text(kind, len(things))
        for thing in things:
            self.add(thing)

    def _data(self, thing: Any) -> None:
        kind = type(thing)
        if kind in (list, tuple):
            self._each(kind.__name__, thing)
        elif kind is dict:
            self._each("dict", thing.items())
        elif kind in (set, frozenset):
            self._each("set", sorted(thing, key=fingerprint))
        elif kind in (np.ndarray, np.memmap) and thing.dtype.kind in "biuf":
            self._text(thing.dtype.str, thing.shape)
            self.hash.update(np.ascontiguousarray(thing).data)
        elif kind is pd.DataFrame:
            self._each("frame", [thing.index, *((name, _values(column)) for name, column in thing.items())])
        elif kind is pd.Series:
            self._each("series", [thing.name, thing.index, _values(thing)])
        elif isinstance(thing, pd.Index):
            self._each("index", [list(thing.names), _values(thing)])
        elif kind is CodeType:
            self._each("code", [getattr(thing, f"co_{name}") for name in _CODE])
        elif kind is partial:
            self._each("partial", [thing.func, thing.args, thing.keywords])
        elif kind is PartialModule:
            self._text("module")
        else:
            self._reduced(thing)

    def _reduced(self, thing: Any) -> None:
        """Hash any other object by what pickling would rebuild it from."""
        reducer = cloudpickle.Pickler.dispatch_table.get(type(thing))
        recipe = reduce_cache(thing) or (reducer(thing) if reducer else thing.__reduce_ex__(4))
        if not isinstance(recipe, str):
            self._each("object", [list(part) if isinstance(part, Iterator) else part for part in recipe])
        elif is_users(module := getattr(thing, "__module__", None) or type(thing).__module__):
            raise TypeError(f"{recipe} is compiled, or known only by its name")
        else:
            self._library(module, recipe)

    def _library(self, module: str, name: str = "") -> None:
        """Hash a library's object by name and version. Ours has no version, so that stores outlive an upgrade."""
        top = module.partition(".")[0]
        stated = None if top == "stacker" else getattr(sys.modules.get(top), "__dict__", {}).get("__version__")
        self.is_foreign |= top not in _OWN
        self._text(module, name, str(stated), release(top))

    def _code(self, thing: Any) -> None:
        if is_users_module(thing):
            self._each("module", contents(thing).items())
        elif isinstance(thing, ModuleType):
            self._library(thing.__name__)
        elif isinstance(thing, FunctionType) and not is_importable(thing):
            self._function(thing)
        elif isinstance(thing, type) and (is_users(thing.__module__) or "<locals>" in thing.__qualname__):
            self.is_foreign = True
            body = sorted((name, value) for name, value in vars(thing).items() if name not in _BOOKKEEPING)
            self._each("class", [thing.__name__, type(thing), thing.__bases__, body])
        else:
            self._library(thing.__module__, thing.__qualname__)

    def _function(self, function: FunctionType) -> None:
        found, home = reach(function), function.__globals__.get("__name__")
        variables = [(name, value) for _, name, value in found.variables]
        if not is_users(home):
            self._library(str(home))
        else:
            self.is_foreign = True
            self.files += files_named(function, found)
            enclosed = [(function.__code__.co_freevars[place], value) for place, value in found.closure.items()]
            self.names |= {id(value): f"the variable {name!r}" for name, value in enclosed + variables}
            if dynamic := sorted(found.names.globals & _DYNAMIC | found.names.attributes & {"import_module"}):
                self.obstacles.append(f"{function.__qualname__} looks its code up with {dynamic[0]}()")
        self._each("function", [function.__code__, function.__defaults__, function.__kwdefaults__, vars(function)])
        self.add([found.closure, variables, found.imports])
        self.add([release(top) for top in found.libraries])


def _values(column: "pd.Series | pd.Index") -> Any:
    """A column's values to hash. Text is the same as `object` and as `str`, in which pandas' releases differ."""
    if isinstance(column, pd.RangeIndex):
        return range(column.start, column.stop, column.step)
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _values(column.dtype.categories), column.dtype.ordered, pd.Categorical(column).codes
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return column.to_numpy()
    if column.dtype.kind == "O" and pd.api.types.infer_dtype(column) not in ("string", "empty"):
        return column.tolist()
    kind = "text" if column.dtype.kind == "O" else str(column.dtype)
    return kind, pd.util.hash_pandas_object(column, index=False).to_numpy()
