"""The tables to be blocked, as every stage sees them. A *node* numbers the left items and then the right ones."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
import pyarrow as pa

from scblock.arrays import Array, first_with_same, joined, text_or_blank
from scblock.runtime import stage
from scblock.scored import Partners, Scored, merge
from scblock.tables.fields import Field
from scblock.tables.table import Table, empty_table
from scblock.text.acronyms import with_acronyms
from scblock.text.cells import spell_cells
from scblock.text.grams import CELL_END
from scblock.text.keys import group_codes
from scblock.text.records import Layout, Records
from scblock.text.scripts import bridged
from scblock.text.tfidf import Weighting
from scblock.text.uninformative import find_uninformative_rows


def _compared_together(layout: Layout, sides: Sequence[int]) -> list[list[tuple[int, int]]]:
    """Sets of columns, each a side and a field's place. Those that only one table has make one set."""
    places = [[(side, place) for side in sides if field[side]] for place, field in enumerate(layout.fields)]
    shared = [own for own, field in zip(places, layout.fields, strict=True) if all(field)]
    lone = [column for own, field in zip(places, layout.fields, strict=True) if not all(field) for column in own]
    return [*shared, lone] if lone else shared


def _joined_and_freed(columns: list[pa.Array], bridges: Sequence[str]) -> pa.Array:
    columns[: len(bridges)] = map(bridged, columns, bridges, strict=False)
    texts = joined(columns, chr(CELL_END))
    columns.clear()
    return texts


def _records(tables: Mapping[int, Table], layout: Layout) -> list[Records]:
    """Of the table on each side."""
    written = {
        side: [
            text_or_blank(table.column(name) if name else None, len(table))
            for name in layout.columns_of(table, side) or [None]
        ]
        for side, table in tables.items()
    }
    cells = {side: spell_cells(columns, layout.shop) for side, columns in written.items()}
    for columns in _compared_together(layout, list(tables)) if sum(map(len, tables.values())) > 1 else ():
        words = with_acronyms(
            [cells[side].words[place] for side, place in columns], [written[side][place] for side, place in columns]
        )
        for (side, place), own in zip(columns, words, strict=True):
            cells[side].words[place] = own
    is_empty = {side: ~side_cells.values.loose.any(axis=1) for side, side_cells in cells.items()}
    if layout.collapse:
        for side, rows in zip(cells, find_uninformative_rows(list(cells.values())), strict=True):
            is_empty[side] |= rows
    texts = {side: _joined_and_freed(own.words, layout.bridges) for side, own in cells.items()}
    groups = dict(zip(tables, group_codes(tables, layout.within), strict=True))
    return [
        Records.of(table, side, layout, cells[side], texts[side], groups[side], is_empty[side])
        for side, table in tables.items()
    ]


@cache
def _no_records(columns: int) -> Records:
    return _records({0: empty_table([])}, Layout([Field(None, None)] * columns))[0].with_grams(False)


@dataclass(frozen=True, eq=False)
class Corpus:
    """Two tables to link. In deduplication `right` is `left`."""

    left: Records
    right: Records
    layout: Layout
    weighted_by: Weighting | None = None
    is_shard: bool = False
    """One of many, so it spends no more on a record than a large table would."""
    neighbours: Partners | None = None
    """Of each node in the whole tables, by even weights, where those were searched. -1 for one outside this shard."""

    @staticmethod
    @stage("normalizing")
    def of(tables: Sequence[Table], layout: Layout) -> Corpus:
        sides = _records(dict(enumerate(tables)), layout)
        return Corpus(sides[0], sides[-1], layout)

    @staticmethod
    def of_one(table: Table, side: int, layout: Layout) -> Corpus:
        """`table` on the left (0) or the right (1), and nothing on the other side."""
        (own,) = _records({side: table}, layout)
        nothing = _no_records(len(layout.fields))
        return Corpus(nothing, own, layout) if side else Corpus(own, nothing, layout)

    @property
    def dedupe(self) -> bool:
        return self.left is self.right

    @property
    def sides(self) -> list[Records]:
        return [self.left] if self.dedupe else [self.left, self.right]

    @property
    def tables(self) -> list[Table]:
        return [side.table for side in self.sides]

    @property
    def fields(self) -> Sequence[Field]:
        return self.layout.fields

    @property
    def offset(self) -> int:
        """A right item's node is its number plus this."""
        return 0 if self.dedupe else len(self.left)

    @property
    def size(self) -> int:
        return self.offset + len(self.right)

    @property
    def left_is_smaller(self) -> bool:
        return len(self.left.table) <= len(self.right.table)

    @property
    def weighting(self) -> Weighting:
        assert self.weighted_by is not None
        return self.weighted_by

    def askers(self, left_asks: bool) -> tuple[Records, Records]:
        """The table that asks, and the one that is searched."""
        return (self.left, self.right) if left_asks else (self.right, self.left)

    def of_side(self, side: Records, by_node: Array) -> Array:
        return by_node[: len(side)] if side is self.left else by_node[self.offset :]

    @stage("n-grams")
    def weighed(self, start: Weighting | None = None) -> Corpus:
        """With TF-IDF bags, by the gram counts of `start` and of these tables."""
        sides = [side.with_grams(self.layout.shop) for side in self.sides]
        weighting = (start or Weighting.plain(len(self.fields))).seeing([side.bags for side in sides])
        return replace(self, left=sides[0], right=sides[-1]).with_weights(weighting)

    def with_weights(self, weighting: Weighting) -> Corpus:
        """With TF-IDF bags, by `weighting` as it stands."""
        sides = [side.with_grams(self.layout.shop) for side in self.sides]
        sides = [side.with_bags(weighting.weighed(side.bags)) if len(side) else side for side in sides]
        return replace(self, left=sides[0], right=sides[-1], weighted_by=weighting)

    def with_even_weights(self) -> Corpus:
        """As with no labels, all columns count alike."""
        log_weights = self.weighting.log_weights
        return self.with_weights(self.weighting.with_log_weights(0 * log_weights)) if log_weights.any() else self

    def take(self, items: Sequence[Array]) -> Corpus:
        """Some of each table's items, sorted. One row stands for each."""
        sides = [side.take(own) for side, own in zip(self.sides, items, strict=True)]
        return Corpus(sides[0], sides[-1], self.layout)

    def split(self, nodes: Array) -> Iterator[tuple[Records, Array, Array]]:
        """For each table: its records, the places in `nodes` that are its own, and their items."""
        for side, first in zip(self.sides, (0, self.offset), strict=False):
            places = np.flatnonzero((nodes >= first) & (nodes < first + len(side)))
            if len(places):
                yield side, places, (nodes[places] - first).astype(np.int32)

    def texts(self, nodes: Array, markers: bool = True) -> list[str]:
        texts = np.empty(len(nodes), object)
        for side, places, items in self.split(nodes):
            texts[places] = (side.serialized(items) if markers else side.plain(items)).to_pylist()
        return list(texts)

    @cached_property
    def text_codes(self) -> Array:
        """Nodes with the same values share a number."""
        return first_with_same(np.concatenate([side.identity for side in self.sides]))

    def items_of(self, rows: Scored) -> Scored:
        """-1 stands for a row that cannot be searched for."""
        return self.left.copies.items_of(self.right.copies, rows)

    def first_rows_of(self, items: Scored) -> Scored:
        return items.renumbered([side.copies.first_rows for side in self.sides])

    def nodes_of(self, items: Scored) -> Scored:
        return items._replace(right=items.right + np.int32(self.offset))

    def items_at(self, nodes: Scored) -> Scored:
        """Each pair once, whichever way round its nodes stand."""
        nodes = nodes.ordered()
        return merge([nodes._replace(right=nodes.right - np.int32(self.offset))])

    def by_side(self, by_node: Array) -> list[Array]:
        return [self.of_side(side, by_node) for side in self.sides]

    def in_one_group(self, rows: Scored) -> Array:
        """Flags the pairs that --within allows."""
        groups = self.left.group_of_row[rows.left]
        return (groups == self.right.group_of_row[rows.right]) & (groups >= 0)

    def searchable_items_of(self, rows: Scored) -> Scored:
        items = self.items_of(rows)
        return items.take(self.searchable(items))

    def searchable(self, items: Scored) -> Array:
        """Flags the pairs that a search could find: those of two different items."""
        return (items.left >= 0) & (items.right >= 0) & ((items.left != items.right) | (not self.dedupe))
