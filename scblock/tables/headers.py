"""Finding the header in the first rows of a grid of cells."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import accumulate

import numpy as np
import pyarrow as pa

from scblock.arrays import Array
from scblock.errors import ScblockError, quoted
from scblock.runtime import note

HEAD_ROWS = 50
Grid = list[list[str]]
VALUE = re.compile(r"[-+$€£ ]*\d[\d.,/: %-]*")
CODE = re.compile(rf"\S*\d\S*|{VALUE.pattern}")
"""An id, a number or a date."""
DIGITS = re.compile(r"\d+")
YEAR = re.compile(r"(19|20)\d\d")
PLACEHOLDERS = ("n/a", "na", "nan", "null", "none", "nil", "unknown", "tbd", "tba", "-", "?")
COMMENT = re.compile(r"#(\s|#|[^\W\d])|//|--\s")
METADATA = re.compile(r"\w:(\s|$)|\d[-./]\d+[-./]\d|\d[.,]\d\d\b")
"""A label, a date or an amount, as in the lines that an export puts above its header."""
BALANCE = re.compile(r"(?i)balance|sald[oi]|solde|kontostand|остаток|余额|残高")
COLUMN_NAME = re.compile(
    r"(?i)(\w+[ _])?_?id|((first|last|full|given|family|company|product)[ _]?|sur)?name|title|description|first|last"
    r"|address|city|country|e-?mail|phone|date|amount|code"
)
UNIT = re.compile(
    r"\(.+\)|\[.+\]|[-$€£¥%]|°[CF]|[kcm]?[glm]|m[²³]|oz|lbs?|ft|pcs|min|days|years|kWh?|EUR|USD|GBP|CHF|JPY"
)
USUAL_NAME = re.compile(r"(?i)\b(id|name|title)\b")


def rows_of(cells: pa.Table) -> Grid:
    return [list(row) for row in zip(*(column.to_pylist() for column in cells.columns), strict=True)]


def fold(column_name: str) -> str:
    """Column names compare without regard to case or outer spaces."""
    return column_name.strip().casefold()


def filled_cells(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def is_code_column(cells: Iterable[str], pattern: re.Pattern[str] = CODE) -> bool:
    """Whether it has values, and each but a placeholder matches `pattern`."""
    values = [value for cell in cells if (value := cell.strip()) and value.lower() not in PLACEHOLDERS]
    return bool(values) and all(map(pattern.fullmatch, values))


def _is_word(cell: str) -> bool:
    return bool(cell.strip()) and not DIGITS.search(cell) and cell.strip().lower() not in PLACEHOLDERS


def _count_column_names(row: list[str]) -> int:
    """Count the distinct cells that are common column names. Past the first column, ID may be Idaho or Indonesia."""
    names = {fold(cell).strip("#: ") for index, cell in enumerate(row) if index == 0 or cell.strip() != "ID"}
    return sum(bool(COLUMN_NAME.fullmatch(name)) for name in names)


def _has_values(row: list[str]) -> bool:
    """Years do not count, since they also name columns."""
    return any(VALUE.fullmatch(cell.strip()) and not YEAR.fullmatch(cell.strip()) for cell in row)


def _has_metadata(row: list[str]) -> bool:
    return _has_values(row) or bool(COMMENT.match(row[0])) or any(map(METADATA.search, row))


class _HeaderSearch:
    """The non-empty rows at the start of a grid. Methods take indices into `lines`."""

    def __init__(self, rows: Grid) -> None:
        self.row_indices = [index for index, row in enumerate(rows) if filled_cells(row)]
        self.lengths = [len(rows[index]) for index in self.row_indices]
        width = max(self.lengths)
        self.lines = [rows[index] + [""] * (width - len(rows[index])) for index in self.row_indices]
        self.is_filled = np.array([[bool(cell.strip()) for cell in line] for line in self.lines])
        self.is_code = np.array([[bool(CODE.fullmatch(cell.strip())) for cell in line] for line in self.lines])

    def get_used_columns(self, start: int) -> Array:
        """Flag the columns that most lines from `start` on fill."""
        return np.asarray(self.is_filled[start:].mean(axis=0) > 0.5)

    def get_code_columns(self, line: int) -> Array:
        """Flag the columns in which most values below `line` are codes."""
        return np.asarray(2 * self.is_code[line + 1 :].sum(axis=0) > self.is_filled[line + 1 :].sum(axis=0))

    def count_names(self, line: int) -> int:
        """An exported index has no name, but counts as named."""
        is_filled = self.is_filled[line]
        return int(is_filled.sum() + (not is_filled[0] and is_filled[1 : self.lengths[line]].all()))

    def is_title(self, line: int) -> bool:
        """Whether it is one cell above a wider table."""
        if self.count_names(line) > 1 or _count_column_names(self.lines[line]):
            return False
        common_length = Counter(self.lengths[line + 1 :]).most_common(1)[0][0]
        return bool(self.get_used_columns(line + 1).sum() > 1 or self.lengths[line] < common_length)

    def could_be_record(self, line: int) -> bool:
        """Whether it fills the columns that the lines below it fill, with codes where they have codes."""
        label, used_columns = self.lines[line][0].strip(), self.get_used_columns(line)
        if label.endswith(":") or BALANCE.search(label):
            return False
        fits = self.is_filled[line] & (self.is_code[line] | ~self.get_code_columns(line))
        return bool(fits[used_columns].all())

    def could_be_header(self, line: int) -> bool:
        """Whether it names most columns, and none of its names is a value in its column."""
        names = self.lines[line]
        if _has_values(names) and not _count_column_names(names[:1]):
            return False
        if 2 * self.count_names(line) <= self.get_used_columns(line).sum():
            return False
        others = [other for other in self.lines[line + 1 :] if other != names]
        return not any(
            name.strip() and name == cell for other in others for name, cell in zip(names, other, strict=True)
        )

    def count_header_evidence(self, line: int) -> int:
        """Count 1 for each distinct word above a column of codes, and 2 for each common column name."""
        names = self.lines[line]
        words = {names[column] for column in np.flatnonzero(self.get_code_columns(line)) if _is_word(names[column])}
        return len(words) + 2 * _count_column_names(names)

    def is_set_off(self, upper: int, lower: int) -> bool:
        """Whether an empty row lies between them, in a file that is not double-spaced."""
        has_gap = np.diff(self.row_indices) > 1
        return bool(has_gap[upper:lower].any() and not (len(has_gap) > 1 and has_gap[upper:].all()))

    def is_narrow(self, line: int) -> bool:
        return bool(2 * self.count_names(line) < self.get_used_columns(line + 1).sum())

    def outranks(self, lower: int, upper: int) -> bool:
        """Whether `lower` is the header, rather than a record below the header `upper`."""
        evidence, is_set_off = self.count_header_evidence(lower), self.is_set_off(upper, lower)
        upper_names, lower_names = (_count_column_names(self.lines[line]) for line in (upper, lower))
        is_wider, is_next = self.count_names(lower) > self.count_names(upper), lower == upper + 1
        if _has_metadata(self.lines[upper]):
            return evidence > 2 * upper_names or (is_wider and (evidence > 0 or not upper_names))
        if not is_wider:
            if is_next:
                return is_set_off and lower_names > 0 == upper_names
            return is_set_off and evidence >= 2 and not self.could_be_record(lower)
        if is_next and not is_set_off and (self.is_filled[upper] & ~self.is_filled[lower])[1:].any():
            return False  # the upper of two header rows
        if upper_names:
            return evidence >= 2 and (not is_next or is_set_off or self.count_names(upper) == 1)
        return evidence + self.is_narrow(upper) >= 2 or (is_set_off and (is_next or evidence > 0))


def find_header_row(rows: Grid, name: str) -> int:
    """Return the index of the first row that is no title, unless a row before the first record outranks it."""
    if not any(map(filled_cells, rows)):
        raise ScblockError(f"{name} is empty. It needs at least a header row.")
    search = _HeaderSearch(rows)
    last_line = len(search.lines) - 1
    header = next((line for line in range(last_line) if not search.is_title(line)), last_line)
    for line in range(header + 1, last_line + 1):
        if search.could_be_header(line):
            cells = search.lines[header]
            outranks = search.outranks(line, header)
            if outranks and not (_has_values(cells) and search.could_be_record(header)):
                header = line
            elif outranks or (line == header + 1 and search.is_narrow(header) and not _count_column_names(cells)):
                upper, lower = (
                    f"row {search.row_indices[index] + 1} ({quoted(filter(None, search.lines[index]))})"
                    for index in (header, line)
                )
                raise ScblockError(
                    f"{name}: the header could be {upper} or {lower}. Start with a row that names every column."
                )
        if header != line and search.could_be_record(line):
            break
    if header:
        note(f"{name}: {header} line(s) above the header were taken as a title.")
    return search.row_indices[header]


def _is_missing(cell: str) -> bool:
    return cell.strip().lower() in ("", *PLACEHOLDERS)


def _digit_columns(body: Grid) -> list[int]:
    """Where every value but a placeholder has a digit."""
    columns = ([cell for cell in column if not _is_missing(cell)] for column in zip(*body, strict=True))
    return [index for index, cells in enumerate(columns) if cells and all(map(DIGITS.search, cells))]


def is_second_header(header: list[str], row: list[str], body: Grid) -> bool:
    """Whether `row` is a Markdown rule, holds only units, or holds column names. Any other row is a record."""
    cells = {index: cell.strip() for index, cell in enumerate(row) if cell.strip()}
    if not body or not cells:
        return False
    if len(cells) > 1 and all(re.fullmatch(r":?-{3,}:?", cell) for cell in cells.values()):
        return True
    columns = list(zip(*body, strict=True))
    above_numbers = [cell for index, cell in cells.items() if is_code_column(columns[index], VALUE)]
    words = {cell for cell in above_numbers if _is_word(cell.strip("()[]"))}
    if all(map(UNIT.fullmatch, cells.values())):
        return bool(words)
    if any(map(DIGITS.search, row)):
        return False
    if any(index and not header[index].strip() for index in cells):  # below merged cells
        return _count_column_names(row) > 1 or (len(words) > 1 and len(above_numbers) == len(cells))
    return _count_column_names(row) > 1 and any(is_code_column(columns[index]) for index in cells)


def joined_header(header: list[str], row: list[str]) -> list[str]:
    """A merged cell's name stands over the empty ones after it. Units and descriptions name nothing."""
    if all(name.strip() for name in header):
        return header
    groups: Iterable[str] = accumulate(header, lambda before, name: name if name.strip() else before)
    return [
        f"{group} {below}".strip() if re.search(r"\w", below) else name
        for group, name, below in zip(groups, header, row, strict=True)
    ]


def _has_recurring_value(header: list[str], body: Grid) -> bool:
    """Whether a cell of `header` is also a value in its column. A flag column does not count: Active, Inactive."""
    columns = ({cell.strip() for cell in column if not _is_missing(cell)} for column in zip(*body, strict=True))
    return any(name in values and len(values) > 2 for name, values in zip(header, columns, strict=False))


def starts_with_values(header: list[str], body: Grid) -> bool:
    """Whether the first row is written like those below it, digits and all, or shares a value with them."""

    def is_like_values(index: int) -> bool:
        shape = DIGITS.sub("0", header[index].strip())
        return "0" in shape and any(DIGITS.sub("0", row[index].strip()) == shape for row in body)

    if not header or USUAL_NAME.search(" ".join(header).replace("_", " ")):
        return False
    header = ["" if name == f"column {number}" else name for number, name in enumerate(header, 1)]  # as in the file
    # A missing value says nothing about the row, but an unnamed first column is an exported index.
    numbered = [index for index in _digit_columns(body) if index == 0 or not _is_missing(header[index])]
    if re.fullmatch(r"\d+(\.\d+)?", header[0]) or (0 in numbered and is_like_values(0)):
        return True
    if any("@" in name and "." in name for name in header):
        return True
    if not all(DIGITS.search(header[index]) for index in numbered):
        return False
    if any(map(is_like_values, numbered)):  # not all: no two addresses or product names need have one shape
        return sum(bool(YEAR.fullmatch(name)) for name in header) < 2
    return len(header) > 1 and not _count_column_names(header) and _has_recurring_value(header, body)
