"""What both estimators share: scikit-learn's conventions, turned into calls on a `Competition`."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, replace
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_array, check_consistent_length, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from stacker import blends
from stacker.candidate import Candidate
from stacker.competition import Competition
from stacker.core import StackerError, log
from stacker.core.user_types import BlendLike, ModelLike
from stacker.data import read_frame
from stacker.data.raw_table import SparseRows, as_pandas
from stacker.estimators import inputs, named_estimators
from stacker.folds import Folds
from stacker.folds.splitting import FoldsLike
from stacker.metrics import Metric
from stacker.parallel.processes import local_workers
from stacker.parallel.threads import thread_workers
from stacker.store import Workspace
from stacker.store.keys import in_memory_key


@dataclass(frozen=True)
class _FittedStack:
    """The members of the last fit, and a digest of all that decided them."""

    key: str
    competition: Competition
    members: list[Candidate] | None
    recommended: Candidate | None


@dataclass(eq=False, repr=False)
class Stacker(BaseEstimator):
    """Cross-fits members and a blend of them. New rows are predicted by the mean of each member's fold models.

    Parameters
    ----------
    estimators : list, optional
        Models of `stacker.models` or scikit-learn, or `(name, model)` pairs. A named member's parameters are
        `name__parameter`, and `name="drop"` leaves it out.
    budget : str or float, optional
        The time for the built-in zoo, such as "5m". With neither this nor `estimators` it is "60s".
    blend : blend, optional
        As for `Competition.blend`; by default `blends.Linear()`, or with a budget the recommended candidate.
    metric : str, callable or Metric, optional
        By default log loss or RMSE.
    cv : int, Folds, splitter or list, default 5
        A number of shuffled folds, a `Folds`, a scikit-learn splitter, or `(train_rows, valid_rows)` pairs.
    n_jobs : int or None, default -1
        The cores to use; -1 for all.
    random_state : int, RandomState or None, default 0
        Seeds the members that have no seed of their own. The folds have their own seed.
    workspace : path, optional
        A folder to keep and log the candidates in. Without one nothing is written to disk.
    verbose : bool, default False
        Report what is inferred, and each candidate's score.

    Attributes
    ----------
    cv_score_ : float
        The blend's cross-fitted score.
    oof_ : ndarray
        Its out-of-fold predictions.
    weights_ : DataFrame or None
        A linear blend's weights.
    leaderboard_ : DataFrame
        Every member and blend, best first.

    Examples
    --------
    >>> stack = stacker.StackerClassifier([models.Linear(), models.KNN()], metric="auc", cv=3, n_jobs=1)
    >>> stack.fit(train.drop(columns="target"), train["target"]).predict_proba(test).shape
    (169, 2)
    """

    estimators: Sequence[ModelLike | tuple[str, ModelLike | str]] | None = None
    _: KW_ONLY
    budget: str | float | None = None
    blend: BlendLike | None = None
    metric: str | Metric | Callable[..., float] | None = None
    cv: FoldsLike | None = 5
    n_jobs: int | None = -1
    random_state: int | np.random.RandomState | None = 0
    workspace: str | PathLike[str] | None = None
    verbose: bool = False

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the parameters.

        Parameters
        ----------
        deep : bool, default True
            Include the named members and their parameters.

        Returns
        -------
        dict
        """
        return (named_estimators.get_params(self.estimators) if deep else {}) | super().get_params(deep)

    def set_params(self, **params: object) -> Self:
        """Set parameters. A member is copied first, so the model that was passed in does not change.

        Parameters
        ----------
        **params
            Parameters of this estimator, members by name, or members' parameters as `name__parameter`.

        Returns
        -------
        self
        """
        self.estimators = named_estimators.take_params(params.pop("estimators", self.estimators), params)
        return super().set_params(**params)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        tags.target_tags.required = True
        tags.non_deterministic = self._budget is not None
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "stack_")

    def __getstate__(self) -> dict[str, Any]:
        """The state without the training rows, and the members that predicting does not need."""
        return {name: value for name, value in super().__getstate__().items() if name != "_trained"}

    @property
    def _budget(self) -> str | float | None:
        return "60s" if self.budget is None and self.estimators is None else self.budget

    @property
    def _members(self) -> dict[str, Any]:
        return named_estimators.by_name(self.estimators, [*self.get_params(deep=False)])

    def _read_target(self, y: np.ndarray) -> tuple[np.ndarray, str]:
        """The target as numbers, and its task."""
        raise NotImplementedError

    def _rows(self, X: Any, fitting: bool) -> pd.DataFrame | SparseRows:
        """X as the engine takes it. Columns that have no names are x0, x1 and so on. The index is never a feature."""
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

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        """Cross-fit the members and their blend. If only the blend has changed, no member is refitted.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_rows, n_features)
            A frame may hold text, categories, dates and missing values.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            The target.
        sample_weight : array-like of shape (n_rows,), optional
            Each row's weight.
        groups : array-like of shape (n_rows,), optional
            Rows of one group stay in one fold.

        Returns
        -------
        self
        """
        self.__dict__.pop("stack_", None)
        target = validate_data(self, y=inputs.plain_target(y), multi_output=True)
        rows, groups = self._rows(X, fitting=True), as_pandas(groups)
        check_consistent_length(rows, target, groups)
        values, task = self._read_target(target)
        weight = None if sample_weight is None else np.asarray(sample_weight)
        settings = self.get_params(deep=False) | dict.fromkeys(("blend", "n_jobs", "verbose"))
        key = in_memory_key(digest := in_memory_key(rows), values, task, weight, groups, settings)
        with _logging(self.verbose):
            if not hasattr(self, "_trained") or self._trained.key != key:
                competition = self._competition(rows, digest, values, task, weight, groups)
                self._trained: _FittedStack = self._train(key, competition)
            competition, chosen = self._trained.competition, self._trained.recommended
            if chosen is None or self.blend is not None:
                chosen = competition.blend(blends.Linear() if self.blend is None else self.blend, self._trained.members)
            self.cv_score_, self.oof_, self.weights_ = chosen.score, chosen.oof, getattr(chosen, "weights", None)
            self.leaderboard_, self._task = competition.leaderboard(), competition.dataset.target.task
            self._decision, self.stack_ = chosen.record.decision, chosen.stack()
        return self

    def _competition(
        self, rows: pd.DataFrame | SparseRows, digest: str, values: np.ndarray, task: str, weight: Any, groups: Any
    ) -> Competition:
        """A competition on these rows.

        The ids start at the features' digest, so that a workspace never offers members fitted on other features.
        """
        frame = rows.frame if isinstance(rows, SparseRows) else rows
        roles = pd.DataFrame(values.reshape(len(frame), -1)).add_prefix("target")
        roles["id"] = int(digest[:12], 16) + np.arange(len(frame))
        while frame.columns.isin(roles.columns).any():
            roles = roles.add_suffix("'")
        workers, seed = thread_workers(self.n_jobs or 1), self.random_state
        folds = Folds.of(5 if self.cv is None else self.cv)
        return Competition(
            replace(rows, frame=frame.join(roles)) if isinstance(rows, SparseRows) else frame.join(roles),
            target=list(roles.columns[:-1]),
            id=roles.columns[-1],
            task=task,
            metric=self.metric or ("rmse" if task == "regression" else "logloss"),
            folds=folds if groups is None else replace(folds, group=groups),
            weight=weight,
            workspace=Workspace.in_memory() if self.workspace is None else self.workspace,
            name=type(self).__name__,
            # Only a process can be stopped when the time is up.
            jobs=workers if workers.size == 1 and self._budget is None else local_workers(workers.size),
            seed=seed if isinstance(seed, int) else check_random_state(seed).randint(2**30),
        )

    def _train(self, key: str, competition: Competition) -> _FittedStack:
        listed = None if self.estimators is None else competition.train_all(self._members)
        for member in listed or ():
            if member.record.error:
                raise StackerError(f"The member {member.name!r} failed. {member.record.error}")
        if self._budget is None:
            return _FittedStack(key, competition, listed, None)
        return _FittedStack(key, competition, None, competition.auto(self._budget))

    def _predict(self, X: Any) -> np.ndarray:
        """The blend's predictions, `(n_rows, n_outputs)`."""
        check_is_fitted(self)
        return self.stack_.predict(self._rows(X, fitting=False)).astype(np.float64)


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
