"""Shortening names to fit a plot, so that different names still look different."""

import re
from collections import defaultdict
from collections.abc import Iterable
from os.path import commonprefix

MAX_LENGTH = 24
# What is shown of the start and the end that several names share.
_HEAD, _TAIL = 7, 3


def shorten(names: Iterable[str], max_length: int = MAX_LENGTH) -> dict[str, str]:
    """Each name's short form. Names that would look alike show the part in which they differ."""
    tail = max_length // 3
    head = max_length - tail - 1
    found, families = {}, defaultdict(list)
    for name in dict.fromkeys(names):
        found[name] = name if len(name) <= max_length else f"{name[:head]}…{name[-tail:]}"
        if len(name) > max_length:
            # Either way of shortening keeps this much, so names that differ in it cannot come to look alike.
            families[name[: min(head, _HEAD)], name[-min(tail, _TAIL) :]].append(name)
    for family in families.values():
        if len({found[name] for name in family}) < len(family):
            found |= _by_middle(family, max_length)
    return found


def _shared_start(texts: list[str]) -> str:
    return commonprefix(texts)  # noqa: RUF071, since these are no paths


def _by_middle(names: list[str], max_length: int) -> dict[str, str]:
    """Cut what the names share down to its ends, and shorten the rest."""
    head = _shared_start(names)
    tail = _shared_start([name[len(head) :][::-1] for name in names])[::-1]
    middles = {name: name[len(head) : len(name) - len(tail)] for name in names}
    # A lone digit means little, so the word that it belongs to stays with it.
    word = re.split(r"[\W_]", head[_HEAD:-1])[-1][-6:] + head[_HEAD:][-1:]
    room = max_length - _HEAD - _TAIL - len(word) - 2
    short = shorten(middles.values(), max(room, 6))
    start = head if len(head) <= _HEAD + len(word) else f"{head[:_HEAD]}…{word}"
    end = tail if len(tail) <= _TAIL + 1 else f"…{tail[-_TAIL:]}"
    return {name: start + short[middle] + end for name, middle in middles.items()}
