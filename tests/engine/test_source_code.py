"""What the code writer makes of an object evaluates to an equal one."""

import inspect
import runpy
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.preprocessing import FunctionTransformer

from stacker import blends, features, models
from stacker.automl.dataset_stats import DatasetStats
from stacker.automl.fallback import fallback
from stacker.automl.zoo import built_in_zoo
from stacker.automl.zoo_entry import ParamSampler
from stacker.core import FeatureStep, Model
from stacker.engine.source_code import code_of
from stacker.store.fingerprint import fingerprint
from tests import samples, zoo

AWKWARD = 'it\'s "a"\n\\ 東京'
# A value for each parameter that some public class requires.
REQUIRED = {"model": models.LightGBM(max_depth=3), "teacher": models.Linear(), "n": 3, "columns": [AWKWARD]}
REQUIRED |= {"estimator": Ridge(2.0), "transformer": PCA(1), "func": np.log, "inverse": np.exp, "fit": np.polyfit}


@pytest.fixture(autouse=True)
def no_text_model_is_read(monkeypatch):
    monkeypatch.setattr("stacker.features.embedding.Embedder.of", lambda *settings: settings)


def rebuilt(thing):
    code = code_of([thing])
    assert not code["gaps"]
    exec("\n".join([*code["imports"], *code["definitions"], f"thing = {code['arguments'][0]}"]), scope := {})
    return scope["thing"]


def public_classes():
    for package, base in ((models, Model), (features, FeatureStep), (blends, blends.Blend)):
        for kind in (getattr(package, name) for name in package.__all__):
            if inspect.isclass(kind) and (hasattr(kind, "fit_step") if base is FeatureStep else base in kind.__mro__):
                yield kind


@pytest.mark.parametrize("kind", list(public_classes()), ids=lambda kind: f"{kind.__module__}.{kind.__name__}")
def test_every_public_model_step_and_blend(kind):
    parameters = inspect.signature(kind).parameters.values()
    required = [each.name for each in parameters if each.default is each.empty and each.kind != each.VAR_KEYWORD]
    if "rows" in required:
        pytest.skip("a frame cannot be written")
    thing = kind(*(AWKWARD if kind is features.Embed else REQUIRED.get(name, AWKWARD) for name in required))
    assert fingerprint(rebuilt(thing)) == fingerprint(thing)


@pytest.mark.parametrize("kind", ["multiclass", "regression"])
def test_every_zoo_entry(kind):
    stats = replace(DatasetStats.of(samples.data(kind)), embed=features.Embed("some/model"))
    recipes = [fallback(stats)]
    for entry in built_in_zoo(stats):
        recipes.append(entry.build(stats, 1.3, first := ParamSampler({})))
        recipes.append(entry.build(stats, 0.7, ParamSampler({name: each[-1] for name, each in first.offered.items()})))
    for recipe in recipes:
        assert fingerprint(rebuilt(recipe)) == fingerprint(recipe)


@pytest.mark.parametrize(
    "thing",
    [
        *zoo.ZOO.values(),
        models.Seeds(models.Sample(models.Estimator(Ridge(), preprocess=False), 50), 2),
        models.LightGBM(monotone_constraints={AWKWARD: 1}, max_bin=np.int64(7), min_split_gain=float("inf")),
        blends.FWLS(meta=["a", features.Count("city")], penalty=2.0),
        blends.Mean(np.array([1.0, 2.0])),
        FunctionTransformer(partial(np.clip, a_min=0, a_max=None), inverse_func=expit),
    ],
    ids=lambda thing: type(thing).__name__,
)
def test_arguments_of_many_kinds(thing):
    assert fingerprint(rebuilt(thing)) == fingerprint(thing)


SCRIPT = """
import functools
import numpy as numeric
from math import sqrt

features = [1, 2]

def doubled(function):
    @functools.wraps(function)
    def inner(x):
        return 2 * function(x)
    return inner

@doubled
def helper(x: "Unknown"):
    return sqrt(x) + sum(features)

def times(factor):
    return lambda x: factor * helper(x)

class Shift:
    def __init__(self, by=0):
        self.by = by

    def __call__(self, x):
        return numeric.abs(x) + self.by + helper(x)

things = [times(2), times(3), Shift(5), lambda x: x if x else -1, lambda x: [x + k for k in features]]
things += [lambda x, k=k: x * k for k in (7, 8)]
"""


def test_the_users_code_is_written_with_all_that_it_uses(tmp_path):
    (path := tmp_path / "recipe.py").write_text(SCRIPT)
    exec(compile(SCRIPT, path, "exec"), scope := {"__name__": "__main__"})
    assert [thing(4) for thing in rebuilt(scope["things"])] == [20, 30, 19, 4, [5, 6], 28, 32]


def test_what_cannot_be_written_is_named(tmp_path):
    (path := tmp_path / "recipe.py").write_text("def scale(x):\n    return x * 2\n")
    scale = runpy.run_path(str(path), run_name="__main__")["scale"]
    path.write_text("def scale(x):\n    return x + 2\n")
    code = code_of([models.Function(scale), models.ExtraRows(models.Linear(), pd.DataFrame({"y": [1]}))])
    assert code["arguments"][0] == "models.Function(your_function)"
    assert "your_DataFrame" in code["arguments"][1]
    assert "'scale' could not be written: its source is not in a file" in code["gaps"][0]
