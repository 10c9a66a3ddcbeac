"""Finding the source of the user's functions and classes. Text that no longer compiles to them is not taken."""

import ast
import linecache
from collections.abc import Iterator
from copy import deepcopy
from functools import lru_cache
from types import CodeType, FunctionType

Definition = ast.FunctionDef | ast.Lambda | ast.ClassDef


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


@lru_cache(maxsize=16)
def _parsed(text: str) -> tuple[ast.Module, set[CodeType]]:
    """The text's tree, and the code that it compiles to: whole, or statement by statement as in a notebook."""
    tree = ast.parse(text)
    futures = [each for each in tree.body if isinstance(each, ast.ImportFrom) and each.module == "__future__"]
    units = [tree, *(ast.Module([*futures, each], []) for each in tree.body if each not in futures)]
    return tree, {code for unit in units for code in _nested(compile(unit, "<source>", "exec", dont_inherit=True))}


def _encloses(node: Definition, code: CodeType) -> bool:
    """Whether all the instructions of some code come from a node. Those that span no text say nothing."""
    spans = [((a, c), (b, d)) for a, b, c, d in code.co_positions() if a is not None and (c or d)]
    start = min((each.lineno, each.col_offset) for each in (node, *getattr(node, "decorator_list", ())))
    return all(start <= first and last <= (node.end_lineno, node.end_col_offset) for first, last in spans)


def definition_of(function: FunctionType, class_name: str | None = None) -> Definition:
    """A copy of the function's syntax tree, or that of the class whose method it is. Raises `LookupError` if lost."""
    code = function.__code__
    tree, compiled = _parsed("".join(linecache.getlines(code.co_filename)))
    if code not in compiled:
        raise LookupError("its source is not in a file or a notebook's cell, or has been edited since")
    kinds = ast.ClassDef if class_name else (ast.FunctionDef, ast.Lambda)
    named = [
        node
        for node in ast.walk(tree)
        if isinstance(node, kinds) and getattr(node, "name", "<lambda>") == (class_name or code.co_name)
    ]
    # The walk goes from the outside in, so the last one is the innermost.
    return deepcopy([node for node in named if _encloses(node, code)][-1])
