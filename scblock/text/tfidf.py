"""TF-IDF weights for bags of grams, and the cosine of pairs of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from scblock.arrays import Array, Float, Int, State, kernel, zeros
from scblock.prefetch import AHEAD, prefetch
from scblock.runtime import in_chunks
from scblock.text.grams import GRAM_COUNT, KINDS, Bags
from scblock.text.passages import LONG_CELL_GRAMS, weigh_passages

ROWS_AHEAD = 3
CACHE_LINE = 16
"""Entries."""
LONG_CELL_DAMPING = 0.15
"""A cell's weights are divided by its squared length to this power, so that long text does not drown a title."""


@kernel
def _count(grams: Array, counts: Array) -> None:
    for entry in range(len(grams)):
        prefetch(counts, grams[min(entry + AHEAD, len(grams) - 1)])
        counts[grams[entry]] += 1


def gram_counts(bags: Bags, size: int = GRAM_COUNT) -> Array:
    def work(first: int, last: int) -> Array:
        counts = np.zeros(size, np.int32)
        _count(bags.grams[first:last], counts)
        return counts

    return reduce(np.add, in_chunks(work, len(bags.grams), 1 << 28, least=1 << 24))


@kernel
def _weigh(bags: Bags, idf: Array, tag_weights: Array, first: int, last: int, totals: Array) -> None:
    starts, grams, tags, weights = bags
    for row in range(first, last):
        at, end = starts[row], starts[row + 1]
        while at < end:
            cell_start, column, mass = at, tags[at] // KINDS, 0.0
            while at < end and tags[at] // KINDS == column:
                weights[at] = idf[grams[at]]
                mass += weights[at] * weights[at]
                at += 1
            if at - cell_start > LONG_CELL_GRAMS:
                mass = weigh_passages(weights[cell_start:at], tags[cell_start:at])
            scale = (mass + 100) ** -LONG_CELL_DAMPING
            for entry in range(cell_start, at):
                weights[entry] *= scale * tag_weights[tags[entry]]
                totals[grams[entry]] += weights[entry]
        norm = 1e-20
        for entry in range(starts[row], end):
            norm += totals[grams[entry]] ** 2
            totals[grams[entry]] = 0
        scale = norm**-0.5
        for entry in range(starts[row], end):
            weights[entry] *= scale


@dataclass(frozen=True)
class Weighting:
    """How common each gram is, and how much each column and each kind of gram counts."""

    counts: Array
    records: int
    log_weights: Array
    """Of each column, then of each kind."""
    stored_rarity: Array | None = None
    """Where it is known already. A stored index has it in place of the counts."""

    @staticmethod
    def plain(columns: int) -> Weighting:
        return Weighting(np.zeros(GRAM_COUNT, np.int32), 0, np.zeros(columns + KINDS))

    def with_counts(self, counts: Array, records: int) -> Weighting:
        """A gram is as common as it was in training or is here, so that a small new table changes little."""
        return Weighting(np.maximum(self.counts, counts), max(self.records, records), self.log_weights)

    def seeing(self, sides: Sequence[Bags]) -> Weighting:
        return self.with_counts(reduce(np.add, map(gram_counts, sides)), sum(bags.rows for bags in sides))

    @cached_property
    def rarity(self) -> Array:
        """Inverse document frequency, by gram."""
        if self.stored_rarity is not None:
            return self.stored_rarity
        by_count = np.log1p((self.records + 1) / np.maximum(np.arange(self.counts.max() + 1), 1))
        return by_count.astype(np.float32)[self.counts]

    def weighed(self, bags: Bags) -> Bags:
        """With weights that give each row the length 1."""
        by_tag = np.exp(self.log_weights[:-KINDS, None] + self.log_weights[-KINDS:]).ravel().astype(np.float32)
        bags, idf = bags._replace(weights=np.empty(len(bags.grams), np.float32)), self.rarity

        def work(first: int, last: int) -> None:
            with zeros(GRAM_COUNT) as totals:
                _weigh(bags, idf, by_tag, first, last, totals)

        in_chunks(work, bags.rows)
        return bags

    def with_log_weights(self, log_weights: Array) -> Weighting:
        return replace(self, log_weights=log_weights, stored_rarity=self.rarity)

    def widened(self, columns: int) -> Weighting:
        return replace(self, log_weights=np.insert(self.log_weights, -KINDS, np.zeros(columns)))

    def state(self) -> State:
        grams = np.flatnonzero(self.counts).astype(np.int32)
        return {"grams": grams, "counts": self.counts[grams], "records": self.records, "logs": self.log_weights}

    @staticmethod
    def restore(state: State) -> Weighting:
        counts = np.zeros(GRAM_COUNT, np.int32)
        counts[state["grams"]] = state["counts"]
        return Weighting(counts, state["records"], state["logs"])


@kernel
def spread(bags: Bags, row: Int, dense: Array) -> None:
    for entry in range(bags.starts[row], bags.starts[row + 1]):
        dense[bags.grams[entry]] += bags.weights[entry]


@kernel
def clear(bags: Bags, row: Int, dense: Array) -> None:
    for entry in range(bags.starts[row], bags.starts[row + 1]):
        dense[bags.grams[entry]] = 0


@kernel
def fetch(bags: Bags, row: Int) -> None:
    for entry in range(bags.starts[row], bags.starts[row + 1] + CACHE_LINE - 1, CACHE_LINE):
        prefetch(bags.grams, entry)
        prefetch(bags.weights, entry)


@kernel
def fetch_coming(bags: Bags, rows: Array, place: int) -> None:
    """For a loop that reads the `rows` in turn, and is at this `place`."""
    prefetch(bags.starts, rows[min(place + 2 * ROWS_AHEAD, len(rows) - 1)])
    fetch(bags, np.int64(rows[min(place + ROWS_AHEAD, len(rows) - 1)]))


@kernel
def dot(bags: Bags, row: Int, dense: Array) -> Float:
    grams, weights = bags.grams, bags.weights
    total = np.float32(0)
    for entry in range(np.uint64(bags.starts[row]), np.uint64(bags.starts[row + 1])):
        total += weights[entry] * dense[np.uint32(grams[entry])]
    return total


@kernel
def _cosines(left: Bags, right: Bags, left_rows: Array, right_rows: Array, dense: Array, out: Array) -> None:
    for pair in range(len(out)):
        row = np.int64(left_rows[pair])
        fetch_coming(left, left_rows, pair)
        fetch_coming(right, right_rows, pair)
        if pair == 0 or row != left_rows[pair - 1]:
            spread(left, row, dense)
        out[pair] = dot(right, np.int64(right_rows[pair]), dense)
        if pair + 1 == len(out) or row != left_rows[pair + 1]:
            clear(left, row, dense)


def cosines(left: Bags, right: Bags, left_rows: Array, right_rows: Array) -> Array:
    """Quickest when pairs with the same left row stand together."""
    out = np.empty(len(left_rows), np.float32)
    left_rows = left_rows.astype(np.int32)
    right_rows = right_rows.astype(np.int32)

    def work(a: int, b: int) -> None:
        with zeros(GRAM_COUNT) as dense:
            _cosines(left, right, left_rows[a:b], right_rows[a:b], dense, out[a:b])

    in_chunks(work, len(out), 500_000)
    return out
