"""How a pair ranks among each of its two records' other partners."""

from typing import NamedTuple

import numpy as np

from scblock.arrays import Array, kernel
from scblock.prefetch import AHEAD, prefetch
from scblock.scored import Scored, best_partners
from scblock.scoring.linear import Block, record_of
from scblock.text.corpus import Corpus

PARTNERS = 8
OF_RANK = record_of("margin", "lead", "rank", "crowding")
SIDES = ("left_", "right_", "least_", "most_")


@kernel
def _rank_features(best: Array, rows: Array, scores: Array, out: Array) -> None:
    for pair in range(len(rows)):
        prefetch(best, rows[min(pair + AHEAD, len(rows) - 1)])
        own, score, above, total = best[rows[pair]], scores[pair], 0, np.float32(0)
        for place in range(PARTNERS):
            above += own[place] > score + 1e-5
            total += own[place]
        out[pair]["margin"] = min(score - own[0], 0)
        out[pair]["lead"] = max(score - own[1], 0)
        out[pair]["rank"] = above / (above + 2)
        out[pair]["crowding"] = total / PARTNERS


@kernel
def _compare_sides(values: Array, symmetric: bool) -> None:
    """For each pair and each of SIDES. The first two are given."""
    for pair in range(len(values)):
        for feature in range(values.shape[2]):
            left, right = values[pair, 0, feature], values[pair, 1, feature]
            values[pair, 2, feature], values[pair, 3, feature] = min(left, right), max(left, right)
            if symmetric:
                values[pair, 0, feature] = values[pair, 1, feature] = (left + right) / 2


class Rivals(NamedTuple):
    """The best scores of each left item and of each right one."""

    left: Array
    right: Array | None
    """None for records that arrive alone: their partners have no other offers."""
    symmetric: bool = False
    """In one table it does not matter which record stands on the left."""

    @staticmethod
    def of(corpus: Corpus, pool: Scored, floor: float) -> Rivals:
        if corpus.dedupe:
            best = best_partners([pool, pool.swapped()], len(corpus.left), PARTNERS, floor).scores
            return Rivals(best, best, symmetric=True)
        right = best_partners([pool.swapped()], len(corpus.right), PARTNERS, floor).scores
        return Rivals.of_left(pool, len(corpus.left), floor)._replace(right=right)

    @staticmethod
    def of_left(pool: Scored, size: int, floor: float) -> Rivals:
        return Rivals(best_partners([pool], size, PARTNERS, floor).scores, None)

    def with_usual(self, on_right: bool, scores: Array) -> Rivals:
        """For a side that did not ask. Its records have rivals too, though the pool does not show them."""
        own = self.right if on_right and self.right is not None else self.left
        best = np.sort(np.hstack([own, np.broadcast_to(scores, (len(own), len(scores)))]), axis=1)
        best = np.ascontiguousarray(best[:, ::-1][:, :PARTNERS])
        return self._replace(right=best) if on_right else self._replace(left=best)

    def features(self, pairs: Scored) -> Block:
        out = np.zeros((pairs.size, len(SIDES)), OF_RANK)
        _rank_features(self.left, pairs.left, pairs.score, out[:, 0])
        if self.right is not None:
            _rank_features(self.right, pairs.right, pairs.score, out[:, 1])
        block = Block.of_records(out, SIDES)
        _compare_sides(block.values.reshape(*out.shape, len(OF_RANK.names or ())), self.symmetric)
        return block
