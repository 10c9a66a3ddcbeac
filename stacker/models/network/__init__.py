"""A tabular network with numeric embeddings (extra `nn`)."""

from collections.abc import Sequence
from typing import Any, ClassVar

from stacker.core import Context, FitResult, FoldData, require
from stacker.models.early_stopping import IterativeModel
from stacker.models.gpu import torch_device


class Network(IterativeModel):
    """A multilayer perceptron on periodic embeddings, with averaged weights; all folds train as one batched model.

    epochs : the length of the learning-rate schedule. A round is a twentieth of it.
    members : the networks averaged in each fold
    emphasis : the power of a small booster's column gains that the input scales start from
    early_stopping : keep the round that is best on the folds' mean curve, rather than the last
    frequencies, sigma : the number of periodic features of each numeric column, and their initial scale
    log : predict a positive target through an exponential
    """

    defaults: ClassVar[dict[str, Any]] = {
        "width": 128,
        "depth": 3,
        "epochs": 30,
        "batch": 256,
        "learning_rate": 0.007,
        "weight_decay": 0.02,
        "dropout": 0.1,
        "frequencies": 8,
        "sigma": 0.3,
        "early_stopping": True,
        "log": False,
        "emphasis": 0.3,
        "members": 2,
    }
    fits_means = True

    def start_up(self, device: str) -> None:
        torch = require("torch", "nn")
        torch.zeros(1, device=torch_device(device))

    def fixed_rounds(self) -> int | None:
        return None if self.params["early_stopping"] else ROUNDS

    def fit_rounds(self, parts: Sequence[FoldData], context: Context) -> FitResult:
        require("torch", "nn")
        from stacker.models.network.schedule import train

        return train(parts, self.params, context, ROUNDS)


ROUNDS = 20
