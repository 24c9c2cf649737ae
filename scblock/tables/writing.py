"""Writing a table a piece at a time, in the format that its suffix names."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from scblock.arrays import TEXT, Array, text_buffers, whole
from scblock.errors import ScblockError
from scblock.files import replacing
from scblock.options import PathLike
from scblock.runtime import ahead, note
from scblock.tables.cells import as_text, cell_text
from scblock.tables.formulas import escape_formulas
from scblock.tables.sources import suffix_of

SEPARATORS = {".csv": ",", ".txt": ",", "": ",", ".tsv": "\t"}
SUFFIXES = (*SEPARATORS, ".parquet", ".pq", ".jsonl", ".ndjson", ".json", ".xlsx")
EXCEL_ROWS, EXCEL_CHARACTERS = 1_048_575, 32_767


def check_suffix(path: PathLike) -> str:
    suffix, name = suffix_of(Path(path)), Path(path).name.lower()
    if suffix not in SUFFIXES or name.endswith((".zip", ".xlsx.gz", ".parquet.gz")):
        raise ScblockError(
            f"The format of {path} is not known. End its name in .csv, .tsv, .parquet, .jsonl, .json or .xlsx."
        )
    return suffix


def _is_text(column: pa.ChunkedArray) -> bool:
    return pa.types.is_large_string(column.type) or pa.types.is_string(column.type)


def _needs_quotes(column: pa.ChunkedArray, separator: str) -> bool:
    starts, data = text_buffers(column.cast(TEXT))
    text = data[starts[0] : starts[-1]].tobytes()
    return any(mark in text for mark in (separator.encode(), b'"', b"\n", b"\r"))


def _format_column(name: str, column: pa.ChunkedArray) -> pa.Array:
    """Escape formulas, and keep decimals and float ids out of scientific notation."""
    if _is_text(column):
        return escape_formulas(whole(column.cast(TEXT)))
    is_float_id = pa.types.is_floating(column.type) and name.endswith("id")
    return as_text(column) if is_float_id or pa.types.is_decimal(column.type) else column


def _delimited(separator: str, number: int, part: pa.Table) -> pa.Buffer:
    """Part 0 has the header."""
    stream = pa.BufferOutputStream()
    part = pa.table({name: _format_column(name, part[name]) for name in part.column_names})
    texts = [name for name in part.column_names if _is_text(part[name])]
    plain_header = not any(mark in name for name in part.column_names for mark in (separator, '"', "\n", "\r"))
    if number == 0 and plain_header:
        stream.write(f"{separator.join(part.column_names)}\n".encode())
    options = pyarrow.csv.WriteOptions(
        include_header=number == 0 and not plain_header,
        batch_size=16_384,
        delimiter=separator,
        quoting_style="needed" if any(_needs_quotes(part[name], separator) for name in texts) else "none",
    )
    pyarrow.csv.write_csv(part, stream, options)
    return stream.getvalue()


def _write_delimited(parts: Iterable[pa.Table], stream: pa.NativeFile, separator: str) -> None:
    for text in ahead(lambda numbered: _delimited(separator, *numbered), enumerate(parts)):
        stream.write(text)


def _write_json(parts: Iterable[pa.Table], stream: pa.NativeFile, as_list: bool) -> None:
    encode = json.JSONEncoder(ensure_ascii=False, default=cell_text).encode
    stream.write(b"[\n" * as_list)
    for number, part in enumerate(parts):
        lines = list(map(encode, part.to_pylist()))
        text = ",\n" * (number > 0) + ",\n".join(lines) if as_list else "".join(f"{line}\n" for line in lines)
        stream.write(text.encode())
    stream.write(b"\n]\n" * as_list)


def _write_workbook(first: pa.Table, parts: Iterable[pa.Table], path: Path) -> None:
    import xlsxwriter

    options = {
        "constant_memory": True,
        "tmpdir": str(path.parent),
        "strings_to_formulas": False,
        "strings_to_urls": False,
        "use_zip64": True,
    }
    try:
        with xlsxwriter.Workbook(str(path), options) as book:
            sheet = book.add_worksheet()
            text = book.add_format({"num_format": "@"})
            rows = (row for part in parts for row in zip(*(column.to_pylist() for column in part.columns), strict=True))
            for number, row in enumerate(chain([first.column_names], rows)):
                for place, value in enumerate(row):
                    if isinstance(value, float) or first.column_names[place] == "rank" != value:
                        sheet.write_number(number, place, value)
                    elif sheet.write_string(number, place, cell_text(value), text):
                        note(f"Cells over Excel's limit of {EXCEL_CHARACTERS:,} characters were cut short.")
    except xlsxwriter.exceptions.FileCreateError as error:
        raise OSError(str(error)) from error


def write_table(parts: Iterator[pa.Table], rows: int, path: PathLike) -> None:
    """In CSV, cells that look like formulas get a leading apostrophe, which `read_source` removes."""
    suffix, first = check_suffix(path), next(parts)
    if suffix == ".xlsx" and rows > EXCEL_ROWS:
        raise ScblockError(
            f"{path} would have {rows:,} rows, and Excel holds {EXCEL_ROWS:,}. Write CSV or Parquet, or set --budget."
        )
    every = chain([first], parts)
    with replacing(path) as fresh:
        if suffix == ".xlsx":
            _write_workbook(first, every, fresh)
        elif suffix in (".parquet", ".pq"):
            import pyarrow.parquet as pq

            with pq.ParquetWriter(fresh, first.schema) as writer:
                for part in every:
                    writer.write_table(part)
        else:
            with (
                fresh.open("wb") as file,
                pa.output_stream(file, "gzip" if fresh.suffix.lower() == ".gz" else None) as stream,
            ):
                if suffix in SEPARATORS:
                    _write_delimited(every, stream, SEPARATORS[suffix])
                else:
                    _write_json(every, stream, suffix == ".json")


def check_vector_suffix(path: PathLike) -> None:
    if Path(path).suffix.lower() not in (".npy", ".parquet", ".jsonl"):
        raise ScblockError(f"Vectors cannot be written to {path}. End its name in .npy, .parquet or .jsonl.")


def write_vectors(ids: pa.Array, vectors: Array, path: PathLike) -> None:
    if Path(path).suffix.lower() == ".npy":
        with replacing(path) as fresh, fresh.open("wb") as file:
            np.save(file, vectors)
    else:
        column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
        write_table(iter([pa.table({"id": ids, "vector": column})]), len(ids), path)
