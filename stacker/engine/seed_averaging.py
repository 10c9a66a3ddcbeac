"""Seed averaging through the store: each seed is a stored result without a name, so more seeds reuse the first."""

from copy import copy
from dataclasses import replace
from statistics import fmean
from typing import Literal

import numpy as np

from stacker.core import log
from stacker.engine.nodes import ModelNode, pack, unpack
from stacker.engine.session import Session
from stacker.engine.source_code import code_of_spec
from stacker.engine.spec import Spec
from stacker.models.learner import total_importance
from stacker.models.wrappers.wrapper import mean_details
from stacker.store import Record
from stacker.store.reads import merge_reads


def train(session: Session, spec: Spec, name: str) -> Record:
    """As `Session.train`, and with its result; but for `Seeds` only the seeds that the store lacks are trained."""
    data, store = session.data, session.store
    # The metric's space may end, as RMSLE's does at zero. Stored predictions are cut off there, so their mean is off.
    edge = data.metric.from_space(np.array([-np.inf]))[0]
    is_nested = any(layer.seed_models for layer in spec.layers[1:])
    if not (seed_models := spec.model.seed_models) or is_nested or session.jobs or data.target.values.min() <= edge:
        return session.train(spec, name)
    if found := store.reusable(key := spec.key(data, session.device)):
        return session.point(name, found)
    singles = [replace(spec, model=model, seed=spec.seed + number) for number, model in enumerate(seed_models)]
    records = _train_unnamed(session, singles, name)
    if records[0].error:
        return session.point(name, records[0])
    if any((store.predictions(r.key, rows) <= edge).any() for r in records for rows in ("oof", "test")):
        return session.train(spec, name)

    def mean(rows: Literal["oof", "test"]) -> np.ndarray:
        total = sum(data.metric.to_space(store.predictions(r.key, rows).astype(np.float64)) for r in records)
        return data.metric.from_space(np.divide(total, len(records)))

    record = replace(
        records[0],
        key=key,
        reads=merge_reads(record.reads for record in records),
        params=spec.model.params | mean_details([_details(*pair) for pair in zip(records, singles, strict=True)]),
        importance=total_importance(records),
        rounds=records[0].rounds and round(fmean(record.rounds or 0 for record in records)),
        seconds=sum(record.seconds for record in records),
        study=None,
        code=code_of_spec(spec, session.functions, data.splits.needs_refit),
    )
    node = ModelNode.mean([unpack(store.predictor(record.key) or b"") for record in records])
    outcome = data.outcome(record, mean("oof"), mean("test"), node.packed())
    return session.keep(name, replace(outcome, spec=pack(spec)))


def _details(record: Record, spec: Spec) -> dict[str, float]:
    """The figures that the fit added to the model's parameters."""
    return {name: value for name, value in record.params.items() if name not in spec.model.params}


def _train_unnamed(session: Session, specs: list[Spec], name: str) -> list[Record]:
    """Train the specs without naming them. Returns their records, or only that of the first failure."""
    quiet = copy(session)
    quiet.point = lambda name, record: record  # type: ignore[method-assign]
    n_new = sum(not session.store.reusable(spec.key(session.data, session.device)) for spec in specs)
    log.info("%s: training %d of %d seeds.", name, n_new, len(specs))
    threads, jobs = max(1, session.workers.size // max(1, n_new)), []
    try:
        for spec in specs:
            jobs.append(quiet.start(spec, f"{name}, seed {spec.seed}", threads))
        while running := [job for job in jobs if job.futures]:
            for job in quiet.wait(running):
                if job.mistake:
                    raise job.mistake from None
                if job.record.error:
                    return [job.record]
    finally:
        quiet.stop(jobs)
    for job in jobs:
        quiet.restore(job.record.key)
    return [job.record for job in jobs]
