"""Groups of records that pairs connect, and the pairs within groups."""

import numpy as np

from scblock.arrays import Array, equal_pairs, kernel
from scblock.scored import Scored


@kernel
def _join(pairs: Scored, roots: Array) -> None:
    for pair in range(len(pairs.left)):
        a, b = pairs.left[pair], pairs.right[pair]
        while roots[a] != roots[b]:
            a, b = (a, b) if roots[a] > roots[b] else (b, a)
            higher, roots[a] = roots[a], roots[b]
            a = b if higher == a else higher
    for node in range(len(roots)):
        roots[node] = roots[roots[node]]


def components(pairs: Scored, size: int) -> Array:
    """For each node, the lowest one that it is connected to (Rem's algorithm)."""
    roots = np.arange(size, dtype=np.int32)
    _join(Scored.of(*pairs), roots)
    return roots


def pairs_within(groups: list[Array], score: float, wanted: Array | None = None) -> Scored:
    """Given each record's group in one table or two; -1 is none. `wanted` flags groups."""
    ours = groups[0] if wanted is None else np.where(wanted[groups[0]], groups[0], -1)
    pairs = Scored.of(*equal_pairs(ours, groups[-1]), score)
    return pairs.take(pairs.left < pairs.right) if len(groups) == 1 else pairs


def pair_counts(groups: list[Array], size: int) -> Array:
    """How many `pairs_within` each of `size` groups has."""
    ours, theirs = (np.bincount(own, minlength=size) for own in (groups[0], groups[-1]))
    return ours * (ours - 1) // 2 if len(groups) == 1 else ours * theirs
