"""Rules that hold across the package, and that stored models rely on."""

import ast
import re
from collections import Counter
from pathlib import Path

import pytest

import stacker
from stacker import stored
from stacker.store.origins import bare_code

FILES = sorted(Path(stacker.__file__).parent.rglob("*.py"))
SOURCES = {file: file.read_text(encoding="utf-8") for file in FILES}


def repeated(names):
    return {name for name, count in Counter(names).items() if count > 1}


def test_no_two_classes_or_modules_share_a_name():
    assert repeated(name for text in SOURCES.values() for name in re.findall(r"(?m)^ *class (\w+)[(:]", text)) == {
        "Linear"
    }
    assert repeated(file.stem for file in FILES) == {"__init__", "linear"}


def test_the_digest_of_the_source_sees_all_code_and_no_comment_or_docstring():
    def tokens(tree):
        for node in ast.walk(tree):
            if isinstance(getattr(node, "body", None), list):
                node.body = [each for each in node.body if not is_docstring(each)]
        return re.findall(r"[a-z_]{3,}", ast.unparse(tree))

    def is_docstring(node):
        return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and isinstance(node.value.value, str)

    for file, text in SOURCES.items():
        code = bare_code(text)
        assert all(word in code for word in set(tokens(ast.parse(text))) if word in text), file
    before = 'def f(x):\n    return x + "#1"\n'
    assert bare_code('# New.\n\ndef f(x):\n    """It\'s\n    new."""\n    return x + "#1"  # "why\n') == bare_code(
        before
    )
    assert bare_code(before.replace("#1", "#2")) != bare_code(before)


@pytest.mark.parametrize("kind", [stacker.models.Linear, stacker.blends.Linear, stacker.models.LightGBM])
def test_a_class_is_found_by_its_stored_name(kind):
    assert stored.find(stored.name_of(kind)) is kind
