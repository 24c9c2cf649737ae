"""Which records and pairs are shown, each with a known chance (priority sampling, Duffield and others 2007).

Labels picked by a model's suggestions would hold only the matches that it finds easy.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from scblock.arrays import Array, sigmoid
from scblock.methods.pools import ScoredPool
from scblock.scored import Scored, merge
from scblock.scoring.representation import in_doubt, with_identical
from scblock.search.pool import DEEPER_POSTINGS, DEEPEST, PoolSearch
from scblock.text.copies import LARGEST_GROUP
from scblock.text.hashes import text_hashes

BY_MATCHES, BY_DOUBT, BY_LACK, EVENLY = 0.45, 0.35, 0.1, 0.1
"""The shares of the records drawn for their expected matches, for those that score low, for having none, and evenly."""
LOWEST_SCORE, SURE_MATCH_SIZE = -14.0, 0.1
BEYOND_THE_POOL = -4.0
"""Added to such a pair's opening score, which knows nothing of its rivals."""


class Partners(NamedTuple):
    """A record's candidates, in the order in which they are drawn."""

    rows: Array
    scores: Array
    sizes: Array
    keys: Array

    def chances(self, shown: int) -> Array:
        """Of the first `shown`."""
        return np.minimum(1, self.sizes[:shown] * np.append(self.keys, np.inf)[shown])


@dataclass(frozen=True)
class Drawing:
    """Records of the smaller table are drawn."""

    start: ScoredPool
    seed: int

    @property
    def search(self) -> PoolSearch:
        return self.start.scorer.search

    @cached_property
    def pool(self) -> Scored:
        return with_identical(self.search.corpus, self.start.pool)

    @cached_property
    def _asked(self) -> Scored:
        """The pool, sorted by the item that is drawn, which stands on the left."""
        corpus, pool = self.search.corpus, self.pool
        return merge([pool, pool.swapped()] if corpus.dedupe else [pool if corpus.left_is_smaller else pool.swapped()])

    @cached_property
    def sizes(self) -> Array:
        """For each row. Its chance is about proportional to this."""
        asked, items = self._asked, self.search.asking.copies.item_of_row
        chances = sigmoid(asked.score) * np.minimum(self.search.held.copies.sizes[asked.right], LARGEST_GROUP)
        parts = (chances, np.sqrt(chances) * in_doubt(asked.score))
        matches, doubt = (np.append(np.bincount(asked.left, own, len(self.search.asking)), 0)[items] for own in parts)
        lack = np.maximum(1 - matches, 0) * (items >= 0)
        shares = zip((BY_MATCHES, BY_DOUBT, BY_LACK, EVENLY), (matches, doubt, lack, items >= 0), strict=True)
        return np.sum([share * own / max(own.sum(), 1e-9) for share, own in shares], axis=0)

    @cached_property
    def _keys(self) -> Array:
        """They follow from the ids, so that the order outlasts a change to the table."""
        bits = text_hashes(self.search.asking.table.ids).astype(np.uint64) + np.uint64(self.seed)
        for _ in range(2):
            bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
        with np.errstate(divide="ignore"):
            return ((bits >> np.uint64(11)) + 1) / 2**53 / self.sizes

    @cached_property
    def order(self) -> Array:
        return np.argsort(self._keys)[: np.count_nonzero(self.sizes)]

    def chances(self, rows: Array, drawn: int) -> Array:
        """Once so many records have been `drawn`."""
        limit = self._keys[self.order[drawn]] if drawn < len(self.order) else np.inf
        return np.minimum(1, np.maximum(self.sizes[rows], 1e-300) * limit)

    def _deeper(self, item: int) -> Scored:
        """Beyond the pool, so that the matches which the search loses are seen too."""
        search, corpus = self.search, self.search.corpus
        near = search.index.neighbours(search.asking.bags, np.array([item]), search.spans, DEEPEST, DEEPER_POSTINGS)
        scores = self.start.scorer.opening(near if corpus.left_is_smaller else near.swapped()).pairs.score
        return near.with_score(scores + np.float32(BEYOND_THE_POOL))

    def partners(self, row: int) -> Partners:
        """The best one is always drawn. Of the others, those in doubt are the likeliest."""
        item = int(self.search.asking.copies.item_of_row[row])
        pooled = self._asked.take(slice(*np.searchsorted(self._asked.left, [item, item + 1])))
        deeper = self._deeper(item)
        items = Scored.stack([pooled, deeper.take(~deeper.among(pooled))])
        rows = self.search.held.copies.with_left_rows(items.swapped(), LARGEST_GROUP)
        rows = rows.take((rows.left != row) | (not self.search.corpus.dedupe))
        chances = sigmoid(np.maximum(rows.score, LOWEST_SCORE).astype(np.float64))
        sizes = np.sqrt(chances * (1 - chances)) + SURE_MATCH_SIZE * chances
        sizes[np.argsort(-rows.score)[:1]] = np.inf
        keys = np.random.default_rng([self.seed, row]).random(rows.size) / sizes
        order = np.argsort(keys)
        return Partners(rows.left[order], rows.score[order], sizes[order], keys[order])

    def pairs_of(self, row: int, partners: Array) -> Scored:
        """With the left table's row on the left, in the order of `partners`."""
        pairs = Scored.of(np.full(len(partners), row), partners, 0.0)
        corpus = self.search.corpus
        return pairs.ordered() if corpus.dedupe else pairs if corpus.left_is_smaller else pairs.swapped()
