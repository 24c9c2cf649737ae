"""Shared neighbours. Records of one entity have the same neighbourhood, even where their texts differ."""

import numpy as np

from scblock.arrays import Array, kernel, starts_of
from scblock.runtime import in_chunks, stage
from scblock.scored import Partners, Scored, best_partners, offer
from scblock.search.sparse import SparseIndex
from scblock.text.corpus import Corpus
from scblock.text.grams import GRAM_COUNT, Bags

STRONGEST_TIES = 12
MEMBERS = 24
SEARCH_DEPTH = 60
WEAKEST_TIE = 0.02


@kernel
def _two_steps(steps: Partners, degrees: Array, first: int, last: int, reached: Partners) -> None:
    reach, touched = np.zeros(len(degrees), np.float32), np.empty((STRONGEST_TIES + 1) ** 2, np.int64)
    for node in range(first, last):
        count = 0
        for i in range(STRONGEST_TIES + 1):
            middle = steps.rows[node, i]
            if middle < 0:
                break
            for j in range(STRONGEST_TIES + 1):
                other = steps.rows[middle, j]
                if other < 0:
                    break
                if reach[other] == 0:
                    touched[count] = other
                    count += 1
                reach[other] += steps.scores[node, i] * steps.scores[middle, j] / degrees[middle]
        for other in touched[:count]:
            if reach[other] > reached.scores[node - first, -1]:
                offer(reached.rows[node - first], reached.scores[node - first], other, reach[other])
            reach[other] = 0


@stage("scoring")
def neighbourhoods_of(corpus: Corpus, ties: Scored) -> Bags:
    """For each node, a unit vector of where two steps along the ties lead. A tie's score is its strength, up to 1."""
    ties = ties.take(ties.score > WEAKEST_TIE)
    tied = np.zeros(corpus.size, bool)
    ties = corpus.nodes_of(ties)
    tied[ties.left] = tied[ties.right] = True
    tied_before = starts_of(tied)  # most records of a large table have no tie, and need no work
    ties = ties.renumbered([tied_before])
    nodes = np.arange(tied_before[-1])
    steps = best_partners([Scored.of(nodes, nodes, 1.0), ties, ties.swapped()], len(nodes), STRONGEST_TIES + 1, 0)
    degrees = steps.scores.sum(axis=1)

    def work(first: int, last: int) -> Bags:
        reached = best_partners([], last - first, MEMBERS, 0)
        _two_steps(steps, degrees, first, last, reached)
        lengths = np.linalg.norm(reached.scores, axis=1, keepdims=True)
        real = reached.scores > WEAKEST_TIE * lengths
        members = reached.rows[real] % GRAM_COUNT
        return Bags(
            starts_of(real.sum(axis=1)), members, np.zeros(len(members), np.uint16), (reached.scores / lengths)[real]
        )

    reached = Bags.stack(in_chunks(work, len(nodes)))
    return reached._replace(starts=reached.starts[tied_before])


def pairs_in_one_neighbourhood(corpus: Corpus, neighbourhoods: Bags, most: int) -> Scored:
    asking = np.flatnonzero(np.diff(neighbourhoods.starts[: len(corpus.left) + 1]) > 3)
    spans = np.tile([corpus.offset, corpus.size], (corpus.size, 1))
    near = SparseIndex(neighbourhoods).neighbours(neighbourhoods, asking, spans, SEARCH_DEPTH, 2_000)
    near = corpus.items_at(near.take(near.score > 0.1))
    return near if near.size <= most else near.take(np.sort(np.argpartition(-near.score, most)[:most]))
