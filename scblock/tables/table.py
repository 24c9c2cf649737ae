"""A user's table: its ids, and its cells as text."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scblock.arrays import TEXT, Array, mask, text_or_blank, whole
from scblock.errors import ScblockError, quoted
from scblock.runtime import note, stage
from scblock.settings import Reading
from scblock.tables.cells import UNNAMED_INDEX, as_text, blank_rows, text_table
from scblock.tables.formulas import escape_formulas, unescape_formulas
from scblock.tables.headers import HEAD_ROWS, fold, rows_of, starts_with_values
from scblock.tables.ids import ID_LIKE, ID_NAMES, id_fault, is_bookkeeping, obvious_id, snake_case
from scblock.tables.sources import JSON, Source, is_path, is_workbook, name_of, read_source, suffix_of


class Origins(NamedTuple):
    """The tables that were stacked into one."""

    names: list[str]
    of_row: Array
    paths: list[Path]


def _strip_zero_fraction(ids: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(ids, r"\.0+$", "")


@dataclass(frozen=True)
class Table:
    name: str
    ids: pa.Array
    """As text."""
    given_ids: pa.Array
    """In the type that the user gave them."""
    id_column: str | None
    """None where row numbers stand in."""
    cells: pa.Table
    """Every column but the id, as text."""
    blank_rows: int = 0
    path: Path | None = None
    origins: Origins | None = None
    """With these, an id is unique only within its source."""
    stacked_id_types: tuple[pa.DataType, ...] = ()
    """The id type of each table that was stacked into this one."""

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def paths(self) -> list[Path]:
        return self.origins.paths if self.origins else [self.path] if self.path else []

    def sources_of(self, rows: Array) -> pa.Array:
        assert self.origins is not None
        return pa.array(self.origins.names, TEXT).take(self.origins.of_row[rows])

    def names_of(self, rows: Array) -> list[Any]:
        """Their ids, or where tables were stacked each one's source and id."""
        ids = self.given_ids.take(rows).to_pylist()
        return list(zip(self.sources_of(rows).to_pylist(), ids, strict=True)) if self.origins else ids

    def has(self, name: str) -> bool:
        return any(fold(own) == fold(name) for own in (*self.cells.column_names, self.id_column or ""))

    def column(self, name: str) -> pa.Array:
        if self.id_column and fold(name) == fold(self.id_column):
            return self.ids
        return whole(self.cells[named_column(self.cells.column_names, name, self.name)])

    def take(self, rows: Array) -> Table:
        origins = self.origins and self.origins._replace(of_row=self.origins.of_row[rows])
        return replace(
            self,
            ids=self.ids.take(rows),
            given_ids=self.given_ids.take(rows),
            cells=self.cells.take(rows),
            origins=origins,
        )

    def rows_of(self, ids: pa.Array) -> Array:
        """Return the row of each id, or -1.

        An unknown id is looked up again without a zero fraction, since pandas writes 7 as 7.0 in a column with nulls,
        and with one formula escape more or less, since a file may mix escaped ids with ids typed by hand.
        """
        rows = self._exact_rows(ids)
        for respell in (_strip_zero_fraction, escape_formulas, unescape_formulas):
            if (is_unknown := rows < 0).any():
                unknown_ids = ids.filter(is_unknown)
                if not (respelled_ids := respell(unknown_ids)).equals(unknown_ids):
                    rows[is_unknown] = self._exact_rows(respelled_ids)
        return rows

    def _exact_rows(self, ids: pa.Array) -> Array:
        # Hashing a set of values costs far more than looking values up in it, so hash few.
        rows = np.flatnonzero(mask(pc.is_in(self.ids, ids)))
        return np.append(rows, -1)[np.asarray(pc.index_in(ids, self.ids.take(rows)).fill_null(-1))]

    def describing_columns(self) -> list[str]:
        """Every column with values, except row counters and columns that hold the answer."""

        def describes(name: str) -> bool:
            return bool(pc.max(pc.binary_length(self.cells[name])).as_py()) and not is_bookkeeping(name, self.cells)

        return [name for name in self.cells.column_names if not len(self) or describes(name)]


def spelled(name: Any) -> str:
    """An id, or `source:id`."""
    return ":".join(map(str, name)) if isinstance(name, tuple) else str(name)


def id_texts(given: pa.Array) -> pa.Array:
    """As they are compared."""
    return pc.utf8_trim_whitespace(as_text(given))


def named_column(columns: Sequence[str], name: str, table_name: str) -> str:
    for column in columns:
        if fold(column) == fold(name):
            return column
    raise ScblockError(f"{table_name} has no column {name!r}. Its columns are {quoted(columns, 30)}.")


def _id_column(cells: pa.Table, index_column: str | None, reading: Reading, name: str, required: bool) -> str | None:
    header = cells.column_names
    if reading.row_numbers:
        return None
    if reading.id_column and (required or fold(reading.id_column) in map(fold, header)):
        return named_column(header, reading.id_column, name)
    if obvious := obvious_id(cells):
        return obvious
    return index_column if index_column and not id_fault(whole(cells[index_column])) else None


@stage("reading")
def read_table(
    source: Source,
    reading: Reading | None = None,
    role: str = "the table",
    needs_id_column: bool = True,
    needs_header: bool = True,
) -> Table:
    """`role` names a frame in messages. Unless it `needs_id_column`, the one that `reading` names may be absent."""
    if isinstance(source, Table):
        return source
    name, reading = name_of(source, role), reading or Reading()
    typed, index_column = read_source(source, name, reading.encoding, reading.sheet, unescape=False)
    cells = text_table(typed, name)
    header = cells.column_names
    from_grid = is_path(source) and suffix_of(Path(source)) not in (*JSON, ".parquet") and not Path(source).is_dir()
    if from_grid and needs_header and not reading.id_column and starts_with_values(header, rows_of(cells[:HEAD_ROWS])):
        raise ScblockError(
            f"{name} starts with values ({quoted(header)}), not column names. Add a header row. "
            "If that row is the header, rename the columns whose names look like their values."
        )
    id_column = _id_column(cells, index_column, reading, name, needs_id_column)
    # Without ids, a frame's row numbers must stay those of the frame, so its blank rows stay too.
    is_index = id_column is not None and id_column == index_column
    skipped = blank_rows(cells) if (id_column or is_path(source)) and not is_index else np.empty(0, int)
    kept = np.delete(np.arange(cells.num_rows), skipped)
    if len(skipped):
        note(f"{name}: {len(skipped):,} blank row(s) were passed over.")
        cells = cells.take(kept)
    if id_column is None:
        given = pa.array(np.arange(cells.num_rows))
        ids = given.cast(TEXT)
    else:
        ids = pc.utf8_trim_whitespace(whole(cells[id_column]))
        if fault := id_fault(ids):
            raise ScblockError(
                f"{name}: the id column {id_column!r} {fault}. Give each record its own id, "
                "name another column with --id-column, or use --row-numbers."
            )
        id_type = typed[id_column].type
        is_number = pa.types.is_integer(id_type) or pa.types.is_floating(id_type) or pa.types.is_decimal(id_type)
        keeps_type = is_number or (is_index and id_type not in (TEXT, pa.uuid()))
        given = whole(typed[id_column].take(kept) if keeps_type else cells[id_column])
    row_labels = {id_column, UNNAMED_INDEX}
    if index_column and (ID_LIKE.search(index_column) or snake_case(index_column) in ID_NAMES):
        row_labels.add(index_column)
    if reading.row_numbers:
        row_labels |= {column for column in header if snake_case(column) in ID_NAMES}
    cells = cells.drop_columns([column for column in header if column in row_labels])
    id_column = "index" if id_column == UNNAMED_INDEX else id_column
    path = Path(source).absolute() if is_path(source) else None
    return Table(name, ids, given, id_column, cells, len(skipped), path)


def read_tables(left: Source, right: Source | None, reading: Reading) -> list[Table]:
    """Two tables to link, or one to deduplicate."""
    sources = {"the table": left} if right is None else {"the left table": left, "the right table": right}
    if reading.sheet and not any(isinstance(own, Table) or is_workbook(own) for own in sources.values()):
        raise ScblockError("--sheet is for workbooks, and no table is one. Leave it out.")
    return [read_table(source, reading.of_side(side), role) for side, (role, source) in enumerate(sources.items())]


def empty_table(columns: Sequence[str]) -> Table:
    nothing = pa.array([], TEXT)
    return Table("no table", nothing, nothing, "id", pa.table(dict.fromkeys(columns, nothing)))


def stack_tables(tables: Sequence[Table]) -> Table:
    """With all their columns. Where a table lacks one, its cells are empty."""
    if len(tables) == 1:
        return tables[0]
    by_name = [dict(zip(map(fold, table.cells.column_names), table.cells.columns, strict=True)) for table in tables]
    names: dict[str, str] = {}
    for name in (name for table in tables for name in table.cells.column_names):
        names.setdefault(fold(name), name)
    parts = [
        pa.table({name: text_or_blank(own.get(key), len(table)) for key, name in names.items()})
        for table, own in zip(tables, by_name, strict=True)
    ]
    ids = pa.concat_arrays([table.ids for table in tables])
    typed = len({table.given_ids.type for table in tables}) == 1
    given = pa.concat_arrays([table.given_ids for table in tables]) if typed else ids
    cells = pa.concat_tables(parts).combine_chunks()
    id_types = tuple(id_type for table in tables for id_type in table.stacked_id_types or [table.given_ids.type])
    return replace(tables[0], ids=ids, given_ids=given, cells=cells, stacked_id_types=id_types)
