"""Pickling that carries the user's code by value, so that what runs later is exactly what was fingerprinted.

cloudpickle does this for a script's own code only. It refers to helper modules by name, and loading one of its
pickles rewrites the classes of the process that made it.
"""

import builtins
import functools
import io
import pickle
import sys
from collections.abc import Iterator
from importlib import import_module
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from stacker import stored
from stacker.store.origins import is_importable, is_users, is_users_scope
from stacker.store.reach import Import, PartialModule, Scope, ShippedModule, contents, is_users_module, reach

_CACHED_FUNCTION = type(functools.cache(len))
_ATTRIBUTES = ("__name__", "__qualname__", "__module__", "__doc__", "__defaults__", "__kwdefaults__", "__dict__")


def dumps(thing: Any, buffers: list[pickle.PickleBuffer] | None = None, *, to_store: bool = False) -> bytes:
    """Pickle a thing, with the user's code by value. Helper modules that cannot be pickled go by name instead.

    buffers : a list that gets the large arrays, so that they are not copied
    to_store : name this package's classes and functions so that a later release finds them wherever they have moved
    """
    try:
        return _dumps(_CodePickler, thing, buffers, to_store)
    except (TypeError, pickle.PicklingError):
        return _dumps(StoringPickler, thing, buffers, to_store)


def _dumps(kind: type, thing: Any, buffers: list[pickle.PickleBuffer] | None, to_store: bool) -> bytes:
    stream, found = io.BytesIO(), list[pickle.PickleBuffer]()
    kind(stream, None if buffers is None else found.append, to_store).dump(thing)
    if buffers is not None:
        buffers += found
    return stream.getvalue()


class StoringPickler(cloudpickle.Pickler):
    """Writes this package's classes and functions by their stored names, if `to_store`."""

    def __init__(self, stream: Any, keep_buffer: Any = None, to_store: bool = True) -> None:
        super().__init__(stream, 5, keep_buffer)
        self._to_store = to_store

    def reducer_override(self, thing: Any) -> Any:
        if self._to_store and isinstance(thing, type | FunctionType) and (name := stored.name_of(thing)):
            return stored.find, (name,)
        return super().reducer_override(thing)


def reduce_cache(thing: Any) -> tuple[Any, ...] | None:
    """How to rebuild the standard library's caching decorators, empty, around the user's function."""
    if isinstance(thing, functools.cached_property):
        return type(thing), (thing.func,), {"attrname": thing.attrname}
    if type(thing) is _CACHED_FUNCTION and is_users(thing.__module__):
        return _cached, (thing.__wrapped__, thing.cache_parameters())
    return None


def _cached(function: FunctionType, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


class _Importer(dict[Import, Any]):
    """The `__import__` of unpickled code. It gives the user's modules as they were pickled."""

    def __call__(self, name: str, scope: Any = None, local: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        return self.get((name, tuple(fromlist or ()), level)) or __import__(name, scope, local, fromlist, level)


class _Deferred:
    """Unpickles as the result of a call; once, however often it occurs."""

    def __init__(self, function: Any, *arguments: Any) -> None:
        self.function, self.arguments = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self.function, self.arguments


class _CodePickler(StoringPickler):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._stand_ins: dict[int, tuple[Any, _Deferred]] = {}

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, CodeType):
            # cloudpickle blanks the file's name, which a traceback needs.
            make, arguments = self.dispatch_table[CodeType](thing)
            return make, tuple(thing.co_filename if each == "<dynamic-code>" else each for each in arguments)
        if isinstance(thing, FunctionType) and not is_importable(thing):
            return self._function(thing)
        if isinstance(thing, type) and is_users(thing.__module__):
            # Without its tracking id, a class is loaded as a new class.
            make, arguments, *rest = cloudpickle.cloudpickle._dynamic_class_reduce(thing)
            return make, (*arguments[:-2], None, None), *rest
        if isinstance(thing, PartialModule):
            return ShippedModule, (self._scope(vars(thing.module)),)
        if is_users_module(thing):
            return ShippedModule, (self._scope(vars(thing)),), contents(thing)
        if (type(thing) is object or getattr(thing, "__dict__", None) == {}) and (home := _home_of(thing)):
            return getattr, home
        return reduce_cache(thing) or super().reducer_override(thing)

    def _stand_in(self, thing: Any, function: Any, *arguments: Any) -> _Deferred:
        return self._stand_ins.setdefault(id(thing), (thing, _Deferred(function, *arguments)))[1]

    def _scope(self, scope: Scope) -> _Deferred:
        if not is_users_scope(scope):
            return self._stand_in(scope, _library_scope, scope["__name__"])
        return self._stand_in(scope, _new_scope, {k: scope[k] for k in ("__name__", "__package__") if k in scope})

    def _function(self, function: FunctionType) -> tuple[Any, ...]:
        """How to rebuild a function. What it refers to is filled in afterwards, since that may refer back to it."""
        found = reach(function)
        cells = tuple(self._stand_in(cell, _new_cell) for cell in function.__closure__ or ())
        variables = [(self._scope(scope), name, value) for scope, name, value in found.variables]
        values = [*found.closure.values(), *(value for _, _, value in variables)]
        packages = (value for value in values if type(value) is ModuleType)
        modules = [module for package in packages for module in _submodules(package, found.names.attributes)]
        attributes = {name: getattr(function, name) for name in _ATTRIBUTES}
        state = attributes, found.closure, variables, found.imports, modules
        return _new_function, (function.__code__, self._scope(function.__globals__), cells), state, None, None, _fill


def _home_of(sentinel: object) -> tuple[ModuleType, str] | None:
    """The module and name of a library's marker, such as its "no default", which must stay that very object."""
    names = list(sys.modules) if type(sentinel) is object else [type(sentinel).__module__]
    modules = (module for module in map(sys.modules.get, names) if type(module) is ModuleType)
    homes = ((module, name) for module in modules for name, value in vars(module).copy().items() if value is sentinel)
    return next((home for home in homes if not is_users_module(home[0])), None)


def _submodules(package: ModuleType, names: set[str]) -> Iterator[ModuleType]:
    """The submodules that some code uses. `scipy.stats` must be imported, though the code names only `scipy`."""
    for name in sorted(names):
        if (module := sys.modules.get(f"{package.__name__}.{name}")) and module.__name__ != package.__name__:
            yield module
            yield from _submodules(module, names - {name})


def _library_scope(name: str) -> Scope:
    return vars(import_module(name))


def _new_scope(start: Scope) -> Scope:
    return start | {"__builtins__": vars(builtins) | {"__import__": _Importer()}}


def _new_cell() -> CellType:
    return CellType()


def _new_function(code: CodeType, scope: Scope, cells: tuple[CellType, ...]) -> FunctionType:
    return FunctionType(code, scope, closure=cells)


def _fill(function: Any, state: tuple[Any, ...]) -> None:
    attributes, closure, variables, imports, _ = state
    for name, value in attributes.items():
        setattr(function, name, value)
    for position, value in closure.items():
        function.__closure__[position].cell_contents = value
    for scope, name, value in variables:
        scope[name] = value
    if imports:
        function.__builtins__["__import__"].update(imports)
