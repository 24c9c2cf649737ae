"""Spreadsheets, and the web pages that some programs save under a spreadsheet's name."""

import io
from html.parser import HTMLParser

import pyarrow as pa

from scblock.errors import ScblockError, quoted
from scblock.runtime import note
from scblock.tables.cells import cell_text
from scblock.tables.grid import table_from_grid
from scblock.tables.headers import Grid, fold


def read_workbook(data: bytes, name: str, sheet: str | None) -> pa.Table:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        wanted = [
            own.name
            for own in book.sheets_metadata
            if (fold(own.name) == fold(sheet) if sheet else own.visible == SheetVisibleEnum.Visible)
        ]
        opened = {own: book.get_sheet_by_name(own, load_merged_cells=False) for own in wanted}
        sheets = {title: rows for title, own in opened.items() if (rows := own.to_python(skip_empty_area=True))}
    except CalamineError as error:
        raise ScblockError(f"{name} cannot be read as a workbook: {error}. It may have a password.") from error
    if sheet and not wanted:
        raise ScblockError(f"{name} has no sheet {sheet!r}. Its sheets are {quoted(book.sheet_names, 30)}.")
    longest = max(sheets, key=lambda own: len(sheets[own]), default="")
    if len(book.sheet_names) > 1 and not sheet:
        note(f"{name} has the sheets {quoted(book.sheet_names)}; {longest!r} was read. --sheet picks another.")
    return table_from_grid([list(map(cell_text, row)) for row in sheets.get(longest, [])], name)


class _Tables(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.open: list[Grid] = []
        self.all: list[Grid] = []
        self.cell: int | None = None
        """The place in its row of the cell that is being read."""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "table":
            self.open.append([[]])
            self.all.append(self.open[-1])
            self.cell = None
        elif tag == "tr" and self.open:
            self.open[-1].append([])
            self.cell = None
        elif tag in ("td", "th") and self.open:
            span = dict(attrs).get("colspan") or ""
            self.cell = len(self.open[-1][-1])
            self.open[-1][-1] += [""] * (max(1, min(int(span), 1_000)) if span.isdecimal() else 1)
        elif tag in ("br", "p", "div"):
            self.handle_data(" ")

    def handle_endtag(self, tag: str) -> None:
        if tag in ("td", "th", "table"):
            self.cell = None
        if tag == "table" and self.open:
            self.open.pop()

    def handle_data(self, data: str) -> None:
        if self.cell is not None:
            self.open[-1][-1][self.cell] += data


def read_html(text: str, name: str) -> pa.Table:
    """Its longest table."""
    parser = _Tables()
    parser.feed(text)
    if not parser.all:
        raise ScblockError(f"{name} is an HTML page with no table. Save the data as CSV or Excel.")
    return table_from_grid([[" ".join(cell.split()) for cell in row] for row in max(parser.all, key=len) if row], name)
