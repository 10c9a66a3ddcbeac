"""How a competition and a candidate display in a notebook."""

import math
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

from stacker.leaderboard.blend_weights import BlendResolver
from stacker.store import Record, Store

_MAX_ROWS = 15


def number(value: float | None, digits: int = 5) -> str:
    """To so many significant digits, without an exponent; empty if there is none."""
    if value is None or not math.isfinite(value):
        return ""
    decimals = max(0, digits - 1 - math.floor(math.log10(abs(value)))) if value else 0
    return f"{value:,.{decimals}f}" if decimals < 12 else f"{value:.1e}"


def describe(about: dict[str, Any]) -> str:
    direction = "higher" if about["greater_is_better"] else "lower"
    folds = "one holdout" if about["n_folds"] == 1 else f"{about['n_folds']} folds"
    return f"{about['task']}, {about['n_rows']:,} rows, {folds}, {about['metric']} ({direction} is better)"


def competition_html(store: Store, rows: list[dict[str, Any]]) -> str:
    """The competition in a line, and the top of its leaderboard."""
    shown = [row for rank, row in enumerate(rows) if rank < _MAX_ROWS or row["recommended"]]
    values = [(row["name"], row["family"], number(row["score"]), f"{row['seconds']:.1f}", _notes(row)) for row in shown]
    board = _table(["Candidate", "Family", store.about["metric"], "Seconds", ""], values)
    if len(shown) < len(rows):
        board += f"<p>and {len(rows) - len(shown)} more in <code>leaderboard()</code></p>"
    return _block(store.about["name"], describe(store.about), board if rows else "<p>No candidates yet.</p>")


def candidate_html(name: str, record: Record, store: Store) -> str:
    """Its score and settings, and its heaviest members or most important columns."""
    if record.error:
        return _block(name, f"{record.family}, failed", f"<pre>{escape(record.error)}</pre>")
    facts = {
        "Fold scores": ", ".join(number(score) or "undefined" for score in record.fold_scores),
        "Parameters": ", ".join(f"{key}={value}" for key, value in record.params.items()),
        "Features": ", ".join(record.features),
        "Rounds": record.rounds,
        "Members": len(record.members),
        "Notes": "; ".join([*record.flags, *["cut short"] * record.cut_short]),
    }
    body = _table([], [(title, fact) for title, fact in facts.items() if fact])
    header, shares = ["Column", "Importance"], record.importance
    if weights := BlendResolver(store).mean_weights(record):
        header, shares = ["Member", "Mean weight"], weights
    if largest := sorted((key for key in shares if shares[key]), key=lambda key: -abs(shares[key]))[:_MAX_ROWS]:
        body += _table(header, [(key, f"{shares[key]:.3f}") for key in largest])
    score = "unscored" if record.score is None else f"{store.about['metric']} {number(record.score)}"
    summary = f"{record.family}, {score}, {record.seconds:.1f} s"
    return _block(name, summary, body)


def _notes(row: dict[str, Any]) -> str:
    return "; ".join(filter(None, ["recommended" * row["recommended"], row["notes"]]))


def _block(title: str, subtitle: str, body: str) -> str:
    """The classes keep MathJax from reading dollar signs in names."""
    heading = f"<p><b>{escape(str(title))}</b>: {escape(subtitle)}</p>"
    return f"<div class='tex2jax_ignore mathjax_ignore'>{heading}{body}</div>"


def _table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    def line(tag: str, values: Sequence[Any]) -> str:
        return "<tr>" + "".join(f"<{tag} style='text-align:left'>{escape(str(c))}</{tag}>" for c in values) + "</tr>"

    body = "".join(line("td", row) for row in rows)
    return f"<table><thead>{line('th', header)}</thead><tbody>{body}</tbody></table>"
