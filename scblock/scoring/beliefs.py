"""What is believed of pairs between the turns of the score with no labels."""

from typing import NamedTuple

import numpy as np

from scblock.arrays import Array
from scblock.scored import Scored

HOPELESS = -8.0
"""Log odds under which a pair is not looked at again, unless the graph speaks for it."""


class Beliefs(NamedTuple):
    """Pairs with their log odds so far, and what later turns need of their features."""

    pairs: Scored
    opening: Array
    """Log odds from what the pair shares, however few records have a match."""
    ties: Array
    """Log odds for the graph. They lean to yes, since the pairs of a cluster hold each other's scores down."""
    cosines: Array
    own_scores: Array
    """What the pair's own features add in each turn, by its sparse weights and by its crowded ones."""
    levels: Array

    @property
    def hopes(self) -> Array:
        return np.maximum(self.pairs.score, self.ties)

    def take(self, which: Array) -> Beliefs:
        return Beliefs(self.pairs.take(which), *(array[which] for array in self[1:]))

    @staticmethod
    def stack(parts: list[Beliefs]) -> Beliefs:
        pairs, *arrays = zip(*parts, strict=True)
        return Beliefs(Scored.stack(list(pairs)), *map(np.concatenate, arrays))
