"""Embedding a competition's texts on the workers, once, for every model that reads their vectors."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from stacker.core import Context, FeatureStep, log
from stacker.features.embedder import Embedder, model_files
from stacker.features.embedding import Embed, texts_to_embed
from stacker.features.terms import text_columns
from stacker.features.vector_cache import TextVectors, hashes_of, known_vectors
from stacker.models.gpu import torch_device
from stacker.store.backends import FolderBackend

if TYPE_CHECKING:
    from stacker.engine.session import Session

# The characters in one job, and so the most work that an interruption loses on a worker.
_JOB_CHARS = 60_000


def competition_texts(session: "Session", step: Embed) -> dict[int, str]:
    """The distinct texts of train and test that the step reads, by hash."""
    frames = [table.original for table in (session.data.train, session.data.test) if table.original is not None]
    names = text_columns(session.data.train, step.columns)
    texts = [text for frame in frames for name in names if name in frame for text in texts_to_embed(frame[name])]
    return dict(zip(hashes_of(texts), texts, strict=True))


def run_jobs(session: "Session", function: Callable[..., Any], inputs: Sequence[Any], end: float) -> Iterator[Any]:
    """Yield `function(data, each, context)` for the inputs as they finish. At `end`, raise `TimeoutError`."""
    waiting, running = list(reversed(inputs)), set[Future[Any]]()
    try:
        while waiting or running:
            if (left := end - session.clock.now()) < 0:
                raise TimeoutError
            while waiting and len(running) < session.workers.size:
                context = Context(device=session.device)
                running.add(session.workers.submit(function, session.data, waiting.pop(), context, threads=1))
            session.clock.wait(running, min(1, left))
            for future in [future for future in running if future.done()]:
                running.remove(future)
                yield future.result()
    finally:
        for future in running:
            session.workers.stop(future)


def _embed(shared: object, job: tuple[Embedder, list[str]], context: Context) -> TextVectors:
    embedder, texts = job
    return TextVectors(embedder.key, hashes_of(texts), embedder(texts, torch_device(context.device)))


def embed_missing(session: "Session", embedder: Embedder, texts: dict[int, str], end: float = math.inf) -> None:
    """Embed the texts that are not cached. Each job's vectors are kept as soon as it ends."""
    known = known_vectors(embedder.key)
    # Texts of similar length fill their batches.
    missing = np.array(sorted((text for each, text in texts.items() if each not in known), key=len), dtype=object)
    numbers = np.cumsum([min(len(text), 5 * embedder.max_tokens) + 20 for text in missing]) // _JOB_CHARS
    jobs = [(embedder, some.tolist()) for some in np.split(missing, np.flatnonzero(np.diff(numbers)) + 1) if len(some)]
    for vectors in run_jobs(session, _embed, jobs, end):
        vectors.remember()
        if session.store.on_disk:
            FolderBackend(session.store.workspace).write(*vectors.as_file())


def vectors_for(session: "Session", steps: Sequence[FeatureStep]) -> list[TextVectors]:
    """What a worker needs for the `Embed` steps among these, embedded now if need be."""
    found = []
    for step in (step for step in steps if isinstance(step, Embed)):
        texts, known = competition_texts(session, step), known_vectors(step.embedder.key)
        if n_missing := len(texts.keys() - known.keys()):
            log.info("Embedding %s texts with %s.", f"{n_missing:,}", step.model)
            embed_missing(session, step.embedder, texts)
        found.append(TextVectors(step.embedder.key, list(texts), np.array([known[each] for each in texts])))
    return found


def folder_files(steps: Sequence[FeatureStep]) -> list[str]:
    """The files of the models that these steps take from the user's folders. A candidate is stale once they change."""
    folders = (Path(step.model) for step in steps if isinstance(step, Embed) and Path(step.model).is_absolute())
    return [str(file) for folder in folders for file in model_files(folder)]
