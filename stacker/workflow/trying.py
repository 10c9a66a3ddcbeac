"""`try_features`: each idea is trained as a candidate of a side store, which no leaderboard reads."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from stacker.analysis.quick_model import judge, quick_steps
from stacker.core import FeatureStep, StackerError, log, suggest
from stacker.engine.competition_data import CompetitionData
from stacker.engine.session import Job, Session
from stacker.engine.spec import Spec
from stacker.features.transformer import SupportsTransform
from stacker.leaderboard.gaps import GapTest
from stacker.store import Record, Store
from stacker.workflow.derived_features import derive
from stacker.workflow.opened import OpenCompetition

_BASELINE = "The baseline"


@dataclass(frozen=True)
class _Idea:
    """What makes an idea's data, and its own feature steps."""

    data: Callable[[], CompetitionData]
    steps: tuple[FeatureStep, ...] = ()


@dataclass(frozen=True)
class _AsFrame:
    """A feature function that may return a single column, which is then named after its idea."""

    name: str
    function: Callable[[pd.DataFrame], Any]

    def __call__(self, rows: pd.DataFrame) -> Any:
        made = self.function(rows)
        return rows.assign(**{self.name: made}) if np.ndim(made) == 1 else made


class _NamelessSession(Session):
    """A session whose results are found again by their keys alone."""

    def point(self, name: str, record: Record) -> Record:
        return record


def _idea(opened: OpenCompetition, name: str, given: Any, model: Any) -> _Idea:
    if isinstance(given, FeatureStep | SupportsTransform | type) or not callable(given):
        return _Idea(lambda: opened.data, Spec.of(model, given).features)
    # What the function makes is noted in a store of its own, so that it has no say in what is stale.
    return _Idea(lambda: derive(opened.setup, Store.in_memory(), (*opened.functions, _AsFrame(name, given)))[1])


def _ideas(opened: OpenCompetition, given: Any, drop: bool | str | Sequence[str], model: Any) -> dict[str, _Idea]:
    """The user's ideas by name, and one for each column to drop."""
    given, columns = {} if given is None else given, list(opened.data.columns)
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given) or not (given or drop):
        raise StackerError("Give try_features a dict of ideas by name, such as {'ratio': function}, or drop=True.")
    ideas = {name: _idea(opened, name, each, model) for name, each in given.items()}
    for column in (columns if drop else []) if isinstance(drop, bool) else [drop] if isinstance(drop, str) else drop:
        if column not in columns:
            raise StackerError(f"There is no feature column {column!r} to drop. {suggest(column, columns)}")
        if (name := f"drop {column}") in given:
            raise StackerError(f"An idea is named {name!r}, which is also what drop= calls one. Rename it.")
        ideas[name] = _Idea(partial(opened.data.without, [column]))
    return ideas


def _train_all(
    session: Session, ideas: list[tuple[str, _Idea]], prepare: Callable[[_Idea], tuple[CompetitionData, Spec]]
) -> list[Record]:
    """Train the ideas side by side, making each one's data only when a core is free. A failure is a record too."""
    jobs: dict[int, tuple[Session, Job]] = {}
    records: dict[int, Record] = {}
    threads = max(1, session.workers.size // len(ideas))

    def collect(n_left: int) -> None:
        while len(jobs) > n_left:
            running = [future for _, job in jobs.values() for future in job.running]
            if not (over := [number for number, (_, job) in jobs.items() if not job.running or job.failure]):
                session.clock.wait(running, 1)
            for number in over:
                own, job = jobs.pop(number)
                records[number] = own.wait([job])[0].record

    try:
        for number, (name, idea) in enumerate(ideas):
            try:
                data, spec = prepare(idea)
                jobs[number] = (own := replace(session, data=data)), own.start(spec, name, threads)
            except Exception as error:
                log.warning("%s failed. %s", name, cause := f"{type(error).__name__}: {error}")
                records[number] = Record("", "model", "", error=cause)
            collect(session.workers.size)
        collect(0)
    finally:
        session.stop([job for _, job in jobs.values()])
        session.store.prune([])
    return [records[number] for number in range(len(ideas))]


def _row(test: GapTest, record: Record, baseline: Record, sign: int) -> dict[str, object]:
    if record.error:
        return {"verdict": f"failed: {record.error.splitlines()[0]}"}
    gap = test.compare(("idea", "baseline"), record, baseline)
    verdict = "no clear effect" if not gap.is_clear else "helps" if gap.ahead == "idea" else "hurts"
    return {"gain": sign * gap.difference + 0.0, "error": gap.error, "score": record.score, "verdict": verdict}


def try_features(
    opened: OpenCompetition, given: Any, drop: bool | str | Sequence[str], model: Any, features: Any
) -> pd.DataFrame:
    """Score each idea and a baseline, and judge the gaps."""
    base = Spec.of(judge(opened.data) if model is None else model, features, opened.session.seed)
    ideas, metric = _ideas(opened, given, drop, base.model), opened.setup.metric

    def prepare(idea: _Idea) -> tuple[CompetitionData, Spec]:
        data = idea.data()
        if model is None or not base.model.is_wrapper:  # Only a wrapper can learn from the test rows.
            data = replace(data, test=data.test.take(np.arange(0)))
        return data, replace(
            base, features=(*base.features, *idea.steps, *(quick_steps(data, base.model) if model is None else ()))
        )

    store = Store(opened.store.folder / "ideas") if opened.store.on_disk else Store.in_memory()
    store.workspace = opened.store.workspace
    session = _NamelessSession(opened.data, store, **vars(opened.resources))
    baseline, *records = _train_all(session, [(_BASELINE, _Idea(lambda: opened.data)), *ideas.items()], prepare)
    if baseline.error:
        raise StackerError(f"The baseline failed, so no idea can be judged. {baseline.error}")
    log.info("Without any idea, %s scores %s %.5f.", base.model.family, metric.name, baseline.score)
    test = GapTest(dict(zip(ideas, records, strict=True)), metric.greater_is_better)
    rows = [_row(test, record, baseline, metric.sign) for record in records]
    table = pd.DataFrame(rows, pd.Index(list(ideas), dtype=object, name="idea"), ["gain", "error", "score", "verdict"])
    return table.sort_values("gain", ascending=False, kind="stable")
