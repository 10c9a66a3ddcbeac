"""What the docstrings' examples may use."""

import numpy as np
import pandas as pd
import pytest


@pytest.fixture(autouse=True)
def names_for_examples(request, doctest_namespace):
    if not isinstance(request.node, pytest.DoctestItem):
        return
    from sklearn.datasets import load_breast_cancer

    import stacker
    from stacker.parallel.threads import thread_workers
    from stacker.tracking import Tracker

    patch = request.getfixturevalue("monkeypatch")
    patch.chdir(request.getfixturevalue("tmp_path"))
    patch.setattr(Tracker, "notify", lambda self: None)
    rows = load_breast_cancer(as_frame=True).frame
    train, test = rows[:400], rows[400:].drop(columns="target")
    comp = stacker.Competition(train, test, metric="auc", folds=3, jobs=thread_workers(1))
    doctest_namespace.update(np=np, pd=pd, stacker=stacker, train=train, test=test, comp=comp)
    doctest_namespace.update({name: getattr(stacker, name) for name in ("models", "features", "blends", "metrics")})
