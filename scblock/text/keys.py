"""The keys of --within and --always."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scblock.arrays import TEXT, Array, codes, joined, mask
from scblock.options import both_names
from scblock.runtime import note
from scblock.tables.table import Table
from scblock.text.grams import CELL_END
from scblock.text.hashes import text_hashes
from scblock.text.key_values import NO_NOTATION, infer_notation, normalize_key_values
from scblock.text.traits import matching, rewrite, traits_of
from scblock.text.variants import MISSING, PLACEHOLDER_PATTERN, with_usual_letters

Notations = dict[tuple[str, int], Array]
"""By a rule's name and the index of its column: the order of day and month, and the decimal mark."""
NO_GROUP = ["", *(word for word in MISSING if word != "na")]  # Namibia, North America
RULES = (
    (r"^(\d+)[.,]0+$", r"\1"),
    (r"^(\d)([-./]\d\d?[-./]\d{4})$", r"0\1\2"),
    (r"^(\d\d[-./])(\d[-./]\d{4})$", r"\1" + "0" + r"\2"),
    # Marks that change a value are kept, as letters that no text has: a sign, a decimal mark, and the end of A+ or C#.
    (r"^-(\d)", "\ue000\\1"),
    ("^(\ue000?\\d{1,4})[.,](\\d\\d?)$", "\\1\ue001\\2"),
    (r"(\pL)-$", "\\1\ue000"),
    (r"\+\+$", "\ue002\ue002"),
    (r"\+$", "\ue002"),
    (r"#$", "\ue003"),
    (r"[^\pL\pN\pM\p{Co}\p{So}\p{Sc}]", ""),
    (r"^0+(\d+)$", r"\1"),
)
SCIENTIFIC = r"^\d([.,]\d+)?e\+?\d\d?$"


def _normalize_letters(values: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(
        pc.utf8_lower(pc.utf8_normalize(with_usual_letters(values, traits_of(values)), "NFKC"))
    )


def infer_notations(tables: Mapping[int, Table], names: Sequence[str]) -> Notations:
    """Infer the notation of each rule's columns from the table on each side, for tables that do not show their own."""
    notations: Notations = {}
    for side, table in tables.items():
        for name in names if len(table) else ():
            for index, column in enumerate(key_columns(table, name, side)):
                notation = infer_notation(_normalize_letters(pc.unique(table.column(column))))
                notations[name, index] = notations.get((name, index), NO_NOTATION) + notation
    return {key: np.sign(votes) for key, votes in notations.items()}


def _get_notation(notations: Notations, name: str, index: int = 0) -> Array:
    return notations.get((name, index), NO_NOTATION)


def as_key(values: pa.Array, missing: Sequence[str] = ("", *MISSING), notation: Array = NO_NOTATION) -> pa.Array:
    """Case, spacing, punctuation and a number's leading zeros do not count. Null if empty.

    Dates and numbers compare by value. `notation` decides those that the column leaves ambiguous.
    """
    encoded = values.dictionary_encode()
    values = _normalize_letters(encoded.dictionary)
    values = rewrite(values, matching(values, r"\d\D|\D\d"), lambda part: normalize_key_values(part, notation))
    values = pc.if_else(pc.is_in(values, pa.array(missing, TEXT)), pa.scalar("", TEXT), values)
    for pattern, replacement in RULES:
        values = pc.replace_substring_regex(values, pattern, replacement)
    return pc.if_else(pc.equal(pc.binary_length(values), 0), None, values).take(encoded.indices)


def key_hashes(keys: pa.Array) -> Array:
    """0 for an empty key."""
    return np.where(mask(keys.is_valid()), text_hashes(keys.fill_null("")), 0)


def group_keys(table: Table, within: Sequence[str], side: int, notations: Notations) -> pa.Array:
    keys = [as_key(table.column(both_names(name)[side]), NO_GROUP, _get_notation(notations, name)) for name in within]
    return joined(keys, chr(CELL_END))


def group_codes(tables: Mapping[int, Table], within: Sequence[str]) -> list[Array]:
    """For the table on each side, a number for each row's group; -1 for an empty key."""
    if not within:
        return [np.zeros(len(table), np.int32) for table in tables.values()]
    notations = infer_notations(tables, within)
    return codes(*(group_keys(table, within, side, notations) for side, table in tables.items()))


def _in_full(scientific: pa.Array) -> pa.Array:
    """Empty where digits were lost."""
    parts = [text.replace(",", ".").partition("e") for text in scientific.to_pylist()]
    digits = [(number.replace(".", ""), int(power) + 1) for number, _, power in parts]
    return pa.array([own if len(own) == length else "" for own, length in digits], TEXT)


def key_columns(table: Table, name: str, side: int) -> list[str]:
    """`a+b` is two columns, unless one has that name."""
    whole = both_names(name)[side]
    return [whole] if table.has(whole) else [both_names(part)[side] for part in name.split("+")]


def _column_keys(table: Table, column: str, name: str, notation: Array) -> pa.Array:
    """Placeholders, and numbers that a spreadsheet rounded, are null."""
    written = pc.utf8_lower(pc.utf8_trim_whitespace(table.column(column)))
    rounded = matching(written, SCIENTIFIC) & matching(written, r"[.,+]")
    keys = as_key(rewrite(written, rounded, _in_full), notation=notation)
    if lost := int((rounded & mask(keys.is_null())).sum()):
        example = table.column(column)[int(np.argmax(rounded))].as_py()
        note(
            f"--always {name}: {lost:,} key(s) in {table.name} were rounded by a spreadsheet, "
            f"as {example}, and force no pairs."
        )
    if (placeholders := matching(keys, PLACEHOLDER_PATTERN)).any():
        example = table.column(column)[int(np.argmax(placeholders))].as_py()
        note(
            f"--always {name}: {placeholders.sum():,} key(s) in {table.name} are placeholders, "
            f"as {example!r}, and force no pairs."
        )
    return pc.if_else(placeholders, None, keys)


def always_keys(table: Table, name: str, within: Sequence[str], side: int, notations: Notations) -> pa.Array:
    """The row's group is part of its key. Null where any part is."""
    groups = [group_keys(table, within, side, notations)] if within else []
    parts = [
        _column_keys(table, column, name, _get_notation(notations, name, index))
        for index, column in enumerate(key_columns(table, name, side))
    ]
    return joined([*parts, *groups], chr(CELL_END))
