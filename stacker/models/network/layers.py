"""The network itself. Every tensor's first axis runs over the folds, and within a fold over its members."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from stacker.core import Table, Target, Task
from stacker.features.scaling import Scaler, deviation

Weights = dict[str, torch.Tensor]
# Dropout masks by layer: 0 is for the inputs.
Masks = dict[int, torch.Tensor]
_ONE_HOT = 24
_EMBEDDING = 8
_PER_NUMBER = 4


@dataclass(frozen=True)
class NetworkEncoder:
    """One fold's inputs and target scale.

    Numbers get periodic embeddings. Ranks and indicators go in as they are. Large categories get learnt
    embeddings, where level 0 stands for rare and unseen ones.
    """

    scaler: Scaler
    levels: dict[int, np.ndarray]
    task: Task
    centre: np.ndarray
    spread: np.ndarray
    exponential: bool
    bounds: tuple[np.ndarray, np.ndarray]
    emphasis: np.ndarray

    @classmethod
    def fit(cls, table: Table, target: Target, log: bool, emphasis: np.ndarray) -> "NetworkEncoder":
        levels, used = {}, 0
        for i, column in enumerate(table.columns):
            if column.levels > _ONE_HOT:
                codes = np.nan_to_num(table.values[:, i], nan=column.levels).astype(np.intp)
                common = np.bincount(codes, minlength=column.levels + 1) >= 4
                levels[i], used = np.where(common, used + common.cumsum(), 0), used + common.sum()
        task, (low, high) = target.task, (target.values.min(axis=0), target.values.max(axis=0))
        centre = target.mean if task.is_regression else task.link(target.mean.clip(1e-4, 1 - 1e-4))
        spread = deviation(target.values) if task.is_regression else np.ones(1)
        exponential = bool(log and task.is_regression and low.min() >= 0 and centre.min() > 0)
        bounds = low - (high - low) / 4, high + (high - low) / 4
        return cls(Scaler.fit(table, max_levels=_ONE_HOT), levels, task, centre, spread, exponential, bounds, emphasis)

    def __call__(self, table: Table) -> list[torch.Tensor]:
        """Numbers, plain inputs and level codes, each `(n_rows, width)`."""
        ranks, indicators = 3 * self.scaler.ranks(table) - 1.5, self.scaler.one_hot(table).astype(np.int8).toarray()
        plain = np.hstack([ranks, indicators], dtype=np.float16)
        codes = np.zeros((len(table), len(self.levels)), dtype=np.int64)
        for k, (i, places) in enumerate(self.levels.items()):
            codes[:, k] = places[np.nan_to_num(table.values[:, i], nan=-1).astype(np.intp)]
        return [torch.from_numpy(block) for block in (self.scaler.scores(table), plain, codes)]

    def scales(self, widths: list[int], embedded: bool) -> np.ndarray:
        """The starting scale of each input of the first layer."""
        owners = self.scaler.numeric, self.scaler.numeric + self.scaler.owners, list(self.levels)
        numbers, plain, coded = (np.pad(self.emphasis[i], (0, n - len(i))) for i, n in zip(owners, widths, strict=True))
        return np.concatenate([numbers, plain, numbers.repeat(_PER_NUMBER * embedded), coded.repeat(_EMBEDDING)])

    def predictions(self, outputs: np.ndarray) -> np.ndarray:
        outputs = outputs.astype(np.float64)
        if not self.task.is_regression:
            return self.task.inverse_link(outputs + self.centre)
        values = self.centre * np.exp(outputs.clip(max=20)) if self.exponential else outputs * self.spread + self.centre
        return values.clip(*self.bounds)


def initial(encoder: NetworkEncoder, widths: list[int], n_levels: int, params: dict[str, Any], seed: int) -> Weights:
    """One fold's weights, for inputs of these widths."""
    generator, numbers, n_outputs = torch.Generator().manual_seed(seed), widths[0], encoder.task.n_outputs

    def normal(scale: float, *shape: int) -> torch.Tensor:
        return scale * torch.randn(*shape, generator=generator)

    n_waves, width = params["frequencies"], params["width"]
    weights = {"levels": normal(0.05, n_levels, _EMBEDDING)}
    if n_waves:
        # Each wave's frequency and phase.
        weights["waves"] = normal(math.pi, numbers, n_waves, 2) * torch.tensor([2 * params["sigma"], 1])
        weights["mix"] = normal(0.5 / math.sqrt(n_waves), numbers, _PER_NUMBER, n_waves)
    weights["scale"] = torch.tensor(encoder.scales(widths, n_waves > 0), dtype=torch.float32)[None]
    sizes = [weights["scale"].shape[1], *[width] * params["depth"], n_outputs]
    for k, (before, after) in enumerate(pairwise(sizes)):
        gain = 0.1 if k == params["depth"] else 1.4
        weights[f"weight{k}"] = normal(gain / math.sqrt(max(before, 1)), before, after)
        weights[f"bias{k}"] = normal(0.1 * gain, 1, after)
    return weights


def input_owners(widths: list[int], embedded: bool) -> np.ndarray:
    """For each input of the first layer, a number that it shares with the other views of its column."""
    numbers, plain, coded = map(np.arange, widths)
    return np.concatenate(
        [numbers, plain, numbers.repeat(_PER_NUMBER * embedded), widths[1] + coded.repeat(_EMBEDDING)]
    )


def forward(
    weights: Weights, inputs: list[torch.Tensor], dtype: torch.dtype, masks: Masks | None = None
) -> torch.Tensor:
    """`(n_folds, n_rows, n_outputs)`. Hidden layers work in `dtype`."""
    numbers, plain, codes = inputs
    n_folds, n_rows, _ = numbers.shape
    blocks = [numbers.to(dtype), plain.to(dtype)]
    if "waves" in weights and numbers.shape[2]:
        # As a matrix product, since its gradient is then far cheaper than that of a broadcast.
        waves = torch.sin(weights["waves"] @ torch.stack([numbers.mT, torch.ones_like(numbers.mT)], dim=2))
        blocks.append((weights["mix"] @ waves).flatten(1, 2).to(dtype).mT)
    if codes.shape[2]:
        places = codes + weights["levels"].shape[1] * torch.arange(n_folds, device=codes.device)[:, None, None]
        levels = weights["levels"].flatten(0, 1).index_select(0, places.flatten())
        blocks.append(levels.view(n_folds, n_rows, -1).to(dtype))
    hidden, depth = torch.cat(blocks, dim=2), sum(name.startswith("weight") for name in weights) - 1
    hidden = hidden * masks[0] if masks and 0 in masks else hidden
    for k in range(depth):
        matrix = weights[f"weight{k}"] if k else weights["weight0"] * weights["scale"].mT
        hidden = torch.relu_(torch.baddbmm(weights[f"bias{k}"].to(dtype), hidden, matrix.to(dtype)))
        hidden = hidden * masks[k + 1] if masks and k + 1 in masks else hidden
    return torch.baddbmm(weights[f"bias{depth}"], hidden.to(weights["bias0"].dtype), weights[f"weight{depth}"])


@torch.no_grad()
def outputs(weights: Weights, inputs: list[torch.Tensor], dtype: torch.dtype) -> np.ndarray:
    """Each fold's mean over its members, for any number of rows. `inputs` hold one set of rows for each fold."""
    members, means = len(weights["scale"]) // len(inputs[0]), []
    # What fits a processor's cache is too little to fill a GPU.
    size = 4096 if inputs[0].is_cuda else max(128, 2048 // len(weights["scale"]))
    for chunk in zip(*(block.split(size, dim=1) for block in inputs), strict=True):
        each = forward(weights, [block.repeat_interleave(members, dim=0) for block in chunk], dtype)
        means.append(each.unflatten(0, (-1, members)).mean(dim=1))
    return torch.cat(means, dim=1).cpu().numpy()


@dataclass(frozen=True)
class NetworkPredictor:
    """One fold's networks."""

    encoder: NetworkEncoder
    widths: list[int]
    weights: dict[str, np.ndarray]

    def predict(self, table: Table) -> np.ndarray:
        weights = {name: torch.tensor(values) for name, values in self.weights.items()}
        blocks = zip(self.encoder(table), self.widths, strict=True)
        inputs = [functional.pad(block, (0, width - block.shape[1]))[None] for block, width in blocks]
        return self.encoder.predictions(outputs(weights, inputs, torch.float32)[0])
