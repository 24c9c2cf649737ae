"""The search of large tables. There every trigram and most words are common, but two words together are still rare."""

from collections.abc import Sequence

import numpy as np

from scblock.arrays import Array, kernel, sample
from scblock.runtime import in_chunks, report_loss
from scblock.scored import offer
from scblock.search.budgets import DEEPEST_BUDGET, doubling_budgets, search_loss
from scblock.search.postings import invert, keep_best, rough_postings
from scblock.search.sparse import Asking, SparseIndex
from scblock.text.grams import GRAM_BITS, GRAM_COUNT, MULTIPLIER, WHOLE_WORD, Bags
from scblock.text.tfidf import gram_counts

LARGE = 10**10
"""Possible pairs, from which a search goes by keys."""
KEYS, GRAMS_PER_KEY = 24, 4
"""A record has so many keys, or one for every so many grams if that is more."""
PAIRED_WORDS = 6
RARE = 20
"""A word that stands no more often needs no second one."""
PAIR_PLACES_PER_ROW = 4
SMALLEST_BUDGET, CHEAP_POSTINGS = 1_000, 100_000_000
"""A search spends at least the first on each query, and the second in all."""
PROBES = 1_000
MOST_LOSS = 0.25
"""Of their close neighbours, most of which are no matches."""


@kernel
def _add_pairs(words: Array, weights: Array, places: int, keys: Bags, size: int) -> int:
    """A weight of 0 pads the `words`."""
    for i in range(PAIRED_WORDS):
        for j in range(i if weights[i] > 0 else 0):
            one, other = np.uint64(words[i]), np.uint64(words[j])
            hashed = ((min(one, other) << np.uint64(GRAM_BITS) | max(one, other)) * MULTIPLIER) >> np.uint64(32)
            keys.grams[size] = GRAM_COUNT + np.int64((hashed * np.uint64(places)) >> np.uint64(32))
            keys.weights[size] = np.sqrt(weights[i] * weights[j])
            size += one != other
    return size


@kernel
def _find_keys(bags: Bags, rows: Array, counts: Array, places: int, keys: Bags) -> None:
    """Each two of a record's heaviest words, and then its heaviest grams."""
    longest = size = 0
    for row in rows:
        longest = max(longest, bags.starts[row + 1] - bags.starts[row])
    grams, weights, histogram = (
        np.empty(longest + 1, np.uint32),
        np.empty(longest + 1, np.float32),
        np.empty(257, np.int32),
    )
    words, word_weights = np.empty(PAIRED_WORDS, np.int32), np.empty(PAIRED_WORDS, np.float32)
    for place, row in enumerate(rows):
        word_weights[:], shared, first = 0, 0, bags.starts[row]
        for entry in range(first, bags.starts[row + 1]):
            count, weight = counts[bags.grams[entry]], bags.weights[entry]
            grams[shared], weights[shared] = entry - first, weight
            shared += count > 0
            if bags.tags[entry] & WHOLE_WORD and count > RARE and weight > word_weights[-1]:
                offer(words, word_weights, np.int64(bags.grams[entry]), weight)
        size = _add_pairs(words, word_weights, places, keys, size)
        wanted = max(KEYS, (bags.starts[row + 1] - first) // GRAMS_PER_KEY) - (size - keys.starts[place])
        for i in range(keep_best(grams, weights, shared, wanted, histogram)):
            keys.grams[size], keys.weights[size] = bags.grams[first + grams[i]], bags.weights[first + grams[i]]
            size += 1
        keys.starts[place + 1] = size


def joining_counts(counts: Sequence[Array]) -> Array:
    """From each table's gram counts, their sum; 0 for a gram that cannot join two records."""
    total = np.sum(counts, axis=0, dtype=np.int32)
    return total * (np.all(counts, axis=0) & (total > 1))


def first_budget(queries: int) -> int:
    return max(SMALLEST_BUDGET, CHEAP_POSTINGS // queries)


def needs_keys(spans: Array, scale: float = 1) -> bool:
    """`scale` is how many times these queries' possible pairs there are in all."""
    return bool(np.diff(spans).sum() * scale > LARGE)


class KeyIndex(SparseIndex):
    """Lists each row under a few keys, whose lists stay short as the table grows."""

    def __init__(self, bags: Bags, counts: Array, asks_itself: bool = False) -> None:
        """`counts` are the `joining_counts` of the whole tables."""
        self.counts, self.places = np.minimum(counts, RARE + 1).astype(np.uint8), PAIR_PLACES_PER_ROW * bags.rows + 1
        keys = Bags.stack(in_chunks(lambda a, b: self.keys_of(bags, np.arange(a, b, dtype=np.int32)), bags.rows))
        listed = gram_counts(keys, GRAM_COUNT + self.places)
        listed[listed == asks_itself] = 0  # in one table, a list of one leads only to the query
        super().__init__(bags, invert(keys, listed))

    @staticmethod
    def of(bags: Bags, queries: Bags) -> KeyIndex:
        tables = [bags] if queries is bags else [bags, queries]
        return KeyIndex(bags, joining_counts(list(map(gram_counts, tables))), queries is bags)

    def keys_of(self, bags: Bags, rows: Array) -> Bags:
        room = 2 * (KEYS * len(rows) + (bags.starts[rows + 1] - bags.starts[rows]).sum() // GRAMS_PER_KEY)
        keys = Bags(
            np.zeros(len(rows) + 1, np.int64), np.empty(room, np.int32), bags.tags[:0], np.empty(room, np.float32)
        )
        _find_keys(bags, rows, self.counts, self.places, keys)
        return keys._replace(grams=keys.grams[: keys.starts[-1]], weights=keys.weights[: keys.starts[-1]])

    def asking(self, queries: Bags, rows: Array, spans: Array) -> Asking:
        keys = self.keys_of(queries, rows)
        return Asking(queries, rows, keys, np.arange(len(rows), dtype=np.int32), spans, False)

    def enough_postings(self, queries: Bags, spans: Array, depth: int, to_come: int | None = None) -> int:
        """A deep walk along all grams stands in for exact search."""
        probes, to_come = sample(queries.rows, PROBES, np.random.default_rng(0)), to_come or queries.rows
        by_grams = SparseIndex(self.bags, rough_postings(self.bags, queries.take(probes)))
        reference = by_grams.neighbours(queries, probes, spans, depth, DEEPEST_BUDGET)
        likely = self.likely_matches(queries, spans)
        for budget in doubling_budgets(likely.enough_postings(first_budget(to_come)), to_come):
            if (loss := search_loss(self.neighbours(queries, probes, spans, depth, budget), reference)) <= MOST_LOSS:
                break
        report_loss(max(loss, likely.loss(budget)))
        return budget
