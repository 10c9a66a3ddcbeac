"""The network's schedule: its learning rate over time, and the checkpoint that all folds keep."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from stacker.core import Context, FitResult, FoldData
from stacker.models.gpu import torch_device
from stacker.models.network.graph import repeatable, start_up_calls
from stacker.models.network.layers import NetworkPredictor, Weights
from stacker.models.network.trainer import NetworkFold, NetworkTrainer


def train(folds: Sequence[FoldData], params: dict[str, Any], context: Context, n_rounds: int) -> FitResult:
    """Warm up, hold, then lower the learning rate to zero. If time is short, the schedule follows the clock."""
    torch.set_num_threads(context.threads)
    context = replace(context, device=torch_device(context.device))
    torch.set_flush_denormal(True)
    try:
        encoded = [NetworkFold.of(fold, params, context.seed) for fold in folds]
        return _train(NetworkTrainer(encoded, params, context), n_rounds)
    finally:
        torch.set_flush_denormal(False)
        # The folds predict side by side.
        torch.set_num_threads(max(1, context.threads // len(folds)))


def _train(trainer: NetworkTrainer, n_rounds: int) -> FitResult:
    params, context = trainer.params, trainer.context
    n_steps = max(2 * n_rounds, round(params["epochs"] * trainer.y.shape[1] / trainer.batch))
    reserve = trainer.predict_seconds() if context.deadline else 0
    seconds = context.seconds_left - 0.05 - reserve
    advance = repeatable(trainer.step, context.device)
    began, cut_short, done = time.time(), False, 0
    curve: list[tuple[int, float]] = []
    best: tuple[float, int, Weights] = (np.inf, 0, trainer.average)
    for step, rows in enumerate(trainer.batches(), 1):
        if step <= start_up_calls(context.device) + 1:  # The schedule's clock starts after the start-up.
            began = time.time()
        late = (time.time() - began) / max(seconds, 1e-3)
        progress = min(1.0, max(step / n_steps, late))
        rate = params["learning_rate"] * min(progress / 0.05, 1, (1.01 - progress) / 0.6)
        trainer.feed(rows, rate, memory=max(1, step / 10))
        advance()
        if int(progress * n_rounds) == done:
            continue
        done, cut_short = int(progress * n_rounds), late > step / n_steps
        loss = trainer.valid_loss() if trainer.valid else 0.0
        curve.append((done, loss))
        if context.rounds or loss < best[0]:
            best = loss, done, {name: values.clone() for name, values in trainer.average.items()}
        if done >= (context.rounds or n_rounds) or (done - best[1] >= 3 and loss > 1.005 * best[0]):
            break
    predictors = []
    for k, fold in enumerate(trainer.folds):
        weights = {name: values.split(params["members"])[k].cpu().numpy() for name, values in best[2].items()}
        predictors.append(NetworkPredictor(fold.encoder, trainer.widths, weights))
    return FitResult([*predictors], best[1], curve if trainer.valid else [], cut_short)
