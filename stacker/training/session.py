"""Running jobs on workers and putting what comes back in the store."""

import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from stacker.core import Context, StackerError, log
from stacker.store import Outcome, Record, Store
from stacker.store.fingerprint import fingerprint, versions
from stacker.training.loop import ALL_ROWS, Piece, fit_piece, join
from stacker.training.problem import Problem
from stacker.training.spec import Spec
from stacker.training.workers import Workers


@dataclass(eq=False)
class Job:
    """A candidate in training. Once it is done, `record` says how it went.

    A job without a name is a trial run on the first fold: it only gives `record.score`, and nothing is stored.
    """

    name: str | None
    spec: Spec
    record: Record
    threads: int = 1
    futures: list[Future[Piece]] = field(default_factory=list)
    began: float = field(default_factory=time.time)
    limit: float = float("inf")
    mistake: StackerError | None = None


@dataclass(eq=False)
class Session:
    """One problem, its store and the workers granted to it. `changed` is called after each change to the store."""

    problem: Problem
    store: Store
    workers: Workers
    seed: int = 0
    device: str = "cpu"
    changed: Callable[[], None] = lambda: None

    @cached_property
    def provenance(self) -> dict[str, Any]:
        """A record's library versions, and the running script or else the command line."""
        script = Path(getattr(sys.modules["__main__"], "__file__", ""))
        is_recipe = script.suffix == ".py" and script.name != "__main__.py" and script.is_file()
        text = (
            script.read_text(encoding="utf-8", errors="replace") if is_recipe else " ".join(["stacker", *sys.argv[1:]])
        )
        return {"versions": versions(), "recipe": self.store.keep_recipe(text)}

    def keep(self, name: str, outcome: Outcome) -> Record:
        self.store.put(replace(outcome, record=replace(outcome.record, created=time.time(), **self.provenance)))
        return self.point(name, outcome.record)

    def point(self, name: str, record: Record) -> Record:
        self.store.name(name, record.key)
        self.changed()
        return record

    def start(
        self, spec: Spec, name: str | None, threads: int = 1, deadline: float | None = None, study: str | None = None
    ) -> Job:
        """Start training on `threads` cores. What the store already holds comes back as a job that is done."""
        key = spec.key(self.problem, self.device)
        if name and (found := self.store.finished(key)):
            return Job(name, spec, self.point(name, found))
        record = Record(key, "model", spec.model.family, spec.model.params, [repr(step) for step in spec.features])
        job = Job(name, spec, replace(record, columns=spec.columns(self.problem), study=study), threads)
        folds = [*range(len(self.problem.splits.pairs)), *([ALL_ROWS] if spec.refit else [])] if name else [0]
        n_pieces = 1 if spec.model.in_step else min(threads, len(folds))
        context = Context(threads=threads // n_pieces, deadline=deadline, device=self.device)
        for first in range(n_pieces):
            arguments = spec, folds[first::n_pieces], context
            job.futures.append(self.workers.submit(fit_piece, self.problem, *arguments, threads=context.threads))
        return job

    def wait(self, jobs: Sequence[Job]) -> list[Job]:
        """Wait until some of the jobs are done or past their limit, store those, and return them."""
        while True:
            now = time.time()
            if done := [job for job in jobs if now > job.limit or all(future.done() for future in job.futures)]:
                for job in done:
                    self._collect(job)
                return done
            running = [future for job in jobs for future in job.futures if not future.done()]
            wait(running, min(60, *(job.limit - now for job in jobs)), FIRST_COMPLETED)

    def stop(self, jobs: Sequence[Job]) -> None:
        for job in jobs:
            for future in job.futures:
                self.workers.stop(future)

    def _collect(self, job: Job) -> None:
        if not job.futures:
            return
        record = replace(job.record, seconds=time.time() - job.began)
        try:
            outcome = self._outcome(job, record)
        except Exception as error:
            job.mistake = error if isinstance(error, StackerError) else None
            cause = f"{type(error).__name__}: {str(error).strip()}"
            outcome = Outcome(replace(record, key=fingerprint(record.key, cause), error=cause))
            log.warning("%s failed. %s", job.name or record.family, cause.splitlines()[0])
        job.futures = []
        job.record = self.keep(job.name, outcome) if job.name else outcome.record

    def _outcome(self, job: Job, record: Record) -> Outcome:
        if not all(future.done() for future in job.futures):
            self.stop([job])
            raise TimeoutError("it was still running when its time was up")
        pieces = [future.result() for future in job.futures]
        record = replace(record, seconds=max(piece.seconds for piece in pieces))
        if job.name is None:
            metric, target = self.problem.metric, self.problem.target.take(self.problem.splits.pairs[0][1])
            held = metric.from_space(np.asarray(pieces[0].held[0]))
            return Outcome(replace(record, score=metric.score(target, held, metric.fit_decision(target, held))))
        if any(piece.fit.cut_short for piece in pieces):
            record = replace(record, key=fingerprint(record.key, "cut short", job.began), cut_short=True)
        return join(self.problem, job.spec, record, pieces)

    def train(self, spec: Spec, name: str) -> Record:
        """Train one candidate on all workers. A learner's failure is recorded; a user's mistake is raised too."""
        job = self.start(spec, name, self.workers.size)
        try:
            self.wait([job])
        finally:
            self.stop([job])
        if job.mistake:
            raise job.mistake from None
        return job.record
