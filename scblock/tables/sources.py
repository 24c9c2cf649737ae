"""Any file or frame, as an Arrow table."""

import gzip
import io
import os
import re
import sys
import zipfile
import zlib
from contextlib import suppress
from numbers import Real
from pathlib import Path
from typing import Any

import pyarrow as pa

from scblock.arrays import TEXT
from scblock.errors import ScblockError, quoted
from scblock.limits import check_width
from scblock.tables.cells import UNNAMED_INDEX, Sheet, cell_text, format_periods, stored_index
from scblock.tables.delimited import as_utf8, read_delimited
from scblock.tables.documents import flat_record, from_rows, read_json
from scblock.tables.formulas import unescape_table
from scblock.tables.headers import fold
from scblock.tables.workbooks import read_html, read_workbook

Source = Any  # a path, a pandas or Polars frame, an Arrow table or stream, or a list of rows
JSON = {".json", ".jsonl", ".ndjson"}
ZIP, OLD_WORKBOOK = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
HTML = re.compile(rb"(?is)\s*(<\?xml.*?>\s*|<!--.*?-->\s*)*<(!doctype html|html|table|head|body|meta|style|div)\b")
PLAIN_TYPES = {
    pa.string(): TEXT,
    pa.string_view(): TEXT,
    pa.binary(): pa.large_binary(),
    pa.binary_view(): pa.large_binary(),
    pa.float16(): pa.float32(),
}
"""The keys have 32-bit offsets, which overflow at 2 GB, or lack compute kernels."""
NOT_TABLES = {
    "a PDF": rb"%PDF",
    "an RTF document": rb"\{\\rtf",
    "an SQLite database": rb"SQLite format",
    "an RIS list of references": rb"(?s)(.{0,500}\n)?TY  - ",
    "a BibTeX list of references": rb"(%.*\s+)*@\w+\s*\{",
    "a MEDLINE list of references": rb"PMID- ",
    "an EndNote list of references": rb"%0 ",
    "a vCard or iCalendar file": rb"(?i)BEGIN:V",
    "an LDIF file": rb"(version: 1\s+)?dn::? ",
    "XML": rb"<[?!]?[A-Za-z][^>]*>\s*<",
    "an SQL dump": rb"(?i)((--|/\*).*\s+)*(CREATE TABLE|INSERT INTO|DROP TABLE|PRAGMA |SET \w+ ?=)",
    "YAML": rb"(---\s+)?(\w+:\s+)?- \w+: ",
}


def is_path(source: Source) -> bool:
    return isinstance(source, str | os.PathLike)


def name_of(source: Source, role: str) -> str:
    return os.fspath(source) if is_path(source) else role


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz").removesuffix(".zip")).suffix


def read_source(
    source: Source, name: str, encoding: str | None = None, sheet: str | None = None, unescape: bool = True
) -> Sheet:
    """Return flat columns with distinct names. `unescape` undoes the formula escapes that scblock writes to CSV."""
    table, index_column = (
        _read_file(Path(source), encoding, sheet, unescape) if is_path(source) else _from_memory(source, name)
    )
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    table = format_periods(table, name)
    table = table.cast(pa.schema([own.with_type(PLAIN_TYPES.get(own.type, own.type)) for own in table.schema]))
    check_width(table.num_columns, name)
    names: dict[str, str] = {}
    for place, given in enumerate(table.column_names, 1):
        column = given.strip() or f"column {place}"
        column = f"{column} ({place})" if fold(column) in names else column
        names[fold(column)] = column
    return Sheet(table.rename_columns(list(names.values())), index_column and index_column.strip())


def _is_workbook(raw: bytes) -> bool:
    if raw.startswith(ZIP):
        return any(name.startswith(("xl/", "content.xml")) for name in zipfile.ZipFile(io.BytesIO(raw)).namelist())
    return raw.startswith(OLD_WORKBOOK)


def _only_member(raw: bytes, path: Path) -> bytes:
    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        members = [name for name in archive.namelist() if not re.search(r"/$|(^|/)(__MACOSX/|\.)", name)]
        if "[Content_Types].xml" in members:
            raise ScblockError(f"{path} is a Word or PowerPoint document, not a table. Save the data as CSV or Excel.")
        if len(members) != 1:
            raise ScblockError(f"{path} holds {quoted(members)}. Unpack it and name one file.")
        return archive.read(members[0])


def _unpacked(path: Path) -> bytes:
    try:
        raw = path.read_bytes()
        if raw.startswith(ZIP) and not _is_workbook(raw):
            return _only_member(raw, path)
        return gzip.decompress(raw) if raw.startswith(b"\x1f\x8b") else raw
    except FileNotFoundError as error:
        raise ScblockError(f"{path} does not exist. Check the path.") from error
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, RuntimeError) as error:
        raise ScblockError(f"{path} cannot be read: {error}.") from error


def read_text_file(path: Path, encoding: str | None = None) -> bytes:
    """The file's text as UTF-8, unpacked if need be."""
    return as_utf8(_unpacked(path), str(path), encoding)


def _check_is_table(data: bytes, name: str) -> None:
    for kind, pattern in NOT_TABLES.items():
        if re.match(pattern, data[:2_000].lstrip()):
            raise ScblockError(f"{name} is {kind}, not a table. Save the data as CSV, Parquet, JSON or Excel.")


def _read_file(path: Path, encoding: str | None, sheet: str | None, unescape: bool) -> Sheet:
    """Programs give files all kinds of names, so the content decides."""
    name, suffix = str(path), suffix_of(path)
    raw = b"PAR1" if path.is_dir() or (suffix in (".parquet", ".pq") and path.exists()) else _unpacked(path)
    if _is_workbook(raw):
        return Sheet(read_workbook(raw, name, sheet))
    if raw == b"PAR1" or (raw.startswith(b"PAR1") and raw.endswith(b"PAR1")):
        from scblock.tables.parquet import ParquetSet

        return ParquetSet.of(path).read_all()
    if raw.startswith((b"%PDF", b"SQLite format")):
        _check_is_table(raw, name)
    data = as_utf8(raw, name, encoding)
    if suffix in JSON or re.match(rb'\s*(\[\s*)?\{\s*"', data):
        return Sheet(read_json(data, name, by_line=suffix != ".json"))
    if HTML.match(data[:2_000]):
        return Sheet(read_html(data.decode(errors="replace"), name))
    _check_is_table(data, name)
    table = read_delimited(data, name)
    return Sheet(unescape_table(table) if unescape else table)


def is_workbook(source: Source) -> bool:
    return is_path(source) and Path(source).is_file() and _is_workbook(_unpacked(Path(source)))


def _from_series(series: Any) -> pa.Array:
    """Convert a column of mixed types to text: Arrow would coerce its values to the type of the first."""
    if series.dtype.name == "category" and series.cat.categories.dtype.name.startswith(("object", "period")):
        series = series.astype(object)
    value_types = set(map(type, series.dropna())) if series.dtype == object else set()
    if value_types == {dict}:
        return pa.array([flat_record(value) if isinstance(value, dict) else None for value in series])
    has_times = any(hasattr(value_type, "tzinfo") for value_type in value_types)
    if has_times and len({getattr(value, "tzinfo", None) is None for value in series.dropna()}) > 1:
        return pa.array(list(map(cell_text, series)), TEXT)  # Arrow would take the naive values as UTC
    are_numbers = all(issubclass(value_type, Real) and value_type is not bool for value_type in value_types)
    if are_numbers or (len(value_types) == 1 and not value_types & {list, tuple}):
        with suppress(pa.ArrowException, OverflowError, UnicodeError):
            return pa.array(series, from_pandas=True)
    return pa.array(list(map(cell_text, series)), TEXT)


def _from_pandas(frame: Any) -> Sheet:
    """Its index is a column too, unless it is just the row numbers."""
    columns = [(str(name), frame.iloc[:, place]) for place, name in enumerate(frame.columns)]
    index, index_column = frame.index, None
    if index.nlevels > 1:
        columns += [(str(name), index.get_level_values(name).to_series()) for name in index.names if name is not None]
    elif index.name not in frame.columns and (
        index.name is not None or not index.equals(sys.modules["pandas"].RangeIndex(len(index)))
    ):
        index_column = UNNAMED_INDEX if index.name is None else str(index.name)
        columns.append((index_column, index.to_series()))
    return Sheet(
        pa.table([_from_series(series) for _, series in columns], names=[name for name, _ in columns]), index_column
    )


def _from_memory(source: Source, name: str) -> Sheet:
    if isinstance(source, Sheet):
        return source
    if isinstance(source, pa.Table):  # a range in its metadata may be from before rows were filtered
        index_column = stored_index(source.schema)
        return Sheet(source, index_column if index_column in source.column_names else None)
    if isinstance(source, list | set):
        return Sheet(from_rows([tuple(row) if isinstance(row, list) else row for row in source], name))
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(source, pandas.MultiIndex):
        return Sheet(from_rows(source.tolist(), name))
    if pandas and isinstance(source, pandas.DataFrame):
        return _from_pandas(source)
    return Sheet(_from_stream(source, name))


def _from_polars(source: Source) -> pa.Table:
    """Arrow has no 128-bit integers, and Polars exports an Object column as memory addresses."""
    import polars

    wide_types = [data_type for name in ("Int128", "UInt128") if (data_type := getattr(polars, name, None))]
    frame = source.lazy().cast(dict.fromkeys(wide_types, polars.String)).collect()
    return frame.with_columns(
        polars.Series(column.name, list(map(cell_text, column.to_list())), polars.String)
        for column in frame.get_columns()
        if column.dtype == polars.Object
    ).to_arrow()


def _from_stream(source: Source, name: str) -> pa.Table:
    polars = sys.modules.get("polars")
    if polars and isinstance(source, polars.DataFrame | polars.LazyFrame):
        return _from_polars(source)
    if hasattr(source, "fetch_arrow_table") and not hasattr(source, "__arrow_c_stream__"):
        return source.fetch_arrow_table()
    if hasattr(source, "__arrow_c_stream__"):
        return pa.table(source)
    import narwhals

    try:
        return narwhals.from_native(source, eager_only=True).to_arrow()
    except TypeError as error:
        raise ScblockError(
            f"{name} is a {type(source).__name__}. Give a path, a pandas or Polars frame, or an Arrow table or stream."
        ) from error


def held(source: Source) -> Source:
    """A stream can be read only once, so it becomes a table."""
    is_stream = isinstance(source, pa.RecordBatchReader) or hasattr(source, "fetch_arrow_table")
    return _from_stream(source, "") if is_stream else source
