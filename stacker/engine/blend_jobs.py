"""Making a candidate from a blend of stored candidates."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any
from zipfile import BadZipFile

import numpy as np

from stacker import blends
from stacker.core import CandidateRef, Context, StackerError, write_atomically
from stacker.engine.meta_sources import resolve
from stacker.engine.nodes import BlendNode, pack
from stacker.engine.session import Session
from stacker.features import as_step
from stacker.store import Record, Store, Weights
from stacker.store.fingerprint import fingerprint, versions

_SUMS_KEPT = 4


def blend(session: Session, spec: object, members: dict[str, str], name: str) -> Record:
    """Cross-fit a blend of `members` (keys by name), unless the store holds it."""
    if not isinstance(spec, blends.Blend):
        raise StackerError(f"{spec!r} is no blend. Pass one such as blends.Linear(); wrap a model in blends.AnyBlend.")
    data, store, began = session.data, session.store, time.time()
    sources = _sources(session, getattr(spec, "meta", None))
    spec = replace(spec, meta=sources) if sources else spec  # type: ignore[call-arg]
    columns = data.columns if hasattr(spec, "meta") or getattr(spec, "passthrough", None) else {}
    key = fingerprint(spec, members, columns, session.seed, versions())
    if found := store.reusable(key):
        return session.point(name, found)

    (oof, node), reads = session.watch(name, spec, lambda: _cross_fit(session, spec, members, sources))
    keys, used = list(members.values()), set(node.fitted.used)
    test = np.empty((0, oof.shape[1]))
    if len(data.test):
        tests = [store.predictions(member, "test") if i in used else None for i, member in enumerate(keys)]
        test = node.predict(data.test, tests, [store.predictions(needed, "test") for needed in node.needs])
    under = filter(None, map(store.record, [*keys, *node.needs]))
    record = Record(
        key,
        "blend",
        spec.family,
        spec.params | node.fitted.details,
        seconds=time.time() - began,
        members=members,
        reads=reads,
        needs=[*(keys[i] for i in sorted(used)), *node.needs],
        weights=_weights(node.fitted.weights),
        columns={column: digests for each in under for column, digests in each.columns.items()} | columns,
    )
    return session.keep(name, data.outcome(record, oof, test, pack(node)))


def _sources(session: Session, meta: Any) -> list[Any]:
    """The meta-features as column names, pinned candidates and steps."""
    if hasattr(meta, "shape"):
        raise StackerError("In a competition, meta names columns, candidates or steps. Add values with with_features.")
    return [_pin(session, source) for source in (meta if isinstance(meta, Sequence) else filter(None, [meta]))]


def _pin(session: Session, source: Any) -> Any:
    """A name is a column if there is one, else a candidate."""
    if isinstance(ref := getattr(source, "ref", source), CandidateRef):
        pinned = ref
    elif not isinstance(source, str):
        return as_step(source)
    elif source not in session.data.train.names and (label := session.store.labels().get(source)):
        pinned = CandidateRef(source, label.key, session.store.key)
    else:
        return source
    if (record := session.store.record(pinned.key_in(session.store.key))) and record.error:
        raise StackerError(f"The meta-feature {pinned.name!r} failed, so it has no predictions. Leave it out.")
    return pinned


def _cross_fit(
    session: Session, spec: blends.Blend, members: dict[str, str], sources: list[Any]
) -> tuple[np.ndarray, BlendNode]:
    """The members stay memory-mapped, and the blend reads them a block of rows at a time."""
    data, store = session.data, session.store
    pinned = [source for source in sources if isinstance(source, CandidateRef)]
    maker, meta = None, None
    if sources:
        others = [source for source in sources if not isinstance(source, CandidateRef)]
        maker, meta = resolve(data, others, {p.name: store.predictions(p.key, "oof") for p in pinned}, session.seed)
    with _kept_sums(store, spec.family, sources) as sums:
        oof, fitted = blends.cross_fit(
            spec,
            [store.predictions(member, "oof") for member in members.values()],
            data.target,
            data.metric,
            data.splits,
            names=list(members),
            meta=meta,
            table=data.train,
            context=Context(session.seed, session.cores),
            sums=sums,
        )
    return oof, BlendNode(data.schema, fitted, maker, [source.key for source in pinned])


@contextmanager
def _kept_sums(store: Store, family: str, sources: list[Any]) -> Iterator[dict[str, np.ndarray] | None]:
    """What the last blend with these meta-features left. Without any, sums are as quick to make as to check."""
    if not sources or not store.on_disk:
        yield None
        return
    path, sums = store.folder / "sums" / f"{fingerprint(family, sources, versions())}.npz", {}
    with suppress(OSError, ValueError, EOFError, BadZipFile), path.open("rb") as file:
        sums = dict(np.load(file))
    yield sums
    if sums:
        with write_atomically(path) as scratch:
            np.savez(scratch, **sums)
        with suppress(FileNotFoundError):  # Another process may be tidying too.
            for old in sorted(path.parent.glob("[!.]*"), key=lambda file: -file.stat().st_mtime)[_SUMS_KEPT:]:
                old.unlink()


def _weights(frame: Any) -> Weights | None:
    if frame is None:
        return None
    return Weights(
        members=list(map(str, frame.index)), terms=list(map(str, frame.columns)), values=frame.to_numpy().tolist()
    )
