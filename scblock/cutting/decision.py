"""The one cut. `block`, the stored index and the cluster all decide it here, and all apply it here."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from scblock.arrays import sigmoid
from scblock.cutting.candidates import DECIMALS, Candidates, Histogram
from scblock.limits import check_pair_count
from scblock.runtime import note
from scblock.scored import Scored
from scblock.scoring.calibration import CERTAIN, IDENTICAL, WORTH_A_LOOK, Calibration, Estimate, matches_needed
from scblock.settings import Cut

DEFAULT_RECALL, DEFAULT_K = 0.995, 10
SURELY_WORTH_A_LOOK, FEW_PAIRS = -4.0, 500
WORTH_OF_A_MATCH = 500
"""In pairs, where known matches show how many more a deeper cut finds."""
MOST_PAIRS_A_MATCH = 100
"""Only a recall target that the user named may cost more."""
NOT_MEASURED = "Recall was not measured. Known matches (--train) give an estimate; `scblock label` collects them."
ALL_COPIES = "All known matches are exact copies, so they say nothing of other matches."


class Tally(Protocol):
    """What a cut needs to know of the candidates, wherever they lie."""

    @property
    def histogram(self) -> Histogram: ...
    @property
    def calibration(self) -> Calibration | None: ...
    @property
    def depth(self) -> int: ...
    @property
    def has_log_odds(self) -> bool: ...
    @property
    def out_of_room(self) -> float: ...


@dataclass(frozen=True)
class Decision:
    """Keep each record's `k` nearest, or else the pairs from `level` up, at most `budget` of them."""

    description: str
    level: float = np.inf
    k: int = 0
    budget: int | None = None
    keeps_known: bool = True
    estimate: Estimate | None = None
    target_reached: bool | None = None

    def summary(self) -> dict[str, Any]:
        level = self.level if np.isfinite(self.level) else -self.k if self.k and self.estimate else None
        return {
            "estimated_recall": self.estimate and self.estimate.recall,
            "recall_interval": self.estimate and list(self.estimate.interval),
            "entity_recall": self.estimate and self.estimate.entity_recall,
            "target_reached": self.target_reached,
            "judging_matches": self.estimate.matches if self.estimate else 0,
            "cut": self.description,
            "cut_level": level,
        }


def _by_k(k: int, calibration: Calibration | None, depth: int) -> Decision:
    if k > depth:
        note(f"Only {depth} partners a record were retrieved. For k = {k}, block again.")
    estimate = calibration.estimate(-min(k, depth)) if calibration and calibration.by_rank else None
    return Decision(f"k = {k}", k=k, keeps_known=False, estimate=estimate)


def _by_budget(budget: int, calibration: Calibration | None, histogram: Histogram) -> Decision:
    check_pair_count(min(budget, int(histogram.row_pairs.sum())), "--budget")
    room = budget - histogram.certain
    if room < 0:
        note(f"The {histogram.certain:,} known matches and --always pairs exceed the budget, and were all written.")
    level = histogram.level_for(room) if room > 0 else CERTAIN
    estimate = calibration.estimate(level) if calibration and not calibration.by_rank else None
    return Decision(f"the best {budget:,} pairs", level, budget=max(budget, histogram.certain), estimate=estimate)


def level_with_no_labels(histogram: Histogram) -> float:
    """Where the pairs multiply as the score falls, they are the bulk of the non-matches, and the cut stops short."""
    likelier = histogram.pairs_above(np.array([SURELY_WORTH_A_LOOK], np.float32))[0]
    return max(WORTH_A_LOOK, histogram.level_for(2 * likelier + FEW_PAIRS))


def _unlabelled(tally: Tally) -> Decision:
    if not tally.has_log_odds:
        return Decision(f"k = {DEFAULT_K}", k=DEFAULT_K)
    level = level_with_no_labels(tally.histogram)
    if level <= (out_of_room := tally.out_of_room) < IDENTICAL:
        level = out_of_room + 10**-DECIMALS / 2
        note("Less likely pairs did not fit the memory, and were left out. More --memory would keep them.")
    return Decision(f"pairs with a chance of {sigmoid(np.array(level)):.1%} and up", level)


def _judged(decision: Decision, calibration: Calibration, level: float, target: float) -> Decision:
    estimate = calibration.estimate(level)
    placed = calibration.can_place(target)
    if not placed:
        needed = f"needs at least {matches_needed(target):,}" if target < 1 else "cannot be shown by any number of"
        note(
            f"A recall of {target:.4g} {needed} known matches; "
            f"the {estimate.matches:,} that judged it count as {calibration.effective_size:,.0f} independent ones, "
            "so the cut is on the safe side."
        )
    if estimate.recall < target - 1e-9:
        note(
            f"The target of {target:.4g} was not reached: the cut keeps about {estimate.recall:.1%} of the matches, "
            f"and all that was retrieved holds {calibration.estimate(-np.inf).recall:.1%}."
        )
        return replace(decision, estimate=estimate, target_reached=False)
    if placed and not calibration.by_rank:  # the cut keeps the match that it lies on by design, which flatters
        share = estimate.matches / (estimate.matches + 1)
        joined = estimate.entity_recall and estimate.entity_recall * share
        estimate = estimate._replace(recall=estimate.recall * share, entity_recall=joined)
    return replace(decision, estimate=estimate, target_reached=placed or None)


def _by_tuned_k(target: float, calibration: Calibration, depth: int) -> Decision:
    k = next((k for k in range(1, depth) if calibration.recall(-k) >= target), depth)
    k = k if calibration.can_place(target) else max(k, min(DEFAULT_K, depth))
    return _judged(Decision(f"k = {k}, tuned for {target:.4g} recall", k=k), calibration, -k, target)


def _where_pairs_stop_paying(calibration: Calibration, histogram: Histogram) -> float:
    """No higher than with no labels."""
    order = np.argsort(-calibration.scores)[: calibration.found(-np.inf).sum()]
    levels = np.minimum(np.append(WORTH_A_LOOK, calibration.scores[order] - 10**-DECIMALS), WORTH_A_LOOK).astype(
        np.float32
    )
    gained = np.append(0, np.cumsum(calibration.shares[order])) * histogram.expected_matches()
    return float(levels[np.argmax(WORTH_OF_A_MATCH * gained - histogram.pairs_above(levels))])


def _by_recall(asked: float | None, calibration: Calibration, histogram: Histogram) -> Decision:
    """Where the labels cannot vouch for the target, or it is out of reach, the cut lies where pairs stop paying."""
    target = asked or DEFAULT_RECALL
    level = min(calibration.threshold(target), IDENTICAL) - 10**-DECIMALS
    pairs = histogram.pairs_above(np.array([level], np.float32))[0]
    is_too_dear = asked is None and pairs > MOST_PAIRS_A_MATCH * histogram.expected_matches()
    if calibration.recall(level) < target - 1e-9 or is_too_dear:
        level = _where_pairs_stop_paying(calibration, histogram)
    elif not calibration.can_place(target):
        level = min(level, WORTH_A_LOOK)
    return _judged(Decision(f"score {level:.2f} and up, for {target:.4g} recall", level), calibration, level, target)


def decide(cut: Cut, tally: Tally) -> Decision:
    calibration = tally.calibration
    cut.check_labels(calibration is not None)
    if calibration is None:
        note(NOT_MEASURED)
    elif withheld := calibration.withheld or (ALL_COPIES if (calibration.scores == IDENTICAL).all() else None):
        note(f"No recall is given. {withheld}")
        calibration = None
    if cut.k:
        return _by_k(cut.k, calibration, tally.depth)
    if cut.budget:
        return _by_budget(cut.budget, calibration, tally.histogram)
    if calibration is None:
        return _unlabelled(tally)
    if calibration.by_rank:
        return _by_tuned_k(cut.recall or DEFAULT_RECALL, calibration, tally.depth)
    return _by_recall(cut.recall, calibration, tally.histogram)


def shares_of(decision: Decision, parts: list[Histogram]) -> list[Decision]:
    """A decision for each part of the candidates. Ties at the end of a budget go to the first parts."""
    if decision.budget is None:
        return [decision] * len(parts)
    levels = np.array([np.nextafter(np.float32(decision.level), np.inf), decision.level], np.float32)
    sure, with_ties = np.array([part.pairs_above(levels) for part in parts]).T
    ties = np.diff(np.minimum(np.cumsum(with_ties - sure), decision.budget - sure.sum()), prepend=0)
    return [replace(decision, budget=int(budget)) for budget in sure + ties]


def apply(decision: Decision, candidates: Candidates, nearest: Scored | None = None) -> Scored:
    """The pairs of rows that are kept. A cluster has found each record's `nearest` already."""
    if decision.k:
        pairs = candidates.nearest(decision.k) if nearest is None else nearest
    else:
        pairs = candidates.above(decision.level)
    certain = candidates.certain if decision.keeps_known else candidates.forced
    if certain.size:
        top = max(CERTAIN, float(np.ceil(pairs.score.max(initial=0))) + 1)  # BM25's scores have no bound
        pairs = Scored.stack([Scored.of(certain.left, certain.right, top), pairs.take(~pairs.among(certain))])
    if decision.budget is not None and pairs.size > decision.budget:
        pairs = pairs.take(np.sort(np.argsort(-pairs.score, kind="stable")[: decision.budget]))
    return pairs
