"""`Competition`: the verbs of a recipe, each handed to the package that does the work."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, Self

import pandas as pd

from stacker import metrics, report
from stacker.automl import scheduler, tuning
from stacker.automl.budget import Limits, seconds_in
from stacker.candidate import Candidate
from stacker.core import StackerError, log
from stacker.data import Dataset, find_files
from stacker.engine import seed_averaging
from stacker.engine.blend_jobs import blend as cross_fit_blend
from stacker.engine.competition_data import CompetitionData
from stacker.engine.session import Session
from stacker.external import exporting, importing
from stacker.leaderboard import comparison, naming, ranking
from stacker.parallel.selection import choose_device, choose_workers
from stacker.store import Record, Store, Workspace
from stacker.tracking import Tracker
from stacker.workflow import derived_features, holdout, submitting, user_files
from stacker.workflow.carry_over import choose_fold_plan, choose_metric
from stacker.workflow.setup import Setup

Place = str | PathLike[str]


def _resources(jobs: Any, client: Any, device: str, seed: int) -> dict[str, Any]:
    """A session's keywords. `jobs` may be ready workers."""
    if not isinstance(seed, Integral) or not 0 <= int(seed) < 2**31:
        raise StackerError(f"The seed must be a whole number from 0 to 2**31 - 1, not {seed!r}.")
    workers = jobs if hasattr(jobs, "warm") else choose_workers(jobs, client)
    return {"workers": workers, "device": choose_device(device, workers), "seed": int(seed)}


class Competition:
    """Training rows, test rows, folds and a metric. What is not given is inferred and said aloud.

    train, test, sample_submission : frames or paths
    folds : a `Folds`, or a number of folds that imitate the test split. The default is the folds last used in the
        workspace, else such folds; a dict of `Folds`' keywords changes just those.
    metric : a name or a function; by default the one last used in the workspace, else one that suits the task
    weight : a column of train, or an array
    jobs : the cores to use; all by default
    client : a Dask client or its scheduler's address, to train on that cluster
    device : "cpu" or "cuda"; by default a GPU where one works
    seed : for models and feature steps; the folds have their own
    """

    def __init__(
        self,
        train: Any,
        test: Any = None,
        *,
        target: str | Sequence[str] | None = None,
        id: str | Sequence[str] | None = None,
        metric: Any = None,
        task: Any = None,
        folds: Any = None,
        weight: Any = None,
        sample_submission: Any = None,
        workspace: Place | Workspace = "experiments",
        name: str | None = None,
        encoding: str = "utf-8",
        jobs: Any = None,
        client: Any = None,
        device: str = "auto",
        seed: int = 0,
    ) -> None:
        place = workspace if isinstance(workspace, Workspace) else Workspace(workspace)
        given, power = None if metric is None else metrics.get(metric), _resources(jobs, client, device, seed)

        def read(metric: metrics.Metric | None) -> Dataset:
            roles: dict[str, Any] = {"target": target, "id": id, "weight": weight, "task": task}
            kinds = metric.kinds if metric else None
            return Dataset.read(
                train, test, **roles, kinds=kinds, sample_submission=sample_submission, encoding=encoding
            )

        inputs = user_files.describe_inputs({"train": train, "test": test, "sample": sample_submission})
        dataset, chosen = choose_metric(place, read, given)
        setup = Setup(dataset, choose_fold_plan(place, dataset, folds), chosen)
        setup.announce(metric_given=given is not None)
        store = setup.register(place, name or dataset.target.task.names[0])
        user_files.keep_inputs(store, inputs)
        self._begin(setup, store, power)

    def _begin(self, setup: Setup, store: Store, power: dict[str, Any]) -> Self:
        self.setup, self.dataset, self.store, self._resources = setup, setup.dataset, store, power
        self.metric, self.splits = setup.metric, setup.layout.splits
        self.tracker = Tracker(self.store) if self.store.on_disk else None
        self._functions: tuple[derived_features.Function, ...] = ()
        return self

    @cached_property
    def session(self) -> Session:
        """Made on first use, since encoding the rows takes seconds and submitting or tagging needs none."""
        changed = self.tracker.notify if self.tracker else lambda: None
        return Session(self.setup.data, self.store, **self._resources, changed=changed)

    @property
    def data(self) -> CompetitionData:
        return self.session.data

    def _notify(self) -> None:
        if self.tracker:
            self.tracker.notify()

    @classmethod
    def from_dir(cls, folder: Place, **keywords: Any) -> Self:
        """From a folder or zip with train, test and `*submission*` files. It takes the constructor's keywords."""
        files = find_files(folder)
        keywords = {"sample_submission": files.sample, "name": files.name, **keywords}
        return cls(files.train, files.test, **keywords)

    @classmethod
    def open(
        cls,
        workspace: Place = "experiments",
        *,
        jobs: Any = None,
        client: Any = None,
        device: str = "auto",
        seed: int = 0,
    ) -> Self:
        """The competition last used in a workspace, from the workspace's own copy of the data."""
        store = Workspace(workspace).current()
        return cls.__new__(cls)._begin(Setup.restore(store), store, _resources(jobs, client, device, seed))

    def with_features(self, function: derived_features.Function) -> Self:
        """This competition with more columns. It shares the store, so candidates of both can be blended.

        `function` gets train's and test's rows in one frame, with the id and no target, and returns it changed.
        """
        return self._derived((*self._functions, function))

    def _derived(self, functions: tuple[derived_features.Function, ...]) -> Self:
        other = copy.copy(self)
        other.dataset, data = derived_features.derive(self.setup, self.store, functions)
        other.session, other._functions = replace(self.session, data=data), functions
        return other

    def with_holdout(self, share: float = 0.2) -> Self:
        """A competition on the rest of the rows, whose search `audit` can check on this share of them."""
        setup, store = holdout.withhold(self.setup, self.store, share)
        other = type(self).__new__(type(self))._begin(setup, store, self._resources)
        return other._derived(self._functions) if self._functions else other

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
        spec = self.session.spec(model, features, refit)
        name = naming.name_for(name, spec.model.family, (spec.model, spec.features, spec.refit))
        return self._made(name, seed_averaging.train(self.session, spec, name))

    def train_all(self, models: Mapping[str, Any]) -> list[Candidate]:
        """Train models by name, so that no core idles between them."""
        specs = {naming.name_for(name, "", None): self.session.spec(model) for name, model in models.items()}
        return [self._made(name, job.record) for name, job in zip(specs, self.session.train_all(specs), strict=True)]

    def blend(self, blend: Any, members: Any = None, *, name: str | None = None) -> Candidate:
        """Cross-fit a blend of `members`: names, globs or candidates; by default every level-one candidate."""
        name = naming.name_for(name, type(blend).__name__, (repr(blend), repr(members)))
        chosen = ranking.members(self.store, members, without=name)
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
        spec = self.session.spec(model, features)
        return self[tuning.tune(self.session, spec, Limits(trials, budget), space, name)]

    def auto(self, budget: str | float = "60s", *, since: float | None = None) -> Candidate:
        """Train and blend the built-in zoo within `budget`, and return the recommended candidate.

        The budget runs from now, or from the `time.time()` given as `since`.
        """
        scheduler.auto(self.session, seconds_in(budget), since)
        return self.recommended

    def _adder(self, hints: dict[str, Any]) -> importing.Importer:
        return importing.Importer(self.session, self.dataset, self.setup.data.columns, importing.ImportOptions(**hints))

    def add(self, name: str, oof: Any, test: Any = None, **hints: Any) -> Candidate:
        """Import predictions from arrays, frames or files. `hints` are `folds`, `scale`, `columns` and `trust`.

        A wide table gives a candidate `name_column` for each of its models, and the best is returned.
        """
        added = [self._made(own, self[own].record) for own in self._adder(hints).add(name, oof, test)]
        return (max if self.metric.greater_is_better else min)(added, key=lambda candidate: candidate.score)

    def add_dir(self, folder: Place, **hints: Any) -> list[Candidate]:
        """Import each pair of files such as `oof_X.csv` and `sub_X.csv`, as the candidate X."""
        return [self._made(name, self[name].record) for name in self._adder(hints).add_dir(Path(folder).expanduser())]

    def export(self, folder: Place, candidates: Any = None) -> Path:
        """Write the folds and candidates' predictions as CSV files for `add_dir`; by default of every level-one one."""
        chosen = ranking.members(self.store, candidates) if candidates is not None or self.select() else {}
        exporting.export(self.store, self.dataset, self.splits, chosen, path := Path(folder).expanduser())
        return path

    def select(
        self, *names: str, tag: str | None = None, kind: str | None = None, top: int | None = None
    ) -> list[Candidate]:
        """The sound candidates in play that match a name or glob and meet every condition, best first."""
        return [self[name] for name in ranking.select(self.store, names, tag, kind, top)]

    def _relabel(self, candidates: Any, tags: Sequence[str] = (), **changes: Any) -> None:
        ranking.relabel(self.store, candidates, tags, **changes)
        self._notify()

    def tag(self, candidates: Any, *tags: str) -> None:
        self._relabel(candidates, tags)

    def archive(self, candidates: Any, *, undo: bool = False) -> None:
        """Take candidates off the leaderboard and out of default blends. Nothing is deleted."""
        self._relabel(candidates, archived=not undo)

    def record_lb(self, candidate: Candidate | str, score: float) -> None:
        """Note a candidate's public leaderboard score."""
        self._relabel(self.resolve(candidate), public_score=float(score))

    def compare(self, first: Candidate | str, second: Candidate | str) -> comparison.Comparison:
        """The difference of two scores, with its paired standard error."""
        a, b = self.resolve(first), self.resolve(second)
        return comparison.compare(self.data, (a.name, b.name), [a.predictions("oof"), b.predictions("oof")])

    def adversarial(self) -> comparison.Drift:
        """How well test rows can be told from training rows, and by which columns."""
        return comparison.adversarial(self.data, self.session.cores)

    def audit(self, *candidates: Candidate | str) -> pd.DataFrame:
        """Scores on the rows that `with_holdout` withheld; by default of the recommended candidate."""
        return holdout.audit(self.store, [*map(self.resolve, candidates)] or [self.recommended])

    def _settle(self) -> None:
        if self.tracker:
            self.tracker.close()

    def leaderboard(self) -> pd.DataFrame:
        """Best first. Once it returns, MLflow shows the same."""
        self._settle()
        return pd.DataFrame(ranking.leaderboard(self.store), columns=ranking.COLUMNS)

    @property
    def recommended(self) -> Candidate:
        return self[ranking.recommended(self.store)]

    def __getitem__(self, name: str) -> Candidate:
        return Candidate(name, ranking.find(self.store, name), self)

    def __contains__(self, name: str) -> bool:
        return name in self.store.labels()

    def resolve(self, candidate: Candidate | str | None) -> Candidate:
        """The candidate meant: itself, the one with that name, or the recommended one."""
        if isinstance(candidate, Candidate) and candidate.competition.store.key != self.store.key:
            raise StackerError(f"{candidate.name!r} was made for other rows, folds or metric. Use it there.")
        return self[candidate] if isinstance(candidate, str) else candidate or self.recommended

    def submit(self, path: Place = "submission.csv", candidate: Candidate | str | None = None) -> Path:
        """Write the submission of a candidate; by default of the recommended one.

        A file at `path` that this workspace did not write is kept beside it, as a `.bak` file.
        """
        user_files.check_inputs(self.store, is_named=candidate is not None)
        chosen, path = self.resolve(candidate), Path(path).expanduser()
        submitting.submit(chosen, path)
        self._notify()
        self._settle()
        log.info("Wrote %s from %s.", path, chosen.name)
        return path

    def report(self, path: Place = "report.html") -> Path:
        """Write one self-contained HTML page on what to submit and what to try next."""
        with user_files.replacing(path := Path(path).expanduser(), self.store):
            return report.write_report(self.data, self.store, ranking.leaderboard(self.store), path)

    def plot(self, name: str = "leaderboard") -> Any:
        """One of `stacker.report.PLOTS`, about the recommended candidate, as a matplotlib figure."""
        return report.plot(name, self.data, self.store, ranking.leaderboard(self.store))

    def prune(self, keep: Any = None) -> int:
        """Delete the fold models that the candidates in `keep` do not need, and return the bytes freed.

        The default keeps the recommended candidate and every blend in play. Predictions always stay.
        """
        kept = [self.recommended, *self.select(kind="blend")] if keep is None else keep
        return self.store.prune(ranking.members(self.store, kept).values())

    def restore(self, candidate: Candidate | str | None = None) -> None:
        """Train again the pruned models under a candidate. Predicting new rows does this too."""
        for key in reversed(self.store.under([self.resolve(candidate).record.key])):
            if self.store.is_pruned(key) and (record := self.store.record(key)):
                data = derived_features.data_for(record, self.setup, self.store, self.data)
                replace(self.session, data=data).restore(key)

    def __repr__(self) -> str:
        about = self.store.about
        return f"<Competition {about['name']!r}: {about['n_rows']:,} rows, {about['metric']}, {about['n_folds']} folds>"

    def _repr_html_(self) -> str:
        return report.competition_html(self.store, ranking.leaderboard(self.store))
