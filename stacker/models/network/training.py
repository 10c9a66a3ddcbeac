"""Training every fold's network at once."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from stacker.core import Context, Fit, Part, Target
from stacker.features.strength import probe
from stacker.models.base import with_fewer_held
from stacker.models.network.layers import Encoder, Trained, Weights, forward, initial, outputs, padded

# Learning rates relative to the layers'.
_PACE = {"scale": 5.0, "waves": 3.0, "mix": 2.0, "levels": 2.0}


@dataclass(frozen=True)
class _Fold:
    encoder: Encoder
    fit: list[torch.Tensor]
    target: Target
    held: list[torch.Tensor]
    held_target: Target | None
    row_seconds: float

    @classmethod
    def of(cls, part: Part, params: dict[str, Any], seed: int) -> "_Fold":
        emphasis = probe(part.table, part.target, seed, 4000).emphasis(params["emphasis"])
        encoder = Encoder.fit(part.table, part.target, params["log"], emphasis)
        part, began = with_fewer_held(part, 15_000), time.time()
        fit, seconds = encoder(part.table), time.time() - began
        held = [] if part.held is None else encoder(part.held)
        return cls(encoder, fit, part.target, held, part.held_target, seconds / len(part.table))


def _stack(folds: list[list[torch.Tensor]], device: str) -> list[torch.Tensor]:
    return [pad_sequence(list(blocks), batch_first=True).to(device) for blocks in zip(*folds, strict=True)]


class _Trainer:
    def __init__(self, folds: list[_Fold], params: dict[str, Any], context: Context) -> None:
        self.folds, self.params, self.context = folds, params, context
        self.networks = [fold for fold in folds for _ in range(params["members"])]
        device, self.task = context.device, folds[0].target.task
        # Bfloat16 is several times faster where the processor has it, and far slower where it does not.
        self.dtype = torch.bfloat16 if device != "cpu" or torch.cpu._is_avx512_bf16_supported() else torch.float32
        self.widths = [max(fold.fit[k].shape[1] for fold in folds) for k in range(3)]
        self.inputs = _stack([padded(fold.fit, self.widths) for fold in folds], device)
        self.held = _stack([padded(fold.held, self.widths) for fold in folds if fold.held], device)
        for fold in folds:
            fold.fit.clear()
        self.y, self.weight = _stack([self._answers(fold) for fold in folds], device)
        centres = np.array([fold.encoder.centre / fold.encoder.spread for fold in self.networks], dtype=np.float32)
        self.centre = torch.from_numpy(centres)[:, None].to(device)
        n_levels = 1 + max((places.max() for fold in folds for places in fold.encoder.levels.values()), default=0)
        starts = [
            initial(fold.encoder, self.widths, int(n_levels), params, context.seed * 10_000 + k)
            for k, fold in enumerate(self.networks)
        ]
        self.weights = {name: torch.stack([s[name] for s in starts]).to(device).requires_grad_() for name in starts[0]}
        self.average = {name: values.detach().clone() for name, values in self.weights.items()}
        self.moments = {name: (torch.zeros_like(w), torch.zeros_like(w)) for name, w in self.average.items()}
        self.rng, self.count = np.random.default_rng(context.seed), torch.zeros((), device=device)
        self.batch = min(params["batch"], max(16, self.y.shape[1] // 8))

    def _answers(self, fold: _Fold) -> list[torch.Tensor]:
        target = fold.target
        weight = target.relative_weight
        y = target.values / fold.encoder.spread
        return [torch.tensor(y, dtype=torch.float32), torch.tensor(weight[:, None], dtype=torch.float32)]

    def batches(self) -> Iterator[torch.Tensor]:
        """Positions in the folds' stacked rows, `(n_folds, batch)`, for ever."""
        longest = self.y.shape[1]
        size = math.ceil(longest / self.batch) * self.batch
        while True:
            orders = [np.resize(self.rng.permutation(len(fold.target)), size) for fold in self.networks]
            rows = np.array(orders) + longest * (np.arange(len(orders))[:, None] // self.params["members"])
            yield from torch.from_numpy(rows).to(self.context.device).split(self.batch, dim=1)

    def masks(self) -> Iterator[torch.Tensor]:
        """Dropout masks as windows on one random strip, since drawing them anew costs more than the layers."""
        shape, keep = (self.batch, self.params["width"]), 1 - self.params["dropout"]
        size = math.prod(shape)
        strip = torch.from_numpy((self.rng.random(4 * size) < keep) / keep).to(self.context.device, self.dtype)
        while True:
            start = int(self.rng.integers(3 * size))
            yield strip[start : start + size].view(shape)

    def _loss(self, output: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        if self.task.kind == "multiclass":
            return -functional.log_softmax(output + self.centre, dim=2).gather(2, y.long())
        if not self.task.is_regression:
            return functional.binary_cross_entropy_with_logits(output + self.centre, y, reduction="none")
        if self.folds[0].encoder.exponential:
            return self.centre * output.clamp(max=10).exp() - y * output
        errors = output + self.centre - y
        return errors.abs() if self.context.absolute else errors.square() / 2

    def step(self, rows: torch.Tensor, masks: Any, rate: float, memory: float) -> None:
        places = rows.flatten()
        *inputs, y, weight = (
            block.flatten(0, 1).index_select(0, places).view(*rows.shape, block.shape[2])
            for block in (*self.inputs, self.y, self.weight)
        )
        loss = (self._loss(forward(self.weights, inputs, self.dtype, masks), y) * weight).sum() / self.batch
        gradients = torch.autograd.grad(loss, list(self.weights.values()), allow_unused=True)
        self.count += 1
        with torch.no_grad():
            for (name, values), gradient in zip(self.weights.items(), gradients, strict=True):
                if gradient is None:
                    continue
                # Called directly, because building a torch.optim optimiser imports the compiler, which takes seconds.
                torch._fused_adamw_(
                    [values],
                    [gradient.contiguous()],
                    [self.moments[name][0]],
                    [self.moments[name][1]],
                    [],
                    [self.count],
                    lr=rate * _PACE.get(name, 1.0),
                    beta1=0.9,
                    beta2=0.97,
                    weight_decay=self.params["weight_decay"] if name.startswith(("weight", "levels", "scale")) else 0.0,
                    eps=1e-8,
                    amsgrad=False,
                    maximize=False,
                )
                self.average[name].lerp_(values, 1 / memory)

    def predict_seconds(self) -> float:
        """About what the trained networks will need for the rows they are asked for."""
        some, times = [block[:, :256] for block in self.inputs], []
        for _ in range(2):
            began = time.time()
            outputs(self.average, some, torch.float32)
            times.append((time.time() - began) / some[0].shape[1])
        return self.context.n_predicted * (min(times) + 1.5 * sum(fold.row_seconds for fold in self.folds))

    def held_loss(self) -> float:
        losses = []
        for fold, output in zip(self.folds, outputs(self.average, self.held, self.dtype), strict=True):
            assert fold.held_target is not None
            predictions = fold.encoder.predictions(output[: len(fold.held_target)])
            losses.append(fold.held_target.loss(predictions, self.context.absolute))
        return float(np.mean(losses))


def train(parts: Sequence[Part], params: dict[str, Any], context: Context, n_rounds: int) -> Fit:
    """Warm up, hold, then lower the learning rate to zero. If time is short, the schedule follows the clock."""
    torch.set_num_threads(context.threads)
    context = context if context.device == "cpu" or torch.cuda.is_available() else replace(context, device="cpu")
    torch.set_flush_denormal(True)
    try:
        return _train(_Trainer([_Fold.of(part, params, context.seed) for part in parts], params, context), n_rounds)
    finally:
        torch.set_flush_denormal(False)


def _train(trainer: _Trainer, n_rounds: int) -> Fit:
    params, context = trainer.params, trainer.context
    n_steps = max(2 * n_rounds, round(params["epochs"] * trainer.y.shape[1] / trainer.batch))
    reserve = trainer.predict_seconds() if context.deadline else 0
    seconds = context.seconds_left - 0.05 - reserve
    masks = trainer.masks() if params["dropout"] else None
    began, cut_short, done = time.time(), False, 0
    curve: list[tuple[int, float]] = []
    best: tuple[float, int, Weights] = (np.inf, 0, trainer.average)
    for step, rows in enumerate(trainer.batches(), 1):
        late = (time.time() - began) / max(seconds, 1e-3)
        progress = min(1.0, max(step / n_steps, late))
        rate = params["learning_rate"] * min(progress / 0.05, 1, (1.01 - progress) / 0.6)
        trainer.step(rows, masks, rate, memory=max(1, step / 10))
        if int(progress * n_rounds) == done:
            continue
        done, cut_short = int(progress * n_rounds), late > step / n_steps
        loss = trainer.held_loss() if trainer.held else 0.0
        curve.append((done, loss))
        if context.rounds or loss < best[0]:
            best = loss, done, {name: values.clone() for name, values in trainer.average.items()}
        if done >= (context.rounds or n_rounds) or (done - best[1] >= 3 and loss > 1.005 * best[0]):
            break
    predictors = [
        Trained(
            fold.encoder,
            trainer.widths,
            {name: values.split(params["members"])[k].cpu().numpy() for name, values in best[2].items()},
        )
        for k, fold in enumerate(trainer.folds)
    ]
    return Fit([*predictors], best[1], curve if trainer.held else [], cut_short)
