"""The automatic run: keep every core busy with the plan's orders, then blend, all within the budget."""

import math
import time
from dataclasses import asdict, dataclass, replace
from itertools import count

from stacker.automl.budget import Limits
from stacker.automl.dataset_stats import DatasetStats
from stacker.automl.fallback import MIN_ROUNDS, fallback
from stacker.automl.final_blends import blending_seconds, has_signal, linear_seconds, make_final_blends, weights_of
from stacker.automl.planner import JobHistory, PlannedJob, Planner
from stacker.automl.progress import Progress
from stacker.automl.zoo import missing_extras
from stacker.core import StackerError, log
from stacker.core.clock import Pauses
from stacker.core.resources import free_memory
from stacker.core.signals import stopping_as_interrupt
from stacker.engine.session import Job, Session
from stacker.leaderboard.ranking import current
from stacker.parallel.threads import thread_workers
from stacker.parallel.workers import WorkerLost
from stacker.store.fingerprint import fingerprint, versions

# With this many seconds, a quarter of them go to tuning the member that holds most weight.
_TUNING_FROM = 300
_WHAT_EXTRAS_ADD = {"catboost": "CatBoost (extra `catboost`)", "nn": "neural networks (extra `nn`)"}


@dataclass(frozen=True)
class _RunningJob:
    """What is known of a running job. `paused` is how long the whole run had been paused when it began."""

    order: PlannedJob
    run: JobHistory
    deadline: float
    paused: float


class Scheduler:
    """The store keeps its runs, so a later call goes on from them if its budget is larger or this one was spoilt."""

    def __init__(self, session: Session, seconds: float, began: float) -> None:
        self.session, self.seconds, self.end = session, seconds, began + seconds
        data, store = session.data, session.store
        self.topic = f"auto-{fingerprint(data.columns, session.seed)}"
        self.saved = store.note(self.topic) or {"seconds": 0, "runs": [], "stacks": None}
        runs = [JobHistory(**run) for run in self.saved["runs"]]
        whole = [run for run in runs if run.key and self._is_reproducible(run.key)]
        self.plan = Planner(DatasetStats.of(data), seconds * session.workers.size, whole, session.seed)
        # A gigabyte for each five minutes of the budget, as far as the machine has it.
        self.plan.memory = max(1e9, min(1e9 * seconds / 300, free_memory() / 2 / session.cores))
        if len(whole) < len(runs) or self.saved.get("versions") != versions():
            self.saved["seconds"] = 0
        self.running: dict[Job, _RunningJob] = {}
        self.progress, self.pauses = Progress(data.metric.name, began, seconds), Pauses()
        self.weighed, self.has_signal, self.tuned = 0, False, seconds < _TUNING_FROM
        # Why the run did not get the work that its budget should have bought.
        self.spoilt: str | None = None

    def _is_reproducible(self, key: str) -> bool:
        """Whether a stored model is intact, and was made with the libraries that are installed now."""
        record = self.session.store.finished(key)
        return record is not None and record.versions.items() <= versions().items()

    def _save(self, **changes: object) -> None:
        runs = [asdict(run) for run in self.plan.runs if run.key and not run.is_starved]
        self.saved |= {"runs": runs, "versions": versions(), **changes}
        self.session.store.keep_note(self.topic, self.saved)

    @property
    def slack(self) -> float:
        """The seconds that may be lost before a run counts as spoilt."""
        return max(3.0, 0.1 * self.seconds)

    @property
    def last_call(self) -> float:
        """When training must be over, to leave time for the blends and the submission."""
        data = self.session.data
        n_members = len(self.plan.runs) + 2
        writing = 0.2 + 1e-6 * len(data.test) * (2 + data.target.task.n_outputs)
        blending = min(blending_seconds(data, n_members), 0.06 * self.seconds)
        return self.end - writing - max(1.5 * linear_seconds(data, n_members), blending)

    def _weigh(self) -> None:
        done = [run for run in self.plan.runs if run.key]
        if len(done) > self.weighed * 1.15:
            self.weighed, self.plan.weights = len(done), {}
            keys = [str(run.key) for run in done]
            # Following weights that are luck would fill the zoo with lucky members.
            self.has_signal = self.has_signal or has_signal(self.session, keys)
            if not self.has_signal:
                return
            for run, weight in zip(done, weights_of(self.session, keys), strict=True):
                self.plan.weights[run.member] = self.plan.weights.get(run.member, 0.0) + float(weight)

    def _place(self) -> bool:
        """Start one more job, if there is a free core and something worth the time."""
        free = self.session.workers.size - sum(job.threads for job in self.running)
        now, end = time.time(), self.last_call
        promised = sum(
            max(0.0, placed.order.seconds - (now - job.began) * job.threads) for job, placed in self.running.items()
        )
        left = max(end - now, 0.01)
        order = self.plan.next(left, max(left * self.session.workers.size - promised, left), free) if free > 0 else None
        # The first job may run late, since without it there is no submission. If it is far too slow, the fallback runs.
        first = not self.plan.runs
        if order is None or (first and order.seconds / order.threads > 4 + 2 * left):
            return False
        name = self._free_name(order.member.name)
        deadline = min(end, now + max(2.5, 0.02 * self.seconds) + 2.2 * order.seconds / order.threads)
        spec = replace(self.session.spec(*self.plan.recipe(order)), seed=self.plan.seed_of(order))
        deadline = deadline if spec.model.is_iterative else end
        deadline, grace = (max(deadline, now + 4), math.inf) if first else (deadline, end - deadline)
        job = self.session.start(spec, name, order.threads, deadline, grace=grace)
        job.limit = math.inf if first else end + 1 + 0.03 * self.seconds
        self.plan.runs.append(run := JobHistory(order.member.name, order.effort, name))
        self.running[job] = _RunningJob(order, run, deadline, self.pauses.seconds)
        return True

    def _free_name(self, member: str) -> str:
        taken = self.session.store.labels().keys() | {run.name for run in self.plan.runs}
        return next(name for n in count(1) if (name := f"auto_{member}_{n}") not in taken)

    def _take(self, job: Job) -> None:
        placed, record = self.running.pop(job), job.record
        run, paused = placed.run, self.pauses.seconds - placed.paused
        run.name, run.failed, run.rounds = job.name or run.name, bool(record.error), record.rounds
        run.seconds = max(record.seconds - paused, 0.1) * job.threads**0.85 * (1.3 if record.cut_short else 1)
        is_late = time.time() - paused > placed.deadline + self.slack + placed.order.seconds
        if isinstance(job.exception, WorkerLost):
            self.spoilt = "a worker was lost"
        elif is_late:
            self.spoilt = "a worker stood still"
        # A fit that lost its time is not remembered, so that a rerun makes it again.
        run.is_starved = record.cut_short and (is_late or paused > 0 or (record.rounds or 0) < MIN_ROUNDS)
        run.key = None if record.error else record.key
        self.progress.finished(run.name, record)
        self._save()

    def _fall_back(self) -> None:
        """Make sure of one real model. If the workers fail at it, it is trained in this process."""
        if any(run.key and not run.is_starved for run in self.plan.runs):
            return
        self.progress.working_on(["the fallback"])
        self.spoilt = self.spoilt or "only the fallback model finished"
        spec = self.session.spec(*fallback(self.plan.shape))
        for session in (self.session, replace(self.session, workers=thread_workers(1), device="cpu")):
            if not (record := session.train(spec, "auto_fallback_1")).error:
                self.progress.finished("auto_fallback_1", record)
                return

    def _tune(self) -> None:
        from stacker.automl.search_spaces import BUILT_IN
        from stacker.automl.tuning import tune

        self.tuned, plan = True, self.plan
        seconds = min(self.seconds / 4, (self.last_call - time.time()) / 2)
        affordable = [
            m
            for m in plan.members.values()
            if m.efforts[1] > 1 and 15 * plan.cost(m) < seconds * self.session.workers.size
        ]
        if affordable:
            member = max(affordable, key=lambda member: plan.weights.get(member.name, 0.0))
            spec = self.session.spec(*plan.recipe(PlannedJob(member, 0, 1.0, 0.0, 1)))
            self.progress.working_on([f"tuning {member.name}"])
            tune(self.session, spec, Limits(30, seconds), BUILT_IN[spec.model.family], f"auto_{member.name}_trial")

    def train(self) -> None:
        try:
            while True:
                pause = not self.tuned and self.has_signal and time.time() > self.end - 0.6 * self.seconds
                while not pause and self._place():
                    pass
                if self.running:
                    self.progress.working_on(placed.run.name for placed in self.running.values())
                    for job in self.session.wait(list(self.running)):
                        self._take(job)
                    self._weigh()
                elif pause:
                    self._tune()
                else:
                    return
        finally:
            self.session.stop(list(self.running))

    def blend(self, end: float, wanted: list[str] | None = None) -> list[str]:
        if not any(record.score is not None for _, record in current(self.session.store).values()):
            raise StackerError("No model finished. `stacker leaderboard` shows why; a larger budget may help.")
        self.progress.working_on(["blending"])
        made = make_final_blends(self.session, end, wanted)
        for name, record in made.items():
            self.progress.finished(name, record)
        return list(made)

    def run(self) -> None:
        if self.seconds <= self.saved["seconds"]:
            log.info("The store holds a run of %g s, so there is nothing to train.", self.saved["seconds"])
            self.blend(self.end, self.saved["stacks"])
            return
        if missing := [_WHAT_EXTRAS_ADD[extra] for extra in missing_extras()]:
            log.info("Installing the extras would add %s to the zoo.", " and ".join(missing))
        try:
            self._weigh()
            self.train()
            self._fall_back()
        except KeyboardInterrupt:
            if any(run.key for run in self.plan.runs):
                log.info("Interrupted. Blending what has finished.")
                self.blend(0)
            raise
        self._finish(self.blend(self.end + 1 + 0.02 * self.seconds))

    def _finish(self, stacks: list[str]) -> None:
        if (paused := self.pauses.seconds) > self.slack:
            self.spoilt = f"it was paused for {paused:.0f} s"
        if sum(bool(run.key) for run in self.plan.runs) == 1:
            self.spoilt = self.spoilt or "only the baseline finished"
        if self.spoilt:
            log.warning(
                "The run is incomplete: %s. Run it again, or for longer, to train what is missing.", self.spoilt
            )
        else:
            self._save(seconds=self.seconds, stacks=stacks)


def auto(session: Session, seconds: float, since: float | None = None) -> None:
    """Spend `seconds` of wall time, counted from `since` or from now."""
    search = Scheduler(replace(session, claims_names=True), seconds, since or time.time())
    with stopping_as_interrupt(), search.progress, search.pauses:
        search.run()
