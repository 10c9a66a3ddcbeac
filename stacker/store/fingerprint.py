"""Content keys: a digest of data, specs and the user's code that is the same in every process."""

import hashlib
import inspect
import site
import sys
import sysconfig
import uuid
from functools import cache
from importlib import metadata
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

_PACKAGE = Path(__file__).parent.parent
_DECIDING = ("core", "data", "metrics", "features", "models", "blends", "training", "inference")
_LIBRARIES = ("numpy", "pandas", "scipy", "scikit-learn", "lightgbm", "xgboost", "xgboost-cpu", "catboost", "torch")
_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages(), str(_PACKAGE))


@cache
def versions() -> dict[str, str]:
    """Of Python, of the learners that are installed, and a digest of the part of stacker that decides results."""
    source = b"".join(file.read_bytes() for name in _DECIDING for file in sorted((_PACKAGE / name).rglob("*.py")))
    found = {"python": "{}.{}".format(*sys.version_info), "stacker": hashlib.sha256(source).hexdigest()[:12]}
    for name in _LIBRARIES:
        found |= {name: package.version for package in metadata.distributions(name=name)}
    return found


def is_users(module_name: str | None) -> bool:
    """Whether a module is the user's own (a script, a notebook or a helper) rather than an installed library."""
    module = sys.modules.get(module_name or "")
    if module is None or module_name == "__main__":
        return True
    file = getattr(module, "__file__", None)
    return file is not None and not file.startswith(_INSTALLED)


def fingerprint(*things: Any) -> str:
    """What cannot be fingerprinted gets a random digest, and so is never found in the store."""
    walk = _Walk()
    try:
        walk.add(things)
    except Exception:
        return uuid.uuid4().hex[:20]
    return walk.hash.hexdigest()[:20]


def _names_in(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names_in(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


class _Walk:
    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        self.open: list[int] = []

    def _text(self, *parts: object) -> None:
        self.hash.update(repr(parts).encode())

    def add(self, thing: Any) -> None:
        if thing is None or type(thing) in (bool, int, float, complex, str, bytes):
            return self._text(thing)
        if id(thing) in self.open:
            return self._text("cycle", self.open.index(id(thing)))
        self.open.append(id(thing))
        self._text(type(thing).__name__)
        self._add_inside(thing)
        self.open.pop()

    def _add_inside(self, thing: Any) -> None:
        if type(thing) in (list, tuple):
            self._text(len(thing))
            for item in thing:
                self.add(item)
        elif type(thing) is dict:
            self.add(list(thing.items()))
        elif type(thing) in (set, frozenset):
            self.add(sorted(thing, key=repr))
        elif isinstance(thing, np.ndarray) and thing.dtype.kind in "biuf":
            self._text(thing.dtype.str, thing.shape)
            self.hash.update(np.ascontiguousarray(thing).data)
        elif isinstance(thing, pd.DataFrame):
            self.add([thing.index, *thing.items()])
        elif isinstance(thing, pd.Series | pd.Index):
            rows = pd.util.hash_pandas_object(thing, index=isinstance(thing, pd.Series))
            self.add([thing.dtype.kind, rows.to_numpy()])
        elif isinstance(thing, CodeType):
            self.add([thing.co_code, thing.co_consts, thing.co_names, thing.co_varnames, thing.co_exceptiontable])
        elif isinstance(thing, ModuleType):
            self._module(thing)
        elif isinstance(thing, type | FunctionType) and not is_users(thing.__module__):
            self._library_object(thing)
        elif isinstance(thing, FunctionType):
            self._function(thing)
        elif isinstance(thing, type):
            hidden = (
                "__dict__",
                "__weakref__",
                "__module__",
                "__doc__",
                "__firstlineno__",
                "__slotnames__",
                "_abc_impl",
            )
            body = {k: v for k, v in vars(thing).items() if k not in hidden and not k.startswith("__dataclass")}
            self.add([thing.__name__, thing.__bases__, body])
        elif isinstance(thing, property):
            self.add([thing.fget, thing.fset])
        elif isinstance(thing, staticmethod | classmethod):
            self.add(thing.__func__)
        elif type(thing).__name__ == "RequestMethod":
            self.add(vars(thing))
        else:
            self._reduced(thing)

    def _library_object(self, thing: Any) -> None:
        self._text(thing.__module__, thing.__qualname__)
        self._module(sys.modules[thing.__module__.partition(".")[0]])
        if "<locals>" in thing.__qualname__ and isinstance(thing, FunctionType):
            self.add([cell.cell_contents for cell in thing.__closure__ or ()])

    def _module(self, module: ModuleType) -> None:
        if is_users(module.__name__):
            self.add({name: value for name, value in vars(module).items() if not name.startswith("__")})
        else:
            self._text(module.__name__, vars(module).get("__version__"))

    def _function(self, function: FunctionType) -> None:
        scope, names = function.__globals__, sorted(_names_in(function.__code__))
        self.add([function.__code__, function.__defaults__, function.__kwdefaults__, vars(function)])
        self.add([cell.cell_contents for cell in function.__closure__ or ()])
        self.add({name: scope[name] for name in names if name in scope})

    def _reduced(self, thing: Any) -> None:
        """Any other object is what pickling would rebuild it from."""
        recipe = thing.__reduce__() if isinstance(thing, np.ufunc) else thing.__reduce_ex__(4)
        if isinstance(recipe, str):
            self.add([recipe, getattr(thing, "__module__", None), getattr(thing, "__wrapped__", None)])
        else:
            self.add(
                [list(part) if inspect.isgenerator(part) or hasattr(part, "__next__") else part for part in recipe]
            )
