"""Running jobs on workers and putting what comes back in the store."""

import os
import pickle
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from stacker.core import Context, StackerError, log
from stacker.core.clock import Clock
from stacker.core.openmp import safe_threads
from stacker.engine.capacity import check_disk, check_memory
from stacker.engine.competition_data import CompetitionData
from stacker.engine.cross_validation import ALL_ROWS, FoldResults, fit_folds, join_folds
from stacker.engine.embedding_jobs import folder_files, vectors_for
from stacker.engine.nodes import pack
from stacker.engine.restoring import load_pruned, store_restored
from stacker.engine.source_code import code_of_spec
from stacker.engine.spec import Spec
from stacker.features.vector_cache import TextVectors
from stacker.parallel.workers import Workers, cores_for, describe
from stacker.store import Outcome, Record, Store, keys
from stacker.store.fingerprint import Inspection, inspect_code
from stacker.store.origins import versions
from stacker.store.reads import Reads, merge_reads, working_folders
from stacker.store.recording import Recording, inputs_of, record_reads
from stacker.store.staleness import Staleness

T = TypeVar("T")


@dataclass(eq=False)
class Job:
    """A candidate in training. Once it is done, `record` says how it went.

    A job without a name is a trial run on the first fold: it only gives `record.score`, and nothing is stored.
    `limit` is the time on the session's clock at which it is killed.
    """

    name: str | None
    spec: Spec
    record: Record
    threads: int = 1
    futures: list[Future[tuple[FoldResults, Recording | None]]] = field(default_factory=list)
    began: float = 0.0
    limit: float = float("inf")
    exception: BaseException | None = None
    # The spec as it was when the job started.
    packed: bytes | None = None

    @property
    def mistake(self) -> StackerError | None:
        """Its exception, if that is the user's mistake rather than a learner's failure."""
        return self.exception if isinstance(self.exception, StackerError) else None

    @property
    def failure(self) -> BaseException | None:
        """The first exception of its tasks so far."""
        return next((error for future in self.futures if future.done() and (error := future.exception())), None)

    @property
    def running(self) -> list[Future[Any]]:
        return [future for future in self.futures if not future.done()]


def _fit_recording(
    data: CompetitionData,
    spec: Spec,
    folds: list[int],
    context: Context,
    named: list[str] | None,
    vectors: list[TextVectors],
) -> tuple[FoldResults, Recording | None]:
    """`fit_folds`, with what it read. `named` are the files known beforehand; `None` records nothing."""
    for each in vectors:
        each.remember()
    work = partial(fit_folds, data, spec, folds, context)
    return (work(), None) if named is None else record_reads(work, named)


def _split_folds(folds: list[int], is_iterative: bool, threads: int, alone: bool) -> list[tuple[list[int], int]]:
    """The folds and threads of each of a job's tasks. If it is alone, left-over folds share the idle cores."""
    if is_iterative:
        return [(folds, threads)]
    n_tasks = min(threads, len(folds))
    n_last = len(folds) % n_tasks if alone and len(folds) % n_tasks <= n_tasks // 2 else 0
    first, last = folds[: len(folds) - n_last], folds[len(folds) - n_last :]
    tasks = [(first[i::n_tasks], threads // n_tasks) for i in range(n_tasks)]
    return tasks + [([fold], threads // n_last) for fold in last]


@dataclass(eq=False)
class Session:
    """Trains candidates for one competition on the workers granted to it, and stores them.

    changed : called after each change to the store
    claims_names : jobs are named `stem_N`, and one whose name was taken meanwhile gets the next free number
    clock : what jobs' limits are read from
    functions : those of `with_features` that made the data, for the candidates' code
    jobs : the cores on which `train` runs a candidate as if others wanted the rest; by default it has them all
    """

    data: CompetitionData
    store: Store
    workers: Workers
    seed: int = 0
    device: str = "cpu"
    changed: Callable[[], None] = lambda: None
    claims_names: bool = False
    clock: Clock = field(default_factory=Clock)
    functions: Sequence[Callable[..., Any]] = ()
    jobs: int | None = None
    _has_room: bool = field(default=False, init=False)

    @property
    def cores(self) -> int:
        """The cores for work in this process. The workers may be a whole cluster."""
        return safe_threads(cores_for(self.workers.size))

    @cached_property
    def provenance(self) -> dict[str, Any]:
        """A record's library versions, and the running script or else the command line."""
        script = Path(getattr(sys.modules["__main__"], "__file__", None) or "")
        is_recipe = script.suffix == ".py" and script.name != "__main__.py" and script.is_file()
        command = " ".join(["stacker", *sys.argv[1:]])
        text = script.read_text(encoding="utf-8", errors="replace") if is_recipe else command
        return {"versions": versions(), "recipe": self.store.keep_recipe(text)}

    def spec(self, model: Any, features: Any = (), refit: float | None = None) -> Spec:
        """What to train. Time folds are refitted by default, since no fold's model has seen the latest rows."""
        return Spec.of(model, features, self.seed, self.data.splits.needs_refit if refit is None else refit)

    def is_current(self, record: Record) -> bool:
        """Whether the present files can reproduce a candidate."""
        return Staleness(self.store).of(record) is None

    def inspect(self, name: str, *code: Any) -> Inspection:
        """What is known about code that is about to run. If it cannot be fingerprinted, the user is told why."""
        if (found := inspect_code(*code)).obstacles:
            why = "; ".join(found.obstacles[:3])
            self.store.warn_once(why, f"{name} cannot be fingerprinted, so it is made again on every run: {why}.")
        return found

    def watch(self, name: str, code: Any, work: Callable[[], T]) -> tuple[T, Reads]:
        """Do work that runs `code` in this process, and return its result with what it read."""
        if not (found := self.inspect(name, code)).is_foreign:
            return work(), {}
        result, recording = record_reads(work, found.files)
        return result, inputs_of([recording])

    def keep(self, name: str, outcome: Outcome) -> Record:
        """Store an outcome under a name. What the user's code read becomes part of its key."""
        return self.point(name, self._put(name, outcome))

    def _put(self, name: str, outcome: Outcome) -> Record:
        record = replace(outcome.record, created=time.time(), **self.provenance)
        if record.reads:
            key = keys.key_with_reads(record.key, record.reads)
            record = replace(record, key=key, cwd=working_folders(self.store.workspace))
        return self.store.put(replace(outcome, record=record), name)

    def point(self, name: str, record: Record) -> Record:
        """Give a stored record a name. A fit that failed or was cut short does not take a good candidate's."""
        if (given := self.store.name_result(name, record, self.is_current)) != name:
            fate = "failed" if record.error else "was cut short"
            log.warning("%r is still the earlier fit, since the new one %s. That is listed as %r.", name, fate, given)
        self.changed()
        return record

    def _name(self, job: Job) -> Job:
        if job.name and self.claims_names:
            job.name = self.store.claim(job.name, job.record.key)
            self.changed()
        elif job.name:
            self.point(job.name, job.record)
        return job

    def start(
        self,
        spec: Spec,
        name: str | None,
        threads: int = 1,
        deadline: float | None = None,
        study: str | None = None,
        grace: float = 0.0,
        alone: bool = False,
    ) -> Job:
        """Train on `threads` cores, once they are free. What the store holds comes back as a job that is done.

        A worker's start-up puts off the deadline by at most `grace` seconds. `alone` says that no other job will be
        waiting for cores.
        """
        key = spec.key(self.data, self.device)
        if name and (found := self.store.reusable(key)):
            return self._name(Job(name, spec, found))
        record = Record(key, "model", spec.model.family, spec.model.params, [repr(step) for step in spec.features])
        record = replace(record, original=self.data.original_key if spec.model.uses_original else "")
        jobs = None if alone or self.workers.size == 1 else threads
        record = replace(record, code=code_of_spec(spec, self.functions, self.data.splits.needs_refit, jobs))
        job = Job(name, spec, replace(record, columns=spec.columns(self.data), study=study), threads)
        try:
            job.packed = pack(spec)
        except (TypeError, pickle.PicklingError) as error:
            raise StackerError(
                f"{name or record.family} cannot be sent to a worker or stored: {error}. "
                "Open files, connections and locks inside the function that uses them."
            ) from error
        self._submit(job, Context(deadline=deadline, grace=grace), alone)
        return job

    def _submit(self, job: Job, context: Context, alone: bool) -> None:
        """Hand a job's folds to the workers."""
        vectors = vectors_for(self, job.spec.features)
        job.began = self.clock.now()
        if not self._has_room and self.workers.is_local:
            check_memory(self.data, min(self.workers.size, len(self.data.splits.pairs)))
            if self.data.is_large:
                self.data.adopt(self.workers.share(self.data))
            self._has_room = True
        check_disk(self.data, self.store)
        folds = [*range(len(self.data.splits.pairs)), *([ALL_ROWS] if job.spec.refit else [])] if job.name else [0]
        named = self._files_named(job.name, job.spec) if job.name else None
        for some, threads in _split_folds(folds, job.spec.model.is_iterative, job.threads, alone):
            arguments = job.spec, some, replace(context, threads=threads, device=self.device), named, vectors
            job.futures.append(self.workers.submit(_fit_recording, self.data, *arguments, threads=threads))

    def _files_named(self, name: str, spec: Spec) -> list[str] | None:
        """The files in a spec's code and parameters; `None` if it is all stacker's own and reads nothing."""
        found = self.inspect(name, spec)
        paths = (Path(value) for value in spec.model.params.values() if isinstance(value, str | Path))
        named = found.files + [str(path) for path in paths if path.suffix and os.path.isfile(path)]  # noqa: PTH113
        named += folder_files(spec.features)
        return named if named or found.is_foreign else None

    def wait(self, jobs: Sequence[Job]) -> list[Job]:
        """Wait until some of the jobs are done or past their limit, store those, and return them."""
        return [self._collect(job) for job in self._over(jobs)]

    def _over(self, jobs: Sequence[Job]) -> list[Job]:
        """Wait until some of the jobs are done, have failed or are past their limit, and return those."""
        while jobs:
            running = [future for job in jobs for future in job.running]
            if done := [job for job in jobs if not job.running or job.failure or self.clock.now() > job.limit]:
                return done
            self.clock.wait(running, min(1, *(job.limit - self.clock.now() for job in jobs)))
        return []

    def stop(self, jobs: Sequence[Job]) -> None:
        """Cancel the jobs, newest first, so that a queued job cannot take a freed core."""
        for job in reversed(jobs):
            for future in reversed(job.futures):
                self.workers.stop(future)

    def _collect(self, job: Job) -> Job:
        """Store and name the outcome of a job that is over, be it a failure."""
        if not job.futures:
            return job
        record = replace(job.record, seconds=self.clock.now() - job.began)
        try:
            outcome = self._outcome(job, record)
        except (Exception, SystemExit) as error:
            job.exception, cause = error, describe(error)
            outcome = Outcome(replace(record, key=keys.failure_key(record.key, cause), error=cause))
            where = " (its record.error has the traceback)" if job.name and "\nTraceback" in cause else ""
            log.warning("%s failed. %s%s", job.name or record.family, cause.splitlines()[0], where)
        job.futures = []
        job.record = self._put(job.name, outcome) if job.name else outcome.record
        return self._name(job)

    def _outcome(self, job: Job, record: Record) -> Outcome:
        """Join the results of a job's tasks. If one failed or still runs, stop them all and raise."""
        if job.running or job.failure:
            failure = job.failure or TimeoutError("it was still running when its time was up")
            self.stop([job])
            raise failure
        results = [future.result()[0] for future in job.futures]
        reads = inputs_of(filter(None, (future.result()[1] for future in job.futures)))
        # What learns from a stored teacher rests on the teacher's files too.
        record = replace(record, reads=merge_reads([reads, *job.spec.model.inherited_reads]))
        seconds = [result.seconds for result in results]
        record = replace(record, seconds=max(seconds[: job.threads]) + max(seconds[job.threads :], default=0))
        if job.name is None:
            metric, target = self.data.metric, self.data.target.take(self.data.splits.pairs[0][1])
            valid = metric.from_space(np.asarray(results[0].valid[0]))
            return Outcome(replace(record, score=metric.score(target, valid, metric.fit_decision(target, valid))))
        if any(result.fit.cut_short for result in results):
            record = replace(record, key=keys.cut_short_key(record.key, job.began), cut_short=True)
        return replace(join_folds(self.data, job.spec, record, results), spec=job.packed)

    def train(self, spec: Spec, name: str) -> Record:
        """Train one candidate on all workers. A learner's failure is recorded; a user's mistake is raised too."""
        return self.train_all({name: spec})[0].record

    def train_all(self, specs: Mapping[str, Spec]) -> list[Job]:
        """As `train`, for candidates by name. Each starts as soon as the one before leaves a core free."""
        jobs: list[Job] = []
        try:
            for number, (name, spec) in enumerate(specs.items(), 1):
                alone = number == len(specs) and not self.jobs
                jobs.append(self.start(spec, name, self.jobs or self.workers.size, alone=alone))
            for job in jobs:
                while job.futures:
                    # The others are stored as they end, so that an interruption loses none of them.
                    self.wait([other for other in jobs if other.futures])
                if job.mistake:
                    raise job.mistake
        finally:
            self.stop(jobs)
        return jobs

    def restore(self, key: str) -> None:
        """Train again the pruned models that a candidate needs. This unpickles what they were trained from."""
        for pruned in filter(self.store.is_pruned, reversed(self.store.under([key]))):
            name = self.store.name_of(pruned)
            data, spec, record = load_pruned(self.data, self.store, pruned, name)
            log.info("Training %s again, since its models were pruned.", name)
            job = Job(name, spec, record, self.workers.size, packed=self.store.spec(pruned))
            store_restored(self.store, record, replace(self, data=data)._retrain(job), name)

    def _retrain(self, job: Job) -> Outcome:
        """Run a job now, for as many rounds as its record had if that was cut short."""
        rounds = job.record.rounds if job.record.cut_short else None
        try:
            self._submit(job, Context(rounds=rounds), alone=True)
            return self._outcome(self._over([job])[0], job.record)
        except Exception as error:
            raise StackerError(f"The pruned models of {job.name!r} could not be trained. {describe(error)}") from error
        finally:
            self.stop([job])
