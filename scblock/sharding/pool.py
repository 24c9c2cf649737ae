"""The pairs that the shards have found so far, held within the memory."""

from dataclasses import dataclass, field, replace

import numpy as np

from scblock.cutting.candidates import DECIMALS, Histogram
from scblock.forecast import WAITING
from scblock.limits import check_pair_count
from scblock.scored import NO_PAIRS, Scored, oriented
from scblock.scoring.calibration import IDENTICAL, WORTH_A_LOOK, Calibration
from scblock.sharding.shard import summed_odds
from scblock.text.copies import row_pair_counts
from scblock.text.corpus import Corpus


@dataclass
class BoundedPool:
    """Pairs of items. Where they stand for more than `most` pairs of rows, the least likely are let go."""

    corpus: Corpus
    most: int
    k: int | None
    pairs: Scored = NO_PAIRS
    waiting: list[Scored] = field(default_factory=list)
    floor: float = -np.inf
    """The highest score that was let go."""

    def __post_init__(self) -> None:
        left, right = self.corpus.left.copies, self.corpus.right.copies
        identical = 0 if self.k else int(row_pair_counts(left, right, left.repeated(right, IDENTICAL)).sum())
        check_pair_count(identical, "Identical records")
        self.most = max(self.most - identical, 1)

    def add(self, found: Scored) -> None:
        self.waiting.append(found)
        if sum(own.size for own in self.waiting) > WAITING * self.pairs.size:
            self.settle()

    def settle(self) -> None:
        self.pairs, self.waiting = Scored.stack([self.pairs, *self.waiting]), []
        self.pairs = summed_odds([self.pairs])
        self.pairs = self._nearest(self.k) if self.k else self._likeliest()

    def _nearest(self, k: int) -> Scored:
        pairs, corpus = self.pairs, self.corpus
        if pairs.size <= self.most:
            return pairs
        if corpus.dedupe:
            return oriented([Scored.stack([pairs.best(k), pairs.swapped().best(k)]).best(k)], True, True)
        return pairs.best(k) if corpus.left_is_smaller else pairs.swapped().best(k).swapped()

    def _likeliest(self) -> Scored:
        scores = self.pairs.score.round(DECIMALS)
        rows = row_pair_counts(self.corpus.left.copies, self.corpus.right.copies, self.pairs)
        if rows.sum() > self.most:
            self.floor = max(self.floor, Histogram.of(scores, rows, 0).level_for(self.most + 1))
        return self.pairs.take((scores > self.floor) | (scores >= IDENTICAL))

    def with_losses(self, calibration: Calibration | None) -> Calibration | None:
        """Known matches that score as low as the pairs that were let go count as lost."""
        if self.floor > WORTH_A_LOOK:
            # Among the bulk of the matches, the plan's sample does not score closely enough as the shards do.
            return calibration and replace(calibration, withheld="The memory placed the cut, and not the labels.")
        return calibration and replace(
            calibration, scores=np.where(calibration.scores > self.floor, calibration.scores, -np.inf)
        )
