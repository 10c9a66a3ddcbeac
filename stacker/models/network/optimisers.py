"""Optimiser steps on batched weights, in place.

They are written out because building a `torch.optim` optimiser imports the compiler, which takes seconds.
"""

from collections.abc import Sequence

import torch

# The odd polynomial that pushes a matrix's singular values towards one (Jordan et al., "Muon", 2024).
_LINEAR, _CUBIC, _QUINTIC = 3.4445, -4.775, 2.0315


def adamw_step(
    values: torch.Tensor,
    gradient: torch.Tensor,
    moments: Sequence[torch.Tensor],
    count: torch.Tensor,
    rate: torch.Tensor,
    decay: float,
) -> None:
    """AdamW's step number `count`."""
    torch._fused_adamw_(
        [values.view(-1)],
        [gradient.contiguous().view(-1)],
        [moments[0]],
        [moments[1]],
        [],
        [count],
        lr=rate,
        beta1=0.9,
        beta2=0.97,
        weight_decay=decay,
        eps=1e-8,
        amsgrad=False,
        maximize=False,
    )


def muon_step(
    values: torch.Tensor,
    gradient: torch.Tensor,
    momentum: torch.Tensor,
    rate: torch.Tensor,
    decay: float,
    dtype: torch.dtype,
) -> None:
    """Muon's step for a batch of matrices, scaled to the usual size of AdamW's."""
    momentum = momentum.view_as(values).lerp_(gradient, 0.1)
    update = orthogonalised(gradient.lerp(momentum, 0.9), dtype)
    values.mul_(1 - rate * decay).addcmul_(update, rate, value=-0.2 * max(values.shape[1:]) ** 0.5)


def orthogonalised(matrices: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Each matrix with its singular values brought near one, by Newton-Schulz iterations in `dtype`."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT, dtype).mT
    x = (matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-12)).to(dtype)
    for _ in range(4):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=_CUBIC, alpha=_QUINTIC), x, beta=_LINEAR)
    return x
