"""Where to cut for a recall target, and what recall a cut gives on unseen matches."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from scblock.arrays import Array, State
from scblock.groups import components
from scblock.scored import Scored

IDENTICAL, CERTAIN = 99.0, 100.0
"""Scores above any that is computed: of identical records, and of known matches and --always pairs."""
WORTH_A_LOOK = -5.3
"""Log odds, 1 in 200. Below it pairs stop paying, unless known matches say otherwise."""
MOST_FROM_AN_ENTITY = 5
"""Independent matches, however many it has."""


class Estimate(NamedTuple):
    recall: float
    interval: tuple[float, float]
    matches: int
    entity_recall: float | None
    """With the matches that other found ones imply."""


class Range(NamedTuple):
    least: float = 0.0
    likely: float = 0.0
    most: float = 0.0

    def and_also(self, other: Range) -> Range:
        """Of two shares that are independent."""
        return Range(*(1 - (1 - a) * (1 - b) for a, b in zip(self, other, strict=True)))


def matches_needed(target: float) -> float:
    return math.inf if target >= 1 else math.ceil(round(target / (1 - target), 6))


def kish_size(weights: Array) -> float:
    """How many equal weights would tell as much."""
    return round(float(weights.sum() ** 2 / max(weights @ weights, 1e-300)), 6)


def _clopper_pearson(share: float, count: float) -> tuple[float, float]:
    from scipy.special import betaincinv

    found, missed = share * count, (1 - share) * count
    low = float(betaincinv(found, missed + 1, 0.025)) if found > 1e-9 else 0.0
    return low, float(betaincinv(found + 1, missed, 0.975)) if missed > 1e-9 else 1.0


@dataclass(frozen=True)
class Calibration:
    """Known matches, scored by a model that never saw their entity, and how they stand for the unseen ones."""

    scores: Array
    """Minus infinity for a match that was not retrieved."""
    entities: Array
    unseen: float
    """About how many unlabelled matches the estimate speaks for."""
    by_rank: bool = False
    """The scores are minus each match's rank."""
    weights: Array | None = None
    """How many matches each stands for. By default all count alike."""
    links: Array | None = None
    """The two records of each match, numbered from 0."""
    loss_weight: float = 0.0
    """That a match under the cut would have. Where it is high, seeing none shows little."""
    lost: Range = Range()
    """The share of matches that no cut keeps, and that no label shows."""
    unwritten: Range = Range()
    """The share that lies in large groups of copies, which only their first rows stand for."""
    given: Range = Range()
    """The share that the labels lead to, by other matches of the same records."""
    forced: float = 0.0
    """The share that --always pairs, where the `scores` do not show it."""
    doubted: Array | None = None
    """Scores of likely matches of a kind that has no label, and the share of all matches that each stands for."""
    typical: Array | None = None
    """Some quantiles of the likely matches' scores, in the tables that were labelled."""
    withheld: str | None = None
    """Why these matches do not speak for the others."""

    def state(self) -> State:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @staticmethod
    def restore(state: State) -> Calibration:
        ranges: State = {name: Range(*state.get(name, ())) for name in ("lost", "unwritten", "given")}
        return Calibration(**state | ranges)

    @cached_property
    def shares(self) -> Array:
        weights = np.ones(len(self.scores)) if self.weights is None else self.weights
        return weights / weights.sum()

    @property
    def _all_lost(self) -> Range:
        return self.lost.and_also(self.unwritten)

    @cached_property
    def _entity_shares(self) -> Array:
        return np.bincount(self.entities, self.shares)

    @cached_property
    def effective_size(self) -> float:
        """A few losses say little about how they bunch, so this lies midway between the matches and the entities."""
        entities = kish_size(self._entity_shares)
        size = min(math.sqrt(kish_size(self.shares) * entities), MOST_FROM_AN_ENTITY * entities)
        return (
            min(size, self.weights.sum() / self.loss_weight) if self.loss_weight and self.weights is not None else size
        )

    def can_place(self, target: float) -> bool:
        return self.effective_size >= matches_needed(target)

    def threshold(self, target: float) -> float:
        """An unseen match falls under the j-th lowest of n scores with chance j / (n + 1).

        Where matches are lost in bunches, a bunch counts as the one unseen match. Where the score is
        of a match not retrieved, or there are too few, the lowest one retrieved serves.
        """
        order = np.argsort(self.scores)
        ordered, below = self.scores[order], np.cumsum(self.shares[order])
        found = ordered[np.isfinite(ordered)]
        if not len(found):
            return -math.inf

        def score_at(share: float) -> float:
            return float(max(ordered[max(int(np.searchsorted(below, share + 1e-9)) - 1, 0)], found[0]))

        one = 1 / kish_size(self.shares)
        affordable = (1 + one) * (1 - target / max(1 - self._all_lost.likely, 1e-9))
        bunch = int(1 / (one * self._independent_size(score_at(affordable))))
        return score_at(affordable - one * max(bunch - 1, 0))

    def _independent_size(self, threshold: float) -> float:
        """How many independent matches would vary as the entities' losses do."""
        lost = self.shares * ~self.found(threshold)
        variance = ((np.bincount(self.entities, lost) - self._entity_shares * lost.sum()) ** 2).sum()
        return lost.sum() * (1 - lost.sum()) / variance if variance > 1e-18 else math.inf

    def found(self, threshold: float) -> Array:
        return np.isfinite(self.scores) & (self.scores >= threshold)

    def _share(self, flags: Array) -> float:
        return float(np.average(flags, weights=self.weights))

    def recall(self, threshold: float) -> float:
        return self._share(self.found(threshold)) * (1 - self._all_lost.likely)

    def _joined(self, threshold: float) -> float | None:
        if self.links is None:
            return None
        links = Scored.of(self.links[:, 0], self.links[:, 1], 1.0)
        entity = components(links.take(self.found(threshold)), int(self.links.max()) + 1)
        return self._share(entity[links.left] == entity[links.right])

    def estimate(self, threshold: float) -> Estimate:
        """With a 95% Clopper-Pearson interval, widened by all that the labels cannot show."""
        seen = self._share(self.found(threshold))
        unseen = max(self.unseen, len(self.scores) / 4)
        # The unseen matches are a finite set, and come in bunches too.
        size = min(self.effective_size, self._independent_size(threshold))
        low, high = _clopper_pearson(seen, size / (1 + kish_size(self.shares) / unseen))
        # The sample's error and the guess at what it cannot show are independent, so they add as squares.
        unshown = seen * (self.lost.most - self.lost.likely) / (1 - self.lost.likely)
        low = max(seen - math.hypot(seen - low, unshown), 0)
        if self.doubted is not None:
            low *= 1 - self.doubted[1] @ (self.doubted[0] < threshold)

        def in_all(recall: float, lost: float, given: float) -> float:
            return float(min(1, (given + (1 - given) * recall) * (1 - lost)))

        recall = in_all(max(seen, self.forced), self._all_lost.likely, self.given.likely)
        most_lost = self.lost._replace(most=self.lost.likely).and_also(self.unwritten).most
        low = in_all(max(low, self.forced / 2), most_lost, self.given.least)
        high = in_all(high + self.forced + 1 / unseen, self._all_lost.least, self.given.most)
        joined = self._joined(threshold)
        return Estimate(
            recall, (low, high), len(self.scores), joined and max(recall, in_all(joined, self.lost.likely, 0))
        )
