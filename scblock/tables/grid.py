"""The records in a grid of cells: what is left without titles, further headers, totals and footers.

A row is dropped only where two independent signs show that it is no record. Any other row is kept.
"""

import re
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scblock.arrays import TEXT, Array, mask
from scblock.errors import ScblockError, quoted
from scblock.limits import check_width
from scblock.runtime import note
from scblock.tables.headers import (
    BALANCE,
    CODE,
    DIGITS,
    HEAD_ROWS,
    VALUE,
    Grid,
    filled_cells,
    find_header_row,
    is_code_column,
    is_second_header,
    joined_header,
    rows_of,
)

SAMPLED_ROWS = 200
TOTAL = (
    r"(?i)^\s*((grand |sub-? ?|overall )?totals?|sum|totaal|totale|total g[eé]n[eé]ral|(gesamt|zwischen)?summe|gesamt"
    r"(ergebnis)?|suma|razem|celkem|итого|всего|合计|合計|总计|總計|합계)\s*(\(.*\)|\d+ \pL+)?\s*:?\s*$"
)
FOOTER_TEXT = re.compile(
    r"(?i)\W*(\d+ (rows?|records?)( (selected|affected|found|exported|returned))?\W*$|page \d+( of |/)\d+\W*$"
    r"|end of (the )?(report|file|list|data|export|table|statement)\W*$|(©|copyright\b).*\d{4}"
    r"|(report )?(generated|exported|printed|created)(( on| at)? \d+[-./:]\d| (on|at|by)\b.*\d|( \w+)?:)"
    r"|(sources?|notes?|total.*|(row|record)s?( count)?):)"
)


def _get_filled_columns(row: list[str]) -> frozenset[int]:
    return frozenset(index for index, cell in enumerate(row) if cell.strip())


def _could_be_footer(row: list[str], width: int) -> bool:
    """Whether it is one text, which unquoted separators may have split, or a label and its value."""
    cells = [cell.strip() for cell in row if cell.strip()]
    return len(cells) < 2 or filled_cells(row[width:]) > 0 or (len(cells) == 2 and cells[0].endswith(":"))


def _find_footer_rows(rows: Grid, width: int) -> list[int]:
    """Return the indices of the footer lines among the last `rows` of a table.

    Each needs a sign in its content, and a second one in its content or its layout.
    """
    start = next((index + 1 for index in reversed(range(len(rows))) if not _could_be_footer(rows[index], width)), 0)
    records = [row for row in rows[:start] if filled_cells(row)]
    if not records:
        return []
    has_codes = is_code_column(row[0] for row in records[:-1] or records)  # the last one may be a total
    has_full_rows = all(len(row) >= width for row in records)
    gap = next((index for index in range(start, len(rows)) if not filled_cells(rows[index])), len(rows))
    texts = {index: " ".join(rows[index]).strip() for index in range(start, len(rows)) if filled_cells(rows[index])}
    worded = {index for index, text in texts.items() if FOOTER_TEXT.match(text)}
    footer = []
    for index in texts:
        first_cell, is_set_off, is_short = (
            rows[index][0].strip(),
            index > gap,
            has_full_rows and len(rows[index]) < width,
        )
        is_split_prose = filled_cells(rows[index][width:]) > 0 and not DIGITS.search(texts[index])
        is_prose_among_codes = has_codes and (is_split_prose or (" " in first_cell and not CODE.fullmatch(first_cell)))
        is_in_worded_block = is_set_off and is_short and max(worded, default=-1) > gap
        content_signs = (index in worded or is_in_worded_block) + is_prose_among_codes
        if content_signs + (is_set_off or is_short) >= 2:
            footer.append(index)
    return footer


def _report_footer_rows(rows: Grid, width: int, name: str) -> list[int]:
    """Return the footer lines' indices, counted back from the end of `rows`, and those of the empty rows there."""
    footer = _find_footer_rows(rows, width)
    if footer:
        first_line = " ".join(filter(None, rows[footer[0]]))
        note(f"{name}: {len(footer)} line(s) below the table were taken as a footer, from {quoted([first_line])}.")
    end = max((index + 1 for index, row in enumerate(rows) if filled_cells(row) and index not in footer), default=0)
    return [index - len(rows) for index in sorted({*footer, *range(end, len(rows))})]


def _parse_numbers(cells: pa.ChunkedArray, decimal_mark: str) -> Array:
    """Return 0 for a cell that is no number."""
    digits = pc.replace_substring(pc.replace_substring_regex(cells, rf"[^\d{decimal_mark}-]", ""), ",", ".")
    return np.asarray(pc.if_else(pc.match_substring_regex(digits, r"^-?\d+(\.\d+)?$"), digits, "0").cast(pa.float64()))


class _Totals:
    """The total rows found so far, and the running sums of a table's columns."""

    def __init__(self, body: pa.Table) -> None:
        self.body = body
        self.rows: list[int] = []
        self.get_sums = cache(self._compute_sums)

    def _compute_sums(self, column: int, decimal_mark: str) -> tuple[Array, Array]:
        numbers = _parse_numbers(self.body[column], decimal_mark)
        return numbers, np.concatenate([[0], np.cumsum(numbers)])

    def adds_up(self, row: int, column: int) -> bool:
        """Whether the cell is the sum of the records since the previous total, or of all records above it."""
        start = self.rows[-1] + 1 if self.rows else 0
        for decimal_mark in ".,":
            numbers, sums = self.get_sums(column, decimal_mark)
            remainder = sums[row] - numbers[row]
            if numbers[row] and any(
                abs(remainder - excluded) < 0.011 for excluded in (sums[start], numbers[self.rows].sum())
            ):
                return True
        return False


def _find_total_rows(body: pa.Table) -> list[int]:
    """A firm called Total is a record. A total or a balance adds up, or stands where records have a code."""
    if body.num_rows < 2 or body.num_columns < 2:
        return []
    last_row = body.num_rows - 1
    labelled_rows = np.flatnonzero(
        np.any([mask(pc.match_substring_regex(cells, TOTAL)) for cells in body.columns[:2]], axis=0)
    )
    balance_rows = [row for row in (0, last_row - 1, last_row) if BALANCE.search(body[0][row].as_py())]
    suspects = np.union1d(labelled_rows, [*balance_rows, last_row])
    sampled_rows = np.setdiff1d(np.arange(min(body.num_rows, SAMPLED_ROWS + len(suspects))), suspects)
    if not (records := [row for row in rows_of(body.take(sampled_rows[:SAMPLED_ROWS])) if filled_cells(row)]):
        return []
    required_columns = frozenset.intersection(*map(_get_filled_columns, records))
    has_codes = is_code_column(record[0] for record in records)
    totals = _Totals(body)
    for row, cells in zip(suspects.tolist(), rows_of(body.take(suspects)), strict=True):
        filled_columns = sorted(_get_filled_columns(cells))
        has_gap = not required_columns.issubset(filled_columns)
        replaces_code = has_codes and has_gap and bool(cells[0].strip()) and not CODE.fullmatch(cells[0].strip())
        is_labelled = row in labelled_rows
        numbers = filled_columns[int(is_labelled) :]
        if row in balance_rows:
            is_total = replaces_code
        elif not all(VALUE.fullmatch(cells[column].strip(" $€£")) for column in numbers):
            is_total = False
        elif is_labelled:
            # A subtotal of one row equals that row, as a record's number may too.
            adds_up = [totals.adds_up(row, column) for column in numbers]
            is_total = replaces_code or (any(adds_up) and (has_gap or (all(adds_up) and row == last_row and row > 1)))
        else:
            lacks_first_column = 0 in required_columns and bool(numbers) and numbers[0] > 0
            is_total = lacks_first_column and row > 2 and all(totals.adds_up(row, column) for column in numbers)
        if is_total:
            totals.rows.append(row)
    return totals.rows


def _repeated_headers(header: list[str], body: pa.Table) -> list[int]:
    """Of files that were joined, or of printed pages."""
    rows = np.flatnonzero(mask(pc.equal(body[0], header[0]))) if len(header) > 1 and all(header) else np.empty(0, int)
    return [int(row) for row, cells in zip(rows, rows_of(body.take(rows)), strict=True) if cells == header]


def _without(body: pa.Table, rows: list[int], kind: str, name: str) -> pa.Table:
    if not rows:
        return body
    note(f"{name}: {len(rows):,} {kind} row(s) among the records were passed over.")
    return body.take(np.delete(np.arange(body.num_rows), rows))


def table_under(header: list[str], body: pa.Table, name: str, has_footer: bool = True) -> pa.Table:
    if has_footer:
        footer = _report_footer_rows(rows_of(tail := body[-SAMPLED_ROWS:]), len(header), name)
        if footer:
            body = pa.concat_tables([body[:-SAMPLED_ROWS], tail.take(np.delete(np.arange(tail.num_rows), footer))])
    names, head = header, rows_of(body[:HEAD_ROWS])
    if head and head[0] != header and is_second_header(header, head[0], head[1:]):
        note(f"{name}: the row {quoted(filter(None, head[0]))} was taken as a second header row.")
        names, body = joined_header(header, head[0]), body[1:]
    body = _without(body, _repeated_headers(header, body), "header", name)
    body = _without(body, _find_total_rows(body), "totals", name)
    return body.rename_columns(names)


def table_from_grid(rows: Grid, name: str) -> pa.Table:
    at = find_header_row(rows[:HEAD_ROWS], name)
    header, body = rows[at], rows[at + 1 :]
    width = len(header)
    check_width(width, name)
    for index in _report_footer_rows(body[-SAMPLED_ROWS:], width, name):  # ascending, so later indices stay valid
        del body[index]
    for number, row in enumerate(body, at + 2):
        if len(row) > width and filled_cells(row[width:]):
            raise ScblockError(
                f"{name}, row {number}: {len(row)} fields under a header of {width}, starting "
                f"{row[0][:40]!r}. Put quotes around values that hold the separator."
            )
    columns = [pa.array([row[i] if i < len(row) else "" for row in body], TEXT) for i in range(width)]
    return table_under(header, pa.table(columns, names=header), name, has_footer=False)
