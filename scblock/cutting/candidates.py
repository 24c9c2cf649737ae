"""What a search retrieved, before any cut."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from scblock.arrays import Array, sigmoid
from scblock.limits import BYTES_PER_CUT_PAIR
from scblock.runtime import spare_memory
from scblock.scored import NO_PAIRS, Scored, merge, oriented
from scblock.scoring.calibration import CERTAIN, IDENTICAL, Calibration
from scblock.scoring.reasons import Reasons
from scblock.text.copies import Copies, nearest_rows, row_pair_counts, row_pairs

DECIMALS = 4
"""Of a score, as it is written and cut."""


class Histogram(NamedTuple):
    """Candidates by score, highest first. A cluster adds up its workers'."""

    scores: Array
    row_pairs: Array
    """Less the certain ones."""
    certain: int

    @staticmethod
    def of(scores: Array, row_pairs: Array, certain: int) -> Histogram:
        levels, counts = np.unique(scores.astype(np.float32), return_counts=True)
        odd = row_pairs != 1  # few are, and placing them all would cost more than the sort
        places = np.searchsorted(levels, scores[odd].astype(np.float32))
        return Histogram(levels[::-1], (counts + np.bincount(places, row_pairs[odd] - 1, len(levels)))[::-1], certain)

    @staticmethod
    def total(parts: list[Histogram]) -> Histogram:
        scores, rows, certain = zip(*parts, strict=True)
        return Histogram.of(np.concatenate(scores), np.concatenate(rows), sum(certain))

    def pairs_above(self, levels: Array) -> Array:
        above = np.append(0, np.cumsum(self.row_pairs))
        return self.certain + above[np.searchsorted(-self.scores, -levels, "right")].astype(np.int64)

    def level_for(self, pairs: float) -> float:
        """The highest score that keeps so many, besides the certain ones."""
        place = np.searchsorted(np.cumsum(self.row_pairs), pairs)
        return float(self.scores[place]) if place < len(self.scores) else -np.inf

    def expected_matches(self) -> float:
        """Where the scores are log odds."""
        return self.certain + float(sigmoid(self.scores) @ self.row_pairs)


@dataclass(frozen=True)
class Candidates:
    pool: Scored
    """Pairs of items."""
    left: Copies
    right: Copies
    left_asks: bool
    depth: int
    """Partners that each asking record was searched for."""
    calibration: Calibration | None = None
    asked: Scored | None = None
    """Where each record gets its nearest and no pool is shared: those, with the asking row on the left."""
    has_log_odds: bool = True
    known: Scored = NO_PAIRS
    """Rows that the model was given as matches."""
    forced: Scored = NO_PAIRS
    """Rows that --always pairs."""
    reasons: Reasons | None = None
    let_go: float = -np.inf
    """The highest score that a run in shards had no room for."""

    @staticmethod
    def of_pool(pool: Scored, left: Copies, right: Copies, depth: int, calibration: Calibration | None) -> Candidates:
        pool = Scored.stack([left.repeated(right, IDENTICAL), pool.with_score(pool.score.round(DECIMALS))])
        return Candidates(pool, left, right, left.table_size <= right.table_size, depth, calibration)

    @staticmethod
    def of_neighbours(asked: Scored, sizes: list[int], left_asks: bool, depth: int) -> Candidates:
        """`sizes` has the rows of one table or of two."""
        rows = [Copies.none(size) for size in sizes]
        asked = asked.with_score(asked.score.round(DECIMALS))
        return Candidates(
            oriented([asked], len(sizes) == 1, left_asks),
            rows[0],
            rows[-1],
            left_asks,
            depth,
            asked=asked,
            has_log_odds=False,
        )

    @property
    def dedupe(self) -> bool:
        return self.left is self.right

    def with_forced(self, forced: Scored, judged: Scored = NO_PAIRS) -> Candidates:
        """A match that --always pairs is found at any cut. `judged` has the calibration's matches, if they are here."""
        calibration = self.calibration
        if calibration and forced.size and judged.size:
            calibration = replace(calibration, scores=np.where(judged.among(forced), CERTAIN, calibration.scores))
        elif calibration and forced.size:
            gained = replace(self, forced=forced).forced_matches
            calibration = replace(calibration, forced=min(gained / max(calibration.unseen, 1), 1))
        return replace(self, forced=forced, calibration=calibration)

    @property
    def forced_matches(self) -> float:
        """The model may not see what the key shows, so a pair that it scores low still counts for half."""
        scores = self.scores_of(self.forced.take(~self.forced.among(self.known))) if self.forced.size else np.empty(0)
        return float(np.maximum(sigmoid(scores), 0.5).sum() if self.has_log_odds else len(scores))

    @cached_property
    def certain(self) -> Scored:
        return merge([self.known, self.forced]) if self.forced.size else self.known

    @cached_property
    def histogram(self) -> Histogram:
        pooled = self.scores_of(self.certain) if self.certain.size else np.empty(0)
        pooled = pooled[np.isfinite(pooled)]
        rows = np.append(row_pair_counts(self.left, self.right, self.pool), -np.ones(len(pooled)))
        return Histogram.of(np.append(self.pool.score, pooled), rows, self.certain.size)

    @property
    def out_of_room(self) -> float:
        """The highest score that does not fit the memory."""
        return max(self.let_go, self.histogram.level_for(spare_memory() // BYTES_PER_CUT_PAIR + 1))

    def scores_of(self, rows: Scored) -> Array:
        """Minus infinity for a pair that was not retrieved."""
        return self.pool.scores_of(self.left.items_of(self.right, rows))

    def above(self, level: float) -> Scored:
        return row_pairs(self.left, self.right, self.pool.take(self.pool.score >= level))

    def asking_for(self, k: int) -> Scored:
        """Each asking row, on the left, with its k best partners."""
        if self.asked is not None:
            return self.asked.best(k)
        if self.dedupe:
            turned = self.pool.take(self.pool.left != self.pool.right).swapped()
            return nearest_rows(self.left, self.left, Scored.stack([self.pool, turned]), k)
        if self.left_asks:
            return nearest_rows(self.left, self.right, self.pool, k)
        return nearest_rows(self.right, self.left, self.pool.swapped(), k)

    def nearest(self, k: int) -> Scored:
        return oriented([self.asking_for(k)], self.dedupe, self.left_asks)

    def by_rank(self) -> Scored:
        """Pairs of rows, scored by minus the least k that keeps them."""
        asked, ranks = self.asking_for(self.depth).ranked()
        return oriented([asked.with_score(-ranks.astype(np.float32))], self.dedupe, self.left_asks)
