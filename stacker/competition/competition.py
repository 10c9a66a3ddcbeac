"""`Competition`: the verbs of a recipe, each handed to the package that does the work."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Self

import pandas as pd

from stacker import metrics, search
from stacker.competition import setting
from stacker.competition.candidate import Candidate
from stacker.competition.submitting import submit
from stacker.core import StackerError, log
from stacker.data import Dataset, find_files
from stacker.folds import Folds
from stacker.store import Record, Store, Workspace
from stacker.tracking import Tracker
from stacker.training import Problem, Session, Spec, local_workers
from stacker.training.blending import blend as cross_fit_blend

Place = str | PathLike[str]


class Competition:
    """Training rows, test rows, folds and a metric. What is not given is inferred and said aloud.

    train, test, sample_submission : frames or paths
    folds : a `Folds`. The default is the folds last used for these rows in the workspace, else `Folds()`.
    weight : a column of train, or an array
    jobs : the cores to use; all by default
    seed : for models and feature steps; the folds have their own
    """

    def __init__(
        self,
        train: Any,
        test: Any = None,
        *,
        target: str | Sequence[str] | None = None,
        id: str | None = None,
        metric: Any = None,
        task: Any = None,
        folds: Any = None,
        weight: Any = None,
        sample_submission: Any = None,
        workspace: Place = "experiments",
        name: str | None = None,
        encoding: str = "utf-8",
        jobs: int | None = None,
        seed: int = 0,
    ) -> None:
        place, given = Workspace(workspace), None if metric is None else metrics.get(metric)
        dataset = Dataset.read(
            train,
            test,
            target=target,
            id=id,
            task=task,
            kinds=given and given.kinds,
            weight=weight,
            sample_submission=sample_submission,
            encoding=encoding,
        )
        chosen = given or metrics.get(dataset.default_metric)
        chosen.check(dataset.target)
        table = dataset.schema.encode(dataset.train)
        layout = setting.saved_layout(place, dataset) if folds is None else None
        layout = layout or setting.lay_out(Folds() if folds is None else folds, dataset, table)
        problem = setting.pose(dataset, table, layout, chosen)
        setting.announce(dataset, problem, chosen=given is None)
        store = setting.register(place, name or dataset.target.task.names[0], dataset, layout, problem)
        self._begin(dataset, problem, store, jobs, seed)

    def _begin(self, dataset: Dataset, problem: Problem, store: Store, jobs: int | None, seed: int) -> None:
        self.dataset, self.problem, self.store = dataset, problem, store
        self.metric, self.splits = problem.metric, problem.splits
        self.tracker = Tracker(store)
        self.session = Session(problem, store, local_workers(jobs), seed, changed=self.tracker.notify)

    @classmethod
    def from_dir(cls, folder: Place, **keywords: Any) -> Self:
        """From a folder or zip with train, test and `*submission*` files. It takes the constructor's keywords."""
        files = find_files(folder)
        return cls(files.train, files.test, **{"sample_submission": files.sample, "name": files.name} | keywords)

    @classmethod
    def open(cls, workspace: Place = "experiments", *, jobs: int | None = None, seed: int = 0) -> Self:
        """The competition last used in a workspace, from the workspace's own copy of the data."""
        store = Workspace(workspace).current()
        dataset, layout, metric = setting.restore(store)
        opened = cls.__new__(cls)
        problem = setting.pose(dataset, dataset.schema.encode(dataset.train), layout, metric)
        opened._begin(dataset, problem, store, jobs, seed)
        return opened

    def _made(self, name: str, record: Record) -> Candidate:
        candidate = Candidate(name, record, self)
        if not record.error:
            log.info("%s: %s %.5f", name, self.metric.name, candidate.score)
        return candidate

    def train(
        self, model: Any, features: Any = (), *, name: str | None = None, refit: float | None = None
    ) -> Candidate:
        """Train a model out of fold, after in-fold `features`, unless the store already holds the result.

        `refit` predicts the test rows with one more model fitted on all rows (a number: for that share of the
        prediction). It is the default for time folds.
        """
        spec = Spec.of(model, features, self.session.seed, self.splits.ordered if refit is None else refit)
        name = search.name_for(name, spec.model.family, (spec.model, spec.features, spec.refit))
        return self._made(name, self.session.train(spec, name))

    def blend(self, blend: Any, members: Any = None, *, name: str | None = None) -> Candidate:
        """Cross-fit a blend of `members`: names, globs or candidates; by default every level-one candidate."""
        name = search.name_for(name, type(blend).__name__, (repr(blend), repr(members)))
        chosen = search.members(self.store, members, without=name)
        return self._made(name, cross_fit_blend(self.session, blend, chosen, name))

    def tune(
        self,
        model: Any,
        features: Any = (),
        *,
        trials: int | None = None,
        budget: str | float | None = None,
        space: Any = None,
        name: str | None = None,
    ) -> Candidate:
        """Search a model's parameters, and return the best trial. Finished trials stay as candidates.

        `trials` counts earlier runs' trials too. `space` is a function from an Optuna trial to parameters, or a dict
        of `(low, high)`, `(low, high, "log")` or lists of choices.
        """
        spec = Spec.of(model, features, self.session.seed, self.splits.ordered)
        return self[search.tune(self.session, spec, search.Limits(trials, budget), space, name)]

    def auto(self, budget: str | float = "60s", *, since: float | None = None) -> Candidate:
        """Train and blend the built-in zoo within `budget`, and return the recommended candidate.

        The budget runs from now, or from the `time.time()` given as `since`.
        """
        search.auto(self.session, search.seconds_in(budget), since)
        return self.recommended

    def leaderboard(self) -> pd.DataFrame:
        """Best first."""
        return pd.DataFrame(search.leaderboard(self.store), columns=search.COLUMNS)

    @property
    def recommended(self) -> Candidate:
        return self[search.recommended(self.store)]

    def __getitem__(self, name: str) -> Candidate:
        return Candidate(name, search.find(self.store, name), self)

    def __contains__(self, name: str) -> bool:
        return name in self.store.labels()

    def resolve(self, candidate: Candidate | str | None) -> Candidate:
        """The candidate meant: itself, the one with that name, or the recommended one."""
        if isinstance(candidate, Candidate) and candidate.competition.store.key != self.store.key:
            raise StackerError(f"{candidate.name!r} was made for other rows, folds or metric. Use it there.")
        return self[candidate] if isinstance(candidate, str) else candidate or self.recommended

    def submit(self, path: Place = "submission.csv", candidate: Candidate | str | None = None) -> Path:
        """Write the submission of a candidate; by default of the recommended one."""
        chosen = self.resolve(candidate)
        submit(chosen, Path(path))
        self.tracker.notify()
        log.info("Wrote %s from %s.", path, chosen.name)
        return Path(path)

    def __repr__(self) -> str:
        about = self.store.about
        return f"<Competition {about['name']!r}: {about['n_rows']:,} rows, {about['metric']}, {about['n_folds']} folds>"

    def _repr_html_(self) -> str:
        from stacker import report

        return report.competition_html(self.store, search.leaderboard(self.store))
