"""Known matches in folds of whole entities, and their scores under models that never saw them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from scblock.arrays import Array, distinct, find
from scblock.labels.known import Labels
from scblock.runtime import parallel_map
from scblock.scored import NO_PAIRS, Scored
from scblock.scoring.calibration import IDENTICAL
from scblock.scoring.representation import Representation
from scblock.text.corpus import Corpus

FOLDS = 3
QUANTILE_PLACES = (20 * 1.2 ** np.arange(90)).astype(np.int64)
LOST_MATCH_COST = 100
"""In pairs for each record."""
COSTED_RECALLS = (0.8, 0.9, 0.935, 0.95, 0.97, 0.98, 0.99, 0.995)


class HeldOut(NamedTuple):
    scores: Array
    """For each known match, on the scale of its fold's model."""
    quantiles: list[Array]
    """Of each fold's pool."""
    cost: float
    """The mean log of the pairs needed for each of COSTED_RECALLS."""
    dilution: float
    """Pairs for each match at 95% recall, over those at 50%. It is 1 for a perfect order, however few have a label."""


@dataclass(frozen=True)
class Folds:
    corpus: Corpus
    matches: Scored
    """Pairs of items, one for each match of the labels, with -1 for a row that cannot be searched for."""
    entities: Array
    links: Array
    """The two rows of each match, numbered anew."""
    of_match: Array
    of_left: Array
    """A pair belongs to its left item's fold."""
    representation: Representation
    answered: Scored
    """All pairs that were drawn and answered, where no other is a known match."""

    @staticmethod
    def of(corpus: Corpus, labels: Labels, representation: Representation, seed: int) -> Folds:
        matches = corpus.items_of(labels.matches)
        of_match = labels.folds(FOLDS, seed)
        of_left = np.random.default_rng(seed).integers(FOLDS, size=len(corpus.left) + 1)
        for items in (matches.right, matches.left) if corpus.dedupe else (matches.left,):
            of_left[items] = of_match
        answered = corpus.items_of(labels.drawn) if labels.matches.among(labels.drawn).all() else NO_PAIRS
        return Folds(corpus, matches, labels.entities, labels.links, of_match, of_left[:-1], representation, answered)

    @cached_property
    def _keys(self) -> Array:
        either_way = [self.matches, self.matches.swapped()] if self.corpus.dedupe else [self.matches]
        return distinct(Scored.stack(either_way).keys)

    @cached_property
    def has_label(self) -> Array:
        """For each node."""
        known, flags = self.known(), np.zeros(self.corpus.size, bool)
        flags[known.left] = flags[known.right + self.corpus.offset] = True
        return flags

    def are_labelled(self, pairs: Scored) -> Array:
        return find(self._keys, pairs.keys) >= 0

    def known(self, left_out: int | None = None) -> Scored:
        """The matches that a search could find, less those of one fold."""
        return self.matches.take(self.corpus.searchable(self.matches) & (self.of_match != left_out))

    def _placed(self, pool: Scored) -> tuple[Array, Array, Array]:
        """Each match's score and place in a pool, and the scores at fixed places among the pairs with no label."""
        identical = self.corpus.dedupe & (self.matches.left == self.matches.right) & (self.matches.left >= 0)
        scores = np.where(identical, IDENTICAL, pool.scores_of(self.matches))
        others = np.sort(pool.score[~self.are_labelled(pool)])
        found = np.sort(scores[np.isfinite(scores) & ~identical])
        places = len(others) - np.searchsorted(others, scores) + len(found) - np.searchsorted(found, scores)
        places[np.isinf(scores)] = max(pool.size, LOST_MATCH_COST * self.corpus.size)
        return scores, places, others[::-1][QUANTILE_PLACES[: np.searchsorted(QUANTILE_PLACES, len(others))]]

    def held_out(self, pools: list[Scored]) -> HeldOut:
        """`pools[f]` was scored without fold f. One pool serves all folds."""
        scores, places, quantiles = zip(*parallel_map(self._placed, pools), strict=True)
        own = (self.of_match % len(pools), np.arange(self.matches.size))

        def pairs_for(recalls: tuple[float, ...]) -> Array:
            return np.quantile(
                np.array(places)[own] + 10, recalls, weights=self.representation.weights, method="inverted_cdf"
            )

        early, late = pairs_for((0.5, 0.95)) / (0.5, 0.95)
        return HeldOut(
            np.array(scores)[own], list(quantiles), float(np.log(pairs_for(COSTED_RECALLS)).mean()), float(late / early)
        )

    def on_scale_of(self, final: Scored, held_out: HeldOut) -> Array:
        """Each fold's model has a scale of its own. A match gets the `final` pool's score for its place in its own."""
        scores, wanted = held_out.scores.copy(), self._placed(final)[2]
        for fold, quantiles in enumerate(held_out.quantiles):
            own = (self.of_match % len(held_out.quantiles) == fold) & (scores < IDENTICAL)
            if steps := min(len(quantiles), len(wanted)):
                shifts = wanted[:steps] - quantiles[:steps]
                scores[own] += np.interp(scores[own], quantiles[:steps][::-1], shifts[::-1])
        return scores
