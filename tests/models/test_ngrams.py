"""The models of free text, against slow references."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB

from stacker import StackerError, features, models
from stacker.automl.dataset_stats import DatasetStats
from stacker.automl.zoo import built_in_zoo
from stacker.automl.zoo_entry import ParamSampler
from stacker.core import Target, Task
from stacker.features import term_weights, terms
from stacker.features.terms import TermCounter
from stacker.features.text import DEFAULT_ALPHAS
from tests.samples import KINDS, cross_fit, node_of, problem_of, with_other_targets

FILLERS = [f"word{k}" for k in range(20)]


def posts(kind="binary", n=240):
    """A title and a body, in which only letter case and punctuation tell the target, and a category that adds to it."""
    rng = np.random.default_rng(0)
    loud, asks, is_paid = rng.integers(0, 2, (3, n))
    frame = pd.DataFrame({"plan": np.where(is_paid, "paid", "free")})
    frame["title"] = [" ".join([*rng.choice(FILLERS, 2), "BIG NEWS" if flag else "big news", "x"]) for flag in loud]
    frame["body"] = [" ".join([*rng.choice(FILLERS, 9), "(so?)" if flag else "[so.]", "x"]) for flag in asks]
    frame.loc[:3, "body"] = [None, "", "東京です", "🙂"]
    amount = loud + asks + is_paid + rng.normal(0, 0.1, n)
    targets = {
        "binary": {"y": loud * asks},
        "multiclass": {"y": np.array(["a", "b", "c"])[loud * (1 + asks)]},
        "regression": {"y": 1e6 + amount},
        "multilabel": {"y": loud, "z": asks},
        "multitarget": {"y": amount, "z": 100 * (asks + rng.normal(0, 0.1, n))},
    }[kind]
    return problem_of(frame.assign(**targets), frame[:20], target=list(targets) if "z" in targets else "y")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("method", DEFAULT_ALPHAS)
def test_it_reads_case_and_punctuation_and_a_stored_model_predicts_one_row_alike(method, kind):
    task = posts(kind)

    outcome = cross_fit(task, models.Ngrams(method=method, order=1))

    assert task.target.loss(outcome.oof) < 0.7 * task.target.loss(np.tile(task.target.mean, (240, 1)))
    for row in (0, 9):
        alone = task.schema.encode(task.test.frame[row : row + 1])
        assert_allclose(node_of(outcome).predict(alone), outcome.test[row : row + 1], rtol=1e-6, atol=1e-6)


def test_ridge_adds_the_other_columns():
    task = posts("regression")

    assert cross_fit(task, models.Ngrams(terms="chars", order=2, alpha=0.1)).record.score < 0.25


@pytest.mark.parametrize("method", DEFAULT_ALPHAS)
def test_no_row_is_scored_with_its_own_target(method):
    task = posts()
    task = replace(task, target=task.target.take(np.random.default_rng(1).permutation(240)))
    valid, model = task.splits.pairs[0][1], models.Ngrams(method=method, columns="body")

    before, after = (cross_fit(version, model) for version in (task, with_other_targets(task, valid)))
    table, transform = features.TextScore("body", method=method, terms="tokens").fit_step(task.train, task.target, 0)
    held_out, own = (np.corrcoef(rows.values[:, -1], task.target.y)[0, 1] for rows in (table, transform(task.train)))

    assert_array_equal(before.oof[valid], after.oof[valid])
    # On noise, a calibration that had seen its rows would be sure of itself, and a score would follow the target.
    assert 0.97 < before.record.score / task.target.loss(np.tile(task.target.mean, (240, 1))) < 1.07
    assert held_out < 0.2 and own > 0.6


TEXTS = ["abracadabra", "a cab, a bar", "Barbara?", "", "abracadabra", "cobra 東京", "bad crab"]
CLASSES = Target(Task("multiclass", (0, 1, 2)), np.array([[0.0], [1], [2], [1], [0], [2]]))


@pytest.mark.parametrize(
    ("kind", "reference"),
    [
        ("chars", {"analyzer": "char"}),
        ("lower_chars", {"analyzer": "char", "preprocessor": str.lower}),
        ("tokens", {"token_pattern": r"[A-Za-z]+|\S"}),
    ],
)
def test_the_counts_are_scikit_learns_in_another_column_order(kind, reference):
    counts = TermCounter(kind, 3).count(pd.Series(TEXTS)).counts
    expected = CountVectorizer(ngram_range=(1, 3), lowercase=False, **reference)
    expected = expected.fit_transform([f"\x02{text}\x03" for text in TEXTS])

    assert sorted(counts.T.toarray().tolist()) == sorted(expected.T.toarray().tolist())


def test_naive_bayes_is_scikit_learns():
    block = TermCounter("chars", 2).count(pd.Series(TEXTS[:6])).counts
    logs = MultinomialNB(alpha=0.1).fit(block, CLASSES.y).feature_log_prob_

    assert_allclose(term_weights.naive_bayes(block, CLASSES, 0.1), (logs - logs.mean(axis=0)).T, atol=1e-5)


def kneser_ney(texts, everyones, text, alpha):
    """The log probability of a text's known characters under a trigram model, symbol by symbol."""
    seen = Counter(each[i : i + n] for each in texts for n in (1, 2, 3) for i in range(len(each) - n + 1))
    counts = {gram: sum(other[1:] == gram for other in seen) or seen[gram] for gram in seen}

    def probability(gram):
        lower = probability(gram[1:]) if gram[1:] else everyones.count(gram) / len(everyones)
        siblings = {other: n for other, n in counts.items() if other[:-1] == gram[:-1]}
        discounts = {other: 0.92 * n**0.3 for other, n in siblings.items()}
        own = siblings.get(gram, 0) - discounts.get(gram, 0)
        return (own + (sum(discounts.values()) + alpha) * lower) / (sum(siblings.values()) + alpha)

    return sum(np.log(probability(text[max(0, i - 2) : i + 1])) for i in range(len(text)))


def test_the_language_models_weights_add_up_to_a_texts_log_probability():
    counted, marked = TermCounter("chars", 3).count(pd.Series(TEXTS)), np.array([f"\x02{t}\x03" for t in TEXTS])
    weights = term_weights.language_model(replace(counted, counts=counted.counts[:6]), CLASSES, 2.0)

    for text, row in zip(marked, counted.counts, strict=True):
        logs = np.array([kneser_ney(marked[:6][CLASSES.y == k], "".join(marked[:6]), text, 2.0) for k in range(3)])
        assert_allclose((row @ weights)[0], logs - logs.mean(), atol=1e-4)


def test_a_column_too_large_to_count_at_once_gives_the_same_model(monkeypatch):
    model = models.Ngrams(method="language_model", terms="chars", order=3, most=150, max_chars=30)
    whole = cross_fit(posts(), model)
    monkeypatch.setattr(terms, "MAX_NGRAMS", 1000)

    assert_allclose(cross_fit(posts(), model).oof, whole.oof, atol=1e-5)


def test_style_is_counted_for_each_word():
    task = posts()
    rows = task.schema.encode(pd.DataFrame({"plan": "free", "title": "", "body": ["WOW, really?!\r\nSee #5", None]}))

    style = features.TextStyle("body")(rows).frame.filter(like="(body)").rename(columns=lambda name: name[:-6])

    expected = {"words": 4, "chars": 5, "capitals": 1} | dict.fromkeys(["shouts", "numbers", "sentences"], 0.25)
    expected |= dict.fromkeys(["commas", "questions", "exclamations", "lines"], 0.25)
    assert style.iloc[0][style.iloc[0] > 0].to_dict() == expected
    assert not style.iloc[1].any()


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"method": "bayes"}, "no method 'bayes'"),
        ({"terms": "char"}, "Did you mean 'chars'"),
        ({"order": 9}, "from 1 to 8"),
        ({"alpha": -1}, "alpha must be"),
        ({"most": 0}, "most must be"),
        ({"max_chars": 0.5}, "max_chars must be"),
        ({"columns": "bodi"}, "Did you mean 'body'"),
        ({"columns": [], "method": "naive_bayes"}, "no free text"),
    ],
)
def test_bad_parameters_are_refused(params, message):
    with pytest.raises(StackerError, match=message):
        cross_fit(posts(), models.Ngrams(**params))


def recipes(stats):
    return {entry.name: entry.build(stats, 1, ParamSampler({})) for entry in built_in_zoo(stats) if entry.gain}


def test_the_baseline_reads_the_text_if_there_is_nothing_else():
    task = posts()

    for data, reads in ((task, False), (task.without(["plan"]), True)):
        assert (features.TextScore in map(type, recipes(DatasetStats.of(data))["lgb"][1])) == reads


def test_many_long_texts_are_cut_to_the_budget():
    stats = replace(DatasetStats.of(posts()), rows=160_000, all_rows=250_000, words=2000, seconds=600)

    zoo = recipes(stats)

    assert 500 < zoo["text_ridge"][0].params["max_chars"] < terms.MAX_NGRAMS / 250_000 / 0.4
    assert "text_chars" not in zoo


def test_a_script_without_spaces_is_read_letter_by_letter():
    rng = np.random.default_rng(0)
    texts = ["".join(rng.choice(list("好坏电影很不是的我看了这个"), 12)) for _ in range(200)]
    task = problem_of(
        pd.DataFrame({"text": texts, "y": ["好" in text for text in texts]}), pd.DataFrame({"text": texts})
    )

    assert cross_fit(task, *recipes(DatasetStats.of(task))["text_ridge"]).record.score < 0.4
