"""Writing models, steps and blends as the Python that constructs them. Nothing of the user's is run for it."""

import ast
import inspect
import keyword
import math
import sys
import textwrap
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, count
from pathlib import PurePath
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from stacker import blends, features, models
from stacker.core import CandidateRef
from stacker.engine.spec import Spec
from stacker.engine.stored_teacher import StoredTeacher
from stacker.engine.user_source import Definition, definition_of
from stacker.models.learner import Learner
from stacker.store.origins import is_importable, is_users
from stacker.store.reach import reach
from stacker.store.records import Code

_WIDTH, _MAX_ITEMS = 100, 2000
_PUBLIC = {"models": models, "features": features, "blends": blends}
# The names that a script has for itself.
_RESERVED = {"comp": None, "derived": None, "candidate": None, "np": np, **_PUBLIC}
# The classes that only adapt the user's object, which the verbs take as it is.
_ADAPTERS = ("CustomBlend", "_UsersModel")
# The arguments that an attribute of another name holds, since a method has theirs.
_ATTRIBUTES = {"fit": "function"}


def bracketed(opening: str, items: Iterable[str], closing: str) -> str:
    """Items between brackets: on one line if they fit, and else on a line each."""
    items = list(items)
    if len(line := f"{opening}{', '.join(items)}{closing}") <= _WIDTH and "\n" not in line:
        return line
    return "\n".join([opening, *(textwrap.indent(f"{item},", "    ") for item in items), closing])


def code_of(arguments: Sequence[object], functions: Sequence[object] = (), seed: int = 0) -> Code:
    """The code of a verb's arguments, and of the feature functions before it."""
    writer = _CodeWriter()
    written = [[writer.write(each) for each in some] for some in (arguments, functions)]
    return Code(
        arguments=written[0],
        functions=written[1],
        seed=seed,
        imports=sorted(writer.imports),
        definitions=writer.definitions,
        gaps=writer.gaps,
    )


def code_of_spec(spec: Spec, functions: Sequence[object], refits: bool, jobs: int | None = None) -> Code:
    """The code of a call of `train`. `refits` is what that does by default; `jobs` are its cores, if it shared them."""
    code = code_of([spec.model, *([list(spec.features)] if spec.features else [])], functions, spec.seed)
    code["arguments"] += [f"refit={spec.refit!r}"] if spec.refit != refits else []
    code["arguments"] += [f"jobs={jobs}"] if jobs else []
    return code


class _CodeWriter:
    """Writes values as expressions, and collects the imports and definitions that those need."""

    def __init__(self) -> None:
        self.imports: set[str] = set()
        self.definitions: list[str] = []
        self.gaps: list[str] = []
        self._bound: dict[str, object] = dict(_RESERVED)
        self._open: list[int] = []

    def write(self, value: Any, variable: str | None = None) -> str:
        """An expression for the value; or, if there is none, an undefined name for the user to fill in."""
        self._open.append(id(value))
        try:
            if self._open.count(id(value)) > 2:
                raise LookupError("it holds itself")
            return self._literal(value) or self._code(value) or self._instance(value)
        except Exception as error:  # Whatever a user passes, writing it down must not keep it from being trained.
            kind = "function" if isinstance(value, FunctionType) else "class" if isinstance(value, type) else None
            label = f"{kind} {value.__name__!r}" if kind else type(value).__name__
            name, is_new = self._bind(
                variable or f"your_{kind or type(value).__name__}", value if variable else object()
            )
            self.gaps += [f"Define `{name}`. The {label} could not be written: {error}."] if is_new else []
            return name
        finally:
            self._open.pop()

    def _bind(self, name: str, value: object) -> tuple[str, bool]:
        """A name for the value that means nothing else, and whether it is new."""
        names = chain([name], (f"{name}_{number}" for number in count(2)))
        name = next(each for each in names if self._bound.get(each, value) is value)
        is_new, self._bound[name] = name not in self._bound, value
        return name, is_new

    def _items(self, values: Any) -> list[str]:
        if len(values) > _MAX_ITEMS:
            raise LookupError(f"it has {len(values):,} items")
        return [self.write(each) for each in values]

    def _literal(self, value: Any) -> str | None:
        kind = type(value)
        if kind is float and not math.isfinite(value):
            return f"float({str(value)!r})"
        if value is None or kind in (bool, int, float, complex, str, bytes, range):
            return repr(value)
        if kind is list:
            return bracketed("[", self._items(value), "]")
        if kind is tuple:
            return f"({self.write(value[0])},)" if len(value) == 1 else bracketed("(", self._items(value), ")")
        if kind is dict:
            pairs = zip(self._items(value), self._items(value.values()), strict=True)
            return bracketed("{", (f"{key}: {item}" for key, item in pairs), "}")
        if kind in (set, frozenset):
            return bracketed(f"{kind.__name__}([", sorted(self._items(value)), "])")
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            return f"{self.write(kind)}({self.write(value.item())})"
        if kind is np.ndarray and value.dtype.kind in "biufU" and value.size <= _MAX_ITEMS:
            return self._call(np.array, [value.tolist()], {"dtype": str(value.dtype)})
        if isinstance(value, PurePath):
            return f"{self._imported('pathlib', 'Path')}({str(value)!r})"
        if kind is partial:
            return self._call(partial, [value.func, *value.args], value.keywords)
        return None

    def _code(self, value: Any) -> str | None:
        """A candidate, module, class or function; `None` for any other value."""
        if isinstance(candidate := getattr(value, "ref", value), CandidateRef | StoredTeacher):
            return f"candidate_{repr(candidate)[-6:]}"
        if isinstance(value, ModuleType):
            return self._module(value)
        if isinstance(value, np.ufunc):
            home = "numpy" if getattr(np, value.__name__, None) is value else "scipy.special"
            return self._from_library(home, value)
        if inspect.ismethod(value):
            return f"{self.write(value.__self__)}.{value.__name__}"
        if not (isinstance(value, type) or (callable(value) and hasattr(value, "__qualname__"))):
            return None
        if is_importable(value):
            return self._from_library(value.__module__, value)
        if isinstance(value, type) and is_users(value.__module__):
            return self._class(value)
        if isinstance(value, FunctionType) and is_users(value.__globals__.get("__name__")):
            return self._function(value)
        raise LookupError("its library does not export it")

    def _module(self, module: ModuleType, name: str | None = None) -> str:
        name = next((own for own, known in self._bound.items() if known is module), name)
        name, path = self._bind(name or module.__name__.replace(".", "_"), module)[0], module.__name__
        if name in _PUBLIC:
            self.imports.add(f"from stacker import {name}")
        else:
            self.imports.add(f"import {path}" if name == path else f"import {path} as {name}")
        return name

    def _imported(self, module: str, name: str) -> str:
        own = self._bind(name, getattr(sys.modules[module], name))[0]
        self.imports.add(f"from {module} import {name}" + (f" as {own}" if own != name else ""))
        return own

    def _from_library(self, module: str, thing: Any) -> str:
        """A library's class or function, from the outermost package that exports it."""
        name, *inner = getattr(thing, "__qualname__", thing.__name__).split(".")
        parts, outer = module.split("."), getattr(sys.modules[module], name)
        homes = (sys.modules.get(".".join(parts[:depth])) for depth in range(1, len(parts) + 1))
        home = next(each for each in homes if each and getattr(each, name, None) is outer)
        if home is np or home in _PUBLIC.values():
            return ".".join([self._module(home), name, *inner])
        return ".".join([name if module == "builtins" else self._imported(home.__name__, name), *inner])

    def _call(self, function: Any, positional: Sequence[Any], named: dict[str, Any]) -> str:
        plain = [name for name in named if name.isidentifier() and not keyword.iskeyword(name)]
        items = [*self._items(positional), *(f"{name}={self.write(named[name])}" for name in plain)]
        if others := {name: value for name, value in named.items() if name not in plain}:
            items.append(f"**{self.write(others)}")
        return bracketed(f"{self.write(function)}(", items, ")")

    def _instance(self, value: Any) -> str:
        positional, named = _arguments(value)
        if type(value).__name__ in _ADAPTERS:
            return self.write(positional[0])
        return self._call(type(value), positional, named)

    def _function(self, function: FunctionType) -> str:
        """A lambda in place, or the name of a definition. Its defaults are written as the values that they have."""
        node = definition_of(function)
        assert not isinstance(node, ast.ClassDef)
        if isinstance(node, ast.FunctionDef):
            node.name, is_new = self._bind(node.name, function)
            if not is_new:
                return node.name
            # What a decorator made of this function is another object, which holds this one.
            node.decorator_list, node.returns = [], None
        for argument in (each for each in ast.walk(node.args) if isinstance(each, ast.arg)):
            argument.annotation = None
        node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
        self._define_free_names(node, [function])
        node.args.defaults = [ast.Name(self.write(value)) for value in function.__defaults__ or ()]
        defaults = {name: ast.Name(self.write(value)) for name, value in (function.__kwdefaults__ or {}).items()}
        node.args.kw_defaults = [defaults.get(argument.arg) for argument in node.args.kwonlyargs]
        if isinstance(node, ast.Lambda):
            return ast.unparse(node)
        self.definitions.append(ast.unparse(node))
        return node.name

    def _class(self, kind: type) -> str:
        members = (getattr(each, "__func__", each) for each in vars(kind).values())
        methods = [each for each in members if isinstance(each, FunctionType)]
        methods = [each for each in methods if each.__code__.co_qualname.startswith(f"{kind.__qualname__}.")]
        if not methods:
            raise LookupError("it has no method to find its source by")
        node = definition_of(methods[0], kind.__name__)
        assert isinstance(node, ast.ClassDef)
        node.name, is_new = self._bind(kind.__name__, kind)
        if is_new:
            self._define_free_names(node, methods)
            self.definitions.append(ast.unparse(node))
        return node.name

    def _define_free_names(self, node: Definition, functions: list[FunctionType]) -> None:
        """Import or define what a definition uses from outside itself, under other names where theirs are taken."""
        scope = dict(functions[0].__globals__)
        for function in functions:
            scope |= {function.__code__.co_freevars[i]: value for i, value in reach(function).closure.items()}
        alone = FunctionType(compile(ast.unparse(node), "<definition>", "exec", dont_inherit=True), {})
        free = sorted(name for name in reach(alone).names.globals & scope.keys() if not name.startswith("__"))
        names = {name: self._variable(name, scope[name]) for name in free}
        for each in ast.walk(node):
            if isinstance(each, ast.Name):
                each.id = names.get(each.id, each.id)

    def _variable(self, name: str, value: Any) -> str:
        if isinstance(value, ModuleType):
            return self._module(value, name)
        if (text := self.write(value, name)).isidentifier() and not keyword.iskeyword(text):
            return text
        name, is_new = self._bind(name, value)
        self.definitions += [f"{name} = {text}"] if is_new else []
        return name


def _arguments(value: Any) -> tuple[list[Any], dict[str, Any]]:
    """What an object was constructed from, without defaults. It is read from attributes named like parameters."""
    parameters = inspect.signature(type(value)).parameters
    attributes = (
        name for name in parameters if hasattr(value, name) and not callable(getattr(type(value), name, None))
    )
    held = {name: getattr(value, name) for name in attributes} | getattr(value, "__dict__", {})
    positional, named, others = [], dict[str, Any](), None
    if isinstance(value, Learner):
        others = value.given
    elif hasattr(value, "get_params"):
        others = {name: each for name, each in value.get_params(deep=False).items() if each is not None}
        held = dict.fromkeys(parameters) | held | others
    for name, parameter in parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD and others is not None:
            named |= {key: each for key, each in others.items() if key not in parameters}
        elif (attribute := name if name in held else _ATTRIBUTES.get(name)) not in held:
            raise LookupError("its attributes do not tell what it was made from")
        elif parameter.default is parameter.empty and parameter.kind is not parameter.KEYWORD_ONLY:
            positional.append(held[attribute])
        elif not _is_default(held[attribute], parameter.default):
            named[name] = held[attribute]
    return positional, named


def _is_default(value: object, default: object) -> bool:
    with suppress(ValueError):  # Arrays have no one truth.
        return value is default or (type(value) is type(default) and bool(value == default))
    return False
