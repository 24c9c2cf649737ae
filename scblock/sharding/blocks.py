"""Every record's neighbours in tables that are too large to index whole. One block of them is indexed at a time."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from scblock.arrays import Array, sample
from scblock.runtime import release_memory, report_loss, stage, track
from scblock.scored import Partners, Scored, best_partners, collect
from scblock.search.key_index import KeyIndex, first_budget, needs_keys
from scblock.search.pool import DEPTH
from scblock.search.sparse import SparseIndex
from scblock.text.corpus import Corpus
from scblock.text.grams import Bags, hash_grams
from scblock.text.records import Records
from scblock.text.tfidf import Weighting

SMALLEST_BUDGET = 125
"""The blocks of a search by keys share half a query's postings, down to so many. They score twice the candidates."""
QUERIES_IN_A_BLOCK = 10
"""So many slices of queries take the memory of one block."""


def _depth(blocks: int) -> int:
    return min(-(-2 * DEPTH // blocks), DEPTH)


def _slice_size(block: Array) -> int:
    return max(len(block) // QUERIES_IN_A_BLOCK, 1_000)


def _bags(texts: pa.Array, weighting: Weighting) -> Bags:
    return weighting.weighed(hash_grams(texts))


def _budget(index: SparseIndex, asking: Records, held: Records, items: Array, blocks: int, weighting: Weighting) -> int:
    """For the index of these held items. In one table its own rows ask, since those do not find themselves."""
    drawn = items if asking is held else sample(len(asking), _slice_size(items), np.random.default_rng(0))
    probes = index.bags if asking is held else _bags(asking.texts.take(drawn), weighting)
    spans, searches = np.searchsorted(items, held.spans(asking.groups[drawn])), len(asking) * blocks
    if not isinstance(index, KeyIndex):
        return index.enough_postings(probes, spans, _depth(blocks), searches)
    likely = index.likely_matches(probes, spans)
    budget = likely.enough_postings(max(first_budget(searches) // (2 * blocks), SMALLEST_BUDGET))
    report_loss(likely.loss(budget))
    return budget


def _in_blocks(asking: Records, held: Records, blocks: int, weighting: Weighting, counts: Array) -> Iterator[Scored]:
    """Pairs of items. A block has every so-manyth item, and so its share of any record's neighbours."""
    index_of = partial(KeyIndex, counts=counts) if needs_keys(held.spans(asking.groups)) else SparseIndex
    budget = 0
    for block in track(range(blocks), blocks):
        items = np.arange(block, len(held), blocks, dtype=np.int32)
        index, step = index_of(_bags(held.texts.take(items), weighting)), _slice_size(items)
        budget = budget or _budget(index, asking, held, items, blocks, weighting)  # the blocks are alike
        for first in range(0, len(asking), step):
            queries = _bags(asking.texts[first : first + step], weighting)
            spans = np.searchsorted(items, held.spans(asking.groups[first : first + step]))
            near = index.neighbours(queries, np.arange(queries.rows), spans, _depth(blocks) + (asking is held), budget)
            near = Scored.of(near.left + first, items[near.right], near.score)
            yield near.take(near.left != near.right) if asking is held else near
        del index
        release_memory()


@stage("sparse search")
def partners_in_blocks(corpus: Corpus, weighting: Weighting, counts: Array, block_size: int) -> Partners:
    """By node. `counts` are the tables' `joining_counts`."""
    partners = best_partners([], corpus.size, DEPTH, 0)
    for side, (asking, held) in enumerate(zip(corpus.sides, reversed(corpus.sides), strict=True)):
        ours, theirs = np.int32(side * corpus.offset), np.int32((1 - side) * corpus.offset)
        for near in _in_blocks(asking, held, -(-len(held) // block_size), weighting, counts):
            collect(Scored(near.left + ours, near.right + theirs, near.score), partners)
    return partners
