"""Shards that do not overlap: records stay with the neighbours that stand out most."""

import numpy as np

from scblock.arrays import Array, Int, kernel, sample, starts_of
from scblock.runtime import in_chunks, stage
from scblock.scored import Partners
from scblock.scoring.rivals import PARTNERS
from scblock.sharding.routing import ROOM

BACKGROUND = 0.4
"""How much of each record's eighth similarity is taken off a pair's own. So dense regions do not come first."""
SPARE = 16
"""A group takes in another only if it has room for so many like it. So late small ones still find room."""
LEVELS, PROBES = 32, 10_000


@kernel
def _root(parents: Array, node: Int) -> Int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = np.int64(parents[node])
    return node


@kernel
def _join(partners: Array, levels: Array, most: int, parents: Array, sizes: Array) -> None:
    """Along the ties from the highest level down, into groups of at `most` so many nodes."""
    for level in range(LEVELS, 0, -1):
        for node in range(len(levels)):
            for place in range(levels.shape[1]):
                if levels[node, place] == level:
                    a, b = _root(parents, node), _root(parents, np.int64(partners[node, place]))
                    a, b = (a, b) if sizes[a] >= sizes[b] else (b, a)
                    if a != b and sizes[a] + sizes[b] * SPARE <= most:
                        parents[b], sizes[a] = a, sizes[a] + sizes[b]
    for node in range(len(levels)):
        parents[node] = _root(parents, node)


def _levels(partners: Partners) -> Array:
    """Each tie's quantile of standing out, from 1. The lower half, which holds hardly a match, gets 0."""
    background = BACKGROUND * partners.scores[:, PARTNERS - 1]

    def leads(nodes: Array | slice) -> Array:
        return partners.scores[nodes] - background[nodes, None] - background[partners.rows[nodes]]

    drawn = leads(sample(len(background), PROBES, np.random.default_rng(0)))
    limits = np.quantile(drawn, np.linspace(0.5, 1, LEVELS, endpoint=False)).astype(np.float32)

    def work(first: int, last: int) -> Array:
        levels = np.searchsorted(limits, leads(slice(first, last)), "right").astype(np.uint8)
        return levels * (partners.rows[first:last] >= 0)

    return np.concatenate(in_chunks(work, len(background)))


@stage("routing")
def disjoint_shards(partners: Partners, shard_size: int) -> Array:
    """For each node."""
    size = len(partners.rows)
    roots = np.arange(size, dtype=np.int32)
    _join(partners.rows, _levels(partners), int((1 - ROOM) * shard_size), roots, np.ones(size, np.int32))
    count = -(-size // int(ROOM * shard_size))
    return (starts_of(np.bincount(roots))[roots] * count // size).astype(np.int32)
