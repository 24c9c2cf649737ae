"""Recall@K, NDCG and MRR, each averaged over the left records that have a match."""

from collections.abc import Sequence

import numpy as np

from scblock.arrays import lookup
from scblock.scored import Scored


def ranking_metrics(pairs: Scored, relevant: Scored, cutoffs: Sequence[int]) -> dict[str, float]:
    """A relevant pair's score is its grade, which is its gain."""
    (pairs, ranks), (relevant, ideal) = pairs.ranked(), relevant.ranked()
    found = lookup(pairs.keys, ranks, relevant.keys, np.inf)
    _, first, query = np.unique(relevant.left, return_index=True, return_inverse=True)
    metrics = {}
    for k in cutoffs:
        gained, possible = (np.bincount(query, (at <= k) * relevant.score / np.log2(at + 1)) for at in (found, ideal))
        metrics[f"recall@{k}"] = float(np.mean(np.bincount(query, found <= k) / np.bincount(query)))
        metrics[f"ndcg@{k}"] = float(np.mean(gained / possible))
    return metrics | {"mrr": float(np.mean(1 / np.minimum.reduceat(found, first)))}
