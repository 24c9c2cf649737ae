"""How far each of several tables is free of duplicates."""

import numpy as np

from scblock.arrays import Array
from scblock.scored import Scored
from scblock.text.corpus import Corpus

PRIOR_RECORDS = 5
FREE_OF_DUPLICATES = 0.2
"""A table's duplicates, over those that chance would give it."""


def duplicate_shares(sources: Array, likely: Scored, count: int) -> Array:
    """For each source, its records with a partner in it, over those expected if partners fell anywhere. At most 1."""
    likely = Scored.stack([likely, likely.swapped()])
    inside = sources[likely.left] == sources[likely.right]
    sizes = np.bincount(sources, minlength=count)
    within, across = (np.bincount(sources[likely.left[own]], minlength=count) for own in (inside, ~inside))
    expected = across * sizes / np.maximum(len(sources) - sizes, 1)
    return np.minimum((within + PRIOR_RECORDS) / (expected + PRIOR_RECORDS), 1)


def by_sources(corpus: Corpus, pool: Scored) -> Scored:
    """A pair inside one of several tables is as much less likely as that table has fewer duplicates."""
    origins, copies = corpus.left.table.origins, corpus.left.copies
    if origins is None or not corpus.dedupe or not pool.size:
        return pool
    sources = origins.of_row[copies.first_rows]
    shares = duplicate_shares(sources, pool.take(pool.score > 0), len(origins.names))
    in_one = np.maximum.reduceat(origins.of_row[copies.rows], copies.starts[:-1]) == sources
    inside = (sources[pool.left] == sources[pool.right]) & in_one[pool.left] & in_one[pool.right]
    return pool.with_score(pool.score + inside * np.log(shares).astype(np.float32)[sources[pool.left]])
