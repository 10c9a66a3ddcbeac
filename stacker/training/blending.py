"""Making a candidate from a blend of stored candidates."""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from stacker import blends
from stacker.core import Context, StackerError
from stacker.features import as_step
from stacker.inference import BlendNode, pack
from stacker.store import Record, Weights
from stacker.store.fingerprint import fingerprint, versions
from stacker.training.meta import Pinned, resolve
from stacker.training.session import Session


def _pin(session: Session, source: Any) -> Any:
    """A name is a column if there is one, else a candidate."""
    if hasattr(source, "record"):
        return Pinned(source.name, source.record.key)
    if not isinstance(source, str):
        return as_step(source)
    if source not in session.problem.train.names and (label := session.store.labels().get(source)):
        return Pinned(source, label.key)
    return source


def blend(session: Session, spec: blends.Blend, members: dict[str, str], name: str) -> Record:
    """Cross-fit a blend of `members` (keys by name), unless the store holds it."""
    if not isinstance(spec, blends.Blend):
        raise StackerError(f"{spec!r} is no blend. Pass one such as blends.Linear(); wrap a model in blends.AnyBlend.")
    problem, store, began = session.problem, session.store, time.time()
    given = getattr(spec, "meta", None) or []
    sources = [_pin(session, source) for source in ([given] if isinstance(given, str) else given)]
    spec = replace(spec, meta=sources) if sources else spec  # type: ignore[call-arg]
    columns = problem.columns if hasattr(spec, "meta") or getattr(spec, "passthrough", None) else {}
    key = fingerprint(spec, members, columns, session.seed, versions())
    if found := store.finished(key):
        return session.point(name, found)

    pinned = [source for source in sources if isinstance(source, Pinned)]
    maker, meta = None, None
    if sources:
        others = [source for source in sources if not isinstance(source, Pinned)]
        maker, meta = resolve(problem, others, {p.name: store.predictions(p.key, "oof") for p in pinned}, session.seed)
    crossed = blends.cross_fit(
        spec,
        [store.predictions(member, "oof") for member in members.values()],
        problem.target,
        problem.metric,
        problem.splits,
        names=list(members),
        meta=meta,
        table=problem.train,
        context=Context(session.seed, session.workers.size),
    )
    node = BlendNode(problem.schema, crossed.fitted, maker, [source.key for source in pinned])
    test = np.empty((0, crossed.oof.shape[1]))
    if len(problem.test):
        tests = [
            store.predictions(m, "test") if i in node.fitted.used else None for i, m in enumerate(members.values())
        ]
        test = node.predict(problem.test, tests, [store.predictions(key, "test") for key in node.needs])
    record = Record(key, "blend", spec.family, spec.params, seconds=time.time() - began, members=members)
    inherited = {k: v for m in members.values() if (used := store.record(m)) for k, v in used.columns.items()}
    record = replace(record, weights=_weights(node.fitted.weights), columns=inherited | columns)
    return session.keep(name, problem.outcome(record, crossed.oof, test, pack(node)))


def _weights(frame: Any) -> Weights | None:
    if frame is None:
        return None
    return Weights(
        members=list(map(str, frame.index)), terms=list(map(str, frame.columns)), values=frame.to_numpy().tolist()
    )
