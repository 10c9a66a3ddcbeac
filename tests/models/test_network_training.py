"""The network's optimisers and dropout."""

import numpy as np
import pytest

from stacker import StackerError, models
from tests.samples import cross_fit, frames, problem_of

torch = pytest.importorskip("torch")


@pytest.mark.parametrize("shape", [(3, 8, 40), (3, 40, 8)])
def test_muon_keeps_a_matrixs_singular_vectors_and_evens_its_values(shape):
    from stacker.models.network.optimisers import orthogonalised

    matrices = (
        torch.randn(shape, generator=torch.Generator().manual_seed(0)) * torch.tensor([1e-3, 1, 1e3])[:, None, None]
    )
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)

    middle = left.mT @ orthogonalised(matrices, torch.float32) @ right.mT

    assert middle.numpy() == pytest.approx(np.tile(np.eye(8), (3, 1, 1)) * middle.numpy(), abs=1e-3)
    assert middle.diagonal(dim1=1, dim2=2).numpy() == pytest.approx(0.92, abs=0.3)


def test_muon_and_input_dropout_change_the_fit_and_still_learn():
    task, network = problem_of(*frames()[:2]), models.Network(epochs=8, members=1, width=32)

    fits = [cross_fit(task, network.with_params(**p)) for p in ({}, {"optimizer": "muon"}, {"input_dropout": 0.2})]

    assert max(fit.record.score for fit in fits) < 0.35
    assert len({fit.oof.tobytes() for fit in fits}) == 3


def test_an_unknown_optimizer_is_refused():
    with pytest.raises(StackerError, match="muon"):
        cross_fit(problem_of(*frames()[:2]), models.Network(optimizer="moun"))
