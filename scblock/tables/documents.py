"""JSON documents and lists of Python records, as tables."""

import json
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from scblock.arrays import TEXT
from scblock.errors import ScblockError
from scblock.runtime import note
from scblock.tables.cells import cell_text
from scblock.tables.headers import fold


def _replace_inferred_types(data_type: pa.DataType) -> pa.DataType:
    """Replace timestamp and null types with text, at any depth.

    Arrow rewrites strings that parse as timestamps, and builds an invalid array from lists that hold only nulls.
    """
    if pa.types.is_struct(data_type):
        return pa.struct([field.with_type(_replace_inferred_types(field.type)) for field in data_type])
    if pa.types.is_list(data_type):
        return pa.list_(_replace_inferred_types(data_type.value_type))
    return TEXT if pa.types.is_timestamp(data_type) or pa.types.is_null(data_type) else data_type


def _has_rounded_numbers(values: pa.Array) -> bool:
    """Whether a float at any depth is too large to hold every digit of an integer."""
    if pa.types.is_struct(values.type):
        return any(map(_has_rounded_numbers, values.flatten()))
    if pa.types.is_list(values.type):
        return _has_rounded_numbers(values.values)
    return pa.types.is_floating(values.type) and (pc.max(pc.abs(values)).as_py() or 0) >= 2**53


def _read_json_lines(data: bytes) -> pa.Table | None:
    """Arrow's reader, where each key keeps one type and no number loses digits. Otherwise None."""
    import pyarrow.json

    try:
        table = pyarrow.json.read_json(pa.BufferReader(data))
        schema = pa.schema(_replace_inferred_types(pa.struct(table.schema)))
        # Arrow miscounts the nulls that it reads before it has inferred a list's type.
        if schema != table.schema or any(map(pa.types.is_nested, schema.types)):
            options = pyarrow.json.ParseOptions(explicit_schema=schema)
            table = pyarrow.json.read_json(pa.BufferReader(data), parse_options=options)
    except pa.ArrowInvalid:
        return None
    if table.num_rows < 2 or any(_has_rounded_numbers(chunk) for column in table.columns for chunk in column.chunks):
        return None
    return table


def read_json(data: bytes, name: str, by_line: bool) -> pa.Table:
    if data[:100].lstrip().startswith(b"{") and (table := _read_json_lines(data)) is not None:
        return table
    try:
        try:
            rows = json.loads(data, strict=False)
        except json.JSONDecodeError as error:
            if error.msg != "Extra data":
                raise
            rows = [json.loads(line, strict=False) for line in data.splitlines() if line.strip()]
    except (ValueError, RecursionError) as error:
        raise ScblockError(f"{name} is not valid JSON or JSON Lines: {error}.") from error
    if isinstance(rows, dict):
        rows = [rows] if by_line else _rows_inside(rows)
    return from_rows(rows, name)


def _record_lists(value: Any) -> list[list[Any]]:
    if isinstance(value, dict):
        return [found for inner in value.values() for found in _record_lists(inner)]
    return [value] if isinstance(value, list) and value and isinstance(value[0], dict) else []


def _rows_inside(document: dict[str, Any]) -> list[Any]:
    """A JSON object may wrap the list of records, hold one column a key, or be one record."""
    values = list(document.values())
    lists = _record_lists(document)
    by_id = len(values) > 1 and all(isinstance(value, dict) and value.keys() & values[0].keys() for value in values)
    if lists and not by_id:
        if len(lists) > 1:
            note(f"A JSON object holds {len(lists)} lists of records; only the longest was read.")
        return max(lists, key=len)
    if {"columns", "data"} <= set(document):
        return [dict(zip(document["columns"], row, strict=False)) for row in document["data"]]
    if values and all(isinstance(value, list) and len(value) == len(values[0]) for value in values):
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    if values and all(isinstance(value, dict) for value in values):
        if all(key.isdigit() for key in values[0]):
            return [{column: cells.get(key) for column, cells in document.items()} for key in values[0]]
        return [{"id": key} | record for key, record in document.items()]
    return [document]


def flat_record(record: dict[Any, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat |= flat_record(value, f"{prefix}{key}.")
        else:
            flat[cell_text(f"{prefix}{key}")] = cell_text(value)
    return flat


def from_rows(rows: Any, name: str) -> pa.Table:
    if isinstance(rows, list) and rows and all(isinstance(row, tuple) for row in rows):
        rows = [{f"column {place}": value for place, value in enumerate(row, 1)} for row in rows]
    if not isinstance(rows, list) or not all(isinstance(row, dict) or row is None for row in rows):
        raise ScblockError(f"{name} must be a list of records, each an object of names and values.")
    flat = [flat_record(row) for row in rows if row is not None]
    spellings = {key: fold(key) for row in flat for key in row}
    flat = [{spellings[key]: value for key, value in row.items()} for row in flat]
    columns = {folded: key for key, folded in spellings.items()}
    return pa.table({key: pa.array([row.get(folded, "") for row in flat], TEXT) for folded, key in columns.items()})
