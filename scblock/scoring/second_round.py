"""Round two weighs round one's score, how the pair's records are sought by others, and the neighbours they share."""

from dataclasses import dataclass

import numpy as np

from scblock.arrays import Array, sigmoid
from scblock.runtime import stage
from scblock.scored import NO_PAIRS, Scored, merge
from scblock.scoring.competition import Competition
from scblock.scoring.first_round import FirstRound
from scblock.scoring.graph import Graph
from scblock.scoring.linear import Block, Features, Weights, scores_by
from scblock.scoring.rivals import Rivals
from scblock.text.copies import row_pair_counts
from scblock.text.corpus import Corpus

LOGIT_SCALE = 10.0
"""Round one's scores are divided by this, to bring them to the size of other features."""
LOWEST_LOGIT = -15.0
FEW_COPIES = 4


def log_copies(corpus: Corpus, pairs: Scored) -> Array:
    row_pairs = row_pair_counts(corpus.left.copies, corpus.right.copies, pairs)
    return np.log(np.maximum(row_pairs / FEW_COPIES, 1), dtype=np.float32)


@dataclass(frozen=True)
class SecondRound:
    corpus: Corpus
    pool: Scored
    """With round one's scores."""
    rivals: Rivals
    graph: Graph
    competition: Competition

    @staticmethod
    @stage("scoring")
    def of(
        corpus: Corpus, first: FirstRound, weights: Weights, pool: Scored, known: Scored, by_graph: bool
    ) -> SecondRound:
        """`pool` is the first round's, scored by its `weights`.

        `known` matches are certain ties in the graph. They are no rivals: no held-out pair ever meets one.
        """
        rivals = Rivals.of(corpus, pool, LOWEST_LOGIT)
        graph = Graph.of(corpus, merge([pool.with_score(sigmoid(pool.score)), known]) if by_graph else NO_PAIRS)
        near = graph.near_pairs()
        pool = Scored.stack([pool, first.scored_others(near.take(~near.among(pool)), weights)])
        return SecondRound(corpus, pool, rivals, graph, Competition.of(corpus, pool))

    @property
    def rough_scores(self) -> Array:
        return self.pool.score

    def features_at(self, places: Array | slice) -> Features:
        corpus, pairs = self.corpus, self.pool.take(places)
        ranks = self.rivals.features(pairs)
        scale = np.array([1 if name.endswith("rank") else LOGIT_SCALE for name in ranks.names], np.float32)
        own = Block.of(
            constant=np.ones(pairs.size),
            first_score=pairs.score / LOGIT_SCALE,
            copies=log_copies(corpus, pairs),
            **self.graph.features(pairs),
        )
        left, right = (self.competition.features(places, side) for side in (0, 1))
        values = [(left.values + right.values) / 2] * 2 if corpus.dedupe else [left.values, right.values]
        sides = [
            Block([f"{side}_{name}" for name in left.names], own)
            for side, own in zip(("left", "right"), values, strict=True)
        ]
        return [own, Block(ranks.names, ranks.values / scale), *sides]

    @stage("scoring")
    def scored(self, weights: Weights) -> Scored:
        return self.pool.with_score(scores_by(self.features_at, self.pool.size, [weights])[0])
