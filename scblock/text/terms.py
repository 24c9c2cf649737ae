"""Term counts, and BM25's two weights for them."""

import numpy as np

from scblock.arrays import Array, distinct, pair_keys, split_keys, starts_of
from scblock.text.grams import GRAM_COUNT, Bags

K1, B = 1.2, 0.75


def term_counts(owners: Array, terms: Array, size: int) -> Bags:
    keys = np.sort(pair_keys(owners, terms % GRAM_COUNT))
    once = distinct(keys)
    rows, grams = split_keys(once)
    counts = np.diff(np.searchsorted(keys, once), append=len(keys)).astype(np.float32)
    return Bags(starts_of(np.bincount(rows, minlength=size)), grams, np.zeros(len(grams), np.uint16), counts)


def inverse_frequency(counts: Array, documents: int) -> Array:
    return np.log1p((documents - counts + 0.5) / (counts + 0.5)).astype(np.float32)


def saturated(bags: Bags, usual_length: float | None = None) -> Array:
    """Term counts, levelled off and set against the length of their document."""
    rows = np.repeat(np.arange(bags.rows), np.diff(bags.starts))
    lengths = np.bincount(rows, bags.weights, bags.rows)
    damping = K1 * (1 - B + B * lengths / (usual_length or lengths.sum() / max(bags.rows, 1) or 1))
    return (bags.weights / (bags.weights + damping[rows])).astype(np.float32)
