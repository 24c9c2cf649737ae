"""A few records' neighbours in a table that lies on a cluster. Each search reads all of it."""

from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from scblock.arrays import Array
from scblock.methods.auto import AutoModel
from scblock.scored import NO_PAIRS, Scored
from scblock.search.pool import DEPTH
from scblock.search.postings import rough_postings
from scblock.search.sparse import SparseIndex
from scblock.sharding.trial import Parts
from scblock.text.corpus import Corpus
from scblock.text.grams import Bags, hash_grams
from scblock.text.tfidf import Weighting

POSTINGS = 4_000


def _nearest(asking: Bags, weighting: Weighting, texts: pa.Array, rows: Array) -> Scored:
    held = weighting.weighed(hash_grams(texts))
    spans = np.tile([0, held.rows], (asking.rows, 1))
    index = SparseIndex(held, rough_postings(held, asking))
    near = index.neighbours(asking, np.arange(asking.rows), spans, DEPTH + 1, POSTINGS)
    return Scored.of(near.left, rows[near.right], near.score)


def neighbours_in(parts: Parts, model: AutoModel, side: int, rows: Array) -> Scored:
    """Places in one table's sorted `rows`, with their nearest rows in the other. One stands for its copies."""
    assert model.weighting
    layout = replace(model.layout, within=())
    other = len(parts.sizes) - 1 - side
    asking = Corpus.of_one(parts.rows_of(side, rows), side, layout).with_weights(model.weighting).sides[side]
    near = NO_PAIRS
    for found in parts.each_prepared(other, partial(_nearest, asking.bags, model.weighting)):
        near, ranks = Scored.stack([near, found]).ranked()
        is_copy = (ranks > 1) & (np.diff(near.score, prepend=0) == 0)
        near = near.take(~is_copy).best(DEPTH + 1)
    if len(parts.sizes) == 1:  # a record's nearest is itself
        near, ranks = near.ranked()
        near = near.take(ranks > 1)
    return asking.copies.with_left_rows(near)
