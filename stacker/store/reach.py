"""What a function of the user's can reach: its globals, and the modules that it imports while it runs."""

import builtins
import dis
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, cast

from stacker.store.origins import is_users, is_users_scope

Scope = dict[str, Any]
# An import statement: the module's name, the names taken from it, and the number of leading dots.
Import = tuple[str, tuple[str, ...], int]

_DATA_FILE = re.compile(r"\.([ct]sv|gz|zip|parquet|feather|xlsx|np[yz]|json|ya?ml|toml|pkl|pickle|joblib|pt)$")


class ShippedModule:
    """Stands in for one of the user's modules in unpickled code. It is never put in `sys.modules`."""

    def __init__(self, scope: Scope) -> None:
        self.__dict__ = scope


def is_users_module(thing: Any) -> bool:
    return isinstance(thing, ShippedModule) or (isinstance(thing, ModuleType) and is_users(thing.__name__))


def contents(module: Any) -> Scope:
    return {name: value for name, value in vars(module).items() if not name.startswith("__") or name == "__all__"}


@dataclass
class CodeNames:
    """The names in some code and in the code nested in it. `bare` ones are used other than before a dot."""

    globals: set[str] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    bare: set[str] = field(default_factory=set)
    imports: list[Import] = field(default_factory=list)
    texts: set[str] = field(default_factory=set)


@lru_cache(maxsize=4096)
def _names_in(code: CodeType) -> CodeNames:
    names, dots, todo = CodeNames(), ("LOAD_ATTR", "LOAD_METHOD"), [code]
    while todo:
        inner = todo.pop()
        todo += [constant for constant in reversed(inner.co_consts) if isinstance(constant, CodeType)]
        names.texts |= {constant for constant in inner.co_consts if isinstance(constant, str)}
        steps = [step for step in dis.get_instructions(inner) if step.opname != "EXTENDED_ARG"]
        for place, step in enumerate(steps):
            if step.opname == "IMPORT_NAME":
                names.imports.append((step.argval, steps[place - 1].argval or (), steps[place - 2].argval))
            elif step.opname in ("LOAD_GLOBAL", "LOAD_NAME", *dots):
                (names.attributes if step.opname in dots else names.globals).add(step.argval)
                if steps[place + 1].opname not in dots:
                    names.bare.add(step.argval)
    return names


@dataclass
class Reach:
    """What a function uses from outside itself.

    names : the names in its code
    closure : the enclosed values by position; a variable that was never assigned has none
    variables : (scope, name, value) for each global, and for each such attribute
    imports : what each import statement that names a user's module gives
    libraries : the top-level names of the other modules that it imports
    """

    names: CodeNames
    closure: dict[int, Any] = field(default_factory=dict)
    variables: list[tuple[Scope, str, Any]] = field(default_factory=list)
    imports: dict[Import, Any] = field(default_factory=dict)
    libraries: list[str] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class PartialModule:
    """A user's module of which only the attributes listed in `Reach.variables` are used."""

    module: Any


def reach(function: FunctionType) -> Reach:
    """Find what a function uses. The user's modules that it would import are imported now."""
    found, scope = Reach(names := _names_in(function.__code__)), function.__globals__
    for position, cell in enumerate(function.__closure__ or ()):
        with suppress(ValueError):
            found.closure[position] = cell.cell_contents
    if not is_users_scope(scope):
        return found

    def follow(scope: Scope, wanted: set[str], path: tuple[int, ...]) -> None:
        for name in sorted(wanted & scope.keys()):
            value = scope[name]
            narrow = is_users_module(value) and name not in names.bare and "__dict__" not in names.attributes
            found.variables.append((scope, name, PartialModule(value) if narrow else value))
            if narrow and id(value) not in path:
                follow(value.__dict__, names.attributes, (*path, id(value)))

    follow(scope, names.globals, ())
    importer = cast(Any, function).__builtins__.get("__import__", builtins.__import__)
    for name, taken, level in names.imports:
        if not level and not is_users(name):
            found.libraries.append(name.partition(".")[0])
            continue
        with suppress(ImportError):
            module = importer(name, scope, None, taken, level)
            found.imports[name, taken, level] = PartialModule(module) if taken else module
            found.variables += [(vars(module), item, getattr(module, item)) for item in taken if hasattr(module, item)]
    return found


def files_named(function: FunctionType, found: Reach) -> list[str]:
    """The data files whose path the function holds, whole or as a folder and a name."""
    values = [*found.names.texts, *found.closure.values(), *(function.__defaults__ or ())]
    values += [*(function.__kwdefaults__ or {}).values(), *(value for _, _, value in found.variables)]
    texts = {str(value) for value in values if isinstance(value, str | Path)}
    names = set(filter(_DATA_FILE.search, texts))
    paths = names | {f"{folder}/{name}" for folder in texts - names for name in names}
    return [str(Path(path)) for path in sorted(filter(os.path.isfile, paths))]
