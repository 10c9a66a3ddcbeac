"""Free text as the vectors of a pretrained model."""

import os
import unicodedata
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path
from threading import Lock

import numpy as np
import pandas as pd

from stacker.core import StackerError, Table, Target, Transform
from stacker.features import term_weights
from stacker.features.embedder import Embedder
from stacker.features.importance import signals
from stacker.features.pipeline import Chain
from stacker.features.scaling import deviation
from stacker.features.step import Columns, Step
from stacker.features.terms import source_of, text_columns, texts_of
from stacker.features.text import compact
from stacker.features.vector_cache import hashes_of, known_vectors
from stacker.folds import inner_pairs

_MAX_SCORES, _AXES_ROWS = 10, 10_000
# Folds that predict side by side wait for each other, rather than embed the same texts.
_EMBEDDING = Lock()


def texts_to_embed(column: pd.Series) -> list[str]:
    """A column's texts as a model gets them, with one spelling for each accented letter."""
    return [unicodedata.normalize("NFC", text) for text in texts_of(column).to_pylist()]


def _vectors(embedder: Embedder, table: Table, name: str) -> np.ndarray:
    """A column's vectors. Those that are not cached are computed, and kept as long as the table's frame."""
    memo, column, rows = source_of(table, name)
    texts = texts_to_embed(column if rows is None else column.take(rows)) or [""]
    with _EMBEDDING:
        hashes, known = hashes_of(texts), known_vectors(embedder.key)
        own: dict[int, np.ndarray] = memo.get(embedder.key, dict, lambda _: 1)
        new = {each: text for each, text in zip(hashes, texts, strict=True) if each not in known and each not in own}
        if new:
            own.update(zip(new, embedder(list(new.values())), strict=True))
    return np.array([known[each] if each in known else own[each] for each in hashes], np.float32)[: len(table)]


@dataclass(frozen=True)
class _FittedEmbedding:
    """One column's standardised vectors, or their projections on compact `axes`, as columns with these names."""

    embedder: Embedder
    column: str
    names: list[str]
    centre: np.ndarray
    spread: np.ndarray
    axes: np.ndarray | None = None
    units: np.ndarray | float = 1.0

    def __call__(self, table: Table) -> Table:
        return table.append(self.project(_vectors(self.embedder, table, self.column)), self.names)

    def project(self, vectors: np.ndarray) -> np.ndarray:
        # In float64, so that the rounding of a product, which follows the batch's size, moves no row across a split.
        scores = (vectors - self.centre.astype(np.float64)) / self.spread
        return scores if self.axes is None else scores @ (self.axes * self.units)


@dataclass(frozen=True)
class Embed(Step):
    """Add a pretrained model's vector for each text. It needs the extra `text`.

    A competition's texts are embedded once, on all workers, and their vectors are kept in the workspace.

    Parameters
    ----------
    model : str or path
        A folder, or the name of a model on the Hugging Face hub, which is downloaded now unless it is cached.
    columns : str or list of str, optional
        The columns to read; by default every free-text column.
    components : int, optional
        Add only this many principal components, and what ridge regression predicts from the whole vector. Train rows
        are predicted from other inner folds.
    layers : int, optional
        Run only this many of the model's layers, from the bottom.
    max_tokens : int, default 256
        Read at most this many tokens of each text.
    bfloat16 : bool, default False
        Compute in bfloat16, which is about twice as fast on a CPU with instructions for it, and far slower on others.
    """

    model: str | os.PathLike[str]
    columns: Columns | None = None
    components: int | None = None
    layers: int | None = None
    max_tokens: int = 256
    bfloat16: bool = False
    embedder: Embedder = field(init=False, repr=False)

    def __post_init__(self) -> None:
        for name, least in (("components", 1), ("layers", 1), ("max_tokens", 3)):
            if (value := getattr(self, name)) is not None and not (isinstance(value, Integral) and int(value) >= least):
                raise StackerError(f"{name} must be a whole number from {least} up, not {value!r}.")
        if not isinstance(self.model, str | os.PathLike) or not str(self.model).strip():
            raise StackerError(f"{self.model!r} is no text model. Give its folder, or its name on Hugging Face.")
        folder = Path(self.model).expanduser()
        model = str(folder.resolve() if os.path.isdir(folder) else self.model)  # noqa: PTH112
        object.__setattr__(self, "model", model)
        object.__setattr__(self, "embedder", Embedder.of(model, self.layers, self.max_tokens, self.bfloat16))

    def fit_step(self, table: Table, target: Target, seed: int) -> tuple[Table, Transform]:
        fitted = []
        for name in text_columns(table, self.columns):
            step, values = self._fit_column(table, name, target, seed)
            fitted.append(step)
            table = table.append(values, step.names)
        return table, Chain(tuple(fitted))

    def _fit_column(self, table: Table, name: str, target: Target, seed: int) -> tuple[_FittedEmbedding, np.ndarray]:
        from sklearn.utils.extmath import randomized_svd

        vectors = _vectors(self.embedder, table, name)
        centre, spread = vectors.mean(axis=0), vectors.std(axis=0).clip(1e-4)
        scores = (vectors - centre) / spread
        if self.components is None:
            names = [f"embedding{k}({name})" for k in range(scores.shape[1])]
            return _FittedEmbedding(self.embedder, name, names, centre, spread), scores
        sample = scores[:: 1 + len(scores) // _AXES_ROWS]
        axes = randomized_svd(sample, min(self.components, *sample.shape), n_iter=2, random_state=seed)[2]
        weights, oof = _ridge_scores(scores, table, target, seed)
        names = [f"embedding_score{k}({name})" for k in range(oof.shape[1])]
        names += [f"embedding{k}({name})" for k in range(len(axes))]
        step = _FittedEmbedding(self.embedder, name, names, centre, spread, *compact(np.hstack([weights, axes.T])))
        return step, np.hstack([oof, step.project(vectors)[:, oof.shape[1] :]])


def _ridge_scores(scores: np.ndarray, table: Table, target: Target, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Ridge's weights for the standardised target, and the train rows' predictions from other inner folds."""
    outputs, weight = signals(target, _MAX_SCORES), target.relative_weight + 1e-9
    outputs = (outputs - np.average(outputs, axis=0, weights=weight)) / deviation(outputs)
    oof, alpha = np.full(outputs.shape, np.nan), float(scores.shape[1])
    for train, valid in inner_pairs(table, 5, seed):
        oof[valid] = scores[valid] @ term_weights.ridge(scores[train], outputs[train], weight[train], alpha)[0]
    return term_weights.ridge(scores, outputs, weight, alpha)[0], oof
