"""The HTML report, its plots, and how competitions and candidates display in a notebook.

The plots' libraries load on first use.
"""

from typing import TYPE_CHECKING

from stacker.lazy import on_first_use
from stacker.report.snippets import candidate_html, competition_html

if TYPE_CHECKING:
    from stacker.report.catalogue import PLOTS, plot
    from stacker.report.page import write_report

_HOMES = {"PLOTS": "catalogue", "plot": "catalogue", "write_report": "page"}

__all__ = ["PLOTS", "candidate_html", "competition_html", "plot", "write_report"]

__getattr__ = on_first_use(__name__, _HOMES)
