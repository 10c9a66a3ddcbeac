"""Under time folds, setting a link so that nothing later than a row reaches it."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from stacker.data.arrow_columns import count
from stacker.data.raw_table import listed
from stacker.joins.clocks import RowTimes
from stacker.joins.guards import UnusableTableError
from stacker.joins.key_choice import JoinKey
from stacker.joins.keyed_table import IS_TRAIN
from stacker.joins.links import TableLink, Timing

_WINDOWS_IN_TRAIN = 20


def held_to_past(link: TableLink, key: JoinKey, timeline: RowTimes, is_on_main: bool) -> TableLink:
    """The link with its timing, and without the columns that would tell of later times."""
    table = key.table
    clocks, unclear = timeline.clocks_of(table, link.right)
    dates = [name for name in unclear if pa.types.is_timestamp(table.columns[name].type)]
    # A table that is keyed by the row's own time, such as a calendar, holds what is known by then.
    is_of_same_time = is_on_main and bool(timeline.names) and set(timeline.names) <= set(link.left)
    clocks = [clock for clock in clocks if not (is_of_same_time and clock.column in link.right)]
    filled = [clock for clock in clocks if count(table[clock.column]) >= 0.9 * len(table)]
    is_lookup = link.kind == "lookup"
    if not is_of_same_time and not clocks and (dates and key.is_per_row if is_lookup else unclear):
        raise UnusableTableError(
            f"is dated by {listed(unclear)}, which cannot be compared with the folds' time, so later rows could leak"
        )
    if is_lookup:
        timing = Timing(tuple(filled), tuple(clock for clock in clocks if clock not in filled))
        return replace(link, columns=tuple(name for name in link.columns if name not in dates), timing=timing)
    hidden = {*dates, *(clock.column for clock in clocks)}
    link = replace(link, columns=tuple(name for name in link.columns if name not in hidden))
    timing = Timing(tuple(filled or clocks), sees_same_time=key.is_per_row or is_of_same_time)
    if timing.stamps and not timing.sees_same_time:
        # A history runs through paired files, and is not cut where train ends.
        n_columns = len(link.left) - (IS_TRAIN in link.left)
        link = replace(link, left=link.left[:n_columns], right=link.right[:n_columns])
    return replace(link, timing=replace(timing, delay=_delay(timing, key, timeline), window=_window(timeline)))


def _delay(timing: Timing, key: JoinKey, timeline: RowTimes) -> float:
    """If the records end with train, test's last rows see only old ones. Every row is then kept as far behind."""
    test = timeline.times[timeline.n_train :]
    if timing.sees_same_time or not timing.stamps or np.isnan(test).all():
        return 0.0
    end = max(np.nanmax(clock.read(key.table)) for clock in timing.stamps)
    span = np.nanmax(test) - np.nanmin(test)
    return float(span) if end <= np.nanmin(test) else 0.0


def _window(timeline: RowTimes) -> float:
    train = timeline.times[: timeline.n_train]
    return 0.0 if timeline.clock is None else float(np.nanmax(train) - np.nanmin(train)) / _WINDOWS_IN_TRAIN
