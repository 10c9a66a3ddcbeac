"""What MLflow should show for a candidate or a study. Nothing here talks to MLflow."""

import hashlib
import json
import math
import re
import statistics
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from stacker.leaderboard.blend_weights import BlendResolver, member_weights
from stacker.leaderboard.standing import Standing
from stacker.store import Alias, Record

KEY, FILES, DESCRIPTION, WEIGHT = "stacker.key", "stacker.files", "mlflow.note.content", "weight/"
# The name of the experiment's saved view: its columns and sort order.
LEADERBOARD = "leaderboard"

_CURVE_POINTS, _LISTED_MEMBERS = 40, 30


@dataclass(frozen=True)
class View:
    """One run. A tag that is `None` should be absent, and a metric that is `None` has no value now."""

    start: float
    end: float
    status: str = "FINISHED"
    params: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, float | None] = field(default_factory=dict)
    curve: list[tuple[int, float]] = field(default_factory=list)
    tags: dict[str, str | None] = field(default_factory=dict)


class RunLinks(NamedTuple):
    """What a run needs to name others: the experiment's id, a run's id for each key, and the present names."""

    experiment: str
    runs: dict[str, str]
    resolver: BlendResolver


def list_view(about: dict[str, Any]) -> dict[str, Any]:
    """The UI's state that lists runs as the leaderboard does: its order, and its columns with their widths."""
    widths = {"tags.`status`": 135, "metrics.`cv_score`": 110, "metrics.`public_score`": 110, "tags.`submitted`": 170}
    widths |= {"metrics.`cv_std`": 90, "metrics.`seconds`": 90, "params.`family`": 110, "params.`kind`": 80}
    return {
        "orderByKey": "metrics.`cv_score`",
        "orderByAsc": not about["greater_is_better"],
        "selectedColumns": [*widths, "params.`features`"],
        "columnOrder": ["attributes.`Run Name`", *widths],
        "columnWidths": {"attributes.`Run Name`": 230} | widths,
    }


def experiment_tags(key: str, about: dict[str, Any]) -> dict[str, str]:
    """An experiment's tags, with its saved view."""
    return {
        KEY: key,
        "mlflow.experimentKind": "custom_model_development",
        f"mlflow.sharedViewState.{LEADERBOARD}": json.dumps(list_view(about)),
        **{topic: str(about[topic]) for topic in ("metric", "greater_is_better", "task", "n_rows", "n_folds")},
    }


def study_key(study: str) -> str:
    return f"study:{study}"


def study_view(trials: dict[str, Record], about: dict[str, Any]) -> View:
    """The parent of a study's trials. It names the best, and has its score so that it sorts beside it."""
    scores, records = {name: trial.score for name, trial in trials.items() if trial.score is not None}, trials.values()
    best = (max if about["greater_is_better"] else min)(scores, key=scores.__getitem__, default="")
    return View(
        start=min(trial.created - trial.seconds for trial in records),
        end=max(trial.created for trial in records),
        params={"kind": "study", "family": next(iter(records)).family},
        metrics={"cv_score": scores.get(best), "seconds": sum(each.seconds for each in records), "trials": len(trials)},
        tags={"status": f"best: {best}" if best else None},
    )


def candidate_view(alias: Alias, record: Record, about: dict[str, Any], links: RunLinks, standing: Standing) -> View:
    """A candidate's run."""
    weights = links.resolver.mean_weights(record)
    members = {name: links.runs[key] for name, key in links.resolver.members(record).items() if key in links.runs}
    tags = {
        "status": ", ".join(standing.marks),
        "submitted": ", ".join(standing.files),
        "metric": about["metric"],
        "data_fingerprint": about["data"],
        "folds_fingerprint": about["folds"],
        "folds": record.folds,
        "tags": ", ".join(alias.tags),
        "flags": "; ".join(record.flags),
        "archived": alias.archived and "true",
        "cut_short": record.cut_short and "true",
        "error": record.error,
        "decision": record.decision and json.dumps(record.decision),
        **{f"version.{_key(library)}": version for library, version in record.versions.items()},
        "mlflow.source.name": "stacker",
        "mlflow.parentRunId": record.study and links.runs[study_key(record.study)],
        DESCRIPTION: _description(record, links, members),
        FILES: hashlib.sha256(repr((record.created, alias.submissions, members, [*weights])).encode()).hexdigest()[:8],
    }
    stride = 1 + len(record.curve) // _CURVE_POINTS
    return View(
        start=record.created - record.seconds,
        end=record.created,
        status="FAILED" if record.error else "FINISHED",
        params=_params(record),
        metrics=_metrics(record, weights) | {"public_score": alias.public_score},
        curve=record.curve[::-stride][::-1],
        tags={name: str(value)[:5000] if value else None for name, value in tags.items()},
    )


def _key(text: str) -> str:
    """Text as part of an MLflow key, which allows few characters and is checked like a path."""
    return re.sub(r"[^\w\-. ]|^[. ]|[. ]$", "_", text[:100]) or "_"


def _keys(texts: list[str]) -> list[str]:
    """An MLflow key for each text. Those that would collide are numbered."""
    keys = [_key(text) for text in texts]
    uses = Counter(key.lower() for key in keys)
    return [key if uses[key.lower()] == 1 else f"{key}/{i + 1}" for i, key in enumerate(keys)]


def _params(record: Record) -> dict[str, str]:
    """A run's parameters. The first five are in every run, so that MLflow can compare runs across families."""
    from stacker.models import learners

    shared = {
        "kind": record.kind,
        "family": record.family,
        "features": ", ".join(record.features) or "none",
        "n_columns": len(record.columns),
        "n_members": len(record.members),
    }
    synonyms = learner.common_names if (learner := learners().get(record.family)) else {}
    names = [f"model.{name}" if name in shared else synonyms.get(name, name) for name in record.params]
    own = dict(zip(_keys(names), record.params.values(), strict=True))
    return {name: str(value)[:5000] for name, value in (shared | own).items()}


def _metrics(record: Record, weights: dict[str, float]) -> dict[str, float | None]:
    scores = [score for score in record.fold_scores if score is not None]
    digits = len(str(len(record.fold_scores)))  # MLflow sorts keys as text.
    metrics = {
        "cv_score": record.score,
        "cv_std": statistics.pstdev(scores) if scores else None,
        "seconds": record.seconds,
        "rounds": record.rounds,
        **{f"fold/{i + 1:0{digits}}": score for i, score in enumerate(record.fold_scores)},
        **{WEIGHT + key: weight for key, weight in zip(_keys(list(weights)), weights.values(), strict=True)},
    }
    return {name: value if value is not None and math.isfinite(value) else None for name, value in metrics.items()}


def _markdown(text: str) -> str:
    """Escape text so that Markdown shows it literally."""
    return re.sub(r"[^a-zA-Z0-9 ]", lambda match: f"&#{ord(match[0])};", text)


def _description(record: Record, links: RunLinks, members: dict[str, str]) -> str | None:
    """Markdown for the run's page: the error, or links to a blend's own members. `members` holds their runs' ids."""
    if record.error:
        return f"Failed: {_markdown(record.error.splitlines()[0][:600])}"
    if not members:
        return None
    weights = {links.resolver.name(key): weight for key, weight in member_weights(record).items()}
    names = sorted(members, key=lambda name: -abs(weights.get(name, 0)))
    which = ", with their mean weights" if weights and record.weights and len(record.weights["terms"]) > 1 else ""
    lines = [f"{record.family} blend of {len(names)} members{which}. The Artifacts tab has the whole table.\n"]
    for name in names[:_LISTED_MEMBERS]:
        weight = f": {weights[name]:.3g}" if name in weights else ""
        lines.append(f"- [{_markdown(name)}](#/experiments/{links.experiment}/runs/{members[name]}){weight}")
    while sum(map(len, lines)) > 4900:
        lines.pop()
    return "\n".join(lines)
