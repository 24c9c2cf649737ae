"""How many postings a query may walk, and what a search loses by that."""

import numpy as np

from scblock.arrays import lookup, pair_keys
from scblock.scored import Scored

AFFORDABLE_POSTINGS, AFFORDABLE_BUDGET = 1_000_000_000, 4_000
"""For close neighbours, a search may spend the first in all, or the second on each query."""
DEEPEST_BUDGET = 32_000
"""For likely matches it may spend this on each. So its time grows no faster than the table."""
AS_GOOD = 0.9
"""A neighbour with this share of the exact one's score stands in for it."""


def doubling_budgets(first: int, queries: int) -> list[int]:
    """The `first`, and its doubles while they are affordable."""
    most = max(AFFORDABLE_BUDGET, AFFORDABLE_POSTINGS // queries, first)
    return [first << doublings for doublings in range((most // first).bit_length())]


def search_loss(found: Scored, exact: Scored) -> float:
    """The share of a sample's close neighbours that its search missed."""
    (exact, rank), (found, found_rank) = exact.ranked(), found.ranked()
    best = exact.score[np.arange(len(rank)) - rank + 1]
    close = (rank <= 3) & (exact.score >= 0.9 * best) & (exact.score >= np.median(best) if len(best) else True)
    # Scores are compared, not rows, since equally good neighbours may swap places.
    scores = lookup(pair_keys(found.left, found_rank), found.score, pair_keys(exact.left, rank)[close], 0)
    return float((scores < exact.score[close] * AS_GOOD).sum() / max(close.sum(), 1))
