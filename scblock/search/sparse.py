"""Nearest neighbours among sparse rows: rare grams first, then exact scores for the best."""

from typing import NamedTuple

import numpy as np

from scblock.arrays import Array, kernel, sample, zeros
from scblock.prefetch import prefetch
from scblock.runtime import in_chunks, report_loss
from scblock.scored import Partners, Scored, best_partners, offer
from scblock.search.budgets import doubling_budgets, search_loss
from scblock.search.likely import RIVAL, LikelyMatches
from scblock.search.postings import Lists, Postings, find_lists, gather, invert, keep_best, walk
from scblock.text.grams import GRAM_COUNT, Bags
from scblock.text.tfidf import ROWS_AHEAD, clear, dot, fetch, gram_counts, spread

EXACT = 1 << 60
"""A budget of postings that is never spent."""
CHEAP_POSTINGS = 400_000_000
SMALLEST_BUDGET = 1_000
FEWEST_PROBES, PROBES = 100, 600
MOST_LOSS = 0.005
"""The share of close neighbours that a search may miss. Most of those are not matches."""


class Asking(NamedTuple):
    """Some queries, by their rows in `bags`. The lists of their `keys` are walked."""

    bags: Bags
    rows: Array
    keys: Bags
    key_rows: Array
    spans: Array
    by_grams: bool
    """The keys are the grams, so a whole walk gives exact scores."""


@kernel
def _score(queries: Bags, query: np.int64, bags: Bags, rows: Array, count: int, dense: Array, scores: Array) -> None:
    for i in range(count):
        prefetch(bags.starts, rows[i])
    spread(queries, query, dense)
    for i in range(-ROWS_AHEAD, count):
        if i + ROWS_AHEAD < count:
            fetch(bags, np.int64(rows[i + ROWS_AHEAD]))
        if i >= 0:
            scores[i] = dot(bags, np.int64(rows[i]), dense)
    clear(queries, query, dense)


@kernel
def _search(
    asking: Asking,
    bags: Bags,
    postings: Postings,
    skip_self: bool,
    budget: int,
    shortlist: int,
    removed: Array,
    partial: Array,
    dense: Array,
    best: Partners,
) -> None:
    size, depth, longest, keys = len(bags.starts) - 1, best.rows.shape[1], 0, asking.keys
    for row in asking.key_rows:
        longest = max(longest, keys.starts[row + 1] - keys.starts[row])
    lows, highs, costs = np.empty(longest, np.int64), np.empty(longest, np.int64), np.empty(longest, np.float32)
    rows, scores, histogram = np.empty(size + 1, np.uint32), np.empty(size + 1, np.float32), np.empty(257, np.int32)
    for place in range(len(asking.rows)):
        query = np.int64(asking.rows[place])
        first, last = keys.starts[asking.key_rows[place]], keys.starts[asking.key_rows[place] + 1]
        lists = Lists(lows, highs, keys.weights[first:last], costs)
        find_lists(postings, keys.grams[first:last], asking.spans[place], size, lists)
        for entry in range(last, min(2 * last - first, len(keys.grams))):  # the next query's, most often
            prefetch(postings.starts, keys.grams[entry])
        count, is_whole = walk(postings, lists, budget, EXACT if asking.by_grams else 2 * budget, depth, partial, rows)
        for i in range(count if len(removed) else 0):
            partial[rows[i]] *= not removed[rows[i]]
        count = gather(partial, rows, count, query if skip_self else np.int64(-1), shortlist, scores)
        if not (is_whole and asking.by_grams):
            count = keep_best(rows, scores, count, shortlist, histogram)
            _score(asking.bags, query, bags, rows, count, dense, scores)
        best_rows, best_scores = best.rows[place], best.scores[place]
        for i in range(count):
            if scores[i] > best_scores[-1]:
                offer(best_rows, best_scores, np.int64(rows[i]), scores[i])


class SparseIndex:
    """Searches exactly while that is cheap, and otherwise as deep as a sample shows to be needed."""

    def __init__(self, bags: Bags, postings: Postings | None = None, removed: Array | None = None) -> None:
        """`removed` flags rows that are never found."""
        self.bags, self.postings = bags, postings or invert(bags, gram_counts(bags))
        self.removed = np.empty(0, bool) if removed is None else removed

    def asking(self, queries: Bags, rows: Array, spans: Array) -> Asking:
        return Asking(queries, rows, queries, rows, spans, True)

    def neighbours(self, queries: Bags, asking: Array, spans: Array, depth: int, budget: int = EXACT) -> Scored:
        """The best rows for each asking query within its span, best first. `spans` has a row for every query."""
        depth, asking = max(1, min(depth, self.bags.rows)), asking.astype(np.int32)
        shortlist = 2 * depth + (0 if budget == EXACT else budget // 100)
        limits = (queries is self.bags, budget, shortlist, self.removed)

        def work(a: int, b: int) -> Scored:
            own, best = self.asking(queries, asking[a:b], spans[asking[a:b]]), best_partners([], b - a, depth, 0)
            with zeros(self.bags.rows) as partial, zeros(GRAM_COUNT) as dense:
                _search(own, self.bags, self.postings, *limits, partial, dense, best)
            return Scored.from_neighbours(own.rows, *best)

        return Scored.stack(in_chunks(work, len(asking), 10_000, least=16))

    def nearest(self, queries: Bags, spans: Array, depth: int) -> Scored:
        """For all the queries."""
        return self.neighbours(
            queries, np.arange(queries.rows), spans, depth, self.enough_postings(queries, spans, depth)
        )

    def likely_matches(self, queries: Bags, spans: Array) -> LikelyMatches:
        everywhere = np.broadcast_to([0, self.bags.rows], (self.bags.rows, 2))
        return LikelyMatches.of(
            lambda rows, budget: self.neighbours(queries, rows, spans, RIVAL, budget),
            lambda rows, budget: self.neighbours(self.bags, rows, everywhere, RIVAL, budget),
            queries.rows,
        )

    def enough_postings(self, queries: Bags, spans: Array, depth: int, to_come: int | None = None) -> int:
        """The smallest budget that finds a sample's likely matches and, if affordable, its close neighbours."""
        rng, to_come = np.random.default_rng(0), to_come or queries.rows
        probes = sample(queries.rows, PROBES, rng)
        grams = queries.take(probes).grams
        exact_cost = (self.postings.starts[grams + 1] - self.postings.starts[grams]).sum() / max(len(probes), 1)
        if exact_cost * to_come < CHEAP_POSTINGS:
            return EXACT
        probes = probes[sample(len(probes), max(FEWEST_PROBES, int(CHEAP_POSTINGS / max(exact_cost, 1))), rng)]
        exact = self.neighbours(queries, probes, spans, depth)
        likely = self.likely_matches(queries, spans)
        for budget in doubling_budgets(likely.enough_postings(SMALLEST_BUDGET), to_come):
            if budget >= exact_cost:
                return EXACT
            found = self.neighbours(queries, probes, spans, depth, budget)
            if (loss := max(search_loss(found, exact), likely.loss(budget))) <= MOST_LOSS:
                break
        report_loss(loss)
        return budget
