"""The exact value outranks a loose one: 2.5 mg pairs with 25 mg only where no 2.5 mg is on offer."""

import numpy as np

from scblock.arrays import Array, Int, kernel
from scblock.runtime import in_chunks
from scblock.scored import Partners, Scored, best_partners
from scblock.scoring.rivals import PARTNERS
from scblock.text.figures import Figures

NEARLY_AS_CLOSE = 1 / 3
"""The share of a pair's similarity that a rival with the exact value must have."""


@kernel
def _holds(figures: Figures, row: Int, wanted: np.uint32) -> bool:
    found = False
    for entry in range(figures.starts[row], figures.starts[row + 1]):
        found |= figures.marked[entry] == wanted
    return found


@kernel
def _find_disputes(left: Figures, right: Figures, pairs: Scored, out: Array) -> None:
    """For each pair, two figures that differ in their marks alone and have no equal in the other record."""
    for pair in range(len(out)):
        a, b = np.int64(pairs.left[pair]), np.int64(pairs.right[pair])
        for i in range(left.starts[a], left.starts[a + 1]):
            for j in range(right.starts[b], right.starts[b + 1]):
                ours, theirs = left.marked[i], right.marked[j]
                if (
                    left.bare[i] == right.bare[j]
                    and ours != theirs
                    and not (_holds(right, b, ours) or _holds(left, a, theirs))
                ):
                    out[pair, 0], out[pair, 1] = ours, theirs


@kernel
def _find_exact_rivals(pairs: Scored, wanted: Array, partners: Partners, offered: Figures, out: Array) -> None:
    for pair in range(len(out)):
        rows, scores = partners.rows[pairs.left[pair]], partners.scores[pairs.left[pair]]
        for place in range(PARTNERS):
            if rows[place] >= 0 and scores[place] >= NEARLY_AS_CLOSE * pairs.score[pair]:
                out[pair] |= _holds(offered, np.int64(rows[place]), wanted[pair])


def outranked(left: Figures, right: Figures, pool: Scored) -> Scored:
    """The pairs of a pool, which is scored by similarity, that lose to a rival with the exact figure."""
    disputes = np.zeros((pool.size, 2), np.uint32)
    in_chunks(lambda a, b: _find_disputes(left, right, pool.take(slice(a, b)), disputes[a:b]), pool.size, 500_000)
    places = np.flatnonzero(disputes[:, 0] != disputes[:, 1])
    disputed, loses = pool.take(places), np.zeros(len(places), bool)
    for side, (own, other) in enumerate([(left, right), (right, left)] if len(places) else []):
        offers = [pool, pool.swapped()] if left is right else [pool.swapped() if side else pool]
        is_asked = np.zeros(len(own.starts) - 1, bool)
        is_asked[disputed[side]] = True
        partners = best_partners([part.take(is_asked[part.left]) for part in offers], len(is_asked), PARTNERS, 0)
        _find_exact_rivals(
            disputed.swapped() if side else disputed, disputes[places, side].copy(), partners, other, loses
        )
    return disputed.take(loses)
