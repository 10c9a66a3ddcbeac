"""Every key under which the store keeps work, and so the one list of what makes that work run again.

A competition's key picks its store, so no key inside a store repeats the rows, the folds or the metric. The keys of
rows, folds, columns and competitions are how a workspace is found again: they must stay the same in every release.
"""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from stacker.core import Splits, Target
from stacker.data import Dataset
from stacker.data.original import Original
from stacker.folds.plan import FoldPlan
from stacker.metrics import Metric
from stacker.store.fingerprint import Inspection, fingerprint, inspect_code
from stacker.store.origins import versions
from stacker.store.reads import Reads, digest_of
from stacker.store.records import Columns


def rows_key(dataset: Dataset) -> str:
    """The ids, targets and weights, which candidates must share to be blended. The features may differ."""
    target = dataset.target
    ids = [pd.Index(ids, dtype=object) for ids in (dataset.train_ids, dataset.test_ids)]
    return fingerprint(ids, target.task.kind, list(map(str, target.task.classes)), target.values, target.weight)


def folds_key(plan: FoldPlan) -> str:
    """The rows of each fold, and the columns that the user says name a forecast's series."""
    series = [plan.keywords["series"]] if "series" in plan.keywords else []
    return fingerprint(plan.splits.pairs, plan.splits.blend_pairs, plan.groups, plan.times, *series)


def fold_request_key(plan: FoldPlan) -> str:
    """What was asked for, whichever folds a release made of it."""
    is_given = "splitter" in plan.given_as_values or "column" in {*plan.keywords, *plan.given_as_values}
    asked = sorted(plan.keywords.items()), plan.given_as_values
    return fingerprint(asked, plan.groups, plan.times, is_given and plan.splits.pairs)


def competition_key(rows: str, folds: str, metric: Metric) -> Inspection:
    """Its `digest` names the store. It comes with any parts of a user's metric that cannot be fingerprinted."""
    return inspect_code(rows, folds, metric.name, metric.function, metric.greater_is_better, metric.form)


def changed_metric_key(competition: str, probe_scores: list[str]) -> str:
    """The store of a user's metric that has the same code as before, but scores differently."""
    return fingerprint(competition, probe_scores)


def column_keys(train: pd.DataFrame, test: pd.DataFrame, text: Collection[str] = ()) -> Columns:
    """Each column's values, in train and in test. The `text` columns are read as free text since the user says so."""
    return {name: [fingerprint(rows[name], *["text"] * (name in text)) for rows in (train, test)] for name in train}


def teacher_key(splits: Splits, target: Target) -> str:
    """What a stored model must share with a model that it teaches."""
    return fingerprint(splits.pairs, target.values)


def model_key(spec: object, columns: Columns, libraries: Mapping[str, str], device: str) -> str:
    """A model with its steps and seed, the columns that it sees, and the versions of the libraries that it uses."""
    return fingerprint(spec, columns, libraries, device)


def original_key(original: Original | None) -> str:
    """The original data's rows, whichever files they came from; empty without any."""
    if original is None:
        return ""
    return fingerprint(
        [column for _, column in original.frame.items()], original.values, original.groups, original.times
    )


def key_with_original(key: str, original: str, features: pd.DataFrame) -> str:
    """A model that also learns from the original data. `features` are its columns after any feature functions."""
    return fingerprint(key, original, features)


def joins_key(dataset: Dataset, plan: FoldPlan, *side_tables: object) -> str:
    """The joins and their columns: the main table, the folds' time, and the side tables with their keys."""
    columns, time = column_keys(dataset.train, dataset.test), (plan.times, plan.keywords.get("time"))
    main = rows_key(dataset), saved_data_key(dataset, columns), dataset.schema.to_json()
    return fingerprint(main, time, side_tables, versions()["stacker"])


def steps_key(steps: Sequence[object]) -> str:
    """Feature steps, whose output on a fold the next model may reuse."""
    return fingerprint(steps)


def blend_key(blend: object, members: Mapping[str, str], columns: Columns, seed: int) -> str:
    """A blend, its members' keys by name, and the columns that it sees."""
    return fingerprint(blend, members, columns, seed, versions())


def blend_sums_key(family: str, meta_features: Sequence[object]) -> str:
    """The sums of products that a least-squares blend leaves for the next one."""
    return fingerprint(family, meta_features, versions())


def import_key(name: str, oof: np.ndarray, test: np.ndarray, *checks: object) -> str:
    """Imported predictions, and whatever decides how they were checked."""
    return fingerprint("import", name, oof, test, *checks, versions()["stacker"])


def failure_key(key: str, error: str) -> str:
    """A failed fit, which must not be found as the result."""
    return fingerprint(key, error)


def cut_short_key(key: str, began: float) -> str:
    """A fit that the clock ended, which must not be found as the whole one."""
    return fingerprint(key, "cut short", began)


def key_with_reads(key: str, reads: Reads) -> str:
    """A result that also depends on files or variables that the user's code read. It ends in the plain key."""
    return digest_of(sorted((read, state[0]) for read, state in reads.items()))[:10] + key if reads else key


def auto_key(columns: Columns, seed: int, original: str = "") -> str:
    """The note in which an automatic run keeps its progress."""
    return f"auto-{fingerprint(columns, seed)}{original}"


def zoo_entry_key(*user_code: object) -> str:
    """What follows a zoo entry's name in that note, if the entry holds the user's model or steps."""
    return f"@{fingerprint(*user_code)}"


def study_key(model: str, space: object, name: str) -> str:
    """The note in which a tuning study keeps its trials. `model` is the key of the model that it starts from."""
    return f"study-{fingerprint(model, space, name)}"


def derivation_key(derivation: Mapping[str, object]) -> str:
    """The columns that `with_features` made, and what from."""
    return fingerprint(derivation)


def saved_folds_key(plan: FoldPlan) -> str:
    """The workspace's copy of the folds."""
    return fingerprint(folds_key(plan), plan.keywords, plan.given_as_values, plan.reason)


def saved_data_key(dataset: Dataset, columns: Columns) -> str:
    """The workspace's copy of the data, given its columns' keys. It also covers how a submission is written."""
    form = dataset.sample, dataset.id_name, dataset.spelling, dataset.key, dataset.headers, dataset.target.task.names
    original = [original_key(dataset.original), dataset.original.files] if dataset.original else []
    joins = [dataset.joins.key] if dataset.joins else []
    return fingerprint(columns, dataset.train_only, dataset.labelled, form, *original, *joins)


def holdout_key(withheld: Dataset) -> str:
    """The workspace's copy of the rows that `with_holdout` withheld."""
    return fingerprint(withheld.train, withheld.train_ids.tolist())


def in_memory_key(*inputs: object) -> str:
    """An estimator's data and settings, for the results that it keeps between fits."""
    return fingerprint(*inputs)


def settings_digest(settings: object) -> str:
    """A few characters that tell apart the default names of candidates."""
    return inspect_code(settings).digest[:5]
