from dataclasses import replace

import pytest
from numpy.testing import assert_allclose

from stacker import Competition, Folds, StackerError, blends, models
from stacker.engine import nodes
from stacker.engine.nodes import pack, unpack
from stacker.engine.stack import Stack
from tests.samples import frames

TRAIN, TEST, _ = frames("regression")


@pytest.fixture
def comp(tmp_path):
    comp = Competition(TRAIN, TEST, folds=Folds(2), workspace=tmp_path)
    comp.train(models.Linear(alpha=1.0), name="good")
    comp.train(models.KNN(n_neighbors=150), name="poor")
    return comp


def test_members_without_weight_are_not_loaded(comp):
    best = comp.blend(blends.Best())
    comp.store.prune([comp["good"].record.key])

    stack = Stack.load(comp.store, best.record.key, comp.metric)

    assert list(stack.nodes) == [comp["good"].record.key, best.record.key]
    assert_allclose(stack.predict(TEST)[:, 0], best.test, rtol=1e-6)


def test_a_missing_member_is_named(comp):
    mean = comp.blend(blends.Mean())
    comp.store.prune([comp["good"].record.key])

    with pytest.raises(StackerError, match="'poor' were pruned"):
        Stack.load(comp.store, mean.record.key, comp.metric)


def test_members_on_different_columns_predict_from_one_frame(comp, tmp_path):
    narrow = Competition(TRAIN.drop(columns="a"), TEST.drop(columns="a"), workspace=tmp_path)
    narrow.train(models.Linear(alpha=1.0), name="narrow")

    mean = comp.blend(blends.Mean(), ["good", "narrow"])

    assert_allclose(mean.stack().predict(TEST.iloc[::-1, ::-1])[::-1, 0], mean.test, rtol=1e-6)


def test_models_are_unpacked_once_for_small_batches_and_pickled_packed(comp, monkeypatch):
    stack = comp["poor"].stack()
    size, first = len(pack(stack)), stack.predict(TEST)
    monkeypatch.setattr(nodes, "unpack", None)

    assert_allclose(stack.predict(TEST[:3]), first[:3], rtol=1e-6)
    assert len(pack(stack)) < 1.1 * size


def test_a_node_in_pieces_loads_like_a_compressed_one(comp):
    (node,) = comp["poor"].stack().nodes.values()
    large = replace(node, folds=[bytes(100_000), *node.folds])

    assert any(result is large.folds[0] for result in large.packed())
    assert unpack(b"".join(large.packed())) == unpack(pack(large)) == large


def test_no_rows_give_no_predictions(comp):
    assert comp.blend(blends.Linear()).stack().predict(TEST[:0]).shape == (0, 1)


def test_a_model_that_cannot_be_loaded_says_what_to_do():
    class FromElsewhere:
        def __reduce__(self):
            return __import__, ("a_library_that_is_gone",)

    with pytest.raises(StackerError, match=r"a_library_that_is_gone.*Train it again"):
        unpack(pack(FromElsewhere()))
