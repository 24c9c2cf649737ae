"""Reversible escaping of CSV cells that a spreadsheet would run as formulas."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scblock.arrays import TEXT, Array, mask, text_buffers, whole
from scblock.tables.ids import ID_LIKE

FORMULA = r"(?s:\s*[=@]|[\t\r]|\s*[-+].*[^\d.,\s])"
ESCAPABLE = rf"['\s]*{FORMULA}"
"""A formula after apostrophes gets one more, so that removing one apostrophe restores every value."""
SCIENTIFIC_NUMBER = r"^[-+]\d*\.?\d+[eE][-+]?\d+$"
FIRST_BYTES = np.frombuffer(b"=@+-' \t\r\n\f", np.uint8)


def _match_formulas(values: pa.Array, pattern: str) -> Array:
    """Flag the values that start with `pattern` and are not plain numbers."""
    offsets, data = text_buffers(values.cast(TEXT))
    flags = np.diff(offsets) > 0
    flags[flags] = np.isin(data[offsets[:-1][flags]], FIRST_BYTES)  # far cheaper than the regex on every value
    if flags.any():
        candidates = values.filter(flags)
        is_number = pc.match_substring_regex(candidates, SCIENTIFIC_NUMBER)
        flags[flags] = mask(pc.and_not(pc.match_substring_regex(candidates, f"^{pattern}"), is_number))
    return flags


def escape_formulas(values: pa.Array) -> pa.Array:
    flags = _match_formulas(values, ESCAPABLE)
    return pc.if_else(flags, pc.utf8_replace_slice(values, 0, 0, "'"), values) if flags.any() else values


def unescape_formulas(values: pa.Array) -> pa.Array:
    if not (flags := _match_formulas(values, f"'{ESCAPABLE}")).any():
        return values
    stripped = pc.utf8_slice_codeunits(values, 1)
    return pc.if_else(flags & _match_formulas(stripped, ESCAPABLE), stripped, values)


def unescape_table(table: pa.Table) -> pa.Table:
    """Unescape every column, unless a raw formula among the ids shows that the writer did not escape."""
    id_columns = [table[index] for index, name in enumerate(table.column_names) if index < 2 or ID_LIKE.search(name)]
    if any(_match_formulas(chunk, FORMULA).any() for column in id_columns for chunk in column.chunks):
        return table
    return pa.table([unescape_formulas(whole(column)) for column in table.columns], names=table.column_names)
