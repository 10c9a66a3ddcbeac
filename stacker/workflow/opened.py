"""An opened competition: the state that a `Competition` and its candidates share."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Literal, Self

import numpy as np

from stacker.core import CandidateRef, StackerError
from stacker.data import Dataset
from stacker.engine.competition_data import CompetitionData
from stacker.engine.session import Session
from stacker.engine.stack import Stack
from stacker.features import vector_cache
from stacker.leaderboard import lookup
from stacker.parallel.selection import choose_device, choose_workers
from stacker.parallel.workers import Workers, cores_for
from stacker.store import Record, Store
from stacker.tracking import Tracker
from stacker.workflow import derived_features
from stacker.workflow.setup import Setup

if TYPE_CHECKING:
    from distributed import Client


def _checked_seed(seed: int) -> int:
    if not isinstance(seed, Integral) or not 0 <= int(seed) < 2**31:
        raise StackerError(f"The seed must be a whole number from 0 to 2**31 - 1, not {seed!r}.")
    return int(seed)


@dataclass(frozen=True)
class Resources:
    """Where models are trained, and their seed."""

    workers: Workers
    device: str
    seed: int

    @classmethod
    def of(cls, jobs: int | Workers | None, client: "Client | str | None", device: str, seed: int) -> Self:
        """From the user's keywords."""
        seed = _checked_seed(seed)
        workers = jobs if isinstance(jobs, Workers) else choose_workers(jobs, client)
        return cls(workers, choose_device(device, workers), seed)


@dataclass(eq=False)
class OpenCompetition:
    """A setup with its store, workers and MLflow tracker. `functions` are those of `with_features`, in order."""

    setup: Setup
    store: Store
    resources: Resources
    functions: tuple[derived_features.Function, ...] = ()
    tracker: Tracker | None = None
    dataset: Dataset = field(init=False)

    def __post_init__(self) -> None:
        self.tracker = self.tracker or (Tracker(self.store) if self.store.on_disk else None)
        self.dataset = self.setup.dataset
        if self.store.on_disk:
            vector_cache.look_in(self.store.workspace)
        if self.functions:
            self.dataset, self.data = derived_features.derive(self.setup, self.store, self.functions)
            self.store.extend_note("functions", derived_features.versions_of(self.functions))

    @cached_property
    def data(self) -> CompetitionData:
        """The encoded rows. Encoding takes seconds, and submitting or tagging needs none."""
        return self.setup.data

    @cached_property
    def session(self) -> Session:
        return Session(self.data, self.store, **vars(self.resources), changed=self.notify, functions=self.functions)

    def limited(self, jobs: int | None) -> Session:
        """The session, training on at most this many cores if a number is given."""
        size = self.resources.workers.size
        return self.session if jobs is None else replace(self.session, jobs=min(cores_for(jobs), size))

    def seeded(self, seed: int | None) -> Session:
        """The session, with another seed if one is given."""
        return self.session if seed is None else replace(self.session, seed=_checked_seed(seed))

    def notify(self) -> None:
        """Tell MLflow's tracker that the store has changed."""
        if self.tracker:
            self.tracker.notify()

    def wait_for_tracker(self) -> None:
        if self.tracker:
            self.tracker.close()

    def record(self, ref: CandidateRef) -> Record:
        """The record of a candidate that has predictions."""
        if (record := lookup.record_of(self.store, ref)).error:
            raise StackerError(f"{ref.name!r} failed, so it has no predictions. {record.error}")
        return record

    def predictions(self, ref: CandidateRef, part: Literal["oof", "test"]) -> np.ndarray:
        """Read-only `(n_rows, n_outputs)`. Test predictions are refused once the test data has changed."""
        record = self.record(ref)
        if part == "oof" and record.is_unscored:
            raise StackerError(f"{ref.name!r} is unscored: it has test predictions only. Name a scored candidate.")
        if part == "test":
            lookup.fresh(self.store, ref.name, record)
        return self.store.predictions(ref.key, part)

    def restore(self, ref: CandidateRef) -> None:
        """Train again the pruned models under a candidate."""
        for key in reversed(self.store.under([ref.key_in(self.store.key)])):
            if self.store.is_pruned(key) and (record := self.store.record(key)):
                data = derived_features.data_for(record, self.setup, self.store, self.data)
                replace(self.session, data=data).restore(key)

    def stack(self, ref: CandidateRef) -> Stack:
        """The fitted models under a candidate. This unpickles them, and trains again those that were pruned."""
        self.restore(ref)
        return Stack.load(self.store, self.record(ref).key, self.setup.metric)
