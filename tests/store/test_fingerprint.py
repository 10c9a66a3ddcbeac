"""Each case is a user's code with `VALUE` where an edit goes. `thing()` returns that value."""

import importlib
import json
import os
import pickle
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stacker.store.code import dumps
from stacker.store.fingerprint import fingerprint, inspect_code
from stacker.store.origins import is_users

CASES = {
    "constant": "def thing(): return VALUE",
    "global": "K = VALUE\ndef thing(): return K",
    "global_in_comprehension": "K = VALUE\ndef thing(): return [K for _ in 'a'][0]",
    "global_array": "import numpy as np\nK = np.full(5000, VALUE)\ndef thing(): return K[2500]",
    "global_frame": "import pandas as pd\nK = pd.DataFrame({'a': [VALUE]})\ndef thing(): return K.a[0]",
    "global_set": "K = {'a', 'b', 'c', 'x' * 9 * VALUE}\ndef thing(): return max(map(len, K)) // 9",
    "literal_set": "def thing(x='a'): return VALUE if x in {'a', 'b', 'c', 'd'} else 0",
    "pattern": "import re\nK = re.compile('VALUE')\ndef thing(): return int(K.pattern)",
    "logger": "import logging\nlog = logging.getLogger('x')\ndef thing(): return log.debug('') or VALUE",
    "default": "def thing(k=VALUE): return k",
    "keyword_default": "def thing(*, k=VALUE): return k",
    "attribute": "def thing(): return thing.k\nthing.k = VALUE",
    "closure": "def make(k): return lambda: k\nthing = make(VALUE)",
    "partial": "from functools import partial\nthing = partial(lambda a, b: a * b, 1, b=VALUE)",
    "callee": "def inner(): return VALUE\ndef thing(): return inner()",
    "recursion": "def odd(n): return thing(n - 1)\ndef thing(n=2): return odd(n - 1) if n else VALUE",
    "cached": "from functools import cache\n@cache\ndef thing(n=1): return thing(0) if n else VALUE",
    "library_decorator": "import numpy as np\n@np.errstate(all='ignore')\ndef thing(): return VALUE",
    "wrapped_library": "import functools, json\n@functools.wraps(json.dumps)\ndef thing(): return VALUE",
    "submodule": "import xml.dom.minidom\ndef thing(): return int(xml.dom.minidom.parseString('<a/>') and VALUE)",
    "method": "class A:\n def f(self): return VALUE\nthing = A().f",
    "base_class": "class A:\n def f(self): return VALUE\nclass B(A):\n def f(self): return super().f()\nthing = B().f",
    "class_attribute": "class A:\n k = VALUE\n @classmethod\n def f(cls): return cls.k\nthing = A.f",
    "slots": "class A:\n __slots__ = 'k',\n def __call__(self): return self.k\nthing = A()\nthing.k = VALUE",
    "property": "class A:\n @property\n def k(self): return VALUE\ndef thing(): return A().k",
    "cached_property": "import functools as f\nclass A:\n @f.cached_property\n def k(s): return VALUE\n"
    "def thing(): return A().k",
    "enum": "import enum\nclass A(enum.Enum):\n K = VALUE\ndef thing(): return A.K.value",
    "named_tuple": "import typing\nclass A(typing.NamedTuple):\n k: int = VALUE\ndef thing(): return A().k",
    "dataclass": "import dataclasses as d\n@d.dataclass(frozen=True)\nclass A:\n k: int = VALUE\n"
    "def thing(): return A().k",
    "dataclass_factory": "import dataclasses as d\n@d.dataclass\nclass A:\n"
    " k: int = d.field(default_factory=lambda: VALUE)\ndef thing(): return A().k",
    "estimator": "from sklearn.linear_model import Ridge\nclass A(Ridge):\n"
    " def fit(self, X, y, sample_weight=None): return VALUE\nmodel = A()\ndef thing(): return model.fit(0, 0)",
    "transformer": "from sklearn import base\nclass A(base.TransformerMixin, base.BaseEstimator):\n"
    " def transform(self, X): return VALUE\ndef thing(): return base.clone(A()).transform(0)",
    "helper": "import HELPER\ndef thing(): return HELPER.f()",
    "helper_global": "import HELPER\ndef thing(): return HELPER.K",
    "helper_by_getattr": "import HELPER\ndef thing(): return getattr(HELPER, 'f')()",
    "helper_function": "from HELPER import f\ndef thing(): return f()",
    "helper_inside": "def thing():\n import HELPER\n return HELPER.f()",
    "helper_function_inside": "def thing():\n from HELPER import f\n return f()",
    "helper_inside_nested": "def thing():\n def g():\n  from HELPER import f\n  return f()\n return g()",
    "package": "import HELPER.part\ndef thing(): return HELPER.part.g()",
    "package_inside": "def thing():\n import HELPER.part as part\n return part.g()",
}
HELPER = "K = VALUE\ndef f(): return K\ndef other(): return 'unused'"
PART = "def g():\n from . import f\n return f()"


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget():
        for name in [name for name in sys.modules if name.startswith("users_")]:
            del sys.modules[name]

    def load(case, value, change=lambda text: text):
        helper = f"users_{case}_helper"
        (tmp_path / helper).mkdir(exist_ok=True)
        for file, text in {f"users_{case}": CASES[case], f"{helper}/__init__": HELPER, f"{helper}/part": PART}.items():
            (tmp_path / f"{file}.py").write_text(change(text).replace("VALUE", str(value)).replace("HELPER", helper))
        forget()
        importlib.invalidate_caches()
        return importlib.import_module(f"users_{case}").thing

    yield load
    forget()


@pytest.mark.parametrize("case", CASES)
def test_an_edit_changes_the_key_and_a_comment_does_not(load, case):
    first = fingerprint(load(case, 1))
    assert fingerprint(load(case, 2)) != first
    thing = load(case, 1, lambda text: "# A note.\n\n" + text.replace("\n", "  # Another.\n"))
    assert fingerprint(thing) == first
    dumps(thing)
    thing()
    assert fingerprint(thing) == first


@pytest.mark.parametrize("case", CASES)
def test_pickled_code_runs_as_it_was_and_leaves_the_edited_code_alone(load, case):
    old = dumps(load(case, 1))
    new = load(case, 2)
    assert pickle.loads(old)() == 1
    assert pickle.loads(dumps(pickle.loads(old)))() == 1
    assert new() == 2


def test_a_new_process_finds_the_same_keys_and_needs_no_files_to_run_the_code(load, tmp_path):
    keys, pickles = {}, {}
    for case in CASES:
        thing = load(case, 1)
        keys[case], pickles[case] = fingerprint(thing), dumps(thing)
    program = """
        import importlib, json, pickle, sys
        from stacker.store.fingerprint import fingerprint
        pickles = pickle.load(sys.stdin.buffer)
        assert all(pickle.loads(content)() == 1 for content in pickles.values())
        sys.path.insert(0, sys.argv[1])
        print(json.dumps({case: fingerprint(importlib.import_module(f"users_{case}").thing) for case in pickles}))
    """
    command = [sys.executable, "-c", textwrap.dedent(program), tmp_path]
    output = subprocess.check_output(command, input=pickle.dumps(pickles), env=os.environ | {"PYTHONHASHSEED": "7"})
    assert json.loads(output) == keys


@pytest.mark.parametrize("case", ["helper", "helper_function", "helper_function_inside", "package"])
def test_editing_an_unused_part_of_a_helper_keeps_the_key(load, case):
    assert fingerprint(load(case, 1)) == fingerprint(load(case, 1, lambda text: text.replace("unused", "edited")))


def test_loading_old_code_does_not_rewrite_a_class_that_was_changed_since(load):
    method = load("class_attribute", 1)
    old, method.__self__.k = dumps(method), 2
    assert (pickle.loads(old)(), method()) == (1, 2)


@pytest.mark.parametrize(
    "text",
    [
        "def thing(): return eval('1')",
        "def thing(): return globals()['x']",
        "import importlib\ndef thing(): return importlib.import_module('x')",
        "import threading\nK = threading.Lock()\ndef thing(): return K",
    ],
)
def test_what_cannot_be_fingerprinted_never_has_the_same_key(text):
    exec(text, cell := {"__name__": "__main__"})
    assert fingerprint(cell["thing"]) != fingerprint(cell["thing"])


@pytest.mark.parametrize("path", ["'data/extra.csv'", "FOLDER / 'extra.csv'", "f'{FOLDER}/extra.csv'", "WHOLE"])
def test_a_data_file_that_a_function_names_is_found_though_only_c_code_may_open_it(tmp_path, monkeypatch, path):
    monkeypatch.chdir(tmp_path)
    (file := tmp_path / "data" / "extra.csv").parent.mkdir()
    exec(f"def thing(): return open({path})", cell := {"__name__": "__main__", "FOLDER": file.parent, "WHOLE": file})
    file.touch()
    assert [Path(name).resolve() for name in inspect_code(cell["thing"]).files] == [file]


def test_a_helper_that_holds_a_lock_is_pickled_by_name(load):
    thing = load("global", "__import__('threading').Lock()")
    assert isinstance(pickle.loads(dumps(thing))(), type(threading.Lock()))


def test_different_data_have_different_keys():
    letters = pd.Series(["a", "b"])
    things = [1, 1.0, True, "1", b"1", [1], (1,), {1}, [[1], 2], [[1, 2]], {"a": 1, "b": 2}, {"b": 2, "a": 1}]
    things += [np.zeros(4), np.zeros((2, 2)), np.zeros(4, int), np.ma.array([0.0], mask=1), np.ma.array([0.0], mask=0)]
    things += [letters, letters[::-1], letters.rename("x"), letters.astype("category"), letters.to_frame()]
    things += [letters.astype(pd.CategoricalDtype(["b", "a"])), pd.Series([1, "a"]), pd.Series(["1", "a"])]
    things += [pd.Series(["a", text]) for text in (None, "None", "nan", "")]
    assert len({fingerprint(thing) for thing in things}) == len(things)


def test_equal_data_have_one_key_however_they_are_held():
    array = np.arange(6.0).reshape(2, 3)
    assert fingerprint(array, array) == fingerprint(array.copy(), np.asfortranarray(array))
    assert fingerprint(pd.Series(["a", None], dtype=object)) == fingerprint(pd.Series(["a", None]))


def test_libraries_are_told_from_the_users_code():
    assert not any(map(is_users, ["builtins", "os.path", "math", "json", "numpy.random", "lightgbm", "stacker.core"]))
    assert all(map(is_users, ["__main__", None, "a_module_that_is_gone"]))


def test_a_compiled_module_registered_under_a_short_name_is_its_librarys(monkeypatch):
    monkeypatch.setitem(sys.modules, "_short", importlib.import_module("sklearn._loss._loss"))
    assert not is_users("_short")
