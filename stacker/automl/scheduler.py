"""The automatic run: keep every core busy with the planner's jobs, then blend, all within the budget."""

import math
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import count
from os import PathLike
from typing import Any

import numpy as np

from stacker import models
from stacker.automl import final_blends
from stacker.automl.dataset_stats import DatasetStats
from stacker.automl.fallback import MIN_ROUNDS, fallback
from stacker.automl.interim import InterimBlends, forget_interim
from stacker.automl.planner import Planner
from stacker.automl.progress import Progress
from stacker.automl.text_model import with_text_model
from stacker.automl.user_zoo import zoo_for
from stacker.automl.zoo_entry import JobHistory, PlannedJob, Recipe, ZooEntry
from stacker.core import CandidateRef, StackerError, log
from stacker.core.resources import free_memory
from stacker.core.signals import stopping_as_interrupt
from stacker.engine.embedding_jobs import vectors_for
from stacker.engine.session import Job, Session
from stacker.engine.spec import Spec
from stacker.leaderboard.entries import current
from stacker.leaderboard.lookup import annotate
from stacker.parallel.threads import thread_workers
from stacker.parallel.workers import WorkerLost
from stacker.store import Outcome, Record, keys
from stacker.store.origins import versions


@dataclass(frozen=True)
class _RunningJob:
    """What is known of a running job. `paused` is how long the whole run had been paused when it began."""

    planned: PlannedJob
    run: JobHistory
    deadline: float
    paused: float


class Scheduler:
    """One call of `auto`, which spends `seconds` on the session's clock, counted from `began`.

    A note in the store keeps the finished jobs, and the largest budget that each entry has had in a complete run. So
    a later call trains only the entries that are new, or for which its budget is larger. `improved` is called with
    the best candidate so far, from time to time.
    """

    def __init__(
        self,
        session: Session,
        seconds: float,
        began: float,
        include: Any = (),
        exclude: str | Iterable[str] = (),
        features: Any = (),
        improved: Callable[[CandidateRef], None] | None = None,
        text_model: str | PathLike[str] | None = None,
    ) -> None:
        self.session, self.clock = replace(session, claims_names=True), session.clock
        self.seconds, self.end, self.steps = seconds, began + seconds, Spec.of(models.Linear(), features).features
        vectors_for(session, self.steps)  # On the workers, before describing the data tries the steps here.
        stats = replace(DatasetStats.of(session.data, self.steps), seconds=seconds)
        zoo_of = partial(zoo_for, include=include, exclude=exclude, steps=self.steps)
        zoo = zoo_of(stats := with_text_model(session, stats, text_model, self.end, zoo_of))
        self.topic = keys.auto_key(session.data.columns, session.seed, session.data.original_key)
        runs, self.budgets = self._load(zoo)
        finished = frozenset(key for key, budget in self.budgets.items() if budget >= seconds)
        # A gigabyte for each five minutes of the budget, as far as the machine has it.
        memory = max(1e9, min(1e9 * seconds / 300, free_memory() / 2 / session.cores))
        self.planner = Planner(zoo, stats, seconds * session.workers.size, runs, session.seed, {}, memory, finished)
        if self.saved.get("versions") == versions():
            self.planner.trials = [JobHistory(**trial) for trial in self.saved.get("trials", [])]
        self.running: dict[Job, _RunningJob] = {}
        self.last_probes: dict[str, Record] = {}
        self.progress, self.pauses = Progress(session.data.metric.name, self.clock, began, seconds), self.clock.pauses()
        self.n_weighed, self.has_signal = 0, False
        self.interim = improved and InterimBlends(session, improved, began, self.end)
        # How long the baseline waited for its worker; infinite until that is known.
        self.startup = 0.0
        # Why the run did not get the work that its budget should have bought.
        self.spoilt: str | None = None

    def _load(self, zoo: list[ZooEntry]) -> tuple[list[JobHistory], dict[str, float]]:
        """The earlier jobs that today's files and libraries would reproduce, and the budgets that still count."""
        store, installed = self.session.store, versions()
        self.saved = store.note(self.topic) or {"runs": [], "stacks": None}
        # Format 1 has one budget for the whole built-in zoo.
        budgets = self.saved.get("budgets", {entry.name: self.saved.get("seconds", 0) for entry in zoo})
        runs = []
        for run in (JobHistory(**saved) for saved in self.saved["runs"]):
            if (record := store.reusable(str(run.key))) and record.versions.items() <= installed.items():
                runs.append(run)
            else:
                budgets.pop(run.member, None)
        return runs, budgets if self.saved.get("versions") == installed else {}

    def _save(self) -> None:
        runs = [asdict(run) for run in self.planner.runs if run.key and not run.is_starved]
        trials = [asdict(trial) for trial in self.planner.trials if trial.loss is not None]
        self.saved |= {"runs": runs, "trials": trials, "versions": versions(), "budgets": self.budgets}
        self.session.store.keep_note(self.topic, self.saved)

    @property
    def slack(self) -> float:
        """The seconds that may be lost before a run counts as spoilt."""
        return max(3.0, 0.1 * self.seconds)

    @property
    def training_end(self) -> float:
        """When training must be over, to leave time for the blends and the submission."""
        data, n_members = self.session.data, len(self.planner.runs) + 2
        writing = 0.2 + 1e-6 * len(data.test) * (2 + data.target.task.n_outputs)
        blending = min(final_blends.blending_seconds(data, n_members), 0.06 * self.seconds)
        return self.end - writing - max(1.5 * final_blends.linear_seconds(data, n_members), blending)

    def _spec(self, recipe: Recipe) -> Spec:
        return self.session.spec(recipe[0], [*self.steps, *recipe[1]])

    def _weigh(self) -> None:
        """Tell the planner each entry's share of a quick blend, whenever the candidates have grown by 15%."""
        done = [run for run in self.planner.runs if run.key]
        if len(done) > self.n_weighed * 1.15:
            self.n_weighed, members = len(done), [str(run.key) for run in done]
            # Following weights that are luck would fill the zoo with lucky models.
            self.has_signal = self.has_signal or final_blends.has_signal(self.session, members)
            if self.has_signal:
                self.planner.weights = weights = dict.fromkeys((run.member for run in done), 0.0)
                for run, weight in zip(done, final_blends.weights_of(self.session, members), strict=True):
                    weights[run.member] += float(weight)

    def _start_next(self) -> bool:
        """Start one more job, if there is a free core and something worth the time."""
        size, now, end = self.session.workers.size, self.clock.now(), self.training_end
        busy = [(running.planned, now - job.began) for job, running in self.running.items()]
        free, left = size - sum(planned.threads for planned, _ in busy), max(end - now, 0.01)
        promised = sum(max(0.0, planned.seconds - age * planned.threads) for planned, age in busy)
        if free <= 0 or not (planned := self.planner.next(left, max(left * size - promised, left), free)):
            return False
        entry, expected = planned.entry, planned.seconds / planned.threads
        # The baseline may run late, since without it there is no submission. If it is far too slow, the fallback runs.
        is_baseline = not self.planner.runs and not entry.is_included
        if is_baseline and expected > 4 + 2 * left:
            return False
        run = self.planner.note_start(planned, self._free_name(entry))
        spec = replace(self._spec(self.planner.recipe(planned)), seed=self.planner.seed_of(planned))
        deadline = min(end, now + max(2.5, 0.02 * self.seconds) + (planned.max_seconds or 2.2 * expected))
        deadline = deadline if spec.model.is_iterative or entry.is_included else end
        deadline, grace = (max(deadline, now + 4), math.inf) if is_baseline else (deadline, end - deadline)
        name, threads = (None, 1) if planned.is_probe else (run.name, planned.threads)
        job = self.session.start(spec, name, threads, deadline, grace=grace)
        job.limit = math.inf if is_baseline else end + 1 + 0.03 * self.seconds
        self.startup = math.inf if is_baseline else self.startup
        self.running[job] = _RunningJob(planned, run, deadline, self.pauses.seconds)
        return True

    def _free_name(self, entry: ZooEntry) -> str:
        taken = self.session.store.aliases().keys() | {run.name for run in self.planner.runs}
        return next(name for n in count(1) if (name := f"auto_{entry.name}_{n}") not in taken)

    def _record(self, job: Job) -> None:
        """Add a finished job to the history."""
        running, record = self.running.pop(job), job.record
        run, entry, paused = running.run, running.planned.entry, self.pauses.seconds - running.paused
        run.name, run.failed, run.rounds = job.name or run.name, bool(record.error), record.rounds
        run.seconds = max(record.seconds - paused, 0.1) * job.threads**0.85 * (1.3 if record.cut_short else 1)
        run.loss = None if record.score is None else -self.session.data.metric.sign * record.score
        if job.limit == math.inf:
            self.startup = self.clock.now() - job.began - record.seconds if job.began else 0.0
        is_late = self.clock.now() - paused > running.deadline + self.slack + running.planned.seconds
        if isinstance(job.exception, WorkerLost):
            self.spoilt = "a worker was lost"
        elif is_late:
            self.spoilt = "a worker stood still"
        if running.planned.is_probe:
            self.last_probes[entry.name] = record
            return
        if entry.is_included and not run.failed and self._is_copy(record, entry):
            run.failed = True
            annotate(self.session.store, [run.name], archived=True)
            return
        # A fit that lost its time is not remembered, so that a rerun makes it again.
        run.is_starved = record.cut_short and (is_late or paused > 0 or (record.rounds or 0) < MIN_ROUNDS)
        run.key = None if run.failed else record.key
        self.progress.finished(run.name, record)
        self._save()

    def _is_copy(self, record: Record, entry: ZooEntry) -> bool:
        """Whether another seed gave the same predictions, so that further seeds are of no use."""
        read, others = self.session.store.predictions, [run.key for run in self.planner.versions(entry) if run.key]
        return any(np.allclose(read(key, "oof"), read(record.key, "oof"), 1e-7, 0, equal_nan=True) for key in others)

    def _report_untrained(self) -> None:
        """Say why an included model got no job, and put a failed probe on the leaderboard with its traceback."""
        for entry in self.planner.waiting:
            why, probe = "no time was left", self.last_probes.get(entry.name)
            if probe and probe.error:
                why = f"its probe on one fold failed ({probe.error.splitlines()[0]})"
                self.session.keep(f"auto_{entry.name}_probe", Outcome(probe))
            elif probe:
                why = f"its probe on one fold took {probe.seconds:.1f} s, so it needs a larger budget"
            log.warning("%s was not trained: %s.", entry.name, why)

    def _fall_back(self) -> None:
        """Make sure of one real model. If the workers fail at it, it is trained in this process."""
        if any(run.key and not run.is_starved for run in self.planner.runs):
            return
        self.progress.status = "the fallback"
        self.spoilt = self.spoilt or "only the fallback model finished"
        spec = self._spec(fallback(self.planner.stats))
        for session in (self.session, replace(self.session, workers=thread_workers(1), device="cpu")):
            if not (record := session.train(spec, "auto_fallback_1")).error:
                self.progress.finished("auto_fallback_1", record)
                return

    def _wait(self) -> None:
        """Wait for a job to end. An included model is stopped at its own deadline, put off by the workers' start-up."""
        self.progress.status = ", ".join(running.run.name for running in self.running.values())
        for job, running in self.running.items():
            if running.planned.entry.is_included:
                job.limit = min(job.limit, running.deadline + self.startup + 1)
        for job in self.session.wait(list(self.running)):
            self._record(job)
        self._weigh()

    def _train(self) -> None:
        try:
            while self._start_next() or self.running:
                while self._start_next():
                    pass
                if self.interim and any(run.key for run in self.planner.runs):
                    self.interim.offer(self.has_signal)
                self._wait()
        finally:
            self.session.stop(list(self.running))

    def _blend(self, end: float, wanted: list[str] | None = None) -> list[str]:
        if not any(record.score is not None for _, record in current(self.session.store).values()):
            raise StackerError("No model finished. `stacker leaderboard` shows why; a larger budget may help.")
        self.progress.status = "blending"
        session = replace(self.session, data=self.session.data.without(self.planner.stats.dropped))
        made = final_blends.make_final_blends(session, end, wanted, self.has_signal)
        forget_interim(session)
        for name, record in made.items():
            self.progress.finished(name, record)
        return list(made)

    def run(self) -> None:
        """Train what is missing, and blend. After an interruption, what has finished is still blended."""
        with stopping_as_interrupt(), self.progress, self.pauses:
            if not self.planner.entries:
                log.info("The workspace holds a run of at least %g s, so there is nothing to train.", self.seconds)
                self._blend(self.end, self.saved["stacks"])
                return
            libraries = ((name, library) for name, kind in models.learners().items() for library in kind.libraries)
            if missing := [f"{name} (extra `{each.extra}`)" for name, each in libraries if not each.is_installed]:
                log.info("Installing the extras would add %s to the zoo.", " and ".join(missing))
            try:
                self._weigh()
                self._train()
                self._report_untrained()
                self._fall_back()
            except KeyboardInterrupt:
                if any(run.key for run in self.planner.runs):
                    log.info("Interrupted. Blending what has finished.")
                    self._blend(0)
                raise
            self._finish(self._blend(self.end + 1 + 0.02 * self.seconds))

    def _finish(self, blends: list[str]) -> None:
        """Note that the entries have had this budget, unless the run was spoilt."""
        if (paused := self.pauses.seconds) > self.slack:
            self.spoilt = f"it was paused for {paused:.0f} s"
        n_built_in = sum(not entry.is_included for entry in self.planner.zoo)
        if sum(bool(run.key) for run in self.planner.runs) == 1 < n_built_in:
            self.spoilt = self.spoilt or "only the baseline finished"
        if self.spoilt:
            log.warning("The run is incomplete: %s. Run it again, or for longer, to train the rest.", self.spoilt)
            return
        self.budgets |= {entry.key: self.seconds for entry in self.planner.entries.values()}
        self.saved["stacks"] = blends
        self._save()
