"""Every fold's networks as one batched model, and its optimiser step."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from stacker.core import Context, FoldData, Target
from stacker.features.importance import probe
from stacker.models.learner import with_fewer_valid_rows
from stacker.models.network.layers import Masks, NetworkEncoder, forward, initial, input_owners, outputs
from stacker.models.network.optimisers import adamw_step, muon_step

# Learning rates relative to the layers'.
_PACE = {"scale": 5.0, "waves": 3.0, "mix": 2.0, "levels": 2.0}
_MASK_OFFSETS = 2048


@dataclass(frozen=True)
class NetworkFold:
    """One fold's rows as tensors. `row_seconds` is the time to encode a row."""

    encoder: NetworkEncoder
    train: list[torch.Tensor]
    target: Target
    valid: list[torch.Tensor]
    valid_target: Target | None
    row_seconds: float

    @classmethod
    def of(cls, fold: FoldData, params: dict[str, Any], seed: int) -> "NetworkFold":
        emphasis = probe(fold.train, fold.target, seed, 4000).emphasis(params["emphasis"])
        encoder = NetworkEncoder.fit(fold.train, fold.target, params["log"], emphasis)
        fold, began = with_fewer_valid_rows(fold, 15_000), time.time()
        train, seconds = encoder(fold.train), time.time() - began
        valid = [] if fold.valid is None else encoder(fold.valid)
        return cls(encoder, train, fold.target, valid, fold.valid_target, seconds / len(fold.train))


def _stack(folds: list[list[torch.Tensor]], device: str) -> list[torch.Tensor]:
    """Each kind of block for all folds, padded with zeros. The folds' lists are emptied on the way, to save memory."""
    stacked = []
    while folds and folds[0]:
        blocks = [fold.pop(0) for fold in folds]
        whole = blocks[0].new_zeros(len(blocks), *np.max([block.shape for block in blocks], axis=0), device=device)
        for place, block in zip(whole, blocks, strict=True):
            place[: block.shape[0], : block.shape[1]] = block
        stacked.append(whole)
    return stacked


def _dtype(device: str) -> torch.dtype:
    """The hidden layers' type. Bfloat16 is far faster where the hardware has it, and far slower elsewhere."""
    if device == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float32
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


class NetworkTrainer:
    """The batched networks and their optimiser.

    `feed` puts all that differs between steps into fixed tensors, so that `step` can be replayed as a graph.
    """

    def __init__(self, folds: list[NetworkFold], params: dict[str, Any], context: Context) -> None:
        self.folds, self.params, self.context = folds, params, context
        self.networks = [fold for fold in folds for _ in range(params["members"])]
        device, self.task = context.device, folds[0].target.task
        self.dtype = _dtype(device)
        self.inputs = _stack([fold.train for fold in folds], device)
        self.valid = _stack([fold.valid for fold in folds if fold.valid], device)
        self.widths = [block.shape[2] for block in self.inputs]
        self.y, self.weight = _stack([self._targets(fold) for fold in folds], device)
        centres = np.array([fold.encoder.centre / fold.encoder.spread for fold in self.networks], dtype=np.float32)
        self.centre = torch.from_numpy(centres)[:, None].to(device)
        n_levels = 1 + max((places.max() for fold in folds for places in fold.encoder.levels.values()), default=0)
        starts = [
            initial(fold.encoder, self.widths, int(n_levels), params, context.seed * 10_000 + k)
            for k, fold in enumerate(self.networks)
        ]
        self.weights = {name: torch.stack([s[name] for s in starts]).to(device).requires_grad_() for name in starts[0]}
        self.average = {name: values.detach().clone() for name, values in self.weights.items()}
        self.moments = {name: torch.zeros(2, w.numel(), device=device).unbind() for name, w in self.average.items()}
        self.rng, self.count = np.random.default_rng(context.seed), torch.zeros((), device=device)
        self.batch = min(params["batch"], max(16, self.y.shape[1] // 8))
        self.rows = torch.zeros(len(self.networks), self.batch, dtype=torch.int64, device=device)
        self.strips = self._dropout_strips()
        self.masks = {layer: strip[: self.batch].clone() for layer, strip in self.strips.items()}
        self.orthogonalised = {f"weight{k}" for k in range(params["depth"]) if params["optimizer"] == "muon"}
        # Each weight's learning rate, then the newest weights' share in their running average.
        self.paces = np.array([_PACE.get(name, 1.0) for name in self.weights])
        self.rates = torch.zeros(len(self.weights) + 1, device=device)

    def _targets(self, fold: NetworkFold) -> list[torch.Tensor]:
        blocks = fold.target.values / fold.encoder.spread, fold.target.relative_weight[:, None]
        return [torch.tensor(block, dtype=torch.float32) for block in blocks]

    def batches(self) -> Iterator[torch.Tensor]:
        """Positions in the folds' stacked rows, `(n_folds, batch)`, for ever."""
        longest = self.y.shape[1]
        size = math.ceil(longest / self.batch) * self.batch
        while True:
            orders = [np.resize(self.rng.permutation(len(fold.target)), size) for fold in self.networks]
            rows = np.array(orders) + longest * (np.arange(len(orders))[:, None] // self.params["members"])
            yield from torch.from_numpy(rows).to(self.context.device).split(self.batch, dim=1)

    def _dropout_strips(self) -> Masks:
        """Rows of random masks by layer. A step takes a window of them, since drawing costs more than the layers."""
        params, strips = self.params, {}
        owners = [input_owners(self.widths, params["frequencies"] > 0), *[np.arange(params["width"])] * params["depth"]]
        for layer, own in enumerate(owners):
            if (keep := 1 - params["dropout" if layer else "input_dropout"]) < 1 and len(own):
                is_kept = self.rng.random((self.batch + _MASK_OFFSETS, own.max() + 1), np.float32)[:, own] < keep
                strips[layer] = torch.from_numpy(is_kept / keep).to(self.context.device, self.dtype).contiguous()
        return strips

    def _loss(self, output: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        if self.task.kind == "multiclass":
            return -functional.log_softmax(output + self.centre, dim=2).gather(2, y.long())
        if not self.task.is_regression:
            return functional.binary_cross_entropy_with_logits(output + self.centre, y, reduction="none")
        if self.folds[0].encoder.exponential:
            return self.centre * output.clamp(max=10).exp() - y * output
        errors = output + self.centre - y
        return errors.abs() if self.context.absolute else errors.square() / 2

    def feed(self, rows: torch.Tensor, rate: float, memory: float) -> None:
        """Set the next step's rows, masks and learning rate, and over how many steps the weights are averaged."""
        self.rows.copy_(rows)
        for layer, mask in self.masks.items():
            mask.copy_(self.strips[layer].narrow(0, int(self.rng.integers(_MASK_OFFSETS)), self.batch))
        self.rates.copy_(torch.tensor([*(rate * self.paces), 1 / memory], dtype=torch.float32))

    def step(self) -> None:
        *inputs, y, weight = (
            block.flatten(0, 1).index_select(0, self.rows.flatten()).view(*self.rows.shape, block.shape[2])
            for block in (*self.inputs, self.y, self.weight)
        )
        loss = (self._loss(forward(self.weights, inputs, self.dtype, self.masks), y) * weight).sum() / self.batch
        gradients = torch.autograd.grad(loss, list(self.weights.values()), allow_unused=True)
        self.count += 1
        *rates, share = self.rates.unbind()
        with torch.no_grad():
            for (name, values), gradient, rate in zip(self.weights.items(), gradients, rates, strict=True):
                if gradient is None:
                    continue
                decay = self.params["weight_decay"] if name.startswith(("weight", "levels", "scale")) else 0.0
                if name in self.orthogonalised:
                    muon_step(values, gradient, self.moments[name][0], rate, decay, self.dtype)
                else:
                    adamw_step(values, gradient, self.moments[name], self.count, rate, decay)
                self.average[name].lerp_(values, share)

    def predict_seconds(self) -> float:
        """About what the trained networks will need for the rows they are asked for. They predict on the CPU."""
        some, times = [block[:, :256].cpu() for block in self.inputs], []
        weights = {name: values.cpu() for name, values in self.average.items()}
        for _ in range(2):
            began = time.time()
            outputs(weights, some, torch.float32)
            times.append((time.time() - began) / some[0].shape[1])
        encoding = sum(fold.row_seconds for fold in self.folds) / min(self.context.threads, len(self.folds))
        return self.context.n_predicted * (min(times) + 1.5 * encoding)

    def valid_loss(self) -> float:
        losses = []
        for fold, output in zip(self.folds, outputs(self.average, self.valid, self.dtype), strict=True):
            assert fold.valid_target is not None
            predictions = fold.encoder.predictions(output[: len(fold.valid_target)])
            losses.append(fold.valid_target.loss(predictions, self.context.absolute))
        return float(np.mean(losses))
