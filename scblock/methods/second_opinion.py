"""Whether another method's calibration holds for the tables at hand, by the default method's likely matches."""

from dataclasses import replace

import numpy as np

from scblock.cutting.candidates import Candidates
from scblock.labels.known import Labels
from scblock.methods.pools import with_no_labels
from scblock.runtime import current
from scblock.scored import Scored
from scblock.scoring.calibration import Calibration
from scblock.scoring.drift import SIGNIFICANCE
from scblock.scoring.representation import LIKELY, representation_of
from scblock.scoring.weights import fixed_weights
from scblock.search.pool import Reach
from scblock.settings import Training
from scblock.text.corpus import Corpus

SLACK = 0.05
"""The share of likely matches that may be none, and lost for that reason."""
RANKED_LOWER = (
    "The likely matches of these records rank lower than the known matches did, so those do not speak for them. "
    "Label some of these records with `scblock label`, and train again."
)


def _rank_lower(calibration: Calibration, likely: Scored, candidates: Candidates) -> bool:
    """At some k, clearly more of the `likely` rows are lost than the interval allows."""
    from scipy.special import bdtrc

    levels = range(-candidates.depth, 0)
    lost = np.searchsorted(np.sort(candidates.by_rank().scores_of(likely)), levels)
    allowed = [min(1 - calibration.estimate(level).interval[0] + SLACK, 1) for level in levels]
    return bool((bdtrc(lost - 1, likely.size, allowed) < SIGNIFICANCE).any())


def checked(calibration: Calibration, corpus: Corpus, candidates: Candidates, labels: Labels | None) -> Calibration:
    """Withheld where the `labels` are unlike the likely matches, or the `candidates` lack too many of those."""
    corpus = Corpus.of(corpus.tables, replace(corpus.layout, collapse=True)).weighed()
    own_loss = current().search_loss
    start = with_no_labels(corpus, Reach(), None, fixed_weights(), Training(), None)
    current().search_loss = own_loss
    if labels and (withheld := representation_of(labels, start.scorer, start.pool).withheld):
        return replace(calibration, withheld=withheld)
    asked = start.pool if corpus.left_is_smaller else start.pool.swapped()
    best = asked.take(asked.score > LIKELY).best(1)
    best = best if corpus.left_is_smaller else best.swapped()
    rows = corpus.first_rows_of(best)
    if _rank_lower(calibration, rows.ordered() if corpus.dedupe else rows, candidates):
        return replace(calibration, withheld=RANKED_LOWER)
    return calibration
