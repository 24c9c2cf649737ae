"""A Parquet file, or a folder of them, as one table. One machine and a cluster both read it here."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from scblock.arrays import TEXT
from scblock.errors import ScblockError, quoted
from scblock.runtime import note
from scblock.tables.cells import Sheet, as_text, stored_index, with_range_index
from scblock.tables.headers import fold

SUFFIXES = (".parquet", ".pq", ".parq", "")
NULL_KEY = "__HIVE_DEFAULT_PARTITION__"
VERSIONED = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}


class Piece(NamedTuple):
    """Row groups of one file."""

    file: Path
    row_groups: list[int]
    first_row: int
    rows: int


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise ScblockError(f"{path} cannot be read as Parquet: {error}") from error


def _files(folder: Path) -> list[Path]:
    """Writers keep their own files and unfinished work under names that start with _ or a dot."""
    for pattern, kind in VERSIONED.items():
        if any(folder.glob(pattern)):
            raise ScblockError(f"{folder} is a {kind} table, whose files hold deleted rows too. Export it to Parquet.")
    found = [
        file
        for file in sorted(folder.rglob("*"))
        if file.is_file() and not any(part[0] in "._" and "=" not in part for part in file.relative_to(folder).parts)
    ]
    files = [file for file in found if file.suffix.lower() in SUFFIXES]
    if not files:
        raise ScblockError(f"{folder} is a folder with no Parquet files. Name a file.")
    if others := [file.name for file in found if file.suffix.lower() not in SUFFIXES]:
        note(f"{folder}: only Parquet files were read, not {quoted(others)}.")
    return files


def _hive_keys(file: Path, folder: Path) -> dict[str, str]:
    named = (part.partition("=") for part in file.relative_to(folder).parts[:-1] if "=" in part)
    return {unquote(key): "" if value == NULL_KEY else unquote(value) for key, _, value in named}


@dataclass(frozen=True)
class ParquetSet:
    path: Path
    row_groups: dict[Path, list[int]]
    """Their sizes."""
    schema: pa.Schema
    """The union of the files' columns and their hive keys. A column whose types differ is text."""
    index_column: str | None

    @staticmethod
    def of(path: Path) -> ParquetSet:
        columns: dict[str, pa.Field] = {}
        row_groups, indexes = {}, set()
        for file in _files(path) if path.is_dir() else [path]:
            with _reading(file), pq.ParquetFile(file) as opened:
                row_groups[file] = [opened.metadata.row_group(n).num_rows for n in range(opened.num_row_groups)]
                schema = with_range_index(opened.schema_arrow.empty_table(), 0).schema
                indexes.add(stored_index(opened.schema_arrow))
            for field in [*schema, *(pa.field(key, TEXT) for key in _hive_keys(file, path) if key not in schema.names)]:
                key = fold(field.name) if path.is_dir() else str(len(columns))
                first = columns.setdefault(key, field.with_nullable(True))
                if first.type != field.type and field.type != pa.null():
                    integers = pa.types.is_integer(first.type) and pa.types.is_integer(field.type)
                    columns[key] = first.with_type(
                        field.type if first.type == pa.null() else pa.int64() if integers else TEXT
                    )
        return ParquetSet(path, row_groups, pa.schema(columns.values()), max(filter(None, indexes), default=None))

    def pieces(self, most_rows: float = np.inf) -> list[Piece]:
        """A file is one piece, or several where its row groups allow."""
        pieces: list[Piece] = []
        for file, sizes in self.row_groups.items():
            for group, rows in enumerate(sizes):
                last = pieces[-1] if pieces else None
                if last and last.file == file and last.rows + rows <= most_rows:
                    pieces[-1] = last._replace(row_groups=[*last.row_groups, group], rows=last.rows + rows)
                elif rows:
                    pieces.append(Piece(file, [group], last.first_row + last.rows if last else 0, rows))
        return pieces

    def read(self, piece: Piece) -> Sheet:
        with _reading(piece.file), pq.ParquetFile(piece.file) as opened:
            table = opened.read_row_groups(piece.row_groups)
        skipped = sum(self.row_groups[piece.file][: piece.row_groups[0]])
        table = with_range_index(table, skipped, even_if_plain=self.index_column is not None)
        if not self.path.is_dir():
            return Sheet(table, self.index_column)
        own = {fold(key): pa.repeat(value, table.num_rows) for key, value in _hive_keys(piece.file, self.path).items()}
        own |= {fold(name): cells for name, cells in zip(table.column_names, table.columns, strict=True)}
        columns = [own.get(fold(field.name), pa.nulls(table.num_rows)) for field in self.schema]
        typed = [
            as_text(cells) if kind == TEXT else cells.cast(kind)
            for cells, kind in zip(columns, self.schema.types, strict=True)
        ]
        return Sheet(pa.table(typed, schema=self.schema), self.index_column)

    def read_all(self) -> Sheet:
        tables = [self.read(piece).cells for piece in self.pieces()]
        return Sheet(pa.concat_tables(tables or [self.schema.empty_table()]), self.index_column)
