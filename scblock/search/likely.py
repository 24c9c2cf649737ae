"""A sample's likely matches, which a search must find. A noisy one is not close, but it stands out."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from scblock.arrays import Array, distinct, lookup
from scblock.runtime import note
from scblock.scored import NO_PAIRS, Scored
from scblock.search.budgets import AS_GOOD, DEEPEST_BUDGET

LEAD, RIVAL = 1.75, 5
"""A likely match scores so many times each of its records' fifth neighbour."""
PROBES_AT_ONCE, MOST_PROBES, MOST_PROBED_SHARE = 1_000, 3_000, 1 / 50
"""Of the last two, the larger holds."""
ENOUGH_MATCHES = 300
FURTHER = 8
"""A walk so many times as long finds most missed matches, and few of the neighbours that stand out by chance."""
OF_MATCHES, OF_PROBES = 0.015, 0.001
"""It may find one more likely match, and the lesser of these shares."""
WHERE_NOISY = 0.002
"""Once it has found more than that, only this share of them."""
Search = Callable[[Array, int], Scored]
"""For some records and a budget, their RIVAL nearest."""


def _rival_scores(near: Scored, rows: Array) -> Array:
    near, rank = near.ranked()
    rivals = near.take(rank == RIVAL)
    return lookup(rivals.left, rivals.score, rows, 0)


def _standing_out(search: Search, among_held: Search, probes: Array) -> Scored:
    """For both records, since a short text is the best neighbour of many that it does not match."""
    near = search(probes, DEEPEST_BUDGET)
    best = near.best(1)
    best = best.take(best.score > LEAD * _rival_scores(near, best.left))
    return best.take(best.score > LEAD * _rival_scores(among_held(distinct(best.right), DEEPEST_BUDGET), best.right))


class LikelyMatches(NamedTuple):
    search: Search
    pairs: Scored
    probed: int

    @staticmethod
    def of(search: Search, among_held: Search, queries: int) -> LikelyMatches:
        """The fewer queries have one, the more are probed."""
        most = min(queries, max(MOST_PROBES, int(MOST_PROBED_SHARE * queries)))
        probes = np.random.default_rng(0).choice(queries, most, replace=False)
        pairs, probed = NO_PAIRS, 0
        while probed < most and pairs.size < ENOUGH_MATCHES:
            own = np.sort(probes[probed : probed + PROBES_AT_ONCE])
            pairs = Scored.stack([pairs, _standing_out(search, among_held, own)])
            probed += len(own)
        return LikelyMatches(search, pairs, probed)

    def _missed(self, budget: int) -> int:
        if budget >= DEEPEST_BUDGET:
            return 0
        best = self.search(self.pairs.left, budget).best(1)
        return int((lookup(best.left, best.score, self.pairs.left, 0) < AS_GOOD * self.pairs.score).sum())

    def _found_further(self, budget: int) -> int:
        missed = self._missed(budget)
        return missed and missed - self._missed(FURTHER * budget)

    def loss(self, budget: int) -> float:
        return self._missed(budget) / max(self.pairs.size, ENOUGH_MATCHES)

    def enough_postings(self, least: int) -> int:
        """The `least` budget, or more where that finds more of them, as it does if most words are mistyped."""
        if self._found_further(least) <= 1 + min(OF_MATCHES * self.pairs.size, OF_PROBES * self.probed):
            return least
        budget = 2 * least
        while self._found_further(budget) > WHERE_NOISY * self.pairs.size:
            budget *= 2
        if budget >= DEEPEST_BUDGET:
            note("Many matches share no rare text, and the search may miss some. --within would narrow it.")
        return min(2 * budget, DEEPEST_BUDGET)  # many more matches then stand out less, and need a longer walk still
