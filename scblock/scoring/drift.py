"""Whether a model's calibration holds for the records at hand. It is judged by their likely matches' scores."""

from dataclasses import replace

import numpy as np

from scblock.arrays import Array
from scblock.scoring.calibration import IDENTICAL, Calibration

SURE = 1.0
"""Log odds with no labels, from which a pair serves as a match here."""
SHARES = np.geomspace(0.005, 0.5, 11)
TOLERANCE, SLACK, SIGNIFICANCE = 1.5, 0.01, 0.02
UNKNOWN_SLACK = 0.15
"""For a model that does not say how its own tables' likely matches scored. Some of those were no matches."""
FEWEST_BELOW = 3
DRIFTED = (
    "The likely matches of these records score lower than those that the model was trained on. So its recall figure "
    "does not hold here, and the pairs were found as with no labels. Label some of these records, and train again."
)


def _with_known(calibration: Calibration, scores: Array, known: int) -> Array:
    """A known match scores too well, so one that was held out stands in for it."""
    held_out = calibration.scores[calibration.found(-np.inf)]
    return np.append(scores, np.resize(held_out, known if len(held_out) else 0))


def with_typical(calibration: Calibration, scores: Array, known: int) -> Calibration:
    """`scores` are the model's, for the sure matches that are not among the `known` ones."""
    scores = _with_known(calibration, scores, known)
    return replace(calibration, typical=np.quantile(scores, SHARES)) if len(scores) else calibration


def for_these(calibration: Calibration, scores: Array, known: int) -> Calibration:
    """Moved down as far as the `scores` have moved, or withheld where that is far."""
    from scipy.special import bdtrc

    scores = _with_known(calibration, scores, known)
    typical = calibration.typical
    slack = SLACK
    if calibration.withheld or not len(scores) or not calibration.found(-np.inf).any():
        return calibration
    if typical is None:
        if 2 * known > len(calibration.scores):  # most known matches are here, so these are the training tables
            return calibration
        typical = np.quantile(_with_known(calibration, scores[:0], len(calibration.scores)), SHARES)
        slack = UNKNOWN_SLACK
    below = np.searchsorted(np.sort(scores), typical - 1e-4)
    if (bdtrc(below - 1, len(scores), TOLERANCE * SHARES + slack) < SIGNIFICANCE).any():
        return replace(calibration, withheld=DRIFTED)
    shown = SHARES * len(scores) >= FEWEST_BELOW
    if calibration.typical is None or not shown.any():
        return calibration
    falls = np.minimum(np.quantile(scores, SHARES) - typical, 0).round(3) * (typical < IDENTICAL)
    moved = calibration.scores + np.interp(calibration.scores, typical[shown], falls[shown])
    return replace(calibration, scores=np.where(calibration.scores < IDENTICAL, moved, calibration.scores))
