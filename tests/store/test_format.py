"""Today's code gives the first release's answers from that release's workspace, which `make_format1.py` wrote."""

import json
import pickletools
import shutil
import sys
import tarfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from stacker import Competition, Folds, blends
from stacker.engine.nodes import _pickle_in, unpack
from stacker.parallel.threads import thread_workers

ARCHIVE = Path(__file__).with_name("format1.tar.xz")
with tarfile.open(ARCHIVE) as archive:
    ANSWERS = json.load(archive.extractfile("format1/answers.json"))
CASES = ANSWERS["cases"]

RELEASED_MODELS = """Bagged CatBoost Estimator ExtraRows ExtraTrees FromMargins Function KNN Kernel LightGBM Linear
    Network PseudoLabels RandomForest Sample Seeds WithoutOutliers XGBoost"""
RELEASED_STEPS = """Arithmetic Categories Codes Count Drop GroupStats Neighbours Rotate Select TargetEncode TextScore
    Tfidf Transformer"""
RELEASED_BLENDS = """Algebraic AnyBlend BKS Best Calibrate DecisionTemplate FWLS Gated Greedy Linear Mean MinVariance
    Vote"""


def is_available(need):
    """`need` is an extra's module, or "python" for the version that pickled the user's code."""
    return list(sys.version_info[:2]) == ANSWERS["python"] if need == "python" else find_spec(need) is not None


def loadable(case):
    """The release's answers by name, for the candidates whose models can be loaded here."""
    candidates = CASES[case]["candidates"].items()
    return {name: answer for name, answer in candidates if "new" in answer and all(map(is_available, answer["needs"]))}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("saved"), filter="data")
    return folder / "format1"


@pytest.fixture
def extract(saved, tmp_path):
    """Copies the archive's files, with only the given competitions in the workspace and the last of them in use."""

    def copy(*cases):
        keys = [CASES[case]["key"] for case in cases]
        others = [answers["key"] for case, answers in CASES.items() if case not in cases]
        root = shutil.copytree(saved, tmp_path / "format1", ignore=shutil.ignore_patterns(*others))
        (root / "workspace/workspace.json").write_text(json.dumps({"format": 1, "used": keys}))
        return root

    return copy


def reopen(root):
    return Competition.open(root / "workspace", jobs=thread_workers(1))


def assert_predicts(candidate, rows, expected):
    """To float32's precision, and to a small share of each output's spread, however far from zero it lies."""
    found, expected = candidate.predict(rows), np.array(expected)
    assert found.shape == expected.shape, candidate.name
    spread = expected.std(axis=0) + 0.01
    assert_allclose(found / spread, expected / spread, rtol=0, atol=1e-4, err_msg=candidate.name)


@pytest.mark.parametrize("case", CASES)
def test_it_is_listed_submitted_blended_and_reported_without_unpickling(case, extract, tmp_path):
    root, answers = extract(case), CASES[case]
    for file in root.rglob("*.pkl"):
        file.unlink()
    comp, board = reopen(root), pd.DataFrame(answers["board"])

    pd.testing.assert_frame_equal(comp.leaderboard()[board.columns], board)
    assert comp.recommended.name == answers["recommended"]
    for name, answer in answers["candidates"].items():
        assert comp.submit(tmp_path / f"{name}.csv", name).read_bytes().decode() == answer["submission"], name

    first, second = members = comp.select(kind="model", top=2)
    assert answers["recommended"] in comp.report(tmp_path / "report.html").read_text(encoding="utf-8")
    mean = comp.blend(blends.Mean(), members, name="again")
    into, back = (np.log1p, np.expm1) if case == "rmsle" else (np.asarray, np.asarray)
    assert_allclose(mean.test, back((into(first.test) + into(second.test)) / 2), rtol=1e-5, atol=1e-6)
    assert np.isfinite(comp.blend(blends.Linear(), members, name="fitted_again").score)


@pytest.mark.parametrize("case", CASES)
def test_its_models_predict_the_same_values(case, extract):
    root = extract(case)
    comp = reopen(root)
    for name, answer in loadable(case).items():
        if name != "pruned":
            assert_predicts(comp[name], root / case / "new.csv", answer["new"])


def test_its_pruned_candidate_is_trained_again(extract):
    root = extract("binary")
    comp = reopen(root)
    pruned = comp["pruned"]
    assert comp.store.is_pruned(pruned.record.key)

    assert_predicts(pruned, root / "binary/new.csv", loadable("binary")["pruned"]["new"])
    assert not comp.store.is_pruned(pruned.record.key)


def test_it_stays_format_1_until_a_candidate_is_added(extract):
    comp = reopen(root := extract("binary"))
    marker, members = root / "workspace/workspace.json", comp.select(kind="model", top=2)
    assert json.loads(marker.read_text())["format"] == 1

    comp.blend(blends.Mean(), members, name="again")
    assert json.loads(marker.read_text()) == {"format": 2, "used": [CASES["binary"]["key"]]}


def modules_named(packed):
    """The package's modules that a stored node or its fold models name."""
    pickles = [_pickle_in(each) for each in (packed, *getattr(unpack(packed), "folds", ()))]
    texts = (text for each in pickles for _, text, _ in pickletools.genops(each) if isinstance(text, str))
    return {text for text in texts if text.startswith("stacker.")}


def test_every_kind_of_model_in_it_can_be_trained_again_and_then_names_no_module(extract):
    """The values are not compared, since a later release may train better."""
    root = extract("binary")
    comp = reopen(root)
    comp.store.prune([])
    for name, answer in loadable("binary").items():
        if comp[name].record.kind == "model" and name != "own_columns":  # That one needs its recipe's with_features.
            found = comp[name].predict(root / "binary/new.csv")
            assert found.shape == np.shape(answer["new"]) and np.isfinite(found).all(), name
            assert modules_named(comp.store.predictor(comp[name].record.key)) == {"stacker.stored"}, name
    for blend in blends.BY_NAME.keys() - {"any", "calibrate"}:
        key = comp.blend(blends.BY_NAME[blend](), comp.select(kind="model", top=2)).record.key
        assert modules_named(comp.store.predictor(key)) == {"stacker.stored"}, blend


def test_the_same_files_find_their_candidates_in_it(extract):
    root = extract(*CASES)
    for case, answers in CASES.items():
        folds = Folds(**answers["folds"]) if answers["folds"].keys() <= {"n", "repeats"} else None  # None: last used.
        comp = Competition.from_dir(
            root / case, folds=folds, workspace=root / "workspace", jobs=thread_workers(1), **answers["keywords"]
        )
        assert list(comp.leaderboard().name) == answers["board"]["name"], case
        assert comp.recommended.name == answers["recommended"], case


def test_it_covers_every_model_step_and_blend_of_the_release(extract):
    if loadable("binary").keys() != {name for name, answer in CASES["binary"]["candidates"].items() if "new" in answer}:
        pytest.skip("Some stored models need an extra or another Python version, so they were not tested.")
    comp = reopen(extract("binary"))
    records = [comp[name].record for name in loadable("binary") if name != "pruned"]
    specs = [unpack(comp.store.spec(record.key)) for record in records if record.kind == "model"]

    assert all(comp.store.predictor(record.key) for record in records)
    assert {type(layer).__name__ for spec in specs for layer in spec.layers} >= set(RELEASED_MODELS.split())
    assert {type(step).__name__ for spec in specs for step in spec.features} >= set(RELEASED_STEPS.split())
    assert {record.family for record in records if record.kind == "blend"} >= set(RELEASED_BLENDS.split())
