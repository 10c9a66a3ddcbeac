"""Typing the feature columns of train and test together."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from stacker.core import StackerError
from stacker.data import limits
from stacker.data.arrow_columns import ArrowColumn, count, to_frame
from stacker.data.fields import infer_field
from stacker.data.raw_table import RawTable, listed
from stacker.data.schema import Feature, Schema
from stacker.data.subfields import value_subfield


def type_features(
    train: RawTable, test: RawTable, notes: list[str], known: Sequence[Feature] = ()
) -> tuple[Schema, pd.DataFrame, pd.DataFrame]:
    """Infer the schema from train, and type both tables by it. `known` features are kept as they are."""
    if not train.columns:
        raise StackerError(
            f"There are no features: {train.label} and {test.label} share no column but the id and the target. "
            "Check that they are the right files, and that both have a header."
        )
    n_rows = train.n_rows + test.n_rows
    limits.check_memory(8 * n_rows * len(train.columns), f"A table of {n_rows:,} rows", limits.free_memory())
    kept = {feature.field.name: feature for feature in known}
    features, in_train, in_test, as_strings = [], {}, {}, []
    for name in train.columns:
        if (feature := kept.get(name)) is None:
            field, in_train[name] = infer_field(train, name, notes, is_string=name in train.strings)
            feature = Feature.learn(field, in_train[name])
            if name in train.strings and field.type == "labels" and (subfield := value_subfield(in_train[name])):
                feature = replace(feature, parts=(subfield,))
                as_strings.append(name)
        else:
            in_train[name] = feature.field.convert(train, notes)
        in_test[name] = feature.field.convert(test, notes)
        if (field := feature.field.widened(in_test[name])) != feature.field:
            feature, in_train[name] = replace(feature, field=field), field.convert(train, [])
        features.append(feature)
    schema = Schema(tuple(features))
    limits.check_count(len(schema.columns), limits.MAX_COLUMNS, "encoded columns", train.label, "Use fewer columns.")
    new = [feature for feature in features if feature.field.name not in kept]
    notes += _describe(new) + _warnings(new, in_train, in_test)
    if as_strings:
        notes.append(f"Numbers held as text, and so categories: {listed(as_strings)}. Convert those that are amounts.")
    return schema, to_frame(in_train, train.n_rows), to_frame(in_test, test.n_rows)


def _describe(features: list[Feature]) -> list[str]:
    kinds = {"number": "numeric", "category": "categorical", "date": "date", "text": "free-text"}
    counts = [f"{n} {word}" for kind, word in kinds.items() if (n := sum(f.kind == kind for f in features))]
    sources = [feature.field.name for feature in features if feature.parts]
    added = f"; {sum(len(f.parts) for f in features)} columns are extracted from {listed(sources)}" if sources else ""
    notes = [f"Features: {', '.join(counts)}{added}."] if features else []
    for field in (feature.field for feature in features if feature.field.day_first is not None):
        notes.append(f"Dates in {field.name!r} are read with the {'day' if field.day_first else 'month'} first.")
    return notes


def _warnings(features: list[Feature], train: dict[str, ArrowColumn], test: dict[str, ArrowColumn]) -> list[str]:
    found = {
        "Empty in train, and so of no use": [f for f in features if f.field.type == "empty"],
        "The same in every training row, and so of no use": [f for f in features if _is_constant(train[f.field.name])],
        "Most test rows hold categories that train lacks in": [
            f for f in features if _is_mostly_unseen(f, test[f.field.name])
        ],
    }
    return [f"{what}: {listed(f.field.name for f in which)}." for what, which in found.items() if which]


def _is_constant(column: ArrowColumn) -> bool:
    return not column.null_count and len(pc.unique(column[:100])) == 1 and len(pc.unique(column)) == 1


def _is_mostly_unseen(feature: Feature, column: ArrowColumn) -> bool:
    """Whether most test values of a column with few levels are unknown to train, as with another spelling."""
    if feature.kind != "category" or len(feature.levels) > 50 or count(column) < 10:
        return False
    return bool(2 * np.isfinite(next(feature.encode(column))).sum() < count(column))
