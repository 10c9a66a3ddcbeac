"""Which side files are parts of one table."""

import re
from collections.abc import Sequence
from itertools import takewhile

from stacker.joins.column_names import plain, subject
from stacker.joins.side_table import SideFile


def group_files(files: Sequence[SideFile]) -> dict[str, list[SideFile]]:
    """The files of each table, by the table's name.

    Files are one table if only `train`, `test` or numbers tell their names apart and they have the same columns, or
    if each lists other values of one key, as `comp_nut` and `comp_tee` list other components.
    """
    groups: list[list[SideFile]] = []
    for is_part in (_is_twin, _lists_others):
        whole = [group for group in groups if len(group) > 1]
        rest = [file for file in files if not any(file in group for group in whole)]
        groups = []
        # The smallest first, so that a file that lists all the values stays a table of its own.
        for file in sorted(rest, key=lambda file: (len(file.table), file.name)):
            if home := next((group for group in groups if is_part(file, group)), None):
                home.append(file)
            else:
                groups.append([file])
        groups = whole + groups
    tables: dict[str, list[SideFile]] = {}
    for group in sorted(
        (sorted(group, key=lambda file: file.name) for group in groups), key=lambda group: group[0].name
    ):
        name = _name(group)
        while name in tables:
            name += "'"
        tables[name] = group
    return tables


def _name(files: Sequence[SideFile]) -> str:
    if len(files) == 1:
        return files[0].stem
    words = zip(*(re.split(r"[\W_]+", file.family) for file in files), strict=False)
    start = "_".join(same[0] for same in takewhile(lambda same: len(set(same)) == 1, words))
    return start or f"{files[0].stem}+{len(files) - 1}"


def _columns(file: SideFile) -> set[str]:
    return {plain(name) for name in file.table.names}


def _is_twin(file: SideFile, group: Sequence[SideFile]) -> bool:
    own, theirs = _columns(file), _columns(group[0])
    if file.family != group[0].family or bool(file.role) != bool(group[0].role):
        return False
    return 2 * len(own & theirs) > len(own | theirs) if file.role else own == theirs


def _lists_others(file: SideFile, group: Sequence[SideFile]) -> bool:
    key = file.table.names[0]
    if not all(
        plain(each.table.names[0]) == plain(key) and each.table.is_unique(each.table.names[0])
        for each in (file, *group)
    ):
        return False
    are_named_alike = subject(file.stem)[:1] == subject(group[0].stem)[:1]
    are_described_alike = subject(key) and any(len(_columns(file) & _columns(each)) > 1 for each in group)
    if not (are_named_alike or are_described_alike):
        return False
    return not any((file.table.key(key).codes_in(each.table.key(each.table.names[0])) >= 0).any() for each in group)
