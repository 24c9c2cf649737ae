"""Labels as a trainer needs them: by node."""

from dataclasses import dataclass

import numpy as np

from scblock.arrays import Array
from scblock.labels.known import Labels
from scblock.scored import Scored
from scblock.text.corpus import Corpus


@dataclass(frozen=True)
class Examples:
    matches: Array
    """Two nodes a row."""
    non_matches: Array
    entity: Array
    """For each node. A record with no known match is an entity of its own."""
    matched: Array
    """For each node, whether it has a known match."""

    @staticmethod
    def of(corpus: Corpus, labels: Labels | None) -> Examples:
        entity = np.arange(corpus.size)
        matched = np.zeros(corpus.size, bool)
        if labels is None:
            return Examples(np.empty((0, 2), np.int64), np.empty((0, 2), np.int64), entity, matched)
        (matches, usable) = _nodes(corpus, labels.matches)
        (non_matches, _) = _nodes(corpus, labels.non_matches)
        entity[matches] = corpus.size + labels.entities[usable, None]
        matched[matches] = True
        return Examples(matches, non_matches[entity[non_matches[:, 0]] != entity[non_matches[:, 1]]], entity, matched)

    @staticmethod
    def of_relevance(corpus: Corpus, graded: Scored) -> Examples:
        """Every record stays an entity of its own."""
        matches, others = (_nodes(corpus, graded.take(own))[0] for own in (graded.score > 0, graded.score <= 0))
        return Examples(matches, others, np.arange(corpus.size), np.zeros(corpus.size, bool))


def _nodes(corpus: Corpus, rows: Scored) -> tuple[Array, Array]:
    items = corpus.items_of(rows)
    nodes = np.column_stack([items.left, items.right + corpus.offset]).astype(np.int64)
    usable = (items.left >= 0) & (items.right >= 0) & (nodes[:, 0] != nodes[:, 1])
    return nodes[usable], usable
