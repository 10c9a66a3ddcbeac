"""How many rows share a category, such as a location. The counts are kept as one more table to look up."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from stacker.joins.column_names import is_key_name
from stacker.joins.key_choice import Parent
from stacker.joins.links import TableLink
from stacker.joins.side_table import SideFile, is_label

_MIN_LEVELS = 30


def row_counts(main: Parent, links: Sequence[TableLink]) -> list[tuple[TableLink, SideFile]]:
    """Count train's and test's rows by each large category that both share, if rows have records of their own.

    Such rows are events themselves, so their number tells how busy a place is. Test's rows make that count surer.
    """
    table, found = main.table, []
    if main.is_train is None or not any(link.kind == "many" and table.is_unique(*link.left) for link in links):
        return []
    for name in (name for name in table.names if is_label(table[name]) or is_key_name(name)):
        codes = (key := table.key(name)).codes
        is_shared = np.isin(codes[~main.is_train], codes[main.is_train])
        if _MIN_LEVELS <= len(key.values) <= len(table) / 5 and is_shared.sum() >= 0.8 * len(is_shared):
            counts = pa.table({name: key.values, "row count": np.bincount(codes[codes >= 0]).astype(float)})
            link = TableLink(f"by {name}", "counts", f"rows by {name}", (name,), (name,), ("row count",))
            found.append((link, SideFile(link.table, (), counts)))
    return found
