"""Simulated time, so that a test of a budget does not depend on the machine's speed.

Import the fixture `clock`, and give `SimulatedWorkers(clock)` as a competition's `jobs`. Models are really trained,
but they take the simulated seconds that the test says, and nothing else takes any time.
"""

import math
from concurrent.futures import Future
from contextlib import nullcontext
from dataclasses import replace

import pytest

from stacker.core.clock import Clock
from stacker.parallel.threads import ThreadWorkers, limit_threads
from stacker.parallel.workers import settle


class SimulatedPauses(nullcontext):
    seconds = 0.0


class SimulatedClock:
    """Time moves only while a session waits for its jobs, or by `pause`."""

    def __init__(self):
        self.time, self.due, self.watch = 1000.0, {}, SimulatedPauses()

    def now(self):
        return self.time

    def wait(self, futures, seconds):
        self.time = max(self.time, min([self.time + max(seconds, 1e-3), *(at for at, _ in self.due.values())]))
        for future in [future for future, (at, _) in self.due.items() if at <= self.time]:
            settle(future, self.due.pop(future)[1])

    def pauses(self):
        self.watch = SimulatedPauses()
        return self.watch

    def pause(self, seconds):
        """As if the process were suspended."""
        self.time += seconds
        self.watch.seconds += seconds


class SimulatedWorkers(ThreadWorkers):
    """Workers in this process whose jobs take `fold_seconds(spec)` a fold on one core; `math.inf` hangs.

    An iterative model is cut short at its deadline, to its share of 40 rounds.
    `mishap(number)` is called as each job starts: it may return
    seconds for which the worker stands still, or raise what the job should fail with.
    `started` lists each job's spec and folds.
    """

    def __init__(self, clock, size=1, fold_seconds=lambda spec: 0.25, mishap=lambda number: 0):
        super().__init__(size)
        self.clock, self.fold_seconds, self.mishap, self.started = clock, fold_seconds, mishap, []

    def submit(self, function, shared, spec, folds, context, *rest, threads):
        self.started.append((spec, folds))
        future = Future()
        try:
            delay = self.mishap(len(self.started)) or 0
        except Exception as error:
            future.set_exception(error)
            return future
        seconds = needed = self.fold_seconds(spec) * len(folds) / threads
        if spec.model.is_iterative and context.deadline and needed < math.inf:
            seconds = min(needed, max(context.deadline - self.clock.now() - delay, 0))

        rounds = max(1, int(40 * seconds / needed)) if seconds < needed else context.rounds
        # The linear model's rounds are its dozen penalties.
        fitted = min(rounds, 12) if rounds and spec.model.family == "Linear" else rounds
        context = replace(context, threads=1, deadline=None, rounds=fitted)

        def work():
            with limit_threads(1):
                results, recording = function(shared, spec, folds, context, *rest)
            results.seconds = seconds
            if seconds < needed:
                results.fit = replace(results.fit, cut_short=True, rounds=rounds)
            return results, recording

        self.clock.due[future] = self.clock.now() + delay + seconds, work
        return future

    def stop(self, future):
        self.clock.due.pop(future, None)
        super().stop(future)


@pytest.fixture
def clock(monkeypatch):
    """A simulated clock, which every session in this test reads."""
    simulated = SimulatedClock()
    for name in ("now", "wait", "pauses"):
        monkeypatch.setattr(Clock, name, staticmethod(getattr(simulated, name)))
    return simulated
