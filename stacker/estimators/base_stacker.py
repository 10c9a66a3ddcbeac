"""What both estimators share: scikit-learn's conventions, turned into calls on a `Competition`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_array, check_consistent_length, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from stacker import blends
from stacker.candidate import Candidate
from stacker.competition import Competition
from stacker.core import StackerError, log
from stacker.data import read_frame
from stacker.data.raw_table import SparseRows, as_pandas
from stacker.estimators import inputs, named_estimators
from stacker.folds import Folds
from stacker.parallel.processes import local_workers
from stacker.parallel.threads import thread_workers
from stacker.store import Workspace
from stacker.store.fingerprint import fingerprint


@dataclass(frozen=True)
class _FittedStack:
    """The members of the last fit, and a digest of all that decided them."""

    key: str
    competition: Competition
    members: list[Candidate] | None
    recommended: Candidate | None


class Stacker(BaseEstimator):
    """Cross-fits members and a blend of them. New rows are predicted by the mean of each member's fold models.

    estimators : models of `stacker.models` or scikit-learn, or `(name, model)` pairs
    budget : the time for the built-in zoo, such as "5m". With neither this nor `estimators` it is "60s".
    blend : one of `stacker.blends`; by default `Linear()`, or with a budget the recommended candidate
    metric : a name, function or `Metric`; by default log loss or RMSE
    cv : a number of shuffled folds, a `Folds`, a scikit-learn splitter, or `(fit_rows, held_rows)` pairs
    n_jobs : the cores to use; -1 for all
    random_state : seeds the members that have no seed of their own; the folds have theirs
    workspace : a folder to keep and log the candidates in. Without one nothing is written to disk.
    """

    _trained: _FittedStack
    _sparse = False

    def __init__(
        self,
        estimators: Any = None,
        *,
        budget: str | float | None = None,
        blend: Any = None,
        metric: Any = None,
        cv: Any = 5,
        n_jobs: int | None = -1,
        random_state: Any = 0,
        workspace: str | PathLike[str] | None = None,
        verbose: bool = False,
    ) -> None:
        self.estimators = estimators
        self.budget = budget
        self.blend = blend
        self.metric = metric
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.workspace = workspace
        self.verbose = verbose

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return (named_estimators.get_params(self.estimators) if deep else {}) | super().get_params(deep)

    def set_params(self, **params: Any) -> Self:
        self.estimators = named_estimators.take_params(params.pop("estimators", self.estimators), params)
        return super().set_params(**params)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        tags.target_tags.required = True
        tags.non_deterministic = self._seconds is not None
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "stack_")

    def __getstate__(self) -> dict[str, Any]:
        """Without the training rows, and the members that predicting does not need."""
        return {name: value for name, value in super().__getstate__().items() if name != "_trained"}

    @property
    def _seconds(self) -> str | float | None:
        return "60s" if self.budget is None and self.estimators is None else self.budget

    @property
    def _members(self) -> dict[str, Any]:
        return named_estimators.by_name(self.estimators, [*self.get_params(deep=False)])

    def _read_target(self, y: np.ndarray) -> tuple[np.ndarray, str]:
        """The target as numbers, and its task."""
        raise NotImplementedError

    def _rows(self, X: Any, fitting: bool) -> pd.DataFrame | SparseRows:
        """Columns that have no names are x0, x1 and so on. The index is never a feature."""
        X = as_pandas(X)
        if fitting:
            listed = {} if self.estimators is None else self._members
            self._sparse = issparse(X) and inputs.stays_sparse(X.shape, list(listed.values()))
        if self._sparse:
            rows = inputs.sparse_rows(X, self)
            validate_data(self, rows.matrix, reset=fitting, skip_check_array=True)
            return rows
        if isinstance(X, pd.DataFrame):
            frame = X.reset_index(drop=True)
        else:
            X = X.toarray() if issparse(X) else X
            values = check_array(X, dtype=None, ensure_all_finite=False, ensure_min_samples=1 + fitting, estimator=self)
            frame = pd.DataFrame(values).infer_objects()
            # An array has one dtype for all its columns, so its text may spell numbers.
            frame = read_frame(frame) if fitting and values.dtype.kind in "OU" else frame
        validate_data(self, X if hasattr(X, "columns") else frame, reset=fitting, skip_check_array=True)
        return frame.set_axis(getattr(self, "feature_names_in_", [f"x{i}" for i in range(frame.shape[1])]), axis=1)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Rows that share one of `groups` stay in one fold. If only the blend has changed, no member is refitted."""
        self.__dict__.pop("stack_", None)
        y = validate_data(self, y=inputs.plain_target(y), multi_output=True)
        rows, groups = self._rows(X, fitting=True), as_pandas(groups)
        check_consistent_length(rows, y, groups)
        values, task = self._read_target(y)
        weight = None if sample_weight is None else np.asarray(sample_weight)
        settings = self.get_params(deep=False) | dict.fromkeys(("blend", "n_jobs", "verbose"))
        if isinstance(rows, SparseRows):
            digest = fingerprint(rows.matrix.shape, rows.matrix.data, rows.matrix.indices, rows.matrix.indptr)
        else:
            digest = fingerprint(rows)
        key = fingerprint(digest, values, task, weight, groups, settings)
        with _logging(self.verbose):
            if not hasattr(self, "_trained") or self._trained.key != key:
                self._trained = self._train(key, self._pose(rows, digest, values, task, weight, groups))
            competition, chosen = self._trained.competition, self._trained.recommended
            if chosen is None or self.blend is not None:
                chosen = competition.blend(blends.Linear() if self.blend is None else self.blend, self._trained.members)
            self.cv_score_, self.oof_, self.weights_ = chosen.score, chosen.oof, getattr(chosen, "weights", None)
            self.leaderboard_, self._task = competition.leaderboard(), competition.dataset.target.task
            self._decision, self.stack_ = chosen.record.decision, chosen.stack()
        return self

    def _pose(
        self, rows: pd.DataFrame | SparseRows, digest: str, values: np.ndarray, task: str, weight: Any, groups: Any
    ) -> Competition:
        """The ids start at the features' digest, so that a workspace never offers members fitted on other features."""
        frame = rows.frame if isinstance(rows, SparseRows) else rows
        roles = pd.DataFrame(values.reshape(len(frame), -1)).add_prefix("target")
        roles["id"] = int(digest[:12], 16) + np.arange(len(frame))
        while frame.columns.isin(roles.columns).any():
            roles = roles.add_suffix("'")
        workers, seed = thread_workers(self.n_jobs or 1), self.random_state
        return Competition(
            replace(rows, frame=frame.join(roles)) if isinstance(rows, SparseRows) else frame.join(roles),
            target=list(roles.columns[:-1]),
            id=roles.columns[-1],
            task=task,
            metric=self.metric or ("rmse" if task == "regression" else "logloss"),
            folds=_folds(self.cv, groups),
            weight=weight,
            workspace=Workspace.in_memory() if self.workspace is None else self.workspace,
            name=type(self).__name__,
            # Only a process can be stopped when the time is up.
            jobs=workers if workers.size == 1 and self._seconds is None else local_workers(workers.size),
            seed=seed if isinstance(seed, int) else check_random_state(seed).randint(2**30),
        )

    def _train(self, key: str, competition: Competition) -> _FittedStack:
        listed = None
        if self.estimators is not None:
            listed = competition.train_all(self._members)
        for member in listed or ():
            if member.record.error:
                raise StackerError(f"The member {member.name!r} failed. {member.record.error}")
        if self._seconds is None:
            return _FittedStack(key, competition, listed, None)
        return _FittedStack(key, competition, None, competition.auto(self._seconds))

    def _predict(self, X: Any) -> np.ndarray:
        """`(n_rows, n_outputs)`."""
        check_is_fitted(self)
        return self.stack_.predict(self._rows(X, fitting=False)).astype(np.float64)


def _folds(cv: Any, groups: Any) -> Folds:
    folds = Folds.of(5 if cv is None else cv)
    return folds if groups is None else replace(folds, group=groups)


@contextmanager
def _logging(verbose: bool) -> Iterator[None]:
    """Unless `verbose`, only warnings show. Of several fits at once, only the one that raised the level restores it."""
    level = log.level
    if quietens := not verbose and level < logging.WARNING:
        log.setLevel(logging.WARNING)
    try:
        yield
    finally:
        if quietens:
            log.setLevel(level)
