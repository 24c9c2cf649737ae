"""What a pair's opening will be, from its similarity and its ranks alone. Its other features cost ten times as much."""

from typing import NamedTuple

import numpy as np

from scblock.arrays import Array
from scblock.scored import Scored
from scblock.scoring.linear import Block, Features, Weights, matrix_of, names_of, weighted_sums
from scblock.scoring.rivals import Rivals

BOUNDED = 0.99
"""The share of scores that lie within the error above their guess."""


def _features(rivals: Rivals, pairs: Scored) -> Features:
    return [Block.of(constant=np.ones(pairs.size), cosine=pairs.score, square=pairs.score**2), rivals.features(pairs)]


class Guess(NamedTuple):
    """Least squares on a sample of a pool. Pairs come scored by similarity."""

    rivals: Rivals
    of_hopes: Weights
    of_scores: Weights
    error: float

    @staticmethod
    def of(rivals: Rivals, pairs: Scored, hopes: Array, scores: Array) -> Guess:
        features = _features(rivals, pairs)
        values = matrix_of(features).astype(np.float64)
        fitted = np.linalg.lstsq(values, np.column_stack([hopes, scores]), rcond=1e-5)[0].T
        of_hopes, of_scores = (dict(zip(names_of(features), own.tolist(), strict=True)) for own in fitted)
        return Guess(rivals, of_hopes, of_scores, float(np.quantile(scores - values @ fitted[1], BOUNDED)))

    def hopes(self, pairs: Scored) -> Array:
        return weighted_sums(_features(self.rivals, pairs), [self.of_hopes])[:, 0]

    def scores(self, pairs: Scored) -> Array:
        return weighted_sums(_features(self.rivals, pairs), [self.of_scores])[:, 0]
