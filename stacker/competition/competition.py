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

from stacker import metrics, outside, report, search
from stacker.competition import deriving, holdout, predicting, user_files
from stacker.competition.candidate import Candidate
from stacker.competition.carry_over import choose_layout, choose_metric
from stacker.competition.setting import Setting
from stacker.core import StackerError, log
from stacker.data import Dataset, find_files
from stacker.search import choosing
from stacker.store import Record, Store, Workspace
from stacker.tracking import Tracker
from stacker.training import Problem, Session, choose_device, choose_workers, seeds
from stacker.training.blending import blend as cross_fit_blend

Place = str | PathLike[str]


def _power(jobs: Any, client: Any, device: str, seed: int) -> dict[str, Any]:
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
        given, power = None if metric is None else metrics.get(metric), _power(jobs, client, device, seed)

        def read(metric: metrics.Metric | None) -> Dataset:
            roles: dict[str, Any] = {"target": target, "id": id, "weight": weight, "task": task}
            kinds = metric.kinds if metric else None
            return Dataset.read(
                train, test, **roles, kinds=kinds, sample_submission=sample_submission, encoding=encoding
            )

        inputs = user_files.describe_inputs({"train": train, "test": test, "sample": sample_submission})
        dataset, chosen = choose_metric(place, read, given)
        setting = Setting(dataset, choose_layout(place, dataset, folds), chosen)
        setting.announce(metric_given=given is not None)
        store = setting.register(place, name or dataset.target.task.names[0])
        user_files.keep_inputs(store, inputs)
        self._begin(setting, store, power)

    def _begin(self, setting: Setting, store: Store, power: dict[str, Any]) -> Self:
        self.setting, self.dataset, self.store, self._power = setting, setting.dataset, store, power
        self.metric, self.splits = setting.metric, setting.layout.splits
        self.tracker = Tracker(self.store) if self.store.on_disk else None
        self._functions: tuple[deriving.Function, ...] = ()
        return self

    @cached_property
    def session(self) -> Session:
        """Made on first use, since encoding the rows takes seconds and submitting or tagging needs none."""
        changed = self.tracker.notify if self.tracker else lambda: None
        return Session(self.setting.problem, self.store, **self._power, changed=changed)

    @property
    def problem(self) -> Problem:
        return self.session.problem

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
        return cls.__new__(cls)._begin(Setting.restore(store), store, _power(jobs, client, device, seed))

    def with_features(self, function: deriving.Function) -> Self:
        """This competition with more columns. It shares the store, so candidates of both can be blended.

        `function` gets train's and test's rows in one frame, with the id and no target, and returns it changed.
        """
        return self._derived((*self._functions, function))

    def _derived(self, functions: tuple[deriving.Function, ...]) -> Self:
        other = copy.copy(self)
        other.dataset, problem = deriving.derive(self.setting, self.store, functions)
        other.session, other._functions = replace(self.session, problem=problem), functions
        return other

    def with_holdout(self, share: float = 0.2) -> Self:
        """A competition on the rest of the rows, whose search `audit` can check on this share of them."""
        setting, store = holdout.withhold(self.setting, self.store, share)
        other = type(self).__new__(type(self))._begin(setting, store, self._power)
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
        name = search.name_for(name, spec.model.family, (spec.model, spec.features, spec.refit))
        return self._made(name, seeds.train(self.session, spec, name))

    def train_all(self, models: Mapping[str, Any]) -> list[Candidate]:
        """Train models by name, so that no core idles between them."""
        specs = {search.name_for(name, "", None): self.session.spec(model) for name, model in models.items()}
        return [self._made(name, job.record) for name, job in zip(specs, self.session.train_all(specs), strict=True)]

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
        spec = self.session.spec(model, features)
        return self[search.tune(self.session, spec, search.Limits(trials, budget), space, name)]

    def auto(self, budget: str | float = "60s", *, since: float | None = None) -> Candidate:
        """Train and blend the built-in zoo within `budget`, and return the recommended candidate.

        The budget runs from now, or from the `time.time()` given as `since`.
        """
        search.auto(self.session, search.seconds_in(budget), since)
        return self.recommended

    def _adder(self, hints: dict[str, Any]) -> outside.Adder:
        return outside.Adder(self.session, self.dataset, self.setting.problem.columns, outside.Hints(**hints))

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
        chosen = search.members(self.store, candidates) if candidates is not None or self.select() else {}
        outside.export(self.store, self.dataset, self.splits, chosen, path := Path(folder).expanduser())
        return path

    def select(
        self, *names: str, tag: str | None = None, kind: str | None = None, top: int | None = None
    ) -> list[Candidate]:
        """The sound candidates in play that match a name or glob and meet every condition, best first."""
        return [self[name] for name in search.select(self.store, names, tag, kind, top)]

    def _relabel(self, candidates: Any, tags: Sequence[str] = (), **changes: Any) -> None:
        search.relabel(self.store, candidates, tags, **changes)
        self._notify()

    def tag(self, candidates: Any, *tags: str) -> None:
        self._relabel(candidates, tags)

    def archive(self, candidates: Any, *, undo: bool = False) -> None:
        """Take candidates off the leaderboard and out of default blends. Nothing is deleted."""
        self._relabel(candidates, archived=not undo)

    def record_lb(self, candidate: Candidate | str, score: float) -> None:
        """Note a candidate's public leaderboard score."""
        self._relabel(self.resolve(candidate), public_score=float(score))

    def compare(self, first: Candidate | str, second: Candidate | str) -> choosing.Comparison:
        """The difference of two scores, with its paired standard error."""
        a, b = self.resolve(first), self.resolve(second)
        return choosing.compare(self.problem, (a.name, b.name), [a.predictions("oof"), b.predictions("oof")])

    def adversarial(self) -> choosing.Drift:
        """How well test rows can be told from training rows, and by which columns."""
        return choosing.adversarial(self.problem, self.session.cores)

    def audit(self, *candidates: Candidate | str) -> pd.DataFrame:
        """Scores on the rows that `with_holdout` withheld; by default of the recommended candidate."""
        return holdout.audit(self.store, [*map(self.resolve, candidates)] or [self.recommended])

    def _settle(self) -> None:
        if self.tracker:
            self.tracker.close()

    def leaderboard(self) -> pd.DataFrame:
        """Best first. Once it returns, MLflow shows the same."""
        self._settle()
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
        """Write the submission of a candidate; by default of the recommended one.

        A file at `path` that this workspace did not write is kept beside it, as a `.bak` file.
        """
        user_files.check_inputs(self.store, is_named=candidate is not None)
        chosen, path = self.resolve(candidate), Path(path).expanduser()
        predicting.submit(chosen, path)
        self._notify()
        self._settle()
        log.info("Wrote %s from %s.", path, chosen.name)
        return path

    def report(self, path: Place = "report.html") -> Path:
        """Write one self-contained HTML page on what to submit and what to try next."""
        with user_files.replacing(path := Path(path).expanduser(), self.store):
            return report.write_report(self.problem, self.store, search.leaderboard(self.store), path)

    def plot(self, name: str = "leaderboard") -> Any:
        """One of `stacker.report.PLOTS`, about the recommended candidate, as a matplotlib figure."""
        return report.plot(name, self.problem, self.store, search.leaderboard(self.store))

    def prune(self, keep: Any = None) -> int:
        """Delete the fold models that the candidates in `keep` do not need, and return the bytes freed.

        The default keeps the recommended candidate and every blend in play. Predictions always stay.
        """
        kept = [self.recommended, *self.select(kind="blend")] if keep is None else keep
        return self.store.prune(search.members(self.store, kept).values())

    def restore(self, candidate: Candidate | str | None = None) -> None:
        """Train again the pruned models under a candidate. Predicting new rows does this too."""
        for key in reversed(self.store.under([self.resolve(candidate).record.key])):
            if self.store.is_pruned(key) and (record := self.store.record(key)):
                problem = deriving.problem_for(record, self.setting, self.store, self.problem)
                replace(self.session, problem=problem).restore(key)

    def __repr__(self) -> str:
        about = self.store.about
        return f"<Competition {about['name']!r}: {about['n_rows']:,} rows, {about['metric']}, {about['n_folds']} folds>"

    def _repr_html_(self) -> str:
        return report.competition_html(self.store, search.leaderboard(self.store))
