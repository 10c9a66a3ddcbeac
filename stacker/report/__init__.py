"""The HTML report, its plots, and how competitions and candidates display in a notebook.

The plots' libraries load on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from stacker.report.snippets import candidate_html, competition_html

if TYPE_CHECKING:
    from stacker.report.catalogue import PLOTS, plot
    from stacker.report.page import write_report

_HOMES = {"PLOTS": "catalogue", "plot": "catalogue", "write_report": "page"}

__all__ = ["PLOTS", "candidate_html", "competition_html", "plot", "write_report"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
