"""JedAI's workflow: q-gram blocks, purging, filtering, then meta-blocking."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scblock.arrays import Array, codes, place_in_run, ranges, starts_of, text_array, text_buffers
from scblock.scored import Scored
from scblock.search.bm25 import words
from scblock.search.sparse import SparseIndex
from scblock.text.grams import GRAM_COUNT, Bags
from scblock.text.records import Records
from scblock.text.terms import term_counts

Q = 6
PURGED_SHARE = 0.5
"""A block that holds more of the records than this is dropped."""
KEPT_SHARE = 0.8
"""Each record stays in this share of its blocks, the smallest."""


def _q_grams(records: Records) -> tuple[Array, pa.Array]:
    owners, tokens = words(records.plain(np.arange(len(records))))
    starts, data = text_buffers(tokens)
    lengths = np.asarray(pc.binary_length(tokens))
    counts = np.maximum(lengths - Q + 1, 1)
    sizes = np.repeat(np.minimum(lengths, Q), counts)
    grams = text_array(starts_of(sizes), data[ranges(ranges(starts[:-1], counts), sizes)])
    return np.repeat(owners, counts), grams.view(pa.large_binary())


def _filtered(blocks: Bags, comparisons: Array) -> Bags:
    rows = np.repeat(np.arange(blocks.rows), np.diff(blocks.starts))
    order = np.lexsort((comparisons[blocks.grams], rows))
    order = order[comparisons[blocks.grams[order]] > 0]
    rows = rows[order]
    kept = place_in_run(rows) < np.ceil(KEPT_SHARE * np.bincount(rows))[rows]
    grams = blocks.grams[order[kept]]
    weights = comparisons[grams].astype(np.float32) ** -0.5
    return Bags(starts_of(np.bincount(rows[kept], minlength=blocks.rows)), grams, blocks.tags[: len(grams)], weights)


def block_neighbours(asking: Records, held: Records, depth: int) -> Scored:
    """An edge weighs the sum of 1 / comparisons over the shared blocks (ARCS). Each record keeps its heaviest (CNP)."""
    sides = [held] if asking is held else [held, asking]
    grams = [_q_grams(side) for side in sides]
    numbers = codes(*(values for _, values in grams))
    blocks = [term_counts(owners, own, len(side)) for side, (owners, _), own in zip(sides, grams, numbers, strict=True)]
    sizes = [np.bincount(own.grams, minlength=GRAM_COUNT) for own in blocks]
    comparisons = sizes[0] * (sizes[0] - 1) // 2 if asking is held else sizes[0] * sizes[1]
    comparisons[sum(sizes) > max(PURGED_SHARE * sum(map(len, sides)), 10)] = 0
    blocks = [_filtered(own, comparisons) for own in blocks]
    return SparseIndex(blocks[0]).nearest(blocks[-1], held.spans(asking.groups), depth)
