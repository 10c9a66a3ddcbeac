"""What MLflow should show for a candidate or a study. Nothing here talks to MLflow."""

import hashlib
import json
import math
import re
import statistics
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from stacker.store import Alias, Record, Weights

KEY, FILES, DESCRIPTION = "stacker.key", "stacker.files", "mlflow.note.content"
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


def experiment_tags(key: str, about: dict[str, Any]) -> dict[str, str]:
    """An experiment's tags, with the saved view that sorts its runs as the leaderboard does."""
    columns = [f"metrics.`{name}`" for name in ("cv_score", "cv_std", "public_score", "seconds")]
    columns += [f"params.`{name}`" for name in ("kind", "family", "features")]
    view = {"orderByKey": columns[0], "orderByAsc": not about["greater_is_better"], "selectedColumns": columns}
    return {
        KEY: key,
        "mlflow.experimentKind": "custom_model_development",
        f"mlflow.sharedViewState.{LEADERBOARD}": json.dumps(view),
        **{topic: str(about[topic]) for topic in ("metric", "greater_is_better", "task", "n_rows", "n_folds")},
    }


def study_key(study: str) -> str:
    return f"study:{study}"


def study_view(trials: list[Record], about: dict[str, Any]) -> View:
    """The parent of a study's trials. It has their best score, so that it sorts where its best trial would."""
    scores = [trial.score for trial in trials if trial.score is not None]
    best = (max if about["greater_is_better"] else min)(scores, default=None)
    return View(
        start=min(trial.created - trial.seconds for trial in trials),
        end=max(trial.created for trial in trials),
        params={"kind": "study", "family": trials[0].family},
        metrics={"cv_score": best, "seconds": sum(trial.seconds for trial in trials), "trials": len(trials)},
    )


def candidate_view(alias: Alias, record: Record, about: dict[str, Any], experiment: str, runs: dict[str, str]) -> View:
    """A candidate's run. `runs` holds a run's id for each candidate's and study's key."""
    members = {name: runs[key] for name, key in record.members.items() if key in runs}
    tags = {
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
        "mlflow.parentRunId": record.study and runs[study_key(record.study)],
        DESCRIPTION: _description(record, experiment, members),
        FILES: hashlib.sha256(repr((record.created, alias.submissions, members)).encode()).hexdigest()[:8],
    }
    stride = 1 + len(record.curve) // _CURVE_POINTS
    return View(
        start=record.created - record.seconds,
        end=record.created,
        status="FAILED" if record.error else "FINISHED",
        params=_params(record),
        metrics=_metrics(record) | {"public_score": alias.public_score},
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


def _metrics(record: Record) -> dict[str, float | None]:
    scores = [score for score in record.fold_scores if score is not None]
    metrics = {
        "cv_score": record.score,
        "cv_std": statistics.pstdev(scores) if scores else None,
        "seconds": record.seconds,
        "rounds": record.rounds,
        **{f"fold/{i + 1}": score for i, score in enumerate(record.fold_scores)},
    }
    if record.weights:
        weights = member_weights(record.weights)
        metrics |= {f"weight/{key}": weight for key, weight in zip(_keys(list(weights)), weights.values(), strict=True)}
    return {name: value if value is not None and math.isfinite(value) else None for name, value in metrics.items()}


def member_weights(weights: Weights) -> dict[str, float]:
    """Each member's weight in the first term, largest first. For FWLS that is the meta-features' mean."""
    first = {member: values[0] for member, values in zip(weights["members"], weights["values"], strict=True)}
    return dict(sorted(first.items(), key=lambda item: -abs(item[1])))


def _markdown(text: str) -> str:
    """Escape text so that Markdown shows it literally."""
    return re.sub(r"[^a-zA-Z0-9 ]", lambda match: f"&#{ord(match[0])};", text)


def _description(record: Record, experiment: str, members: dict[str, str]) -> str | None:
    """Markdown for the run's page: the error, or links to a blend's members."""
    if record.error:
        return f"Failed: {_markdown(record.error.splitlines()[0][:600])}"
    if not members:
        return None
    weights = member_weights(record.weights) if record.weights else {}
    names = sorted(members, key=lambda name: -abs(weights.get(name, 0)))
    terms = record.weights["terms"] if record.weights else []
    which = f", with their weights in the term {_markdown(terms[0][:100])}" if len(terms) > 1 else ""
    lines = [f"{record.family} blend of {len(names)} members{which}. The Artifacts tab has the whole table.\n"]
    for name in names[:_LISTED_MEMBERS]:
        weight = f": {weights[name]:.3g}" if name in weights else ""
        lines.append(f"- [{_markdown(name)}](#/experiments/{experiment}/runs/{members[name]}){weight}")
    while sum(map(len, lines)) > 4900:
        lines.pop()
    return "\n".join(lines)
