"""Identical rows are searched for once, as one item. From pairs of items back to pairs of rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scblock.arrays import Array, kernel, ranges
from scblock.limits import check_pair_count
from scblock.scored import Scored

LARGEST_GROUP = 64
"""Identical records all pair up to this many. Beyond it each pairs with one representative."""


@dataclass(frozen=True, eq=False)
class Copies:
    """The rows of each item. Where two of these are one object, the pairs are of one table."""

    rows: Array
    """Those of item 0, then those of item 1, and so on."""
    starts: Array
    table_size: int

    @staticmethod
    def of(rows: Array, keys: Array, table_size: int) -> Copies:
        """Rows with one key make one item. The items are in the order of their keys."""
        order = np.argsort(keys, kind="stable")
        first = np.flatnonzero(np.diff(keys[order], prepend=-1))
        return Copies(rows[order].astype(np.int32), np.append(first, len(rows)), table_size)

    @staticmethod
    def none(size: int) -> Copies:
        return Copies(np.arange(size, dtype=np.int32), np.arange(size + 1), size)

    @cached_property
    def sizes(self) -> Array:
        return np.diff(self.starts)

    @cached_property
    def first_rows(self) -> Array:
        return self.rows[self.starts[:-1]]

    @cached_property
    def item_of_row(self) -> Array:
        items = np.full(self.table_size, -1, np.int32)
        items[self.rows] = np.repeat(np.arange(len(self.sizes)), self.sizes)
        return items

    def repeated(self, right: Copies, score: float) -> Scored:
        """In one table, each item that has several rows, paired with itself."""
        items = np.flatnonzero((self.sizes > 1) & (self is right))
        return Scored.of(items, items, score)

    def items_of(self, right: Copies, rows: Scored) -> Scored:
        items = Scored(self.item_of_row[rows.left], right.item_of_row[rows.right], rows.score)
        return items.ordered() if self is right else items

    def with_left_rows(self, pairs: Scored, most: int | None = None) -> Scored:
        """Each pair once for every row of its left item, up to `most`."""
        first = self.starts[pairs.left]
        sizes = np.minimum(self.starts[pairs.left + 1] - first, most or self.table_size)
        return Scored(self.rows[ranges(first, sizes)], np.repeat(pairs.right, sizes), np.repeat(pairs.score, sizes))


def all_row_pair_counts(left: Copies, right: Copies, items: Scored) -> Array:
    """With those that a large group's representative stands for."""
    a, b = left.sizes[items.left], right.sizes[items.right]
    return np.where(items.left == items.right, a * (a - 1) // 2, a * b) if left is right else a * b


def row_pair_counts(left: Copies, right: Copies, items: Scored) -> Array:
    counts = np.ones(items.size, np.int64)
    places = np.flatnonzero((left.sizes > 1)[items.left] | (right.sizes > 1)[items.right])
    items = items.take(places)
    a, b = left.sizes[items.left], right.sizes[items.right]
    if left is right:
        across = np.where(a > LARGEST_GROUP, 1, a) * np.where(b > LARGEST_GROUP, 1, b)
        counts[places] = np.where(
            items.left == items.right, np.where(a > LARGEST_GROUP, a - 1, a * (a - 1) // 2), across
        )
    else:
        counts[places] = np.where(a * b > LARGEST_GROUP**2, a + b - 1, a * b)
    return counts


@kernel
def _expand(items: Scored, starts: tuple[Array, Array], rows: tuple[Array, Array], dedupe: bool, out: Scored) -> None:
    size = 0
    for pair in range(len(items.left)):
        first, other_first = starts[0][items.left[pair]], starts[1][items.right[pair]]
        a, b = starts[0][items.left[pair] + 1] - first, starts[1][items.right[pair] + 1] - other_first
        is_one_item, is_star = dedupe and first == other_first, a * b > LARGEST_GROUP**2
        if dedupe:  # the representative alone pairs outside a large group
            a, b, is_star = 1 if a > LARGEST_GROUP else a, 1 if b > LARGEST_GROUP and not is_one_item else b, False
        for i in range(a):
            for j in range(i + 1 if is_one_item else 0, 1 if is_star and i else b):
                ours, theirs = rows[0][first + i], rows[1][other_first + j]
                out.left[size], out.right[size] = (theirs, ours) if dedupe and theirs < ours else (ours, theirs)
                out.score[size] = items.score[pair]
                size += 1


def row_pairs(left: Copies, right: Copies, items: Scored) -> Scored:
    check_pair_count(size := int(row_pair_counts(left, right, items).sum()), "This cut")
    out = Scored(np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size, np.float32))
    _expand(Scored.of(*items), (left.starts, right.starts), (left.rows, right.rows), left is right, out)
    return out


def nearest_rows(asking: Copies, held: Copies, items: Scored, k: int) -> Scored:
    """The k best held rows of each asking row, best first. `items` has the asking item on the left."""
    most = k + (asking is held)
    found = held.with_left_rows(items.best(most).swapped(), most).swapped().best(most)
    pairs = asking.with_left_rows(found)
    return pairs.take(pairs.left != pairs.right).best(k) if asking is held else pairs
