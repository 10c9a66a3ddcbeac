"""Making a candidate from a blend of stored candidates."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any
from zipfile import BadZipFile

import numpy as np

from stacker import blends
from stacker.blends.term_summary import summarise_terms
from stacker.core import CandidateRef, Context, Splits, StackerError, Target, write_atomically
from stacker.core.user_types import BlendLike
from stacker.engine.competition_data import CompetitionData
from stacker.engine.meta_sources import resolve
from stacker.engine.nodes import BlendNode, pack
from stacker.engine.session import Session
from stacker.engine.source_code import code_of
from stacker.features import as_step
from stacker.store import Outcome, Record, Store, Weights
from stacker.store.keys import blend_key, blend_sums_key
from stacker.store.records import UNSCORED, Code

_SUMS_KEPT = 4


def blend(session: Session, given: BlendLike, members: dict[str, str], name: str) -> Record:
    """Cross-fit a blend of `members` (keys by name), unless the store holds it."""
    spec, data, store, began = blends.as_blend(given), session.data, session.store, time.time()
    sources = [_pin(session, source) for source in spec.meta_sources]
    spec = replace(spec, meta=sources) if sources else spec  # type: ignore[call-arg]
    columns = data.columns if spec.reads_columns else {}
    key = blend_key(spec, members, columns, session.seed)
    if found := store.reusable(key):
        return session.point(name, found)

    fit = _fix_on_test if _holds_unscored(store, spec, members) else _cross_fit
    (oof, node, weights), reads = session.watch(name, spec, lambda: fit(session, spec, members, sources))
    keys, used = list(members.values()), set(node.fitted.used)
    test = np.empty((0, data.target.task.n_outputs))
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
        role=spec.role,
        reads=reads,
        needs=[*(keys[i] for i in sorted(used)), *node.needs],
        weights=weights,
        columns={column: digests for each in under for column, digests in each.columns.items()} | columns,
        code=_code(session, spec),
    )
    return session.keep(name, outcome_of(data, record, oof, test, [pack(node)]))


def outcome_of(
    data: CompetitionData,
    record: Record,
    oof: np.ndarray | None,
    test: np.ndarray,
    predictor: list[bytes] | None = None,
) -> Outcome:
    """As `CompetitionData.outcome`. Without OOF predictions, the candidate is unscored."""
    if oof is None:
        return Outcome(replace(record, flags=[UNSCORED]), None, test, predictor)
    return data.outcome(record, oof, test, predictor)


def _code(session: Session, spec: blends.Blend) -> Code:
    """The blend's code. If the session hides columns that the blend would read, so does the code."""
    code, present = code_of([spec], session.functions, session.seed), session.store.present_columns() or {}
    hidden = [name for name in present.get("features", ()) if name not in session.data.columns]
    if hidden and spec.reads_columns:
        code["functions"].append(f"lambda rows: rows.drop(columns={hidden!r}, errors='ignore')")
    return code


def _holds_unscored(store: Store, spec: blends.Blend, members: dict[str, str]) -> bool:
    """Whether a member has test predictions only. A blend that learns from the target is then refused."""
    unscored = [name for name, key in members.items() if (record := store.record(key)) and record.is_unscored]
    is_fixed = isinstance(spec, blends.Mean | blends.Algebraic)
    if isinstance(spec, blends.Vote):
        is_fixed = not isinstance(spec.weights, str) and spec.fallback == "soft"
    if unscored and not is_fixed:
        raise StackerError(
            f"{unscored[0]!r} has test predictions only, so {spec.family} cannot be fitted to it. Leave it out, "
            "or give fixed weights, as in blends.Mean([0.7, 0.3]) or `stacker blend mean A B --param weights=0.7,0.3`."
        )
    return bool(unscored)


def _pin(session: Session, source: Any) -> Any:
    """Resolve a meta-feature to a column name, a step or a `CandidateRef`. A column wins over a candidate."""
    if isinstance(source, CandidateRef):
        pinned = source
    elif not isinstance(source, str):
        return as_step(source)
    elif source not in session.data.train.names and (alias := session.store.aliases().get(source)):
        pinned = CandidateRef(source, alias.key, session.store.key)
    else:
        return source
    if (record := session.store.record(pinned.key_in(session.store.key))) and record.error:
        raise StackerError(f"The meta-feature {pinned.name!r} failed, so it has no predictions. Leave it out.")
    if record and record.is_unscored:
        raise StackerError(f"The meta-feature {pinned.name!r} has test predictions only. Leave it out.")
    return pinned


def _cross_fit(
    session: Session, spec: blends.Blend, members: dict[str, str], sources: list[Any]
) -> tuple[np.ndarray | None, BlendNode, Weights | None]:
    """The OOF predictions, the fitted blend and its weights. The members stay memory-mapped, and are read in blocks."""
    data, store = session.data, session.store
    pinned = [source for source in sources if isinstance(source, CandidateRef)]
    others = [source for source in sources if not isinstance(source, CandidateRef)]
    pinned_oof = {source.name: store.predictions(source.key, "oof") for source in pinned}
    maker, meta = resolve(data, others, pinned_oof, session.seed) if sources else (None, None)
    inputs = [store.predictions(member, "oof") for member in members.values()], data.target, data.metric, data.splits
    context = Context(session.seed, session.cores)
    with _kept_sums(store, spec.family, sources) as sums:
        oof, fitted = blends.cross_fit(
            spec, *inputs, names=list(members), meta=meta, table=data.train, context=context, sums=sums
        )
    node = BlendNode(data.schema, fitted, maker, [source.key for source in pinned])
    weights = _weights(fitted)
    if weights and (summaries := summarise_terms(fitted, inputs[0], meta, data.train, data.splits.covered)):
        weights["summaries"] = summaries
    return oof, node, weights


def _fix_on_test(
    session: Session, spec: blends.Blend, members: dict[str, str], sources: list[Any]
) -> tuple[np.ndarray | None, BlendNode, Weights | None]:
    """As `_cross_fit`, for a blend that ignores the target. It sees only the test rows, so ranks are among those."""
    data, tests = session.data, [session.store.predictions(member, "test") for member in members.values()]
    unknown = Target(data.target.task, np.zeros((len(data.test), len(data.target.task.names))))
    no_folds = Splits(len(data.test), (), ())
    fitted = blends.cross_fit(spec, tests, unknown, data.metric, no_folds, names=list(members)).fitted
    return None, BlendNode(data.schema, fitted, None, []), _weights(fitted)


def _weights(fitted: blends.Fitted) -> Weights | None:
    if not (terms := fitted.rule.terms):
        return None
    return Weights(members=list(fitted.names), terms=list(terms), values=np.transpose([*terms.values()]).tolist())


@contextmanager
def _kept_sums(store: Store, family: str, sources: list[Any]) -> Iterator[dict[str, np.ndarray] | None]:
    """Load and then save the least-squares sums for these meta-features. Without any, caching would not pay."""
    if not sources or not store.on_disk:
        yield None
        return
    path, sums = store.folder / "sums" / f"{blend_sums_key(family, sources)}.npz", {}
    with suppress(OSError, ValueError, EOFError, BadZipFile), path.open("rb") as file:
        sums = dict(np.load(file))
    yield sums
    if sums:
        with write_atomically(path) as scratch:
            np.savez(scratch, **sums)
        with suppress(FileNotFoundError):  # Another process may be tidying too.
            for old in sorted(path.parent.glob("[!.]*"), key=lambda file: -file.stat().st_mtime)[_SUMS_KEPT:]:
                old.unlink()
