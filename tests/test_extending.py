"""The extending page's examples are short, public and honest. `test_docs.py` runs the whole page."""

import ast
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import stacker
from stacker import models
from stacker.parallel.threads import limit_threads
from tests.samples import cross_fit, problem_of

PAGE = (Path(__file__).parent.parent / "docs/extending.md").read_text(encoding="utf-8")
SECTIONS = dict(re.findall(r"(?ms)^## (.*?)\n(.*?)(?=^## |\Z)", PAGE))
NETWORK = "A network with early stopping"


def blocks(heading):
    return re.findall(r"(?s)```python\n(.*?)```", SECTIONS[heading])


@pytest.mark.parametrize("heading", [NETWORK, "A blend", "A feature step", "A zoo entry"])
def test_an_example_is_short_checked_and_uses_public_names_only(heading):
    code = "".join(blocks(heading))

    assert len(blocks(heading)[0].splitlines()) < 25
    assert len([line for line in code.splitlines() if line]) < 25
    assert "testing.check_" in code
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("stacker"):
            assert node.module == "stacker" and {each.name for each in node.names} <= set(stacker.__all__)
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in stacker.__all__:
            assert node.attr in getattr(stacker, node.value.id).__all__


def test_the_network_learns_and_scores_no_better_than_chance_on_shuffled_labels():
    pytest.importorskip("torch")
    exec(blocks(NETWORK)[0], names := {"__name__": "__main__"})

    def score(seed, n_rows, shuffle):
        rng = np.random.default_rng(seed)
        frame = pd.DataFrame(rng.normal(size=(n_rows, 4))).add_prefix("x")
        y = (frame["x0"] + rng.normal(0, 0.5, n_rows) > 0).astype(int)
        data = problem_of(frame.assign(y=rng.permutation(y) if shuffle else y), frame[:5], metric="auc")
        with limit_threads(1):
            return cross_fit(data, models.Function(names["my_net"], patience=3)).record.score

    # One AUC has a standard error of about 0.011 here, so the mean of 8 has one of 0.004.
    assert np.mean([score(seed, 3000, shuffle=True) for seed in range(8)]) == pytest.approx(0.5, abs=0.015)
    assert score(0, 300, shuffle=False) > 0.85
