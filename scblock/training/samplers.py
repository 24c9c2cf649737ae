"""Which records share a batch."""

import numpy as np

from scblock.arrays import Array
from scblock.training.examples import Examples


def in_batches(values: Array, size: int, rng: np.random.Generator) -> list[Array]:
    """Shuffled, in batches of nearly equal size."""
    return np.array_split(rng.permutation(values), -(-len(values) // size)) if len(values) else []


class Partners:
    """Draws for each node one of the nodes that share its key."""

    def __init__(self, keys: Array, nodes: Array) -> None:
        order = np.argsort(keys, kind="stable")
        self.keys, self.nodes = keys[order], nodes[order]

    def draw(self, keys: Array, rng: np.random.Generator) -> Array:
        """Keys that nobody has are passed over."""
        first = np.searchsorted(self.keys, keys)
        last = np.searchsorted(self.keys, keys, "right")
        return self.nodes[rng.integers(first[last > first], last[last > first])]


def source_aware_anchors(
    examples: Examples, offset: int, size: int, most_matched: int | None, rng: np.random.Generator
) -> list[Array]:
    """One epoch's batches.

    A batch holds matched records and the unmatched ones of one table only, so that a match
    nobody labelled is never pushed apart. With `most_matched`, an epoch is cut down to that
    many matched records and half as many unmatched ones, for each table.
    """
    matched = np.flatnonzero(examples.matched)
    unmatched = np.flatnonzero(~examples.matched)
    tables = [unmatched[unmatched < offset], unmatched[unmatched >= offset]] if offset else [unmatched]
    most_unmatched = None if most_matched is None else min(len(matched), most_matched) // 2
    batches = [
        anchors
        for own in tables
        for anchors in in_batches(
            np.concatenate([rng.permutation(matched)[:most_matched], rng.permutation(own)[:most_unmatched]]), size, rng
        )
    ]
    return [batches[place] for place in rng.permutation(len(batches))]
