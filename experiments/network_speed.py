"""The network's eight folds as one batched model, against one fold after another in plain PyTorch.

    python experiments/network_speed.py [--device cuda] [--steps 1500]

Both train a 3 x 256 perceptron on batches of 512 rows. Each is run once on a few steps first, to start the device.
"""

import argparse
import time

import numpy as np
import torch

from stacker import models
from stacker.core import Context, FoldData, Table, Target, Task
from stacker.folds import pairs_of

ROWS, COLUMNS, FOLDS, WIDTH, BATCH = 40_000, 20, 8, 256, 512
X = np.random.default_rng(0).normal(size=(ROWS, COLUMNS))
Y = X[:, [0]] * X[:, [1]] + np.sin(2 * X[:, [2]]) + np.random.default_rng(1).normal(0, 0.5, (ROWS, 1))
PAIRS = pairs_of(np.arange(ROWS) % FOLDS)


def batched(steps: int, device: str) -> list[np.ndarray]:
    table, target = Table.of_numbers(X), Target(Task("regression"), Y)
    size = {"width": WIDTH, "depth": 3, "batch": BATCH, "members": 1, "frequencies": 0, "dropout": 0.0}
    network = models.Network(**size, epochs=steps * BATCH / len(PAIRS[0][0]), early_stopping=False)
    folds = [FoldData(table.take(train), target.take(train)) for train, _ in PAIRS]
    fitted = network.fit(folds, Context(threads=torch.get_num_threads(), device=device)).predictors
    return [model.predict(table.take(valid)) for model, (_, valid) in zip(fitted, PAIRS, strict=True)]


def plain(steps: int, device: str) -> list[np.ndarray]:
    x, y = (torch.tensor(array, dtype=torch.float32, device=device) for array in (X, Y))
    predictions = []
    for train, valid in PAIRS:
        hidden = [layer for n in (COLUMNS, WIDTH, WIDTH) for layer in (torch.nn.Linear(n, WIDTH), torch.nn.ReLU())]
        network = torch.nn.Sequential(*hidden, torch.nn.Linear(WIDTH, 1)).to(device)
        optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.02)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.007, total_steps=steps)
        for rows in torch.tensor(np.random.default_rng(0).choice(train, (steps, BATCH)), device=device):
            optimiser.zero_grad()
            torch.nn.functional.mse_loss(network(x[rows]), y[rows]).backward()
            optimiser.step()
            schedule.step()
        predictions.append(network(x[valid]).detach().cpu().numpy())
    return predictions


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--steps", type=int, default=1500)
    options, seconds = parser.parse_args(), {}
    for way in (plain, batched):
        way(10, options.device)
        began, predictions = time.perf_counter(), way(options.steps, options.device)
        seconds[way] = time.perf_counter() - began
        errors = np.concatenate([guess - Y[valid] for guess, (_, valid) in zip(predictions, PAIRS, strict=True)])
        print(f"{way.__name__}: {seconds[way]:.2f} s, OOF RMSE {np.sqrt(np.square(errors).mean()):.4f}")
    print(f"{seconds[plain] / seconds[batched]:.1f}x")
