"""`help()` describes every public parameter, and a type checker gets more than `Any`."""

import inspect
import re
from importlib import import_module

import pytest

import stacker

PACKAGES = ("blends", "diagnostics", "features", "metrics", "models", "testing")


def public_callables():
    """Each exported function and class, and the public methods that such a class defines itself."""
    for module in (stacker, *(import_module(f"stacker.{name}") for name in PACKAGES)):
        for name in module.__all__:
            if inspect.isfunction(thing := getattr(module, name)) or inspect.isclass(thing):
                yield f"{module.__name__}.{name}", thing
            for method in vars(thing) if inspect.isclass(thing) else ():
                if not re.match(r"_|set_.*_request", method) and inspect.isroutine(found := getattr(thing, method)):
                    yield f"{module.__name__}.{name}.{method}", found


def parameters(thing):
    is_builtin = inspect.isclass(thing) and issubclass(thing, Exception)
    return [] if is_builtin else [p for p in inspect.signature(thing).parameters.values() if p.name != "self"]


def described(thing):
    section = re.search(r"Parameters\n-+\n(.*?)(\n\n\S.*\n-+\n|\Z)", inspect.getdoc(thing) or "", re.DOTALL)
    headings = re.findall(r"(?m)^(\S[^:\n]*).*\n +\S", section[1]) if section else []
    return {name.strip("* ") for heading in headings for name in heading.split(",")}


PUBLIC = dict(public_callables())


@pytest.mark.parametrize("name", PUBLIC)
def test_every_parameter_is_described_and_typed(name):
    thing = PUBLIC[name]
    names = {each.name for each in parameters(thing) if each.kind != each.VAR_KEYWORD}
    assert inspect.getdoc(thing)
    assert not {*names, *getattr(thing, "defaults", ())} - described(thing) - {"cls"}
    assert not [each.name for each in parameters(thing) if re.fullmatch(r"(typing\.)?Any", str(each.annotation))]


@pytest.mark.parametrize(
    "path", ["core.Table", "core.Target", "core.Transform", "core.require", "data.Dataset", "models.averaged.Bag"]
)
def test_what_the_first_releases_manual_and_recipes_import_is_still_there(path):
    module, _, name = path.rpartition(".")
    assert hasattr(import_module(f"stacker.{module}"), name)
