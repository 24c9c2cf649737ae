"""How a record's partners compete, and how many partners the records of each table tend to have."""

from dataclasses import dataclass

import numpy as np

from scblock.arrays import Array, kernel, sigmoid
from scblock.scored import Partners, Scored, partners_by_node
from scblock.scoring.linear import Block
from scblock.text.corpus import Corpus
from scblock.text.tfidf import cosines

ROUNDS = 10
LOWEST, HIGHEST = -12.0, 12.0
PRIOR_RECORDS = 5


@kernel
def _propagate(nodes: Scored, totals: Array, offers: Array) -> None:
    """Belief propagation for a matching. A pair's odds, as each record sees them, allow for the other's options."""
    for _ in range(ROUNDS):
        for pair in range(len(offers)):
            a, b, odds = nodes.left[pair], nodes.right[pair], nodes.score[pair]
            to_a = odds / (1 + max(totals[b] - offers[pair, 1], 0))
            to_b = odds / (1 + max(totals[a] - offers[pair, 0], 0))
            totals[a] += to_a - offers[pair, 0]
            totals[b] += to_b - offers[pair, 1]
            offers[pair, 0], offers[pair, 1] = to_a, to_b


def _table_shape(best: Array) -> dict[str, float]:
    """From each record's two best log odds."""
    chances, records = sigmoid(best), len(best) + PRIOR_RECORDS
    sure = sigmoid(2 * (best - 2))

    def share(values: Array, total: float, usual: float) -> float:
        return float(np.log((values.sum() + PRIOR_RECORDS * usual) / total))

    return {
        "matched_share": share(chances[:, 0], records, 0.5) / 2,
        "second_partner_share": share(chances[:, 1], chances[:, 0].sum() + PRIOR_RECORDS, 0.2) / 2,
        "sure_second_partner_share": share(sure[:, 1], sure[:, 0].sum() + PRIOR_RECORDS, 0.1) / 2,
    }


def expected_partners(corpus: Corpus, pairs: Scored) -> Array:
    """For each node, from log odds."""
    chances = sigmoid(pairs.score)
    ours, theirs = (np.bincount(nodes, chances, corpus.size) for nodes in (pairs.left, pairs.right + corpus.offset))
    return (ours + theirs).astype(np.float32)


@dataclass(frozen=True)
class Competition:
    corpus: Corpus
    pairs: Scored
    best: Partners
    expected: Array
    """Partners of each node."""
    other_offers: Array
    """For each pair and side, the odds that its record is taken by another."""
    shapes: list[dict[str, float]]

    @staticmethod
    def of(corpus: Corpus, pairs: Scored) -> Competition:
        pairs = pairs.with_score(np.clip(pairs.score, LOWEST, HIGHEST))
        nodes = corpus.nodes_of(pairs).with_score(np.exp(pairs.score))
        totals, offers = np.zeros(corpus.size), np.zeros((pairs.size, 2))
        _propagate(nodes, totals, offers)
        others = np.maximum(np.column_stack([totals[nodes.left], totals[nodes.right]]) - offers, 0).astype(np.float32)
        best = partners_by_node(pairs, corpus.offset, corpus.size, 2, LOWEST)
        shapes = [_table_shape(own) for own in corpus.by_side(best.scores)]
        return Competition(corpus, pairs, best, expected_partners(corpus, pairs), others, shapes)

    def features(self, places: Array | slice, side: int) -> Block:
        """Two partners of one record are duplicates of each other, so a rival like this partner is no threat."""
        corpus, pairs = self.corpus, self.pairs.take(places)
        own, partner = pairs[side] + side * corpus.offset, pairs[1 - side]
        partner_offset, others = (1 - side) * corpus.offset, corpus.sides[side - 1]
        is_best = (self.best.rows[own, 0] == partner + partner_offset).astype(np.int64)
        rival, rival_score = self.best.rows[own, is_best] - partner_offset, self.best.scores[own, is_best]
        has_rival, likeness = rival_score > -6, np.zeros(pairs.size, np.float32)
        in_runs, scattered = (partner, rival) if side else (rival, partner)  # the pairs are grouped by left record
        likeness[has_rival] = cosines(others.bags, others.bags, in_runs[has_rival], scattered[has_rival])
        return Block.of(
            taken=np.log1p(self.other_offers[places, side]) / 4,
            rival_score=rival_score / 6,
            rival_lead=np.tanh((rival_score - pairs.score) / 3),
            rival_likeness=likeness,
            likely_rival_likeness=likeness * sigmoid(rival_score),
            other_partners=np.log1p(np.maximum(self.expected[own] - sigmoid(pairs.score), 0)),
        )
