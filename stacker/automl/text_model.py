"""Embedding the texts of an automatic run with the user's pretrained model, as fully as the budget allows."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from stacker.automl.dataset_stats import DatasetStats
from stacker.automl.zoo_entry import ZooEntry
from stacker.core import Context, StackerError, log
from stacker.engine.embedding_jobs import competition_texts, embed_missing, run_jobs
from stacker.engine.session import Session
from stacker.features.embedder import Embedder, depth_of, is_bfloat16_faster, model_folder, padded_length
from stacker.features.embedding import Embed
from stacker.features.terms import text_columns
from stacker.features.vector_cache import known_vectors
from stacker.models.gpu import torch_device
from stacker.parallel.workers import WorkerError

RECOMMENDED = "FacebookAI/roberta-base"
# The shares of the time left by which timing the model must end, and embedding should and must.
_TIMED_BY, _PLANNED, _ENDED_BY = 0.4, 0.6, 0.8
# The share of its layers that a model runs and the tokens that it reads, best first. The top layers of a plain
# encoder serve its own task of filling in words, but those of a sentence encoder were trained to give the vector.
_PLAIN = ((2 / 3, 512), (2 / 3, 256), (1 / 2, 256), (1 / 3, 256), (1 / 3, 128), (1 / 3, 64), (1 / 6, 64))
_SENTENCE = ((1, 512), (1, 256), (1, 128), (1 / 2, 128), (1 / 2, 64), (1 / 3, 64))
_TIMING_SECONDS, _SAMPLE = 1.0, 300


def with_text_model(
    session: Session,
    stats: DatasetStats,
    model: str | os.PathLike[str] | None,
    end: float,
    zoo_for: Callable[[DatasetStats], list[ZooEntry]],
) -> DatasetStats:
    """The stats with the step that embeds the texts, once they are embedded; unchanged if that cannot be by `end`."""
    if model is None:
        if stats.words:
            log.info(
                "A pretrained text model would add what the words mean, which helps most on few rows: install the "
                "extra `text`, and pass --text-model %s (text_model= in Python). Nothing is downloaded unasked.",
                RECOMMENDED,
            )
        return stats
    if not (names := [name for name in text_columns(session.data.train, None) if name not in stats.dropped]):
        raise StackerError(f"No column holds free text for the text model {str(model)!r} to read. Leave the model out.")
    step = Embed(model, names)
    if not any("embed" in entry.name for entry in zoo_for(replace(stats, embed=step)) if not entry.is_included):
        raise StackerError("exclude leaves no entry that uses the text model. Exclude fewer, or leave the model out.")
    try:
        return replace(stats, embed=_embedded(session, step, stats.seconds, end))
    except (TimeoutError, WorkerError) as error:
        why = str(error).partition("\n")[0].rstrip(".") or "it could not embed the texts in time"
        log.warning("The run goes on without %s: %s. What is embedded is kept for a longer run.", step.model, why)
        return stats


def _embedded(session: Session, step: Embed, budget: float, end: float) -> Embed:
    """Choose how much of the model to run, and run it. A rerun chooses no more than before, unless its budget grew."""
    texts, topic = competition_texts(session, step), f"text-model-{step.embedder.key}"
    noted = session.store.note(topic)
    earlier = replace(step, **noted["settings"]) if noted else None
    ceiling = earlier if noted and noted["budget"] >= budget else None
    if ceiling and not _share_missing(ceiling, texts):
        return ceiling
    timing, left = _timed(session, step.embedder, list(texts.values()), end), end - session.clock.now()
    options = _options(replace(step, bfloat16=(earlier or timing).bfloat16), timing)
    for option in (each for each in options if not ceiling or timing.work(each) <= timing.work(ceiling)):
        seconds = timing.work(option) * timing.seconds * len(texts) * _share_missing(option, texts)
        if seconds <= max(0, _PLANNED * left):
            break
    else:
        raise TimeoutError(f"it needs a budget of about {budget - left + 1.2 * seconds / _PLANNED:.0f} s or more")
    settings = {"layers": option.layers, "max_tokens": option.max_tokens, "bfloat16": option.bfloat16}
    session.store.keep_note(topic, {"budget": budget, "settings": settings})
    depth = f"{option.layers} of the {timing.depth} layers of {step.model}"
    log.info("Embedding up to %d tokens of each text with %s, in about %.0f s.", option.max_tokens, depth, seconds)
    embed_missing(session, option.embedder, texts, end - (1 - _ENDED_BY) * left)
    return option


def _share_missing(step: Embed, texts: dict[int, str]) -> float:
    return len(texts.keys() - known_vectors(step.embedder.key).keys()) / len(texts)


@dataclass(frozen=True)
class _ModelTiming:
    """What timing a model found.

    lengths : the tokens in a sample of the texts
    seconds : for one token in one layer
    """

    depth: int
    bfloat16: bool
    lengths: np.ndarray
    seconds: float

    def work(self, step: Embed) -> float:
        """The mean tokens of a text, times the layers that they pass."""
        return float(np.mean(padded_length(self.lengths.clip(max=step.max_tokens)))) * (step.layers or self.depth)


def _timed(session: Session, embedder: Embedder, texts: list[str], end: float) -> _ModelTiming:
    """The model's speed on all workers together. They time it at once, since they slow each other down."""
    job, now = (replace(embedder, max_tokens=512), texts[:: 1 + len(texts) // _SAMPLE]), session.clock.now()
    timings = list(run_jobs(session, _time_model, [job] * session.workers.size, now + _TIMED_BY * (end - now)))
    return replace(timings[0], seconds=1 / sum(1 / timing.seconds for timing in timings))


def _time_model(shared: object, job: tuple[Embedder, list[str]], context: Context) -> _ModelTiming:
    """Time a third of the model's layers on one worker."""
    (embedder, texts), device = job, torch_device(context.device)
    depth, lengths = depth_of(embedder), np.array([len(ids) for ids in embedder.tokens(texts)])
    layers, bfloat16 = max(1, depth // 3), device == "cpu" and is_bfloat16_faster()
    embedder, order = replace(embedder, layers=layers, max_tokens=256, bfloat16=bfloat16), np.argsort(lengths)
    # Copies of a text of the median length, enough to fill their batches.
    length = int(padded_length(min(lengths[middle := order[len(order) // 2]], 256)))
    batch = [texts[middle]] * max(1, 256 // length)
    embedder(batch, device)
    began, n_batches = time.time(), 0
    while not n_batches or time.time() - began < _TIMING_SECONDS:
        embedder(batch, device)
        n_batches += 1
    return _ModelTiming(depth, bfloat16, lengths, (time.time() - began) / (n_batches * len(batch) * length * layers))


def _options(step: Embed, timing: _ModelTiming) -> list[Embed]:
    is_sentence_encoder = (model_folder(str(step.model)) / "modules.json").exists()
    shares = _SENTENCE if is_sentence_encoder else _PLAIN
    return [replace(step, layers=max(1, round(share * timing.depth)), max_tokens=tokens) for share, tokens in shares]
