"""What labels add to the default method: a scorer, and an encoder, each only if it saves pairs on held-out matches."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scblock.arrays import Array
from scblock.cutting.decision import DEFAULT_RECALL
from scblock.encoders.base import Encoder
from scblock.labels.known import Labels
from scblock.methods.pools import ScoredPool, first_round
from scblock.methods.recipes import Recipe
from scblock.scored import Scored
from scblock.scoring.crossfit import CrossFit, FirstFit
from scblock.scoring.first_round import FirstRound
from scblock.scoring.folds import FOLDS
from scblock.scoring.judging import calibration_of
from scblock.scoring.weights import Scorer
from scblock.search.pool import PoolSearch, Reach
from scblock.settings import Training

FEWEST_TO_ENCODE, MOST_TO_ENCODE = 200, 8_000
"""The n-gram encoder is tried with at least this many known matches, on at most this many items.

On more, its four trainings take several times as long as all the rest.
"""
NEARLY_IDEAL = 1.5
"""The dilution under which no encoder can save much."""
WORTH_KEEPING = 0.03
"""The share of pairs that the encoder must save out of fold."""


class Refined(NamedTuple):
    scored: ScoredPool
    held_out: Array
    """The known matches' scores, on the scale of that pool."""
    scorer: Scorer | None = None
    encoder: Encoder | None = None
    reach: Reach = Reach()
    keeps_unlabelled: bool = False


@dataclass(frozen=True)
class Refining:
    recipe: Recipe
    settings: Training
    labels: Labels
    start: ScoredPool
    fitting: CrossFit

    def unchanged(self) -> Refined:
        return Refined(self.start, self.fitting.folds.held_out([self.start.pool]).scores)

    def _tries_encoder(self, dilution: float) -> bool:
        is_affordable = self.fitting.folds.corpus.size <= MOST_TO_ENCODE
        is_promising = len(self.labels) >= FEWEST_TO_ENCODE and dilution > NEARLY_IDEAL
        return self.settings.uses("encoder") and (self.settings.encoder is not None or (is_affordable and is_promising))

    def _first(self, pool: Scored) -> tuple[FirstFit, FirstRound, Encoder | None]:
        folds, prior = self.fitting.folds, self.start.prior
        first = first_round(folds.corpus, pool, None, prior)
        plain = self.fitting.first([first] * FOLDS)
        if not self._tries_encoder(plain.held_out.dilution):
            return plain, first, None

        def trained(labels: Labels) -> Encoder:
            return self.recipe.trained_encoder(folds.corpus, labels, self.settings)

        encoders = (trained(self.labels.without(folds.of_match == fold)) for fold in range(FOLDS))
        encoded = self.fitting.first([first_round(folds.corpus, pool, own, prior) for own in encoders])
        if encoded.held_out.cost >= plain.held_out.cost - WORTH_KEEPING and self.fitting.learns:
            return plain, first, None
        encoder = trained(self.labels)
        return encoded, first_round(folds.corpus, pool, encoder, prior), encoder

    def refined(self, least: Reach, known: Scored) -> Refined:
        folds, start = self.fitting.folds, self.start
        found, reach = PoolSearch(folds.corpus).pool(least, folds.known(), self.settings.uses("deepening"))
        fitted, first, encoder = self._first(start.widened(folds.corpus, found))
        scorer, held_out = self.fitting.second(fitted, self.settings.uses("shared-neighbours"))
        if held_out.cost >= folds.held_out([start.pool]).cost and self.fitting.learns:
            return self.unchanged()
        scored = start.rescored(folds.corpus, first, scorer, known)
        scores = folds.on_scale_of(scored.pool, held_out)
        if calibration_of(folds, scores, scored.pool, start.pool).can_place(DEFAULT_RECALL):
            return Refined(scored, scores, scorer, encoder, reach)
        scores = np.maximum(scores, start.worth_a_look.scores_of(folds.matches))
        return Refined(scored.keeping(start), scores, scorer, encoder, reach, keeps_unlabelled=True)
