"""The first score with no labels, from what a pair shares."""

from itertools import chain
from typing import NamedTuple

from scblock.runtime import WORTH_A_THREAD
from scblock.scored import Scored
from scblock.scoring.beliefs import Beliefs
from scblock.scoring.column_evidence import agreement_levels
from scblock.scoring.first_round import FirstRound
from scblock.scoring.linear import weighted_sums
from scblock.scoring.weights import FixedWeights


class Opening(NamedTuple):
    first: FirstRound
    weights: FixedWeights

    def _beliefs(self, pairs: Scored) -> Beliefs:
        *features, of_columns = self.first.features(pairs)
        sums = weighted_sums(features, [self.weights.nearest, self.weights.clustered, *chain(*self.weights.turns)])
        nearest, clustered = sums[:, 0].copy(), sums[:, 1]
        own_scores = sums[:, 2:].reshape(pairs.size, len(self.weights.turns), 2)
        ties, cosines = (nearest + clustered + 1) / 2, features[-1].column("cosine").copy()
        return Beliefs(pairs.with_score(nearest), nearest, ties, cosines, own_scores, agreement_levels(of_columns))

    def __call__(self, pairs: Scored) -> Beliefs:
        """`pairs` are scored by similarity."""
        return Beliefs.stack(pairs.in_pieces(self._beliefs, WORTH_A_THREAD))
