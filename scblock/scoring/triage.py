"""A large pool with small clusters holds them whole already. Only its best pairs are worth the turns' time."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from scblock.arrays import sample
from scblock.runtime import stage
from scblock.scored import Scored, merge
from scblock.scoring.beliefs import HOPELESS, Beliefs
from scblock.scoring.calibration import WORTH_A_LOOK
from scblock.scoring.guess import Guess
from scblock.scoring.opening import Opening
from scblock.scoring.second_round import log_copies
from scblock.search.pool import pair_budget
from scblock.text.corpus import Corpus

PROBES, MARGINAL_PROBES = 50_000, 2_000
OPENED = 2.0
"""So many pairs get their features for each one that can take the turns."""


@dataclass(frozen=True)
class Triage:
    corpus: Corpus
    opening: Opening
    probes: Beliefs
    """A sample of the pool."""
    guess: Guess

    @staticmethod
    def of(corpus: Corpus, opening: Opening) -> Triage:
        first = opening.first
        drawn = first.pool.take(sample(first.pool.size, PROBES, np.random.default_rng(0)))
        probes = opening(drawn)
        return Triage(corpus, opening, probes, Guess.of(first.rivals, drawn, probes.hopes, probes.pairs.score))

    @stage("scoring")
    def split(self, pool: Scored) -> tuple[Beliefs, Scored, Scored]:
        """The pairs that fit the budget, others with their opening scores, and the least likely as they came."""
        probes = self.probes
        least = max(HOPELESS, np.quantile(probes.hopes, 1 - pair_budget(self.corpus) / pool.size))
        guessed = self.guess.hopes(probes.pairs.with_score(probes.cosines))
        least_guess = np.quantile(guessed, max(1 - OPENED * np.mean(probes.hopes > least), 0))

        def work(pairs: Scored) -> tuple[Beliefs, Scored, Scored]:
            is_opened = self.guess.hopes(pairs) >= least_guess
            own = self.opening(pairs.take(is_opened))
            return own.take(own.hopes > least), own.pairs.take(own.hopes <= least), pairs.take(~is_opened)

        best, others, unopened = zip(*pool.in_pieces(work), strict=True)
        return Beliefs.stack(list(best)), Scored.stack(list(others)), Scored.stack(list(unopened))

    def rejoined(self, revised: Scored, others: Scored, unopened: Scored) -> Scored:
        """The pairs that took no turn fall as far as most of the least of those that did."""
        probes = self.probes.pairs.take(np.argsort(self.probes.hopes))
        changes = revised.scores_of(probes) - probes.score
        fall = np.float32(min(np.quantile(np.append(changes[np.isfinite(changes)][:MARGINAL_PROBES], 0), 0.75), 0))

        def work(pairs: Scored) -> Scored:
            scores = self.guess.scores(pairs)
            may_be_kept = scores + self.guess.error + fall > WORTH_A_LOOK
            scores[may_be_kept] = self.opening(pairs.take(may_be_kept)).pairs.score
            return pairs.with_score(scores + fall)

        pairs = merge([revised, others.with_score(others.score + fall), *unopened.in_pieces(work)])
        # Two texts that are each repeated many times are no slips of each other.
        return pairs.with_score(pairs.score - np.concatenate(pairs.in_pieces(partial(log_copies, self.corpus))))
