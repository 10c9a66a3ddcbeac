import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB

from stacker import Competition, StackerClassifier, StackerRegressor, blends, models
from stacker.core import StackerError
from stacker.data import Dataset
from stacker.data.raw_table import SparseRows
from stacker.parallel.threads import thread_workers
from stacker.store import Workspace

Y = np.arange(60) % 2


def classifier(*members, **options):
    return StackerClassifier(list(members), **{"cv": 2, "n_jobs": 1, "blend": blends.Mean()} | options)


def counts(width, y=Y):
    """Word counts in which each class has a word of its own."""
    return sparse.coo_array((np.ones(len(y)), (np.arange(len(y)), y * (width - 1))), shape=(len(y), width))


@pytest.mark.parametrize("dtype", ["bool", "boolean", "category", "object"])
def test_boolean_labels_come_back_as_booleans(dtype):
    y = pd.Series(Y == 1).astype(dtype)
    found = classifier(LogisticRegression()).fit(Y[:, None], y).predict(Y[:, None])
    assert (found.dtype, found.tolist()) == (bool, y.tolist())


def test_a_missing_label_is_refused():
    with pytest.raises(StackerError, match="missing in 1 rows"):
        classifier(LogisticRegression()).fit(Y[:, None], pd.array([None, *(Y[1:] == 1)], "boolean"))


def test_a_sparse_matrix_reaches_a_member_as_it_is():
    X, halves = counts(50_000).tocsr(), (np.arange(30), np.arange(30, 60))
    stack = classifier(MultinomialNB(), cv=[halves, halves[::-1]]).fit(X, Y)
    expected = MultinomialNB().fit(X[:30], Y[:30]).predict_proba(X)
    assert_allclose(pickle.loads(pickle.dumps(stack)).predict_proba(X), expected, atol=1e-4)
    assert_allclose(stack.predict_proba(X[:2].toarray()), expected[:2], atol=1e-4)


def test_another_sparse_matrix_is_fitted_anew():
    stack = classifier(LogisticRegression()).fit(counts(5), Y)
    assert stack.fit(counts(5, 1 - Y), Y).score(counts(5, 1 - Y), Y) == 1


def test_a_narrow_sparse_matrix_serves_models_that_need_a_dense_one():
    assert classifier(models.Kernel(steps=2)).fit(counts(5), Y).score(counts(5), Y) == 1


def test_a_sparse_matrix_is_saved_with_the_data(tmp_path):
    Dataset.read(SparseRows(pd.DataFrame({"x": 0, "y": Y}), counts(5).tocsr()), target="y").save(tmp_path)
    assert (Dataset.load(tmp_path).tables()[0].sparse != counts(5)).nnz == 0


def test_numbers_in_an_array_of_text_are_numbers():
    X = np.column_stack([np.arange(60) - 30, np.resize(["a", "b"], 60)])
    stack = StackerRegressor([models.Linear()], cv=2, n_jobs=1).fit(X, np.arange(60.0))
    assert [column.kind for column in next(iter(stack.stack_.nodes.values())).schema.columns] == ["number", "category"]


def test_polars_gives_what_pandas_gives():
    frame = pd.DataFrame({"a": np.arange(60.0), "town": pd.Categorical(np.resize([*"xyz"], 60)), "zip": "00123"})
    frame = frame.assign(
        day=pd.date_range("2024-01-01", periods=60), wait=pd.to_timedelta(Y + np.arange(60) % 5, unit="h")
    )
    y, polars = pd.Series(np.where(Y, "yes", "no")), pl.from_pandas(frame)
    expected = classifier(models.Linear()).fit(frame, y, sample_weight=1 + Y)
    found = classifier(models.Linear()).fit(polars, pl.from_pandas(y), sample_weight=pl.Series(1 + Y))
    assert_allclose(found.predict_proba(polars), expected.predict_proba(frame))

    train = polars.with_columns(y=pl.from_pandas(y))
    comp = Competition(train, polars.lazy(), folds=2, workspace=Workspace.in_memory(), jobs=thread_workers(1))
    made = comp.train(models.Linear())
    assert_allclose(made.predict(polars), made.test, atol=1e-6)
    assert_allclose(comp.add("own", pl.Series(made.oof), pl.DataFrame({"p": made.test}), trust=True).oof, made.oof)
