"""A tabular network with numeric embeddings (extra `nn`)."""

from collections.abc import Sequence
from typing import Any, ClassVar

from stacker.core import Context, FitResult, FoldData, StackerError, require, suggest
from stacker.core.protocols import Library
from stacker.models.early_stopping import IterativeModel
from stacker.models.gpu import torch_device

ROUNDS = 20
_OPTIMIZERS = ("adamw", "muon")


class Network(IterativeModel):
    """A multilayer perceptron on periodic embeddings, with averaged weights (extra `nn`).

    All folds train as one batched model.

    Parameters
    ----------
    width : int, default 128
        The units in each hidden layer.
    depth : int, default 3
        The number of hidden layers.
    epochs : int, default 30
        The length of the learning-rate schedule. A round is a twentieth of it.
    batch : int, default 256
        The rows in a batch.
    learning_rate : float, default 0.007
        AdamW's peak learning rate.
    weight_decay : float, default 0.02
        AdamW's weight decay.
    dropout : float, default 0.1
        The share of hidden units dropped.
    input_dropout : float, default 0.0
        The share of the inputs dropped. It helps where many columns each say a little.
    optimizer : {"adamw", "muon"}, default "adamw"
        Muon orthogonalises the hidden layers' updates. A step costs more and gains more, so it suits larger batches.
    frequencies : int, default 8
        The periodic features of each numeric column.
    sigma : float, default 0.3
        Their initial scale.
    early_stopping : bool, default True
        Keep the round that is best on the folds' mean curve, rather than the last.
    log : bool, default False
        Predict a positive target through an exponential.
    emphasis : float, default 0.3
        The power of a small booster's column gains that the input scales start from.
    members : int, default 2
        The networks averaged in each fold.
    """

    defaults: ClassVar[dict[str, Any]] = {
        "width": 128,
        "depth": 3,
        "epochs": 30,
        "batch": 256,
        "learning_rate": 0.007,
        "weight_decay": 0.02,
        "dropout": 0.1,
        "input_dropout": 0.0,
        "optimizer": "adamw",
        "frequencies": 8,
        "sigma": 0.3,
        "early_stopping": True,
        "log": False,
        "emphasis": 0.3,
        "members": 2,
    }
    libraries = (Library("torch", "nn"), Library("lightgbm"))
    gpu_users = ("torch",)
    search_space: ClassVar[dict[str, Any]] = {
        "learning_rate": (0.001, 0.015, "log"),
        "weight_decay": (0.003, 0.3, "log"),
        "dropout": [0.0, 0.1, 0.2, 0.3],
        "sigma": (0.03, 3.0, "log"),
        "depth": (2, 4),
    }
    fits_means, takes_sparse = True, False

    def start_up(self, device: str) -> None:
        super().start_up(device)
        require("torch", "nn").zeros(1, device=torch_device(device))

    def fixed_rounds(self) -> int | None:
        return None if self.params["early_stopping"] else ROUNDS

    def fit_rounds(self, folds: Sequence[FoldData], context: Context) -> FitResult:
        from stacker.models.network.schedule import train

        if (optimizer := self.params["optimizer"]) not in _OPTIMIZERS:
            raise StackerError(f"Network has no optimizer {optimizer!r}. {suggest(optimizer, _OPTIMIZERS)}")
        return train(folds, self.params, context, ROUNDS)
