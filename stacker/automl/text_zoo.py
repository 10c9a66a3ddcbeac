"""What free text adds to the zoo: models of its n-grams, and its scores and style for the other entries."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from stacker import features, models
from stacker.automl.cost_model import CostGuesses
from stacker.automl.dataset_stats import DatasetStats
from stacker.automl.zoo_entry import ParamSampler, Recipe, ZooEntry
from stacker.features.terms import CHARS_PER_WORD, MAX_NGRAMS, TermCounter
from stacker.store import keys

# Seconds for an n-gram of a row: to look it up, and to fit it for one output or class.
_LOOKUP, _FIT = 3e-8, {"ridge": 2.5e-8, "nb_ridge": 3e-8, "naive_bayes": 5e-9, "language_model": 1.5e-8}
# Seconds to count an n-gram of words, and one of characters; and for the style of a word.
_COUNT_WORDS, _COUNT_CHARS, _STYLE = 2.5e-7, 1.2e-7, 2.5e-7
# The n-grams that one entry may count, for each second of the budget.
_NGRAMS_A_SECOND = 400_000
# Texts are cut to suit the budget, but an entry that would read fewer characters than this is left out.
_MIN_CHARS = 200
# A stored fold model keeps at most this many weights for a column.
_MAX_WEIGHTS = 1_500_000
# Seconds for a row in a fold to reduce its embedding, and for each output to score it.
_REDUCING, _SCORING = 8e-5, 8e-5


@dataclass(frozen=True)
class _TextReading:
    """Some terms of the data's texts: how much of each text is read, and what that costs in seconds."""

    stats: DatasetStats
    terms: str
    order: int | None = None

    @property
    def _density(self) -> float:
        return TermCounter.of(self.terms, self.order).ngrams_per_char

    @property
    def max_chars(self) -> int | None:
        """Where texts are cut, if counting all of them would take too much time or memory."""
        stats = self.stats
        limit = min(0.9 * MAX_NGRAMS, _NGRAMS_A_SECOND * stats.seconds) / self._density / stats.all_rows
        return max(_MIN_CHARS, int(limit)) if stats.words * CHARS_PER_WORD > limit else None

    @property
    def is_affordable(self) -> bool:
        return self.max_chars != _MIN_CHARS or not self.terms.endswith("chars")

    @property
    def params(self) -> dict[str, Any]:
        """The parameters that read these terms. Scripts without spaces have no words, but a token for each letter."""
        terms = "tokens" if self.terms == "words" and not self.stats.has_spaces else self.terms
        return {"terms": terms, "order": self.order, "max_chars": self.max_chars}

    @property
    def ngrams(self) -> float:
        """How many a row holds."""
        return self._density * min(self.stats.words * CHARS_PER_WORD, self.max_chars or np.inf)

    @property
    def per_row(self) -> float:
        """For one fold to predict a row. The folds share the counting."""
        counting = _COUNT_CHARS if self.terms.endswith("chars") else _COUNT_WORDS
        return self.ngrams * (_LOOKUP + counting / self.stats.folds)

    def seconds(self, method: str, n_fits: float, outputs: int) -> float:
        """For all folds, if each weighs the terms `n_fits` times."""
        stats = self.stats
        fits = n_fits * outputs * (0.003 + stats.rows * self.ngrams * _FIT[method])
        return stats.folds * (fits + stats.rows * self.ngrams * _LOOKUP) + stats.n_predicted * self.per_row

    def score_step(self, method: str = "ridge", alpha: float | None = None) -> features.TextScore:
        most = int(np.clip(10 * self.stats.rows, 10_000, 100_000))
        return features.TextScore(most=most, alpha=alpha, method=method, **self.params)


def text_scores(stats: DatasetStats) -> list[Any]:
    """The quickest step that lets a model use the free text, if there is any."""
    return [_TextReading(stats, "words").score_step()] if stats.words else []


def with_text_entries(zoo: list[ZooEntry], stats: DatasetStats) -> list[ZooEntry]:
    """The zoo with the text entries, which have no gain without free text. With it, the other entries score it."""
    plain = next(entry for entry in zoo if entry.name == "lgb")
    own = [*_ngram_entries(stats), _logistic_entry(stats), _booster_entry(plain, stats)]
    own += _embedding_entries(zoo, stats)
    if not stats.words:
        return [*zoo, *(replace(entry, gain=0) for entry in own)]
    others = [entry for entry in zoo if entry is not plain]
    if stats.is_all_text:
        # On nothing but a text's scores, the other learners only repeat the booster.
        return [_scoring_text(plain, stats), *(replace(entry, gain=0) for entry in others), *own]
    # The baseline must be quick, so it leaves the text to the others.
    return [plain, *(_scoring_text(entry, stats) for entry in others), *own]


def _scoring_text(entry: ZooEntry, stats: DatasetStats) -> ZooEntry:
    """The entry with text scores and style counts in front of its steps, and their cost."""
    words = _TextReading(stats, "words")

    def build(stats: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
        model, steps = entry.build(stats, effort, pick)
        return model, [words.score_step(alpha=pick(text_alpha=(2.0, 0.7, 6.0))), features.TextStyle(), *steps]

    seconds = words.seconds("ridge", 5, min(stats.outputs, 4)) + _STYLE * stats.all_rows * min(stats.words, 600)
    return replace(entry, build=build, seconds=entry.seconds + seconds, per_row=entry.per_row + words.per_row)


def _ngram_entries(stats: DatasetStats) -> list[ZooEntry]:
    """Models of single words are weak alone, but a blend subtracts them from the others, which count words twice."""
    # The methods that count see only which half a numeric target is in.
    bayes, lm, ridge = (0.25, 0, "ridge") if stats.is_regression else (1, 1, "nb_ridge")
    entry, reading = _ngram_entry, partial(_TextReading, stats)
    return [
        entry("text_ridge", 4, "ridge", reading("words"), {}, {"terms": "tokens"}),
        entry("text_nb_ridge", 3 * bayes, "nb_ridge", reading("tokens"), {}, {"order": 3}),
        entry("text_chars", 4, ridge, reading("chars"), {}, {"method": "ridge", "terms": "lower_chars"}),
        entry("text_bayes", 2 * bayes, "naive_bayes", reading("tokens"), {}, {"alpha": 0.3}),
        entry("text_word_bayes", bayes, "naive_bayes", reading("words", 1), {}, {"alpha": 0.3}),
        entry("text_lm", 2 * lm, "language_model", reading("tokens", 3), {}, {"order": 2}),
        entry("text_word_lm", lm, "language_model", reading("words", 1), {}, {"order": 2}),
        entry("text_char_lm", 2 * lm, "language_model", reading("chars", 6), {}, {"order": 4}),
    ]


def _ngram_entry(name: str, gain: float, method: str, reading: _TextReading, *versions: dict[str, Any]) -> ZooEntry:
    """An entry of `Ngrams`. Each of its `versions` changes some parameters."""
    stats, is_ridge = reading.stats, method.endswith("ridge")

    def build(stats: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
        params = {"method": method, "most": _MAX_WEIGHTS // max(3, stats.outputs), **reading.params}
        params |= pick(params=versions)
        return models.Ngrams(**{key: value for key, value in params.items() if value is not None}), []

    # Ridge tries three penalties, each on as many inner folds as it takes to calibrate.
    n_fits = 1 + 0.8 * min(5, np.ceil(5000 / stats.rows)) * (3 if is_ridge else 1)
    n_classes = max(stats.outputs, 1 if is_ridge else 2)
    seconds = 0.1 + reading.seconds(method, n_fits, n_classes) + is_ridge * CostGuesses(stats).linear
    # A language model holds several tables of every distinct n-gram by class.
    row_bytes = reading.ngrams * (30 + 4 * n_classes * (method == "language_model")) / stats.folds
    gain *= reading.is_affordable
    return ZooEntry(name, gain, build, seconds, 0, (1, 1), models.Ngrams, reading.per_row, row_bytes)


def _logistic_entry(stats: DatasetStats) -> ZooEntry:
    """`Linear` on TF-IDF and the other columns, which chooses its own penalty."""
    words = _TextReading(stats, "words")

    def build(stats: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
        return models.Linear(knots=pick(knots=(8, 0))), [features.Tfidf(**words.params), features.TextStyle()]

    seconds = CostGuesses(stats).linear + words.seconds("ridge", 20, stats.outputs)
    row_bytes = 10 * stats.width + 24 * words.ngrams
    return ZooEntry("text_linear", 1, build, seconds, 0, (1, 1), models.Linear, words.per_row, row_bytes)


def _booster_entry(plain: ZooEntry, stats: DatasetStats) -> ZooEntry:
    """The plain booster with the scores of several methods; in later versions with topics or words too."""
    words, tokens = _TextReading(stats, "words"), _TextReading(stats, "tokens")
    methods = ["naive_bayes", "language_model"] if stats.outputs <= 10 else []

    def build(stats: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
        terms = pick(terms=({}, {"most": 1000}, {"most": 5000, "components": 24}))
        more = [features.Tfidf(**terms, **words.params)] if terms else []
        model, steps = plain.build(stats, effort, pick)
        return model, [*(tokens.score_step(method) for method in methods), *more, *steps]

    seconds = sum(tokens.seconds(method, 5, max(2, stats.outputs)) for method in methods)
    entry = ZooEntry("lgb_text", 0.8 * plain.gain, build, seconds, 1.1, per_row=2 * tokens.per_row)
    return _scoring_text(entry, stats)


def _embedding_entries(zoo: list[ZooEntry], stats: DatasetStats) -> list[ZooEntry]:
    """A linear model, the kernel and a booster on the embeddings' scores and leading components."""
    entries, embed = {entry.name: entry for entry in zoo}, stats.embed
    seconds = stats.folds * (0.1 + stats.rows * (_REDUCING + _SCORING * min(stats.outputs, 10)))

    def linear(stats: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
        return models.Linear(knots=0), []

    def on_embeddings(name: str, gain: float, base: ZooEntry, components: tuple[int, ...]) -> ZooEntry:
        def build(stats: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
            assert embed
            step = replace(embed, components=pick(components=components))
            model, steps = base.build(stats, effort, pick)
            return model, [step, *steps]

        added = components[0]
        wider = CostGuesses(replace(stats, columns=stats.columns + added, numeric=stats.numeric + added))
        fitting = {models.Linear: wider.linear, models.Kernel: wider.kernel}.get(base.learner, wider.booster)
        costs = {"seconds": base.seconds + seconds + fitting, "per_row": base.per_row + 2e-5}
        entry = replace(base, name=name, gain=gain * bool(embed), build=build, versions=(), **costs)
        return replace(entry, row_bytes=base.row_bytes + 20 * added + 4000, digest=keys.zoo_entry_key(embed))

    booster = _scoring_text(entries["lgb"], stats)
    return [
        on_embeddings("embed_linear", 10, replace(entries["linear"], build=linear), (32, 128)),
        on_embeddings("embed_kernel", 4, _scoring_text(entries["kernel"], stats), (48, 16, 96)),
        on_embeddings("embed_lgb", booster.gain, booster, (24, 8, 48)),
    ]
