"""Typed cells as text, and the row labels that pandas keeps beside them."""

import json
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scblock.arrays import TEXT, Array, mask, whole
from scblock.errors import ScblockError
from scblock.limits import MAX_CELL_BYTES

UNNAMED_INDEX = "__index_level_0__"


class Sheet(NamedTuple):
    cells: pa.Table
    """In the types that the source gave them."""
    index_column: str | None = None
    """The column that was a pandas index."""


def _index_of(schema: pa.Schema) -> Any:
    """A column's name, or the bounds of a range. None unless there is one level."""
    levels = (schema.pandas_metadata or {}).get("index_columns", [])
    return levels[0] if len(levels) == 1 else None


def stored_index(schema: pa.Schema) -> str | None:
    """The name that a pandas index has as a column, unless it is just the row numbers."""
    index = _index_of(schema)
    if not isinstance(index, dict):
        return index if index in schema.names else None
    is_plain = (index["name"], index["start"], index["step"]) == (None, 0, 1)
    return None if is_plain else str(index["name"] or UNNAMED_INDEX)


def with_range_index(table: pa.Table, skipped: int, even_if_plain: bool = False) -> pa.Table:
    """pandas stores a range of labels as its bounds. `skipped` rows come before these."""
    index = _index_of(table.schema)
    if not isinstance(index, dict) or not (even_if_plain or stored_index(table.schema)):
        return table
    name = str(index["name"] or UNNAMED_INDEX)
    labels = index["start"] + index["step"] * (skipped + np.arange(table.num_rows))
    return table if name in table.column_names else table.append_column(name, pa.array(labels))


def _format_decimal(value: Decimal) -> str:
    """Format in positional notation, without the trailing zeros that the column's scale adds."""
    text = f"{value:f}"
    return text.rstrip("0").removesuffix(".") if "." in text else text


def cell_text(value: Any) -> str:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return " ".join(filter(None, map(cell_text, value)))
    # NaN and NaT differ from themselves, and pandas.NA compares to itself as NA.
    if value is None or not isinstance(is_present := value == value, bool | np.bool_) or not is_present:
        return ""
    if isinstance(value, Decimal):
        return _format_decimal(value)
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    return text if text.isascii() else text.encode(errors="replace").decode()  # JSON may hold half a character


def as_text(column: Any) -> pa.Array:
    """Any column as text, with the empty string for a missing value."""
    if isinstance(column, pa.ChunkedArray):  # convert first: combined chunks can overflow 32-bit offsets
        chunks = [as_text(chunk) for chunk in column.chunks]
        return chunks[0] if len(chunks) == 1 else whole(pa.chunked_array(chunks, TEXT))
    if pa.types.is_dictionary(column.type):
        return as_text(as_text(column.dictionary).take(column.indices))
    if pa.types.is_floating(column.type):
        # A whole number in a float column is often an id or a barcode: write all its digits.
        integral = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**63))
        digits = pc.if_else(integral, column, None).cast(pa.int64(), safe=False).cast(TEXT)
        column = pc.if_else(pc.is_nan(column), None, pc.coalesce(digits, column.cast(TEXT)))
    if column.type == pa.duration("ns"):  # the resolution of datetime.timedelta
        column = column.cast(pa.duration("us"), safe=False)
    # Arrow casts a decimal to scientific notation, a duration to a count of its unit, and a UUID to its raw bytes.
    if not isinstance(column.type, pa.DurationType | pa.BaseExtensionType) and not pa.types.is_decimal(column.type):
        with suppress(pa.ArrowException):
            column = column.cast(TEXT)
    if column.type != TEXT:
        column = pa.array([cell_text(value) for value in column.to_pylist()], TEXT)
    return column.fill_null("") if column.null_count else column


def _get_period_frequency(field: pa.Field) -> str | None:
    """Until pandas registers its extension type, a period column is int64 and only its metadata names the type."""
    if isinstance(field.type, pa.ExtensionType):
        type_name, parameters = field.type.extension_name.encode(), field.type.__arrow_ext_serialize__()
    else:
        type_name, parameters = (
            (field.metadata or {}).get(b"ARROW:extension:" + key) for key in (b"name", b"metadata")
        )
    return json.loads(parameters)["freq"] if type_name == b"pandas.period" else None


def format_periods(table: pa.Table, name: str) -> pa.Table:
    """Convert pandas period columns, which are stored as ordinals from 1970, to text such as 2024-02 or 2024Q1."""
    for index, field in enumerate(table.schema):
        if frequency := _get_period_frequency(field):
            try:
                import pandas
            except ImportError as error:
                raise ScblockError(
                    f"{name}: the column {field.name!r} holds pandas periods. Install pandas."
                ) from error
            ordinals = table[index].cast(pa.int64()).fill_null(pandas.NaT.value).to_numpy()
            periods = pandas.PeriodIndex.from_ordinals(ordinals, freq=frequency)
            table = table.set_column(index, field.name, pa.array(map(cell_text, periods), TEXT))
    return table


def text_table(table: pa.Table, name: str) -> pa.Table:
    columns = {column: as_text(table[column]) for column in table.column_names}
    for column, values in columns.items():
        if values.nbytes > MAX_CELL_BYTES and pc.max(sizes := pc.binary_length(values)).as_py() > MAX_CELL_BYTES:
            raise ScblockError(
                f"{name}, record {pc.index(sizes, pc.max(sizes)).as_py() + 1}, column {column!r}: a cell is "
                f"over the limit of {MAX_CELL_BYTES >> 20} MB. Shorten it."
            )
    return pa.table(columns)


def blank(values: pa.Array) -> Array:
    return mask(pc.or_(pc.equal(pc.binary_length(values), 0), pc.utf8_is_space(values)))


def blank_rows(cells: pa.Table) -> Array:
    rows = np.arange(cells.num_rows)
    for column in cells.columns:
        rows = rows[blank(column if len(rows) == len(column) else column.take(rows))]
    return rows
