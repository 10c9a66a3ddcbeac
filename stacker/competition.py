"""`Competition`: the verbs of a recipe, each handed to the package that does the work."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self, TypedDict, Unpack, cast

import pandas as pd
from numpy.typing import ArrayLike

from stacker import metrics, report
from stacker.automl import scheduler
from stacker.automl.budget import Limits, seconds_in
from stacker.blends import as_blend
from stacker.candidate import Candidate
from stacker.core import CandidateRef, Splits, log
from stacker.core.user_types import BlendLike, ModelLike, StepsLike
from stacker.data import Dataset, find_files
from stacker.data.original import find_original
from stacker.data.raw_table import Source
from stacker.data.side_tables import SideTables, SideTablesLike
from stacker.diagnostics import drift
from stacker.engine import blend_jobs, seed_averaging
from stacker.external import exporting, importing
from stacker.folds.splitting import FoldsLike
from stacker.leaderboard import history, lookup, naming, ranking
from stacker.leaderboard.finalists import finalists
from stacker.leaderboard.gaps import Comparison
from stacker.parallel.workers import Workers
from stacker.store import Record, Store, Workspace
from stacker.tracking import Tracker
from stacker.workflow import holdout, joining, submitting, trying, user_files
from stacker.workflow.carry_over import set_up
from stacker.workflow.opened import OpenCompetition, Resources
from stacker.workflow.original_data import OriginalLike, original_sources, with_original
from stacker.workflow.setup import Setup

if TYPE_CHECKING:
    from distributed import Client
    from matplotlib.figure import Figure
    from optuna import Trial

PathName = str | PathLike[str]
# Names, globs and candidates, alone or in a list.
Candidates = str | Candidate | Iterable[str | Candidate]
IncludedModel = ModelLike | tuple[ModelLike, StepsLike]


class ImportHints(TypedDict, total=False):
    """What `add` and `add_dir` would otherwise infer."""

    folds: str | PathLike[str] | ArrayLike | None
    scale: str | None
    columns: str | Sequence[str] | None
    trust: bool


def _refs(candidates: Candidates) -> list[str | CandidateRef]:
    listed = [candidates] if isinstance(candidates, str | Candidate) else candidates
    return [each.ref if isinstance(each, Candidate) else each for each in listed]


def _given(seed: int | None) -> list[int]:
    """What a seed adds to the settings that a default name is made from."""
    return [] if seed is None else [seed]


class Competition:
    """Training rows, test rows, folds and a metric, with a workspace that keeps every result.

    What is not given is inferred, and printed.

    Parameters
    ----------
    train, test : DataFrame or path
        The labelled rows, and the rows to predict. Without `test` there is no submission.
    target : str or list of str, optional
        The target columns; by default those that test lacks.
    id : str or list of str, optional
        The id column, or the columns that the sample's id is joined from.
    metric : str, Metric or callable, optional
        A name from `metrics.NAMES` or a function `(y_true, y_pred)`. By default the one last used for this
        competition in the workspace, else one that suits the task.
    task : {"binary", "multiclass", "multilabel", "regression"}, optional
        By default inferred from the target and the metric.
    folds : Folds, int, splitter or dict, optional
        By default the folds last used in the workspace, else folds that imitate the test split. A number asks for
        that many such folds. A dict of `Folds`' keywords changes just those in the folds last used.
    weight : str or array, optional
        Sample weights: a column of train, or one number for each row.
    sample_submission : DataFrame or path, optional
        It gives the submission's columns and order.
    types : dict, optional
        By column, "number", "category", "text", "date" or "ignore". Other columns' types are inferred.
    side_tables : dict or list, optional
        The tables to join: files, or a dict from a file to its key, as in `{"stores.csv": "Store"}`, or from a name to
        a frame or a `(frame, key)` pair. A key of `None` is inferred. `from_dir` takes its folder's; `{}` joins none.
    original : DataFrame, path, list of them, or False, optional
        More labelled rows, such as the data set that the competition was made from. `auto` learns from them, and
        they are never scored. `from_dir` takes the files with "orig" in their name, unless this is given or `False`.
    workspace : path, default "experiments"
        The folder that holds the results and MLflow's database.
    name : str, optional
        The name shown in MLflow and the report; by default the folder's or the target's.
    encoding : str, default "utf-8"
        The files' text encoding.
    jobs : int, optional
        The cores to use; all by default.
    client : distributed.Client or str, optional
        A Dask client or its scheduler's address, to train on that cluster.
    device : {"auto", "cpu", "cuda"}, default "auto"
        "auto" uses a GPU where one works.
    seed : int, default 0
        Seeds models and feature steps. The folds have their own seed.

    Examples
    --------
    >>> comp = stacker.Competition(train, test, metric="auc", folds=3)
    >>> comp
    <Competition 'target': 400 rows, auc, 3 folds>
    """

    def __init__(
        self,
        train: Source,
        test: Source | None = None,
        *,
        target: str | Sequence[str] | None = None,
        id: str | Sequence[str] | None = None,
        metric: str | metrics.Metric | Callable[..., float] | None = None,
        task: str | None = None,
        folds: FoldsLike | dict[str, object] | None = None,
        weight: str | ArrayLike | None = None,
        sample_submission: Source | None = None,
        types: Mapping[str, str] | None = None,
        side_tables: SideTablesLike | SideTables = None,
        original: OriginalLike = None,
        workspace: PathName | Workspace = "experiments",
        name: str | None = None,
        encoding: str = "utf-8",
        jobs: int | Workers | None = None,
        client: "Client | str | None" = None,
        device: str = "auto",
        seed: int = 0,
    ) -> None:
        place = workspace if isinstance(workspace, Workspace) else Workspace(workspace)
        given, resources = None if metric is None else metrics.get(metric), Resources.of(jobs, client, device, seed)
        originals = original_sources(original)
        sources = {"train": train, "test": test, "sample": sample_submission}
        inputs = user_files.describe_inputs(sources | {f"original {i}": each for i, each in enumerate(originals)})
        side = SideTables.of(side_tables)
        read = partial(Dataset.read, train, test, target=target, id=id, task=task, weight=weight, encoding=encoding)
        read = partial(read, sample_submission=sample_submission, types=types, awaits_joins=bool(side.sources))
        setup = joining.with_side_tables(set_up(place, read, given, folds), side, place, encoding, originals)
        setup = with_original(setup, originals, encoding)
        store = setup.register(place, name or setup.source.target.task.names[0])
        user_files.keep_inputs(store, inputs | user_files.describe_inputs(joining.joined_files(setup.source, side)))
        self.opened = OpenCompetition(setup, store, resources)

    @classmethod
    def _of(cls, opened: OpenCompetition) -> Self:
        competition = cls.__new__(cls)
        competition.opened = opened
        return competition

    @classmethod
    def from_dir(cls, folder: PathName, **keywords: object) -> Self:
        """Make a competition from a download.

        Parameters
        ----------
        folder : path
            A folder or zip with train, test and a sample submission. Its side tables and original data are used too.
        **keywords
            Any keyword of `Competition`.

        Returns
        -------
        Competition
        """
        files = find_files(folder)
        if keywords.get("original") is None:
            keywords["original"] = find_original(files)
        keywords["side_tables"] = SideTables.in_download(files, cast(SideTablesLike, keywords.get("side_tables")))
        make: Callable[..., Self] = partial(cls, sample_submission=files.sample, name=files.name)
        return make(files.train, files.test, **keywords)

    @classmethod
    def open(
        cls,
        workspace: PathName = "experiments",
        *,
        competition: str | None = None,
        jobs: int | Workers | None = None,
        client: "Client | str | None" = None,
        device: str = "auto",
        seed: int = 0,
    ) -> Self:
        """Open a competition in a workspace, from the workspace's own copy of the data.

        Parameters
        ----------
        workspace : path, default "experiments"
            The workspace's folder.
        competition : str, optional
            Its name, as `stacker competitions` lists it; by default the one last used.
        jobs, client, device, seed
            As for `Competition`.

        Returns
        -------
        Competition
        """
        store = Workspace(workspace).current(competition)
        return cls._of(OpenCompetition(Setup.restore(store), store, Resources.of(jobs, client, device, seed)))

    @property
    def dataset(self) -> Dataset:
        """The rows as they were read: typed features, ids and the target."""
        return self.opened.dataset

    @property
    def metric(self) -> metrics.Metric:
        """The metric that every candidate is scored by."""
        return self.opened.setup.metric

    @property
    def splits(self) -> Splits:
        """The folds, as row positions: `splits.pairs` holds each fold's `(train_rows, valid_rows)`."""
        return self.opened.setup.fold_plan.splits

    @property
    def store(self) -> Store:
        """This competition's part of the workspace."""
        return self.opened.store

    @property
    def tracker(self) -> Tracker | None:
        """What keeps MLflow up to date in the background; `tracker.close()` waits for it."""
        return self.opened.tracker

    def with_features(self, function: Callable[[pd.DataFrame], pd.DataFrame | None]) -> Self:
        """Add columns. The result shares the workspace, so candidates from before and after blend together.

        Parameters
        ----------
        function : callable
            Gets train's and test's rows in one frame, with the id and without the target. It returns that frame
            changed, or only the new columns.

        Returns
        -------
        Competition

        Examples
        --------
        >>> richer = comp.with_features(lambda rows: rows.assign(size=rows["mean area"] / rows["mean radius"]))
        >>> "size" in richer.dataset.train
        True
        """
        return self._of(replace(self.opened, functions=(*self.opened.functions, function)))

    def with_holdout(self, share: float = 0.2) -> Self:
        """Keep some rows out of the whole search, so that `audit` can check its scores on them.

        Parameters
        ----------
        share : float, default 0.2
            The share of rows to withhold: whole groups under group folds, and the latest under time folds.

        Returns
        -------
        Competition
            A competition on the other rows, with a leaderboard of its own.
        """
        return self._of(holdout.withhold(self.opened, share))

    def _made(self, name: str, record: Record) -> Candidate:
        if record.score is not None:
            log.info("%s: %s %.5f", name, self.metric.name, record.score)
        return Candidate(name, record, self.opened)

    def train(
        self,
        model: ModelLike,
        features: StepsLike = (),
        *,
        name: str | None = None,
        refit: float | None = None,
        seed: int | None = None,
        jobs: int | None = None,
    ) -> Candidate:
        """Train a model out of fold, unless the workspace already holds the result.

        Parameters
        ----------
        model : model or scikit-learn estimator
            One of `stacker.models`, or any estimator with `fit` and `predict`.
        features : step or list of steps, optional
            Steps from `stacker.features` or scikit-learn transformers. They are fitted inside each fold.
        name : str, optional
            By default made from the model's settings. An earlier candidate of this name is archived.
        refit : bool or float, optional
            Predict test with one more model, fitted on all rows; a number gives it that share of the prediction.
            By default only under time folds.
        seed : int, optional
            Seeds the model and the steps; by default the competition's.
        jobs : int, optional
            The most cores to use; by default all the competition's. Some learners' scores shift a little with them.

        Returns
        -------
        Candidate
            If the fit failed, its score is NaN and `record.error` holds the traceback.

        Examples
        --------
        >>> lgb = comp.train(models.LightGBM(num_leaves=4), [features.Rotate(3)], name="lgb")
        >>> lgb.score > 0.95, lgb.oof.shape, lgb.test.shape
        (True, (400,), (169,))
        """
        spec = self.opened.seeded(seed).spec(model, features, refit)
        name = naming.name_for(name, spec.model.family, (spec.model, spec.features, spec.refit, *_given(seed)))
        return self._made(name, seed_averaging.train(self.opened.limited(jobs), spec, name))

    def train_all(self, models: Mapping[str, ModelLike]) -> list[Candidate]:
        """Train several models, so that no core idles between them.

        Parameters
        ----------
        models : dict
            Models by name, each as for `train`.

        Returns
        -------
        list of Candidate
        """
        session = self.opened.session
        specs = {naming.name_for(name, "", None): session.spec(model) for name, model in models.items()}
        return [self._made(name, job.record) for name, job in zip(specs, session.train_all(specs), strict=True)]

    def blend(
        self, blend: BlendLike, members: Candidates | None = None, *, name: str | None = None, seed: int | None = None
    ) -> Candidate:
        """Combine candidates. The blend is cross-fitted on the folds, so its score compares with theirs.

        Parameters
        ----------
        blend : blend
            One of `stacker.blends`, or any object with `fit(P, y)` and `predict(P)`.
        members : names, globs or candidates, optional
            By default every unflagged model and import.
        name : str, optional
            By default made from the blend's settings.
        seed : int, optional
            Seeds what is random in the blend; by default the competition's.

        Returns
        -------
        Candidate

        Examples
        --------
        >>> _ = comp.train_all({"linear": models.Linear(), "knn": models.KNN()})
        >>> comp.blend(blends.Linear(), ["linear", "knn"]).weights.index.tolist()
        ['linear', 'knn']
        """
        wanted = None if members is None else _refs(members)
        spec = as_blend(blend)
        name = naming.name_for(name, spec.family, (spec.identity, repr(members), *_given(seed)))
        chosen = lookup.members(self.store, wanted, without=name)
        return self._made(name, blend_jobs.blend(self.opened.seeded(seed), spec, chosen, name))

    def tune(
        self,
        model: ModelLike,
        features: StepsLike = (),
        *,
        trials: int | None = None,
        budget: str | float | None = None,
        space: "Mapping[str, Sequence[object]] | Callable[[Trial], dict[str, object]] | None" = None,
        name: str | None = None,
    ) -> Candidate:
        """Search a model's parameters with Optuna. Finished trials stay as candidates, and a study resumes.

        Parameters
        ----------
        model, features
            As for `train`.
        trials : int, optional
            The most trials, counting those of earlier runs. With neither limit there are 20.
        budget : str or float, optional
            The most wall time, in seconds or such as "10m".
        space : dict or callable, optional
            By parameter, `(low, high)`, `(low, high, "log")` or a list of choices; or a function from an Optuna trial
            to parameters. By default the model's own space.
        name : str, optional
            The study's name, which starts its trials' names.

        Returns
        -------
        Candidate
            The best trial.

        Examples
        --------
        >>> comp.tune(models.KNN(), space={"n_neighbors": [1, 30]}, trials=2).record.params
        {'n_neighbors': 30}
        """
        from stacker.automl import tuning  # Here, so that other verbs need not import Optuna.

        session = self.opened.session
        return self[tuning.tune(session, session.spec(model, features), Limits(trials, budget), space, name)]

    def auto(
        self,
        budget: str | float = "60s",
        *,
        include: IncludedModel | Sequence[IncludedModel] | Mapping[str, IncludedModel] = (),
        exclude: str | Iterable[str] = (),
        features: StepsLike = (),
        text_model: PathName | None = None,
        since: float | None = None,
        out: PathName | None = None,
    ) -> Candidate:
        """Train a zoo of models within a time budget, and blend them with the other models on the leaderboard.

        A rerun trains only the zoo entries that are new or changed, unless its budget is larger.

        Parameters
        ----------
        budget : str or float, default "60s"
            Wall time, in seconds or such as "90s", "10m" or "1h30m".
        include : list or dict, optional
            Your own zoo entries: models as for `train`, or `(model, steps)` pairs. A dict gives them names. Each is
            timed on one fold, and then trained on all rows, on a sample, or with a warning not at all.
        exclude : str or list of str, optional
            Globs of the built-in entries not to train, such as "kernel*"; "*" leaves only the included ones.
        features : step or list of steps, optional
            Feature steps to put in front of every entry's own.
        text_model : str or path, optional
            A pretrained model to embed the free text with: its folder, or its name on the Hugging Face hub, from
            which it is downloaded unless it is cached. It needs the extra `text`.
        since : float, optional
            The `time.time()` from which the budget runs; by default now.
        out : path, optional
            A submission to write whenever the blend improves and at the end, so that a killed run still leaves one.

        Returns
        -------
        Candidate
            The recommended one.

        Examples
        --------
        >>> best = comp.auto("1m", include={"ridge": models.Linear(), "knn": models.KNN()}, exclude="*")
        >>> sorted(candidate.name for candidate in comp.select(kind="model"))
        ['auto_knn_1', 'auto_ridge_1']
        """
        session = self.opened.session
        began = since or session.clock.now()
        improved = None
        if out is not None:
            user_files.check_output(out := Path(out).expanduser(), self.store)
            improved = partial(submitting.submit, self.opened, path=out, is_interim=True)
        scheduler.Scheduler(session, seconds_in(budget), began, include, exclude, features, improved, text_model).run()
        if out is not None:
            self.submit(out)
        return self.recommended

    def try_features(
        self,
        ideas: Mapping[str, Callable[[pd.DataFrame], object] | StepsLike] | None = None,
        *,
        drop: bool | str | Sequence[str] = False,
        model: ModelLike | None = None,
        features: StepsLike = (),
    ) -> pd.DataFrame:
        """Judge feature ideas one by one against a baseline, on the same folds. The leaderboard does not change.

        Parameters
        ----------
        ideas : dict, optional
            By name, a feature step or a list of them; or a function as for `with_features`, which may also return
            one column.
        drop : bool, str or list of str, default False
            Also try leaving out each of these columns; `True` for every column.
        model : model or scikit-learn estimator, optional
            The model to judge with; by default a quick LightGBM.
        features : step or list of steps, optional
            Steps that the baseline and every idea get.

        Returns
        -------
        DataFrame
            By idea, best first: its `gain` over the baseline (positive is better), the paired standard `error` of
            that, its `score`, and a `verdict`: "helps", "hurts", "no clear effect", or why it failed.

        Examples
        --------
        >>> ideas = {"size": lambda rows: rows["mean area"] / rows["mean radius"]}
        >>> comp.try_features(ideas, model=models.KNN())["verdict"].to_dict()
        {'size': 'no clear effect'}
        """
        return trying.try_features(self.opened, ideas, drop, model, features)

    def _importer(self, hints: ImportHints) -> importing.Importer:
        columns = self.opened.setup.data.columns
        return importing.Importer(self.opened.session, self.dataset, columns, importing.ImportOptions(**hints))

    def add(
        self,
        name: str,
        oof: Source | ArrayLike | None = None,
        test: Source | ArrayLike | None = None,
        **hints: Unpack[ImportHints],
    ) -> Candidate:
        """Import predictions that were made elsewhere. They are matched by id, repaired and checked.

        Parameters
        ----------
        name : str
            The candidate's name. A table with several models gives one `name_column` for each.
        oof, test : array, DataFrame or path
            Out-of-fold predictions of the training rows, and predictions of the test rows. Without `oof` the
            candidate is unscored, and only a blend with fixed weights can hold it.
        **hints
            `folds`: "same" if they were made with these folds, or their own folds as ids or a file.
            `scale`: "probability" or "logit"; "raw", "log1p" or "log".
            `columns`: the column to take, or one for each class.
            `trust`: skip the checks of scale and plausibility.

        Returns
        -------
        Candidate
            The best of those added.
        """
        added = [self._made(own, self[own].record) for own in self._importer(hints).add(name, oof, test)]
        return (max if self.metric.greater_is_better else min)(added, key=lambda candidate: candidate.score)

    def add_dir(self, folder: PathName, **hints: Unpack[ImportHints]) -> list[Candidate]:
        """Import each pair of files in a folder, such as `oof_X.csv` and `sub_X.csv`, as the candidate X.

        Parameters
        ----------
        folder : path
            The folder that holds the files.
        **hints
            As for `add`.

        Returns
        -------
        list of Candidate
        """
        names = self._importer(hints).add_dir(Path(folder).expanduser())
        return [self._made(name, self[name].record) for name in names]

    def export(self, folder: PathName, candidates: Candidates | None = None) -> Path:
        """Write the folds and candidates' predictions as CSV files, for a teammate's `add_dir`.

        Parameters
        ----------
        folder : path
            The folder to write.
        candidates : names, globs or candidates, optional
            By default every unflagged model and import.

        Returns
        -------
        Path
            The folder.
        """
        wanted = None if candidates is None else _refs(candidates)
        chosen = lookup.members(self.store, wanted) if wanted is not None or self.select() else {}
        with user_files.writing_into(path := Path(folder).expanduser(), self.store) as scratch:
            exporting.export(self.store, self.dataset, self.splits, chosen, scratch)
        return path

    def select(
        self,
        *names: str,
        tag: str | None = None,
        kind: Literal["model", "import", "blend"] | None = None,
        top: int | None = None,
    ) -> list[Candidate]:
        """Find candidates on the leaderboard. Failed and flagged ones are left out.

        Parameters
        ----------
        *names : str
            Names or globs, of which a candidate must match one; by default any name.
        tag : str, optional
            A tag that it must have.
        kind : {"model", "import", "blend"}, optional
            The kind that it must be.
        top : int, optional
            Keep only this many.

        Returns
        -------
        list of Candidate
            Best first.
        """
        return [self[name] for name in lookup.select(self.store, names, tag, kind, top)]

    def _annotate(self, candidates: Candidates, tags: Sequence[str] = (), **changes: object) -> None:
        lookup.annotate(self.store, _refs(candidates), tags, **changes)
        self.opened.notify()

    def tag(self, candidates: Candidates, *tags: str) -> None:
        """Add tags to candidates. They show on the leaderboard and in MLflow.

        Parameters
        ----------
        candidates : names, globs or candidates
            The candidates to tag.
        *tags : str
            The tags to add.
        """
        self._annotate(candidates, tags)

    def archive(self, candidates: Candidates, *, undo: bool = False) -> None:
        """Take candidates off the leaderboard and out of default blends. Nothing is deleted.

        Parameters
        ----------
        candidates : names, globs or candidates
            The candidates to archive.
        undo : bool, default False
            Bring them back instead.
        """
        self._annotate(candidates, archived=not undo)

    def record_lb(self, candidate: Candidate | PathName, score: float) -> None:
        """Note a candidate's score on the public leaderboard.

        Parameters
        ----------
        candidate : Candidate, str or path
            The candidate that was submitted, or the file that `submit` wrote.
        score : float
            Its public score.
        """
        submitted = candidate.ref if isinstance(candidate, Candidate) else fspath(candidate)
        history.record_public_score(self.store, submitted, float(score))
        self.opened.notify()

    def submissions(self) -> pd.DataFrame:
        """List the submissions that were written, also those whose candidate has since been replaced.

        Returns
        -------
        DataFrame
            Oldest first: the `file`, the candidate's present `name` and its `key`, the `time`, the CV `score`, the
            `public_score`, and whether the file has been `overwritten`.

        Examples
        --------
        >>> comp.record_lb(comp.submit("first.csv", comp.train(models.Linear(), name="linear")), 0.98)
        >>> comp.submissions()[["file", "name", "public_score"]]
                file    name  public_score
        0  first.csv  linear          0.98
        """
        return pd.DataFrame(history.submissions(self.store), columns=list(history.Submission.__annotations__))

    def finalists(self) -> list[Candidate]:
        """Propose two final submissions that hedge each other, and print why.

        Returns
        -------
        list of Candidate
            The recommended one, and the one likeliest to make up for it if it is unlucky on the test rows.

        Examples
        --------
        >>> _ = comp.train_all({"linear": models.Linear(), "knn": models.KNN()})
        >>> sorted(candidate.name for candidate in comp.finalists())
        ['knn', 'linear']
        """
        reasons = finalists(self.store)
        log.info("%s", "\n".join(reasons.values()))
        return [self[name] for name in reasons]

    def compare(self, first: Candidate | str, second: Candidate | str) -> Comparison:
        """Judge whether the gap between two candidates' scores is real.

        Parameters
        ----------
        first, second : Candidate or str
            The candidates to compare.

        Returns
        -------
        Comparison
            The `difference` of their scores, its paired standard `error`, who is `ahead`, and whether that `is_clear`.
        """
        a, b = self.resolve(first), self.resolve(second)
        return ranking.gap_test(self.store).compare((a.name, b.name), a.record, b.record)

    def adversarial(self) -> drift.Drift:
        """Run adversarial validation: how well can a model tell test rows from training rows?

        Returns
        -------
        Drift
            That model's `auc` (0.5: not at all), and each column's `importance` to it.
        """
        return drift.adversarial(self.opened.data.train, self.opened.data.test, self.opened.session.cores)

    def audit(self, *candidates: Candidate | str) -> pd.DataFrame:
        """Score candidates on the rows that `with_holdout` withheld.

        Parameters
        ----------
        *candidates : Candidate or str
            By default the recommended one.

        Returns
        -------
        DataFrame
            Each one's `name`, its cross-validated `score` and its `holdout` score.
        """
        return holdout.audit(self.opened, [self.resolve(each).ref for each in candidates or [self.recommended]])

    def leaderboard(self) -> pd.DataFrame:
        """List the candidates. Once this returns, MLflow shows the same.

        Returns
        -------
        DataFrame
            A row for each candidate that is neither archived nor set aside, best first. One that has a public score
            stays when another takes its name.

        Examples
        --------
        >>> _ = comp.train(models.Linear(), name="linear")
        >>> comp.leaderboard()[["name", "kind", "recommended"]]
             name   kind  recommended
        0  linear  model         True
        """
        self.opened.wait_for_tracker()
        return pd.DataFrame(ranking.leaderboard(self.store), columns=ranking.COLUMNS)

    @property
    def recommended(self) -> Candidate:
        """The candidate to submit: the widest linear blend or mean of blends, unless another is clearly ahead."""
        return self[ranking.recommended(self.store)]

    def __getitem__(self, name: str) -> Candidate:
        return Candidate(name, lookup.find(self.store, name), self.opened)

    def __contains__(self, name: str) -> bool:
        return name in self.store.aliases()

    def resolve(self, candidate: Candidate | str | None) -> Candidate:
        """Turn a name into its candidate.

        Parameters
        ----------
        candidate : Candidate, str or None
            A candidate of this competition, its name, or `None` for the recommended one.

        Returns
        -------
        Candidate
        """
        if isinstance(candidate, Candidate):
            candidate.ref.key_in(self.store.key)
        return self[candidate] if isinstance(candidate, str) else candidate or self.recommended

    def submit(self, path: PathName = "submission.csv", candidate: Candidate | str | None = None) -> Path:
        """Write a submission. It is refused if the files that the competition was read from have changed.

        Parameters
        ----------
        path : path, default "submission.csv"
            CSV, compressed if the name says so, or Parquet. A file there that this workspace did not write is first
            copied to a `.bak` file.
        candidate : Candidate or str, optional
            By default the recommended one.

        Returns
        -------
        Path
            The file.

        Examples
        --------
        >>> comp.submit("submission.csv", comp.train(models.Linear())).read_text().splitlines()[0]
        'id,target'
        """
        user_files.check_inputs(self.store, is_named=candidate is not None)
        submitting.submit(self.opened, self.resolve(candidate).ref, path := Path(path).expanduser())
        return path

    def report(self, path: PathName = "report.html") -> Path:
        """Write one self-contained HTML page on what to submit and what to try next.

        Parameters
        ----------
        path : path, default "report.html"
            The file to write.

        Returns
        -------
        Path
            The file.
        """
        with user_files.replacing(path := Path(path).expanduser(), self.store):
            ids = self.dataset.train_ids if self.dataset.id_name else None
            return report.write_report(self.opened.data, self.store, ranking.leaderboard(self.store), path, ids)

    def plot(self, name: str = "leaderboard") -> "Figure":
        """Draw one of the report's plots, about the recommended candidate.

        Parameters
        ----------
        name : str, default "leaderboard"
            One of `stacker.report.PLOTS`.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return report.plot(name, self.opened.data, self.store, ranking.leaderboard(self.store))

    def prune(self, keep: Candidates | None = None) -> int:
        """Free disk space: delete fold models, except those that the given candidates use. Predictions always stay.

        Parameters
        ----------
        keep : names, globs or candidates, optional
            By default the recommended candidate and every blend on the leaderboard.

        Returns
        -------
        int
            The bytes freed.
        """
        kept = [self.recommended, *self.select(kind="blend")] if keep is None else keep
        return self.store.prune(lookup.members(self.store, _refs(kept)).values())

    def restore(self, candidate: Candidate | str | None = None) -> None:
        """Train again the pruned models under a candidate. Predicting new rows does this too.

        Parameters
        ----------
        candidate : Candidate or str, optional
            By default the recommended one.
        """
        self.opened.restore(self.resolve(candidate).ref)

    def __repr__(self) -> str:
        about = self.store.about
        return f"<Competition {about['name']!r}: {about['n_rows']:,} rows, {about['metric']}, {about['n_folds']} folds>"

    def _repr_html_(self) -> str:
        return report.competition_html(self.store, ranking.leaderboard(self.store))
