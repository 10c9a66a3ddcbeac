"""Embeddings from a pretrained model: a tiny one in a folder, and one real one from the hub."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from stacker import Competition, StackerError, features, models
from stacker.automl import text_model
from stacker.engine import embedding_jobs
from stacker.features import embedder, vector_cache
from stacker.parallel.threads import thread_workers
from tests.samples import cross_fit, problem_of, with_other_targets

transformers, torch = pytest.importorskip("transformers"), pytest.importorskip("torch")
WORDS = ["good", "bad", "film", "plot", "the", "a", "was", "very"]
RIDGE = models.Linear(knots=0, alpha=1.0)
ONLY_LINEAR = ["[!e]*", "embed_kernel", "embed_lgb"]


def save_model(folder, seed=0):
    vocabulary = {word: k for k, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS])}
    transformers.BertTokenizer(vocabulary).save_pretrained(folder)
    torch.manual_seed(seed)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2, "num_hidden_layers": 6}
    transformers.BertModel(transformers.BertConfig(vocab_size=len(vocabulary), **sizes)).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("model"))


def forget():
    """As in a new process."""
    for cache in (vector_cache._KNOWN, vector_cache._READ, vector_cache._WORKSPACES):
        cache.clear()
    embedder._network.cache_clear()
    embedder._tokenizer_and_config.cache_clear()


@pytest.fixture(autouse=True)
def embedded(monkeypatch):
    """The texts that a model was run on, from a clean start. One token in one layer seems to take 10 microseconds."""
    texts, embed = [], embedder.Embedder.__call__
    monkeypatch.setattr(embedder.Embedder, "__call__", lambda self, some, *a: texts.extend(some) or embed(self, some))
    monkeypatch.setattr(text_model, "_timed", lambda *_: text_model._ModelTiming(6, False, np.array([256]), 1e-5))
    monkeypatch.setattr(embedding_jobs, "_JOB_CHARS", 2500)
    forget()
    return texts


def reviews():
    rng = np.random.default_rng(0)
    texts = list(dict.fromkeys(" ".join(rng.choice(WORDS, rng.integers(6, 12))) for _ in range(120)))
    frame = pd.DataFrame({"text": texts, "y": [text.count("good") / len(text.split()) for text in texts]})
    return frame[:100], frame[100:].drop(columns="y")


def competition(workspace):
    return Competition(*reviews(), workspace=workspace, folds=3, jobs=thread_workers(1), device="cpu")


def test_a_vector_is_the_mean_of_two_layers_over_the_texts_own_tokens(folder):
    texts = ["good film", "the plot was very very bad " * 4, ""]
    network, tokenizer = (kind.from_pretrained(folder) for kind in (transformers.AutoModel, transformers.AutoTokenizer))

    vectors = features.Embed(folder, layers=4, max_tokens=12).embedder(texts)

    for text, vector in zip(texts, vectors, strict=True):
        tokens = tokenizer(text, truncation=True, max_length=12, return_tensors="pt")
        states = network(**tokens, output_hidden_states=True).hidden_states
        means = [states[layer][0].mean(dim=0).detach().numpy() for layer in (2, 4)]
        assert_allclose(vector, np.hstack([mean / np.linalg.norm(mean) for mean in means]), atol=1e-3)


def test_a_fold_is_scored_without_its_own_targets_and_a_train_row_without_its_own(folder):
    task, step = problem_of(*reviews()), features.Embed(folder, components=4)
    valid = task.splits.pairs[0][1]
    before, after = (cross_fit(version, RIDGE, [step]) for version in (task, with_other_targets(task, valid)))
    noise = replace(task.target, values=np.random.default_rng(0).normal(size=(100, 1)))
    table, transform = step.fit_step(task.train, noise, 0)
    held_out, own = (rows.frame["embedding_score0(text)"] for rows in (table, transform(task.train)))

    assert before.record.score < 0.7 * task.target.values.std()
    assert_array_equal(before.oof[valid], after.oof[valid])
    assert np.corrcoef(held_out, noise.y)[0, 1] < 0.15 < np.corrcoef(own, noise.y)[0, 1]


def test_each_text_is_embedded_once_across_interruptions_reruns_and_damage(folder, tmp_path, embedded, monkeypatch):
    def interrupt(vectors):
        raise KeyboardInterrupt

    def run():
        forget()
        return competition(tmp_path).auto(600, exclude=ONLY_LINEAR, text_model=folder)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        real = embedding_jobs._embed
        patch.setattr(embedding_jobs, "_embed", lambda *job: interrupt(job) if embedded else real(*job))
        run()
    assert 0 < len(embedded) < 120
    best = run()
    assert run().record.key == best.record.key
    assert_allclose(best.predict(reviews()[1]), best.test, rtol=1e-5, atol=1e-6)
    assert sorted(embedded) == sorted(pd.concat(reviews())["text"])

    for file in tmp_path.glob("embeddings/*/*"):
        file.write_bytes(file.read_bytes()[:-50])
    forget()
    assert_allclose(competition(tmp_path)[best.name].predict(reviews()[1][3:4]), best.test[3:4], rtol=1e-5, atol=1e-6)
    assert embedded[120:] == [reviews()[1]["text"].iloc[3]]


@pytest.mark.parametrize(("budget", "expected"), [(3000, (4, 512)), (1800, (3, 256)), (600, (2, 128)), (100, None)])
def test_the_model_is_cut_to_the_budget(folder, tmp_path, monkeypatch, caplog, budget, expected):
    monkeypatch.setattr(text_model, "_timed", lambda *_: text_model._ModelTiming(6, False, np.array([256]), 0.01))

    best = competition(tmp_path).auto(budget, exclude=ONLY_LINEAR, include=models.Ngrams(), text_model=folder)

    steps = [step for each in competition(tmp_path).select(kind="model") for step in each.record.features]
    assert best.score < 0.1
    if expected:
        assert steps and all("layers={}, max_tokens={}".format(*expected) in step for step in steps)
    else:
        assert not steps and "it needs a budget of about 154 s" in caplog.text


def test_a_changed_model_is_not_taken_for_the_old_one(tmp_path):
    place = save_model(tmp_path / "model")
    old = competition(tmp_path).train(RIDGE, features.Embed(place), name="old")
    save_model(place, seed=1)
    forget()
    new = (comp := competition(tmp_path)).train(RIDGE, features.Embed(place), name="new")

    assert not np.allclose(old.oof, new.oof)
    assert [each.name for each in comp.select()] == ["new"]
    with pytest.raises(StackerError, match="has changed"):
        old.predict(pd.DataFrame({"text": ["an unheard of text"]}))


@pytest.mark.parametrize("lacking", ["*.safetensors", "tokenizer*"])
def test_an_incomplete_folder_is_refused(folder, tmp_path, lacking):
    shutil.copytree(folder, tmp_path / "model", ignore=shutil.ignore_patterns(lacking))
    with pytest.raises(StackerError, match="its weights or its tokenizer"):
        competition(tmp_path).auto(600, text_model=tmp_path / "model")


def test_a_model_is_timed_on_the_workers(folder, tmp_path, monkeypatch):
    monkeypatch.undo()
    monkeypatch.setattr(text_model, "_TIMING_SECONDS", 0.01)
    session, step = competition(tmp_path).opened.session, features.Embed(folder)

    timing = text_model._timed(session, step.embedder, ["good film", "bad " * 600], np.inf)

    assert (timing.depth, timing.work(replace(step, layers=2))) == (6, 2 * (8 + 256) / 2)
    assert timing.seconds > 0
    with pytest.raises(TimeoutError):
        text_model._timed(session, step.embedder, ["good film"], 0)


def test_a_model_that_cannot_be_used_is_refused(folder, tmp_path, make):
    with pytest.raises(StackerError, match="is no folder"):
        competition(tmp_path).auto(600, text_model=tmp_path / "missing")
    with pytest.raises(StackerError, match="no entry that uses the text model"):
        competition(tmp_path).auto(600, exclude="embed*", text_model=folder)
    with pytest.raises(StackerError, match="No column holds free text"):
        make().auto(600, text_model=folder)


def test_without_a_model_the_run_says_what_one_would_add(tmp_path, embedded, caplog):
    competition(tmp_path).auto(600, exclude="*", include=models.Ngrams())

    assert "--text-model" in caplog.text and not embedded


def test_a_real_model_knows_meanings_and_a_vector_does_not_depend_on_its_batch():
    try:
        embed = features.Embed("sentence-transformers/all-MiniLM-L6-v2", bfloat16=True).embedder
    except StackerError as error:
        pytest.skip(str(error))
    texts = ["The film was superb.", "What a wonderful movie!", "The invoice is overdue.", "Pay this bill now. " * 9]

    vectors = embed(texts)

    assert np.argsort(vectors.astype(float) @ vectors.T, axis=1)[:, -2].tolist() == [1, 0, 3, 2]
    assert_array_equal(embed(texts[1:2]), vectors[1:2])
