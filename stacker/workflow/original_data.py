"""Giving a competition its original data: matched to train, without copies, and placed among the folds."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from stacker.core import StackerError, Target, log
from stacker.data import Schema
from stacker.data.copies import find_copies
from stacker.data.feature_types import type_features
from stacker.data.original import FoundFile, Original
from stacker.data.original_matching import match_original
from stacker.data.raw_table import Source, read_raw_table, rows
from stacker.models.wrappers.extra_rows import groups_of, times_of
from stacker.workflow.setup import Setup

OriginalLike: TypeAlias = Source | Sequence[Source] | Literal[False] | None


def original_sources(original: OriginalLike) -> list[Source]:
    """The user's `original=` as a list of frames and files."""
    if original is None or original is False:
        return []
    if original is True:
        raise StackerError("original= takes a file, a frame, a list of them or False. from_dir finds *orig* unasked.")
    return list(original) if isinstance(original, list | tuple) else [original]  # type: ignore[list-item]


def with_original(setup: Setup, sources: Sequence[Source], encoding: str = "utf-8") -> Setup:
    """The setup with the rows of these frames and files as its original data. What is done is printed and noted."""
    parts: list[Original] = []
    notes: list[str] = []
    for source in sources:
        try:
            part, note = _read(setup, source, encoding)
        except StackerError as error:
            if not isinstance(source, FoundFile):
                raise StackerError(f"The original data cannot be used. {error}") from error
            part, note = None, f"Original data: {source.name} is ignored. {error}"
        (log.info if part else log.warning)("%s", note)
        parts += [part] if part else []
        notes.append(note)
    if not notes:
        return setup
    source_data = replace(setup.source, notes=[*setup.source.notes, *notes])
    return replace(setup, source=replace(source_data, original=Original.joined(parts, source_data.schema)))


def _read(setup: Setup, source: Source, encoding: str) -> tuple[Original, str]:
    """One table's usable rows, and a sentence on them."""
    dataset, schema, said = setup.source, _with_fold_columns(setup), list[str]()
    raw = read_raw_table(source, encoding, "the frame")
    if not raw.n_rows:
        raise StackerError(f"There are no rows in {raw.label}. It should hold a header and labelled rows.")
    try:
        frame, values = match_original(raw, dataset, [feature.field for feature in schema.features], said)
        setup.metric.check(Target(dataset.target.task, np.vstack([dataset.target.values, values])))
        original = Original((raw.label,), frame[dataset.schema.names], values, *_place(setup, schema, frame))
    except StackerError as error:
        raise StackerError(f"The rows of {raw.label} do not match train's. {error}") from error
    features = setup.dataset
    if (copies := find_copies(frame[features.schema.names], features.train, features.test)).any():
        said.append(f"dropped {copies.sum():,} that copy a row of train or test")
    kept = original.take(np.flatnonzero(~copies))
    use = f"{rows(len(kept))} of {raw.label}, to train on but never to score" if kept else f"no row of {raw.label}"
    return kept, f"Original data: {'; '.join([use, *said])}."


def _with_fold_columns(setup: Setup) -> Schema:
    """The features, and the columns that the folds go by although test lacks them."""
    dataset = setup.source
    if not (names := [name for name in setup.fold_plan.columns if name in dataset.train_only]):
        return dataset.schema
    raw = read_raw_table(dataset.train_only[names])
    return Schema(dataset.schema.features + type_features(raw, raw, [])[0].features)


def _place(setup: Setup, schema: Schema, frame: pd.DataFrame) -> tuple[np.ndarray | None, np.ndarray | None]:
    """The rows' groups and times, where the folds go by them. Groups that only keep copies together need none."""
    plan, dataset = setup.fold_plan, setup.source
    groups = None if "copies" in plan.keywords else plan.groups
    if groups is None and plan.times is None:
        return None, None
    train = schema.encode(pd.concat([dataset.train, dataset.train_only], axis=1))
    train, extra = replace(train, groups=groups, times=plan.times), schema.encode(frame)
    try:
        return groups_of(train, extra), times_of(train, extra)
    except StackerError as error:
        role = "group" if plan.times is None else "time"
        raise StackerError(
            f"The folds go by {role}, which none of its columns tells, so its rows could leak. Add that column, "
            "or if they cannot leak, train with models.ExtraRows(model, rows, unrelated=True)."
        ) from error
