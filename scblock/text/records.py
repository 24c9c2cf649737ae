"""One table's records, prepared once for every stage."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scblock.arrays import TEXT, Array, first_with_same, joined, pair_keys, text_buffers
from scblock.options import both_names
from scblock.tables.cells import blank
from scblock.tables.fields import Field
from scblock.tables.table import Table
from scblock.text.cells import Cells, Values, short_cells
from scblock.text.copies import Copies
from scblock.text.figures import Figures
from scblock.text.grams import Bags, hash_grams

MARKERS = ("[COL]", "[VAL]")
LONG_VALUE = 100
"""Characters of a description that a transformer reads, as in the paper."""
NO_BAGS = Bags(np.zeros(1, np.int64), np.empty(0, np.int32), np.empty(0, np.uint16), np.empty(0, np.float32))


@dataclass(frozen=True)
class Layout:
    """How a method turns tables into records."""

    fields: Sequence[Field]
    within: Sequence[str] = ()
    collapse: bool = False
    """Identical rows make one item."""
    shop: bool = False
    """Sizes and plurals are spelled one way."""
    image_column: str | None = None
    bridges: Sequence[str] = ()
    """Between scripts, for each field."""
    optional: int = 0
    """So many of the last fields may be missing from a table."""

    @property
    def required(self) -> Sequence[Field]:
        return self.fields[: len(self.fields) - self.optional]

    def columns_of(self, table: Table, side: int) -> list[str | None]:
        return [name if (name := field[side]) and table.has(name) else None for field in self.fields]

    @property
    def first_left_column(self) -> str | None:
        return next((field.left for field in self.fields if field.left), None)


class Compared(NamedTuple):
    """What the scorer reads of some items."""

    bags: Bags
    values: Values
    figures: Figures
    letters: Array
    """By column, the bytes of a short cell; zeros pad it, and fill a long one."""

    @staticmethod
    def of_cells(values: Values, figures: Figures, rows: Array) -> Compared:
        """With no grams or letters yet."""
        no_letters = np.empty((len(rows), 0, 0), np.uint8)
        return Compared(NO_BAGS, Values(*(own[rows] for own in values)), figures.take(rows), no_letters)

    def take(self, items: Array) -> Compared:
        return Compared(
            self.bags.take(items),
            Values(*(own[items] for own in self.values)),
            self.figures.take(items),
            self.letters[items],
        )

    @staticmethod
    def stack(parts: list[Compared]) -> Compared:
        if len(parts) == 1:
            return parts[0]
        bags, values, figures, letters = map(list, zip(*parts, strict=True))
        return Compared(
            Bags.stack(bags),
            Values(*map(np.concatenate, zip(*values, strict=True))),
            Figures.stack(figures),
            np.concatenate(letters),
        )


def _places_by_text(texts: pa.Array) -> Array:
    """Like records then lie near each other in memory, which halves the time of a large search."""
    starts, data = text_buffers(pc.binary_slice(texts.view(pa.large_binary()), 0, 8))
    windows = np.ndarray(len(data) + 1, ">u8", np.append(data, np.zeros(8, np.uint8)), strides=(1,))
    cut = (8 * (8 - np.clip(np.diff(starts), 1, 8))).astype(np.uint64)
    places = np.empty(len(texts), np.int64)
    places[np.argsort(windows[starts[:-1]] >> cut << cut, kind="stable")] = np.arange(len(texts))
    return places


@dataclass(frozen=True, eq=False)
class Records:
    """An *item* is a row that can be searched for, or all rows that are identical. Items are sorted by group."""

    table: Table
    columns: list[str | None]
    copies: Copies
    group_of_row: Array
    """Its --within group; -1 for an empty key."""
    texts: pa.Array
    identity: Array
    """A hash of each item's exact values."""
    compared: Compared
    images: pa.Array | None
    empty_rows: int

    @staticmethod
    def of(
        table: Table, side: int, layout: Layout, cells: Cells, texts: pa.Array, group_of_row: Array, is_empty: Array
    ) -> Records:
        image_column = both_names(layout.image_column)[side]
        images = table.column(image_column) if image_column else None
        filled = ~is_empty | (False if images is None else ~blank(images))
        rows = np.flatnonzero(filled & (group_of_row >= 0))
        places = _places_by_text(texts)[first_with_same(cells.identity)[rows]] if layout.collapse else rows
        copies = Copies.of(rows, pair_keys(group_of_row[rows], places), len(table))
        first = copies.first_rows
        return Records(
            table,
            layout.columns_of(table, side),
            copies,
            group_of_row,
            texts.take(first),
            cells.identity[first],
            Compared.of_cells(cells.values, cells.figures, first),
            images,
            int((~filled).sum()),
        )

    def __len__(self) -> int:
        return len(self.texts)

    def take(self, items: Array) -> Records:
        """With one row for each of the sorted `items`, and no grams yet."""
        rows, compared = self.copies.first_rows[items], self.compared
        return replace(
            self,
            table=self.table.take(rows),
            copies=Copies.none(len(items)),
            group_of_row=self.group_of_row[rows],
            texts=self.texts.take(items),
            identity=self.identity[items],
            compared=Compared.of_cells(compared.values, compared.figures, items),
            images=None if self.images is None else self.images.take(rows),
        )

    @cached_property
    def groups(self) -> Array:
        return self.group_of_row[self.copies.first_rows]

    @property
    def bags(self) -> Bags:
        return self.compared.bags

    def with_bags(self, bags: Bags) -> Records:
        return replace(self, compared=self.compared._replace(bags=bags))

    def with_grams(self, word_pairs: bool) -> Records:
        if self.bags is not NO_BAGS:
            return self
        letters = short_cells(self.texts, self.compared.values.loose.shape[1])
        return replace(self, compared=self.compared._replace(bags=hash_grams(self.texts, word_pairs), letters=letters))

    def values(self, items: Array) -> dict[str, pa.Array]:
        """The cells as the user wrote them."""
        rows = self.copies.first_rows[items]
        return {name: self.table.column(name).take(rows) for name in self.columns if name}

    def serialized(self, items: Array) -> pa.Array:
        """`[COL] name [VAL] value` for each column. A missing value keeps its markers."""
        parts: list[pa.Array | str] = []
        values = self.values(items)
        for name, cell in values.items():
            long = len(values) > 1 and "description" in name.lower()
            parts += [
                f"{MARKERS[0]} {name} {MARKERS[1]}",
                pc.utf8_slice_codeunits(cell, 0, LONG_VALUE if long else 5_000),
            ]
        return joined(parts or [pa.array([""] * len(items), TEXT)], " ")

    def plain(self, items: Array) -> pa.Array:
        """The values alone, for free text."""
        cells = list(self.values(items).values())
        return joined(cells or [pa.array([""] * len(items), TEXT)], " ")

    def spans(self, groups: Array) -> Array:
        """The first item of each group, and the one after its last."""
        return np.stack([np.searchsorted(self.groups, groups, side) for side in ("left", "right")], axis=1)
