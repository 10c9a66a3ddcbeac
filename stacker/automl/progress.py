"""What an automatic run shows on stderr: a line for each candidate and, on a terminal, a bar."""

import logging
from contextlib import suppress

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from stacker.core import log
from stacker.core.clock import Clock
from stacker.store import Record


class Progress:
    """Logs finished candidates. While entered, it also draws a bar of the time spent, followed by `status`."""

    def __init__(self, metric: str, clock: Clock, began: float, seconds: float) -> None:
        self.metric, self.seconds, self.status = metric, seconds, "starting"
        self.elapsed = lambda: clock.now() - began
        self.live = Live(console=Console(stderr=True), transient=True, get_renderable=self._bar)

    def _bar(self) -> Table:
        elapsed, row = self.elapsed(), Table.grid(padding=(0, 1))
        row.add_row(ProgressBar(self.seconds, elapsed, 24), f"{elapsed:.0f}/{self.seconds:.0f} s", Text(self.status))
        return row

    def __enter__(self) -> None:
        if self.live.console.is_terminal and log.isEnabledFor(logging.INFO):
            self.live.start()

    def __exit__(self, *error: object) -> None:
        with suppress(OSError):  # The terminal may have been closed.
            self.live.stop()

    def finished(self, name: str, record: Record) -> None:
        if record.score is not None:
            line = "%5.0f s  %-24s %s %-10.6g in %.1f s"
            log.info(line, self.elapsed(), name, self.metric, record.score, record.seconds)
