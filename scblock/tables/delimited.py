"""CSV and TSV as people save them. Arrow reads a regular file, and CleverCSV finds the dialect of any other."""

import csv
import io
import re
from typing import Any

import chardet
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from scblock.arrays import TEXT
from scblock.errors import ScblockError
from scblock.limits import MAX_CELL_BYTES, check_width
from scblock.runtime import note
from scblock.tables.grid import table_from_grid, table_under
from scblock.tables.headers import COMMENT, DIGITS, HEAD_ROWS, Grid, filled_cells, find_header_row, rows_of

ENCODINGS = (
    "utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 utf-32-le utf-32-be cp874 cp1250 cp1251 cp1252 cp1253 cp1254 "
    "cp1255 cp1256 cp1257 cp1258 cp850 cp866 koi8-r koi8-u iso8859-2 mac-roman gb18030 big5 cp932 euc-jp cp949"
).split()
SEPARATORS = "\t;|,"
NO_SEPARATOR = "\x1f"
HEAD_CHARACTERS = 20_000
SPACED_COMMENT = re.compile(r"#\s|##|//|--\s")
"""Unlike `#tag`, it is not how a value starts."""


def as_utf8(raw: bytes, name: str, encoding: str | None) -> bytes:
    try:
        if encoding is None:
            # Only bytes past ASCII tell encodings apart, and the first may come late.
            start = max(0, int(np.argmax(np.frombuffer(raw or b" ", np.uint8) > 127)) - 1024) & ~3
            window = raw[start : start + 50_000]
            encoding = chardet.detect(window, include_encodings=ENCODINGS)["encoding"]
            if encoding is None:
                raise ScblockError(f"{name} is not a text file. Save it as CSV, Parquet, JSON or Excel.")
            if not encoding.lower().startswith(("utf", "ascii")) and not window.isascii():
                note(f"{name} was read as {encoding}; --encoding overrides that.")
        if encoding.lower() != "utf-8":
            raw = raw.decode(encoding).encode()
    except (UnicodeError, LookupError) as error:
        raise wrong_encoding(name, error) from error
    return raw.removeprefix(b"\xef\xbb\xbf")


def wrong_encoding(name: str, error: Exception) -> ScblockError:
    return ScblockError(f"{name} cannot be decoded: {error}. Name its encoding with --encoding.")


def _holds_swallowed_rows(cells: pa.Array, separator: str, width: int) -> bool:
    """A quote that is never closed makes the rows after it part of one cell."""
    mark = re.escape(separator)
    row = rf"[\r\n]([^\r\n]*{mark}){{{max(min(width - 1, 20), 1)}}}\S"
    return bool(pc.any(pc.match_substring_regex(cells, row)).as_py())


def _escapes_quotes(data: bytes, separator: str) -> bool:
    """A value may also just end in a backslash. Then its line reads as it is, to as many fields as the first."""
    lines, at = [data[: data.find(b"\n")]], 0
    while (at := data.find(b'\\"', at)) >= 0:
        if len(lines) > HEAD_ROWS * 10:
            return True
        start = data.rfind(b"\n", 0, at) + 1
        at = data.find(b"\n", at) % (len(data) + 1)
        lines.append(data[start:at])
    rows, error = _parsed(b"\n".join(lines).decode(errors="replace"), delimiter=separator)
    return len(lines) > 1 and (bool(error) or len(set(map(len, rows))) > 1)


def _spaces_before_quotes(data: bytes, separator: str) -> bool:
    """Outside any quoted value."""
    return f'{separator} "'.encode() in re.sub(rb'"[^"]*"', b'"', data[:HEAD_CHARACTERS])


def _read_regular(data: bytes, name: str) -> pa.Table | None:
    """A file that starts with its header, has one kind of separator in it, and rows of one length. Otherwise None."""
    first_line = re.match(rb"[^\r\n]*", data)[0].decode(errors="ignore")  # type: ignore[index]
    separators, quotes = [mark for mark in SEPARATORS if mark in first_line], b'"' in data
    # Arrow knows neither escaped quotes nor a quote that follows a space.
    if (
        len(separators) != 1
        or COMMENT.match(first_line)
        or (quotes and (_escapes_quotes(data, separators[0]) or _spaces_before_quotes(data, separators[0])))
    ):
        return None
    keys = [str(place) for place in range(first_line.count(separators[0]) + 1)]
    check_width(len(keys), name)
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=keys),
            pyarrow.csv.ParseOptions(delimiter=separators[0], newlines_in_values=quotes, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, TEXT)),
        )
    except pa.ArrowInvalid:
        return None
    lines = int(np.count_nonzero(np.frombuffer(data, np.uint8) == 10)) + (not data.endswith(b"\n"))
    if (
        quotes
        and lines != table.num_rows
        and any(_holds_swallowed_rows(own, separators[0], len(keys)) for own in table.columns)
    ):
        return None
    head = rows_of(table[:HEAD_ROWS])
    at = find_header_row(head, name)
    return table_under(head[at], table.slice(at + 1), name)


def _separator(text: str) -> str:
    from clevercsv import Detector

    lines = [line for line in text[:HEAD_CHARACTERS].splitlines()[:HEAD_ROWS] if line.strip()]
    lines = [line for line in lines if not COMMENT.match(line)] or lines
    present = [mark for mark in SEPARATORS if any(mark in line for line in lines)]
    # Under a one-word header, the commas of "Smith, John" are not separators.
    if not present or (
        re.fullmatch(r'"?\w+"?', lines[0]) and not any(re.search(r"[\t;|]|,\S", line) for line in lines)
    ):
        return NO_SEPARATOR
    dialect = Detector().detect("\n".join(lines), delimiters=present)
    in_header = [mark for mark in present if mark in lines[0]]
    return (dialect and dialect.delimiter) or next(iter(in_header), NO_SEPARATOR)


def _without_comments(rows: Grid) -> Grid:
    """A comment stands above the header, or has another number of fields than the header."""
    first = next((index for index, row in enumerate(rows) if filled_cells(row) and not COMMENT.match(row[0])), None)
    if first is None:
        return rows
    width = len(rows[first])

    def is_comment(index: int, row: list[str]) -> bool:
        if not row or not COMMENT.match(row[0]):
            return False
        is_spaced = bool(SPACED_COMMENT.match(row[0]))
        if len(row) != width:
            return is_spaced or index < first
        # The header itself may start with the mark.
        is_prose = any(":" in cell or len(cell.strip("#/- ").split()) > 2 for cell in row)
        may_be_header = index == first - 1 and width > 1 and (not is_prose or any(map(DIGITS.search, rows[first])))
        return index < first and is_spaced and not may_be_header

    return [row for index, row in enumerate(rows) if not is_comment(index, row)]


def _parsed(text: str, **dialect: Any) -> tuple[Grid, csv.Error | None]:
    rows: Grid = []
    try:
        rows.extend(csv.reader(io.StringIO(text, newline=""), skipinitialspace=True, strict=True, **dialect))
    except csv.Error as error:
        return rows, error
    return rows, None


def _unquoted(text: str, separator: str) -> Grid | None:
    """For a file whose writer did not escape quotes. It shows in that every line has the header's number of fields."""
    rows, error = _parsed(text, delimiter=separator, quoting=csv.QUOTE_NONE)
    lengths = [len(row) for row in rows if filled_cells(row)]
    table_starts = next((at for at, length in enumerate(lengths) if length > 1), 0)
    if error or separator == NO_SEPARATOR or len(set(lengths[table_starts:])) > 1:
        return None
    return [[cell[1:-1] if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell for cell in row] for row in rows]


def _read_rows(text: str, separator: str, name: str) -> Grid:
    rows, error = _parsed(text, delimiter=separator)
    if '\\"' in text:  # as MySQL and Spark write them
        escaped, failed = _parsed(text.replace("\\N", ""), delimiter=separator, escapechar="\\")
        if not failed and (error or len(set(map(len, escaped))) < len(set(map(len, rows)))):
            return escaped
    if error:
        if literal := _unquoted(text, separator):
            return literal
        raise ScblockError(
            f"{name}, row {len(rows) + 1}: {error}. Close the quote there, and double any quote inside "
            f"a value. A cell may hold {MAX_CELL_BYTES >> 20} MB."
        ) from error
    broken = pa.array([cell for row in rows for cell in row if "\n" in cell or "\r" in cell], TEXT)
    if _holds_swallowed_rows(broken, separator, max(map(len, rows), default=0)):
        return _unquoted(text, separator) or rows
    return rows


def read_delimited(data: bytes, name: str) -> pa.Table:
    """`data` is UTF-8. Every cell is read as text."""
    if data.startswith(b"```"):  # a Markdown code fence
        data = data.partition(b"\n")[2].rstrip().removesuffix(b"```")
    hint = re.match(rb'"?sep=([ -~\t])"?[,;\t]*\r?\n', data, re.IGNORECASE)
    if not hint and (table := _read_regular(data, name)) is not None:
        return table
    try:
        text = data[hint.end() if hint else 0 :].decode()
    except UnicodeError as error:
        raise wrong_encoding(name, error) from error
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_BYTES))
    rows = _read_rows(text, hint[1].decode() if hint else _separator(text), name)
    kept = _without_comments(rows)
    if len(kept) < len(rows):
        note(f"{name}: {len(rows) - len(kept):,} comment line(s) were passed over.")
    return table_from_grid(kept, name)
