"""Which columns describe a record, and which of the two tables' columns correspond."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pyarrow.compute as pc

from scblock.errors import ScblockError, quoted
from scblock.options import Names, both_names, listed
from scblock.tables.headers import fold
from scblock.tables.ids import ID_LIKE, ID_NAMES, OFFICIAL_NUMBER, are_serial, snake_case
from scblock.tables.table import Table, named_column


class Field(NamedTuple):
    """A column's name in each table; None in a table that lacks it."""

    left: str | None
    right: str | None

    @property
    def spelling(self) -> str:
        """As --columns takes it."""
        return str(self.left) if self.left == self.right else f"{self.left or ''}={self.right or ''}"

    @property
    def name(self) -> str:
        if self.left and self.right and fold(self.left) != fold(self.right):
            return f"{self.left}={self.right}"
        return self.left or self.right or ""


def _own(table: Table, name: str) -> str | None:
    return next((column for column in table.cells.column_names if fold(column) == fold(name)), None)


def _chosen(spelling: str, tables: Sequence[Table]) -> Field:
    if any(found := [_own(table, spelling) for table in tables]):
        return Field(*found)
    names = both_names(spelling)
    for table, name in zip(tables, names, strict=True):
        if name and fold(name) == fold(table.id_column or "") and snake_case(name) in ID_NAMES:
            raise ScblockError(f"{name!r} is the id column of {table.name}. Ids are never compared; leave it out.")
    return Field(
        *(
            named_column([*t.cells.column_names, *filter(None, [t.id_column])], n, t.name) if n else None
            for t, n in zip(tables, names, strict=True)
        )
    )


def _aligned(ours: Sequence[str], theirs: Sequence[str]) -> list[Field]:
    left, right = ({fold(name): name for name in names} for names in (ours, theirs))
    return [Field(left.get(key), right.get(key)) for key in left | right]


def all_fields(left: Table, right: Table) -> list[Field]:
    return _aligned(left.cells.column_names, right.cells.column_names)


def _free_columns(table: Table, reserved: list[str]) -> list[str]:
    return [name for name in table.describing_columns() if fold(name) not in map(fold, reserved)]


def _with_telling_ids(fields: list[Field], left: Table, right: Table) -> list[Field]:
    """An id such as a tax number names the thing, so it is compared too."""
    for name in dict.fromkeys(filter(None, (left.id_column, right.id_column))):
        if not ID_LIKE.search(name) or snake_case(name) in ID_NAMES or not (left.has(name) and right.has(name)):
            continue
        ours, theirs = left.column(name), right.column(name)
        are_shared = left is not right and pc.any(pc.is_in(ours, theirs)).as_py() and not are_serial(ours)
        if OFFICIAL_NUMBER.search(snake_case(name)) or are_shared:
            fields = [*(field for field in fields if fold(field.name) != fold(name)), Field(name, name)]
    return fields


def choose_fields(left: Table, right: Table, columns: Names = None, reserved: Sequence[str] = ()) -> list[Field]:
    """The `columns`, or else all that describe a record and are not `reserved` for another use."""
    tables = (left, right)
    if columns is not None:
        chosen = list(dict.fromkeys(_chosen(spelling, tables) for spelling in listed(columns)))
    else:
        ours, theirs = (
            _free_columns(table, [both_names(name)[side] for name in reserved]) for side, table in enumerate(tables)
        )
        chosen = _with_telling_ids(_aligned(ours, theirs), left, right)
    for side, table in enumerate(tables):
        unused = len(table) and not any(field[side] for field in chosen)
        if (
            unused
            and not any(_own(table, both_names(name)[side]) for name in reserved)
            and (columns or not table.cells.num_columns)
        ):
            raise ScblockError(
                f"{table.name} has no column to compare. Besides its ids it has: "
                f"{quoted(table.cells.column_names, 30) or 'nothing'}. Check its separator and --columns."
            )
    return chosen


def without_columns(fields: list[Field], ignored: Sequence[str], tables: Sequence[Table]) -> list[Field]:
    names = {fold(name) for spelling in ignored for name in both_names(spelling)} - {""}
    for name in names:
        named_column(
            [column for table in tables for column in (*table.cells.column_names, table.id_column or "")],
            name,
            tables[0].name,
        )
    kept = [field for field in fields if not names & {fold(name) for name in field if name}]
    if names and not all(any(field[side] for field in kept) for side in (0, 1)):
        raise ScblockError("--ignore leaves a table with no column to compare.")
    return kept


def check_fields(fields: Sequence[Field], tables: Mapping[int, Table]) -> None:
    """A model needs the columns that it was trained on. `tables` are by side."""
    for side, table in tables.items():
        if missing := [name for field in fields if (name := field[side]) and not table.has(name)]:
            raise ScblockError(
                f"The model uses the column(s) {quoted(missing, 30)}, which {table.name} lacks. It has "
                f"{quoted(table.cells.column_names, 30)}. Rename them, or train a model on this table."
            )


def side_by_side(fields: Sequence[Field], tables: Sequence[Table], left: int, right: int) -> list[tuple[str, str, str]]:
    """For a pair of rows: each field's name, its left value and its right one."""

    def value(table: Table, name: str | None, row: int) -> str:
        return table.column(name)[row].as_py() if name else ""

    return [(field.name, value(tables[0], field.left, left), value(tables[-1], field.right, right)) for field in fields]
