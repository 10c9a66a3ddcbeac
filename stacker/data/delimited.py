"""Delimited text as columns of strings. CleverCSV detects the delimiter and Arrow reads the values."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.csv

from stacker.core import StackerError
from stacker.data import limits

_DELIMITERS = [",", ";", "\t", "|"]
_HEAD_BYTES = 1 << 22
_HEAD_ROWS = 40
_NUMBER = re.compile(r"-?\d[\d.,]*([eE][-+]?\d+)?")
_WHOLE = re.compile(r"-?\d+(\.0)?")


def read_delimited(data: bytearray, encoding: str, where: str) -> tuple[list[str], list[pa.ChunkedArray], str]:
    """The header with its padding, the columns (empty values are null) and the delimiter."""
    content = _as_utf8(data, encoding, where)
    lines = io.StringIO(content[:_HEAD_BYTES].decode(errors="ignore"), newline="").readlines()
    delimiter = _delimiter(lines)
    header, n_lines, width = _header(lines, delimiter, where)
    limits.check_shape(0, width, where)
    body = pa.py_buffer(content)[len("".join(lines[:n_lines]).encode()) :]
    if not any(line.strip() for line in lines[n_lines:]):
        return header, [pa.chunked_array([], pa.string()) for _ in header], delimiter
    names = [*header, *[""] * width][:width]
    columns = _read_body(body, delimiter, width, where)
    # Arrow takes everything after a quote that never closes as the last value.
    last = "".join(filter(None, columns[-1][-1:].to_pylist()))
    if "\n" in last and not content[-1000:].rstrip().endswith(b'"'):
        raise StackerError(f"A quote opens in row {len(columns[0])} of {where} and never closes. Close or delete it.")
    return names, columns, delimiter


def _as_utf8(content: bytearray, encoding: str, where: str) -> bytes:
    fix = "Save it as UTF-8 CSV, or name its encoding, as in encoding='cp1252' or encoding='utf-16'."
    try:
        text = content.decode(encoding)
    except UnicodeError as error:
        raise StackerError(f"{where} is not {encoding.upper()} text ({error}). {fix}") from error
    except LookupError as error:
        raise StackerError(f"There is no encoding {encoding!r}. Use a name such as 'utf-8' or 'cp1252'.") from error
    if "\0" in text[:4]:
        raise StackerError(f"{where} is not {encoding.upper()} text. {fix}")
    return text.removeprefix("\ufeff").encode()


def _delimiter(lines: list[str]) -> str:
    """Detect the delimiter. CleverCSV chooses only among plausible marks: alone, it splits lists such as `1|2|3`."""
    filled = list(islice(filter(str.strip, lines), _HEAD_ROWS))
    # The delimiter is in many lines, the header among them: a mark that starts below another one is inside values.
    lines_with = {mark: {i for i, line in enumerate(filled) if mark in line} for mark in _DELIMITERS}
    marks = [
        mark
        for mark, found in lines_with.items()
        if 3 * len(found) >= max(len(filled), 1)
        and not any(found | {min(found) - 1} <= other for other in lines_with.values())
    ]
    # Values seldom hold tabs, so one in every line settles it.
    if filled and len(lines_with["\t"]) == len(filled):
        return "\t"
    if len(marks) < 2:
        return marks[0] if marks else ","
    from clevercsv import Detector

    dialect = Detector().detect("".join(filled)[:50_000].replace("\0", ""), delimiters=marks)
    return str(dialect.delimiter if dialect and dialect.delimiter else marks[0])


def _header(lines: list[str], delimiter: str, where: str) -> tuple[list[str], int, int]:
    """The first row that names most of the columns, the line it ends on, and the width of the rows below."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows: list[tuple[list[str], int]] = []
    try:
        for row in islice((row for row in reader if "".join(row).strip()), _HEAD_ROWS):
            rows.append(([value.strip() for value in row], reader.line_num))
    except csv.Error as error:
        if not rows:
            raise StackerError(f"{where} is not a table: {error}. Save it as CSV or Parquet.") from error
    if not rows:
        raise StackerError(f"{where} is empty. It should hold a header and rows.")
    width = Counter(len(row) for row, _ in reversed(rows)).most_common(1)[0][0]
    used = len({i for row, _ in rows if len(row) == width for i, value in enumerate(row) if value})
    for position, (row, n_lines) in enumerate(rows):
        if _is_header(row, used):
            if any(row[width:]) or (len(row) < used and position + 1 < len(rows)):
                raise StackerError(
                    f"Line {n_lines} of {where}, its header, has {len(row)} cells and the rows below have {width}. "
                    "Give every column one name, and delete whatever stands above the header."
                )
            # Whole numbers are pandas' default names; other numbers, or numbers below a title, are data.
            if all(map(_NUMBER.fullmatch, row)) and (position or not all(map(_WHOLE.fullmatch, row))):
                break
            return _with_padding(row, lines[n_lines - 1], delimiter), n_lines, width
    raise StackerError(f"{where} has no header that names each column. Put the names in its first row.")


def _with_padding(header: list[str], line: str, delimiter: str) -> list[str]:
    written = line.rstrip("\r\n").replace('"', "").split(delimiter)
    return written if [name.strip() for name in written] == header else header


def _is_header(row: list[str], used: int) -> bool:
    """A title fills few columns. A header fills nearly all: an index saved with the table may lack a name."""
    if row[0].startswith(("# ", "sep=")) and len(row) != used:
        return False
    named = sum(map(bool, row)) + (not row[0])
    return named >= used or (named > 2 and 2 * named > used)


def _read_body(body: pa.Buffer, delimiter: str, width: int, where: str) -> list[pa.ChunkedArray]:
    ragged: list[Any] = []

    def on_ragged_row(row: Any) -> str:
        if row.text.replace(delimiter, "").strip():
            ragged.append(row)
        return "error" if ragged else "skip"

    names = [str(i) for i in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            body,
            pyarrow.csv.ReadOptions(column_names=names, block_size=1 << 24, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True, invalid_row_handler=on_ragged_row),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid as error:
        if ragged:
            row = ragged[0]
            raise StackerError(
                f"Row {row.number} of {where} has {row.actual_columns} cells, not {width}: {row.text[:80]!r}. "
                f"Complete or delete it, and quote cells that hold {delimiter!r}."
            ) from error
        raise StackerError(f"Cannot read {where}: {error}. Check its quotes, and that no row is over 16 MB.") from error
    return list(table.columns)
