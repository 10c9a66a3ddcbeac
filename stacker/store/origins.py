"""Where code comes from: the user's own files, or an installed library and which version of it."""

import hashlib
import re
import sys
from functools import cache
from importlib import metadata, util
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).parent.parent
_DECIDING = ("core", "data", "forecasting", "folds", "joins", "metrics", "features", "models", "blends", "engine")
_LIBRARIES = ("numpy", "pandas", "scipy", "scikit-learn", "coreforecast", "holidays")
# A docstring with its line break, a comment, or a string, which is kept and may hold a "#".
_STRINGS = (r'"""(?s:.*?)"""', r'"(?:[^"\\\n]+|\\.)*+"', r"'(?:[^'\\\n]+|\\.)*+'")
_PROSE = re.compile("|".join([rf"\n *{_STRINGS[0]}", "#.*", *_STRINGS]))


@cache
def versions() -> dict[str, str]:
    """The versions of Python and of the learners installed, and a digest of our code that decides results."""
    from stacker.models import learners

    declared = [name for kind in learners().values() for library in kind.libraries for name in library.packages]
    files = (file for name in _DECIDING for file in sorted((_PACKAGE / name).rglob("*.py")))
    source = hashlib.sha256(bare_code("".join(file.read_text(encoding="utf-8") for file in files)).encode())
    found = {"python": "{}.{}".format(*sys.version_info), "stacker": source.hexdigest()[:12]}
    return found | {
        name: package.version for name in dict.fromkeys([*_LIBRARIES, *declared]) if (package := _installed(name))
    }


def bare_code(source: str) -> str:
    """Formatted source without comments, docstrings and blank lines. Parsing it would slow every command."""
    code = _PROSE.sub(lambda found: "" if found[0][0] in "\n#" else found[0], "\n" + source)
    return "\n".join(filter(None, map(str.rstrip, code.splitlines())))


def _installed(name: str) -> metadata.Distribution | None:
    return next(iter(metadata.distributions(name=name)), None)


@cache
def release(top: str) -> str | None:
    """The version of a library, without importing it. One installed from a folder or URL is known by its files."""
    if top == "stacker" or top in sys.stdlib_module_names or (package := _installed(top)) is None:
        return None
    return package.read_text("RECORD") if package.read_text("direct_url.json") else package.version


def is_users(module_name: str | None) -> bool:
    """Whether a module is the user's own (a script, a notebook or a helper) rather than an installed library."""
    top = (module_name or "__main__").partition(".")[0]
    if top in ("__main__", "stacker"):
        return top == "__main__"
    spec = getattr(sys.modules[top], "__spec__", None) if top in sys.modules else util.find_spec(top)
    if spec is None:
        return top not in sys.stdlib_module_names
    if (home := spec.name.partition(".")[0]) != top:  # A compiled module may also register under a short name.
        return is_users(home)
    places = list(spec.submodule_search_locations or ([spec.origin] if spec.has_location else []))
    return bool(places) and not _holds_libraries(Path(str(places[0])).parent)


def is_users_scope(scope: dict[str, Any]) -> bool:
    """Whether these globals are the user's, or belong to no imported module."""
    module = sys.modules.get(scope.get("__name__", ""))
    return module is None or vars(module) is not scope or is_users(module.__name__)


def is_importable(thing: Any) -> bool:
    """Whether a library offers this function or class under its own name."""
    found = sys.modules.get(thing.__module__)
    for name in thing.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is thing and not is_users(thing.__module__)


@cache
def _holds_libraries(folder: Path) -> bool:
    standard = (folder / "os.py").exists() or folder.name in ("lib-dynload", "DLLs")
    return standard or folder.name in ("site-packages", "dist-packages") or any(folder.glob("*.dist-info"))
