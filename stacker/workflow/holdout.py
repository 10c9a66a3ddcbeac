"""Rows that the whole search never sees, to audit its scores."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from stacker.core import CandidateRef, StackerError
from stacker.data import Dataset
from stacker.folds import Folds
from stacker.store import Workspace
from stacker.store.keys import holdout_key
from stacker.workflow import submitting
from stacker.workflow.opened import OpenCompetition
from stacker.workflow.setup import Setup
from stacker.workflow.user_files import inputs_of, keep_inputs


def _take(dataset: Dataset, rows: np.ndarray) -> Dataset:
    frames = {name: getattr(dataset, name).take(rows).reset_index(drop=True) for name in ("train", "train_only")}
    return replace(
        dataset, train_ids=dataset.train_ids[rows], target=dataset.target.take(rows), labelled=None, **frames
    )


def withhold(opened: OpenCompetition, share: float) -> OpenCompetition:
    """The competition without a share of its rows (whole groups, or the latest), whose store keeps those apart."""
    setup, store = opened.setup, opened.store
    if not store.on_disk:
        raise StackerError("A holdout is kept in the workspace, and this one is in memory. Name a folder.")
    source, fold_plan = setup.source, setup.fold_plan
    groups = fold_plan.groups if fold_plan.times is None else None
    # With the folds' own seed, the holdout would be exactly their first fold.
    folds = Folds.holdout(share, seed=7, group=groups, time=fold_plan.times)
    ((kept, valid),) = folds.split(source.target, source.train).pairs
    rest = _take(source, kept)
    smaller = Setup(rest, fold_plan.take(kept, rest), setup.metric)
    own = smaller.register(Workspace(store.workspace), f"{store.about['name']} less a holdout")
    keep_inputs(own, inputs_of(store))
    withheld = replace(
        _take(source, valid), test=source.test[:0], test_ids=source.test_ids[:0], sample=None, original=None
    )
    own.keep_files("holdout", holdout_key(withheld), withheld.save)
    return OpenCompetition(smaller, own, opened.resources, opened.functions)


def audit(opened: OpenCompetition, refs: Sequence[CandidateRef]) -> pd.DataFrame:
    """Each candidate's CV score beside its score on the withheld rows."""
    if (withheld := opened.store.read_files("holdout", Dataset.load)) is None:
        raise StackerError("No rows were withheld from this competition. Search on comp.with_holdout(0.2) first.")
    rows = []
    frame = withheld.train.assign(**({withheld.id_name: withheld.train_ids} if withheld.id_name else {}))
    for ref in refs:
        record, predictions = opened.record(ref), submitting.predict(opened, ref, frame)[1]
        score = opened.setup.metric.score(withheld.target, predictions, record.decision)
        rows.append({"name": ref.name, "score": record.score, "holdout": score})
    return pd.DataFrame(rows)
