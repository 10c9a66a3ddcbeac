"""What an automatic run shows on stderr: a line for each candidate and, on a terminal, a bar."""

import logging
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from stacker.core import log
from stacker.store import Record


class Progress:
    def __init__(self, metric: str, began: float, seconds: float) -> None:
        self.metric, self.began, self.seconds, self.status = metric, began, seconds, "starting"
        console = Console(stderr=True)
        shown = console.is_terminal and log.isEnabledFor(logging.INFO)
        self.live = Live(console=console, transient=True, get_renderable=self._bar) if shown else None

    def _bar(self) -> Table:
        elapsed, row = time.time() - self.began, Table.grid(padding=(0, 1))
        row.add_row(ProgressBar(self.seconds, elapsed, 24), f"{elapsed:.0f}/{self.seconds:.0f} s", Text(self.status))
        return row

    def __enter__(self) -> Self:
        if self.live:
            self.live.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self.live:
            with suppress(OSError):  # The terminal may have been closed.
                self.live.stop()

    def working_on(self, names: Iterable[str]) -> None:
        self.status = ", ".join(names)

    def finished(self, name: str, record: Record) -> None:
        if record.score is not None:
            elapsed = time.time() - self.began
            log.info("%5.0f s  %-24s %s %-10.6g in %.1f s", elapsed, name, self.metric, record.score, record.seconds)
