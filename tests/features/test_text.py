import gc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge

from stacker import Folds, features, models
from stacker.features import terms
from stacker.folds import inner_pairs
from tests.samples import cross_fit, problem_of

WORDS = ["good", "Bad", "not", "très", "東京", "film", "a", "42", *(f"word{k}" for k in range(30))]


def reviews(seed=0, **keywords):
    rng = np.random.default_rng(seed)
    texts = [", ".join(rng.choice(WORDS, rng.integers(3, 15))) for _ in range(400)]
    y = [text.count("good") - text.count("Bad") + rng.normal(0, 0.1) for text in texts]
    frame = pd.DataFrame({"text": texts, "day": np.arange(400) // 10, "y": y})
    return problem_of(frame[:300], frame[300:].drop(columns="y"), **keywords)


def reference(task):
    words = TfidfVectorizer(ngram_range=(1, 2), token_pattern=r"\w+", min_df=2, sublinear_tf=True)
    return words.fit_transform(task.train.frame["text"]), words.transform(task.test.frame["text"])


@pytest.mark.parametrize("seed", range(3))
def test_tfidf_is_scikit_learns_in_another_column_order(seed):
    task = reviews(seed)
    table, transform = features.Tfidf().fit_step(task.train, task.target, 0)
    fit, new = reference(task)

    assert table.sparse.shape == fit.shape
    assert_allclose((transform(task.test).sparse @ table.sparse.T).toarray(), (new @ fit.T).toarray(), atol=1e-5)


@pytest.mark.parametrize("folds", [Folds(3), Folds(3, group="day"), Folds(3, time="day")])
def test_scores_are_ridge_regressions_on_other_rows(folds):
    task = reviews(folds=folds)
    table, transform = features.TextScore().fit_step(task.train, task.target, 0)
    (fit, new), y, expected = reference(task), task.target.y, np.full(300, np.nan)
    for some, valid in inner_pairs(task.train, 5, 0):
        expected[valid] = Ridge(2).fit(fit[some].toarray(), y[some]).predict(fit[valid].toarray())

    assert_allclose(table.values[:, -1], expected, atol=0.03)
    assert_allclose(
        transform(task.test).values[:, -1], Ridge(2).fit(fit.toarray(), y).predict(new.toarray()), atol=0.03
    )


def test_a_column_is_counted_once_and_forgotten_with_its_frame(monkeypatch):
    task, sizes, count = reviews(), [], terms.TermCounter.count
    monkeypatch.setattr(
        terms.TermCounter, "count", lambda self, column: sizes.append(len(column)) or count(self, column)
    )
    monkeypatch.setattr(terms, "_MEMOS", {})
    cross_fit(task, models.Linear(alpha=1.0), [features.Drop("day"), features.TextScore(), features.Tfidf()])
    del task
    gc.collect()

    assert sizes == [300, 100]
    assert not terms._MEMOS


@pytest.mark.parametrize(
    "step", [features.Tfidf("text"), features.Tfidf("text", components=3), features.TextScore("text")], ids=repr
)
@pytest.mark.parametrize("texts", [[None], [""], ["?!", None, "unheard of"]])
def test_texts_without_known_words_are_read(step, texts):
    task = reviews()
    new = task.schema.encode(pd.DataFrame({"text": texts, "day": 1}))
    table = step.fit_step(task.train, task.target, 0)[1](new)

    assert np.isfinite(table.values[:, len(new.columns) :]).all()
    assert table.sparse is None or table.sparse.nnz == 0
