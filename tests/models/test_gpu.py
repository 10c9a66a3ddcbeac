"""The GPU paths. Where there is no card, their arithmetic runs on the CPU and CUDA's graph has a stand-in."""

from contextlib import contextmanager, nullcontext
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from stacker import features, models
from stacker.models.kernel import solving
from stacker.models.kernel.metric_learning import LearnedMetric
from stacker.parallel.devices import gpu_works
from tests import zoo
from tests.samples import KINDS, cross_fit, data

torch = pytest.importorskip("torch")


class Graph(torch.utils._python_dispatch.TorchDispatchMode):
    """Like CUDA's: it repeats the operations that it saw, on the very same tensors and Python numbers."""

    replays = 0

    def __init__(self):
        super().__init__()
        self.operations, self.is_fresh = [], True

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        assert operation is not torch.ops.aten._local_scalar_dense.default, "a graph cannot read a value back"
        result = operation(*arguments, **keywords or {})
        if not operation.is_view:
            self.operations.append((partial(operation, *arguments, **keywords or {}), result))
        return result

    @torch.no_grad()
    def replay(self):
        """Recording has done the work once already, which CUDA's does not."""
        for call, result in () if self.is_fresh else self.operations:
            if isinstance(again := call(), torch.Tensor):
                result.copy_(again)
        self.is_fresh = False
        Graph.replays += 1


@contextmanager
def recording(graph, **options):
    with graph:
        yield


@pytest.mark.parametrize("kind", KINDS)
def test_a_replayed_step_trains_the_same_network(kind, monkeypatch):
    from stacker.models.network import graph, schedule

    task, network = data(kind), zoo.ZOO["network"].with_params(depth=2)
    # The pairs make a category that is large enough to be embedded.
    steps = [features.Categories(["tenure", "city"], order=2)]
    expected = cross_fit(task, network, steps)

    stream = partial(SimpleNamespace, wait_stream=lambda other: None)
    cuda = SimpleNamespace(Stream=stream, current_stream=stream, stream=nullcontext, CUDAGraph=Graph, graph=recording)
    monkeypatch.setattr(graph, "torch", SimpleNamespace(cuda=cuda))
    monkeypatch.setattr(schedule, "repeatable", lambda work, device: graph.repeatable(work, "cuda"))
    monkeypatch.setattr(Graph, "replays", 0)

    assert_array_equal(cross_fit(task, network, steps).oof, expected.oof)
    assert Graph.replays > 30


@pytest.mark.parametrize("last", [0, 7, 60])
def test_torch_solves_a_kernel_cell_as_lapack_does(last):
    rng = np.random.default_rng(last)
    points, y = rng.normal(size=(60, 4)).astype(np.float32), rng.normal(size=(60, 2)).astype(np.float32)
    geometry, diagonal = LearnedMetric(np.ones(4), 0.5, 0.1), rng.uniform(1.05, 1.5, 60)

    for solve in (solving.with_lapack, partial(solving.with_torch, device="cpu")):
        assert solve(geometry, points, -diagonal, y, last) is None
    ours = solving.with_torch(geometry, points, diagonal, y, last, device="cpu")
    for found, expected in zip(ours, solving.with_lapack(geometry, points, diagonal, y, last), strict=True):
        assert_allclose(found, expected, atol=1e-3)


def test_catboost_is_given_only_what_it_can_do_on_a_gpu(monkeypatch):
    catboost, asked = pytest.importorskip("catboost"), []
    real = catboost.CatBoost

    def on_the_cpu(params):
        asked.append(params)
        return real({name: value for name, value in params.items() if name not in ("task_type", "gpu_ram_part")})

    monkeypatch.setattr(catboost, "CatBoost", on_the_cpu)
    for metric in ("rmse", "mae"):
        cross_fit(data("regression", metric=metric), models.CatBoost(n_estimators=3, rsm=0.5), device="cuda")

    assert {(p["loss_function"], p.get("task_type"), p.get("rsm")) for p in asked} == {
        ("RMSE", "GPU", None),
        ("MAE", None, 0.5),
    }
    for params in ({"subsample": 0.7}, {"monotone_constraints": {"a": 1}}, {"task_type": "CPU"}):
        asked.clear()
        cross_fit(data(), models.CatBoost(n_estimators=3, **params), device="cuda")
        expected = ("GPU", "Bernoulli") if "subsample" in params else (None, None)
        assert (asked[0].get("task_type"), asked[0].get("bootstrap_type")) == expected


@pytest.mark.skipif(not gpu_works(), reason="needs a GPU")
@pytest.mark.parametrize("name", sorted({"xgboost", "catboost", "kernel", "network"} & set(zoo.installed())))
@pytest.mark.parametrize("kind", KINDS)
def test_a_real_gpu_scores_like_the_cpu(name, kind):
    task = data(kind, n=1000)
    cpu, gpu = (cross_fit(task, zoo.ZOO[name], device=device).record.score for device in ("cpu", "cuda"))

    assert gpu < 1.25 * cpu
