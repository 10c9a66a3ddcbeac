"""A user's own learner: a scikit-learn estimator or Pipeline, or an object that fits the folds itself."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from stacker.core import Context, FitResult, FoldData, Model, Predictor, StackerError, Table, Target, Task
from stacker.core.user_types import ModelLike, SupportsFit
from stacker.features import cloning
from stacker.features.cleaning import RankFine
from stacker.features.cloning import library_of, nested, params_of
from stacker.features.scaling import Scaler
from stacker.features.transformer import reads_frames
from stacker.models.fitting import fit_estimator, in_proportion, last_step, recode_class_weights, takes_weights
from stacker.models.learner import Learner, all_classes, beside_sparse, by_column

_CLASS_OUTPUTS = ("predict_proba", "decision_function")
_FLOAT32_TREES = ("xgboost", "catboost", "sklearn.tree", "sklearn.ensemble._forest", "sklearn.ensemble._gb")
# Parameters that refer to columns by name or position.
_COLUMN_PARAMS = {"cat_features", "categorical_feature", "categorical_features", "ignored_features", "feature_weights"}
_COLUMN_PARAMS |= {"monotone_constraints", "monotonic_cst", "interaction_constraints", "interaction_cst"}


def as_model(model: ModelLike) -> Model:
    """Adapt anything that `Competition.train` takes to the interface that the engine reads.

    Parameters
    ----------
    model : model or estimator
        One of `stacker.models`, or an object with `fit` and `predict` or `predict_proba`.

    Returns
    -------
    Model
        The model itself, or the estimator in an `Estimator`.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> models.as_model(Ridge()).family
    'Ridge'
    """
    if isinstance(model, type):
        raise StackerError(f"{model.__name__} is a class. Pass an instance: {model.__name__}().")
    if isinstance(model, Model):
        return model
    if all(hasattr(model, name) for name in ("family", "params", "is_iterative", "fit")):
        return _UsersModel(model)
    if hasattr(model, "fit") and any(hasattr(model, name) for name in ("predict", "predict_proba")):
        return Estimator(model)
    raise StackerError(
        f"{model!r} is no model. Pass one from stacker.models or a scikit-learn estimator; "
        "wrap a training function in models.Function."
    )


class _UsersModel(Learner):
    """An object that has only the `family`, `params`, `is_iterative` and `fit` of a `Model`."""

    is_built_in, has_own_loss = False, True

    def __init__(self, model: Any) -> None:
        self.model, self.given, self.is_iterative = model, model.params, model.is_iterative
        self.gpu_users = (type(model).__name__,)

    @property
    def family(self) -> str:  # type: ignore[override]
        return self.model.family

    def with_params(self, **params: object) -> Self:
        return type(self)(self.model.with_params(**params))

    def fit(self, folds: Sequence[FoldData], context: Context) -> FitResult:
        return self.model.fit(folds, context)

    def __repr__(self) -> str:
        return repr(self.model)


class Estimator(Learner):
    """A scikit-learn estimator as a model. `Competition.train` wraps estimators in it with the defaults.

    Parameters
    ----------
    estimator : estimator
        An unfitted classifier, regressor or Pipeline. It is cloned for each fold.
    preprocess : bool, default True
        With `True`, a bare estimator gets columns imputed, one-hot encoded and scaled inside the fold; or, if its
        parameters name columns, unscaled in their own order. With `False` it gets the frame untouched, with pandas
        categories and NaN, as TabPFN, TabICL and `HistGradientBoostingClassifier` take it. A Pipeline always gets
        the frame, or one CSR matrix if there are sparse features.

    Examples
    --------
    >>> from sklearn.ensemble import HistGradientBoostingClassifier
    >>> model = models.Estimator(HistGradientBoostingClassifier(max_iter=10), preprocess=False)
    >>> comp.train(model).score > 0.95
    True
    """

    has_own_loss = preprocess = True
    sparse_fix = f"It picks columns, or gets a frame. {Learner.sparse_fix}"

    def __init__(self, estimator: SupportsFit, preprocess: bool = True) -> None:
        for inner in nested(estimator):
            if cloning.is_frozen(inner) and not hasattr(inner, "transform"):
                raise StackerError(
                    f"{inner!r} is already fitted, and may have seen the rows that it would be scored on. Pass it "
                    "unfitted, or bring in its out-of-fold predictions with comp.add."
                )
        self.estimator: Any = estimator
        self.preprocess = preprocess

    @property
    def family(self) -> str:  # type: ignore[override]
        return type(last_step(self.estimator)[1]).__name__

    @property
    def params(self) -> dict[str, Any]:  # type: ignore[override]
        found = self.estimator.get_params() if hasattr(self.estimator, "get_params") else {}
        return {name: value for name, value in found.items() if isinstance(value, str | int | float)}

    @property
    def takes_frame(self) -> bool:  # type: ignore[override]
        return not self.preprocess or reads_frames(self.estimator)

    @property
    def takes_sparse(self) -> bool:  # type: ignore[override]
        picks_columns = self._names_columns or any(hasattr(inner, "transformers") for inner in nested(self.estimator))
        return self.preprocess and not picks_columns

    @property
    def splits_float32(self) -> bool:  # type: ignore[override]
        return _has_float32_trees(self.estimator) and not self.takes_frame

    @property
    def _names_columns(self) -> bool:
        """Whether it gets encoded numbers although its parameters refer to columns."""
        values = (params_of(inner).get(name) for inner in nested(self.estimator) for name in _COLUMN_PARAMS)
        return not self.takes_frame and any(
            str(value) not in ("None", "from_dtype", "auto", "warn") for value in values
        )

    def with_params(self, **params: object) -> Self:
        cloning.set_params(copy := cloning.unfitted_copy(self.estimator), **params)
        return type(self)(copy, self.preprocess)

    def with_shifted_seeds(self, shift: int) -> Self:
        return type(self)(cloning.with_shifted_seeds(self.estimator, shift), self.preprocess)

    def __repr__(self) -> str:
        return repr(self.estimator) if self.preprocess else f"Estimator({self.estimator!r}, preprocess=False)"

    def fit_one(self, table: Table, target: Target, context: Context) -> Predictor:
        names_columns = self._names_columns
        is_scaled = table.sparse is not None or not (names_columns or self.takes_frame)
        dtypes = None if self.preprocess else _category_dtypes(table)
        scaler = Scaler.fit(table, min_rows=1) if is_scaled else None
        if target.weight is not None and not takes_weights(self.estimator):
            rows = in_proportion(target.weight, context.seed)
            table, target = table.take(rows), Target(target.task, target.values[rows])

        def fit(column: Target) -> Predictor:
            copy = cloning.seeded_clone(self.estimator, context.seed, context.threads)
            estimator, seen = _ranking_before_trees(copy, table), None
            if not column.task.is_regression:
                # Some libraries take only labels without gaps, and a fold may lack a class.
                seen, labels = np.unique(column.codes, return_inverse=True)
                column = replace(column, values=labels[:, None].astype(np.float64))
                recode_class_weights(estimator, column, seen)
            ready = EstimatorPredictor(estimator, scaler, column.task, seen, names_columns, dtypes)
            return replace(ready, estimator=fit_estimator(estimator, ready.inputs(table), table, column, context.seed))

        return by_column(fit, target)


def _category_dtypes(table: Table) -> dict[str, Any]:
    """A pandas type for each categorical column. Some estimators go by its codes, which must not vary by frame."""
    frame, names = table.frame, {column.name for column in table.columns if column.kind == "category"}
    return {name: frame[name].astype("category").dtype for name in frame.columns if name in names}


def _has_float32_trees(estimator: Any) -> bool:
    return any(type(inner).__module__.startswith(_FLOAT32_TREES) for inner in nested(estimator))


class _RankInputs:
    """`RankFine` as a step of a Pipeline, for the numeric columns of an array or a frame."""

    def fit(self, X: Any, y: Any = None) -> Self:
        self.rank = None if hasattr(X, "tocsr") else RankFine.fit(Table.of_numbers(self._numbers(X).to_numpy(float)))
        return self

    def _numbers(self, X: Any) -> pd.DataFrame:
        return pd.DataFrame(X).infer_objects().select_dtypes("number")

    def transform(self, X: Any) -> Any:
        if self.rank is None or not self.rank.levels:
            return X
        numbers, frame = self._numbers(X), pd.DataFrame(X).copy()
        ranks = self.rank(Table.of_numbers(numbers.to_numpy(float))).values
        for i in self.rank.levels:
            frame[numbers.columns[i]] = ranks[:, i]
        return frame if hasattr(X, "columns") else frame.to_numpy()


def _ranking_before_trees(estimator: Any, table: Table) -> Any:
    """A Pipeline's own steps get the values as they are, so only what they hand to its trees can be ranked."""
    if hasattr(estimator, "named_steps") and _has_float32_trees(last := estimator.steps[-1][1]):
        if hasattr(last, "named_steps"):
            _ranking_before_trees(last, table)
        elif not reads_frames(last) and not params_of(last).get("cat_features") and RankFine.fit(table).levels:
            estimator.steps.insert(-1, ("stacker_ranks", _RankInputs()))
    return estimator


def _plain_frame(table: Table, estimator: Any) -> pd.DataFrame:
    """The user's columns in their order, then the added ones. Categories are whole codes, and -1 if missing."""
    frame, params = pd.DataFrame(table.values, columns=table.names), params_of(estimator)
    frame = frame[[column.name for column in table.columns if column.source is None]]
    frame = frame.assign(
        **{c.name: frame[c.name].fillna(-1).astype(int) for c in table.columns if c.is_coded and c.name in frame}
    )
    # CatBoost takes no floats as categories.
    for key in params.get("cat_features", ()):
        name = key if isinstance(key, str) else frame.columns[key]
        frame[name] = frame[name].map(str)
    return frame


@dataclass(frozen=True)
class EstimatorPredictor:
    """A fitted estimator.

    seen : the classes of the training rows; the estimator knows them by their positions among these
    dtypes : the training frame's categories, for an estimator that gets the frame untouched
    """

    estimator: Any
    scaler: Scaler | None
    task: Task
    seen: np.ndarray | None = None
    names_columns: bool = False
    dtypes: dict[Any, Any] | None = None

    def inputs(self, table: Table) -> Any:
        if self.dtypes:
            frame = table.frame
            for name, dtype in self.dtypes.items():
                frame[name] = frame[name].astype("category").cat.set_categories(dtype.categories, dtype.ordered)
            return frame
        if self.scaler is None:
            return _plain_frame(table, self.estimator) if self.names_columns else table.frame
        return beside_sparse(self.scaler.dense(table, limit=np.inf).astype(np.float64), table)

    def predict(self, table: Table) -> np.ndarray:
        estimator, inputs, last = self.estimator, self.inputs(table), last_step(self.estimator)[1]
        # CatBoost predicts on every core, whatever it was fitted on.
        threads = {"thread_count": last.get_params().get("thread_count", 1)} if library_of(last) == "catboost" else {}
        classes = getattr(estimator, "classes_", None)
        if classes is None and self.seen is not None and any(hasattr(estimator, name) for name in _CLASS_OUTPUTS):
            classes = np.arange(len(self.seen))
        if self.task.is_regression or classes is None:
            return self._values(np.asarray(estimator.predict(inputs, **threads), np.float64).reshape(len(table), -1))
        if raw := _raw_option(last):
            proba = _softmax(estimator.predict(inputs, **raw))
        elif hasattr(estimator, "predict_proba"):
            proba = np.asarray(estimator.predict_proba(inputs, **threads)).reshape(len(table), -1)
            proba = np.hstack([1 - proba, proba]) if proba.shape[1] == 1 else proba
        elif hasattr(estimator, "decision_function"):
            proba = _softmax(estimator.decision_function(inputs))
        else:
            proba = np.reshape(estimator.predict(inputs), (-1, 1)) == classes
        if self.seen is None:
            return all_classes(self.task, classes, proba)
        if proba.shape[1] > len(self.seen):  # It was told of more classes than the fold holds.
            proba, classes = proba[:, : len(self.seen)], np.arange(len(self.seen))
            proba = proba / proba.sum(axis=1, keepdims=True)
        return all_classes(self.task, self.seen[np.asarray(classes, dtype=np.intp)], proba)

    def _values(self, values: np.ndarray) -> np.ndarray:
        if self.task.kind == "multiclass":
            raise StackerError(f"{type(self.estimator).__name__} predicts numbers, not classes. Use a classifier.")
        return values if self.task.is_regression else values.clip(0, 1)


def _raw_option(estimator: Any) -> dict[str, bool]:
    """How to ask for margins, if `predict_proba` would give no probabilities under this objective."""
    library, objective = library_of(estimator), getattr(estimator, "objective", None)
    if library == "lightgbm" and callable(objective):
        return {"raw_score": True}
    return {"output_margin": True} if library == "xgboost" and objective == "binary:logitraw" else {}


def _softmax(margins: Any) -> np.ndarray:
    margins = np.asarray(margins).reshape(len(margins), -1)
    return Task("multiclass").inverse_link(np.pad(margins, ((0, 0), (int(margins.shape[1] == 1), 0))))
