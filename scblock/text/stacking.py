"""One table, two, or more. Three or more are stacked, and deduplicated as one."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from scblock.errors import ScblockError
from scblock.limits import MAX_TABLES
from scblock.options import listed, name_at
from scblock.runtime import note
from scblock.settings import Settings
from scblock.tables.fields import choose_fields
from scblock.tables.sources import Source
from scblock.tables.table import Origins, Table, named_column, read_table, read_tables, stack_tables
from scblock.text.correspondence import with_corresponding_columns


def _renamed(table: Table, names: Mapping[str, str]) -> Table:
    return replace(table, cells=table.cells.rename_columns([names.get(own, own) for own in table.cells.column_names]))


def _as_named(table: Table, place: int, spellings: list[str]) -> Table:
    """The columns that `a=b=c` names become one of that name."""
    own = {name_at(spelling, place): spelling for spelling in spellings if "=" in spelling}
    return _renamed(
        table, {named_column(table.cells.column_names, name, table.name): own[name] for name in own if name}
    )


def _stacked(tables: dict[str, Table], settings: Settings) -> Table:
    first, *others = tables.values()
    if len({table.id_column for table in tables.values()}) > 1:
        kinds = (f"{name}: {own.id_column or 'row numbers from 0'}" for name, own in tables.items())
        note(f"The tables' ids are from different places. {'; '.join(kinds)}. --id-column a=b=c names them.")
    for table in others:
        if settings.rules.columns is None and len(first) and len(table):
            fields = with_corresponding_columns(
                choose_fields(first, table, reserved=listed(settings.rules.ignore)), first, table
            )
            table = _renamed(table, {field.right: field.left for field in fields if field.left and field.right})
        first = stack_tables([first, table])
    of_row = np.repeat(np.arange(len(tables)), [len(table) for table in tables.values()])
    origins = Origins(list(tables), of_row, [path for table in tables.values() for path in table.paths])
    return replace(
        first, name=", ".join(tables), origins=origins, blank_rows=sum(own.blank_rows for own in tables.values())
    )


def read_any(left: Source, right: Source | None, settings: Settings) -> list[Table]:
    """`left` may map names to tables."""
    if not isinstance(left, Mapping):
        return read_tables(left, right, settings.reading)
    if right is not None or not 0 < len(left) <= MAX_TABLES:
        raise ScblockError(f"Give from 1 to {MAX_TABLES} tables, either all in the mapping or as `left` and `right`.")
    if len(left) < 3:
        first, *second = left.values()
        return read_tables(first, second[0] if second else None, settings.reading)
    if any("=" in name for name in (*listed(settings.rules.always), *settings.reserved())):
        raise ScblockError("With three or more tables, a column that a rule names must have one name in all.")
    tables = {
        str(name): _as_named(
            read_table(own, settings.reading.of_side(place), str(name)), place, listed(settings.rules.columns)
        )
        for place, (name, own) in enumerate(left.items())
    }
    return [_stacked(tables, settings)]
