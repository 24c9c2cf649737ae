"""Features and weights, both known by name."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from scblock.arrays import Array, kernel
from scblock.runtime import in_chunks
from scblock.scored import PAIRS_AT_ONCE

Weights = dict[str, float]
"""A feature that is not named weighs nothing."""


class Block(NamedTuple):
    """Features that are computed together: a row for each pair, and a column for each name."""

    names: Sequence[str]
    values: Array

    @staticmethod
    def of(**features: Array) -> Block:
        return Block(list(features), np.stack(list(features.values()), axis=1, dtype=np.float32))

    def column(self, name: str) -> Array:
        return self.values[:, self.names.index(name)]

    @staticmethod
    def of_records(records: Array, prefixes: Sequence[str] = ("",)) -> Block:
        """From a kernel's output: for each pair, a record for each of the `prefixes`."""
        names = [prefix + name for prefix in prefixes for name in records.dtype.names or ()]
        return Block(names, records.view(np.float32).reshape(len(records), len(names)))


Features = list[Block]


def record_of(*names: str) -> np.dtype:
    """The type that lets a kernel write features by name."""
    return np.dtype([(name, np.float32) for name in names])


def names_of(features: Features) -> list[str]:
    return [name for block in features for name in block.names]


def matrix_of(features: Features) -> Array:
    return np.hstack([block.values for block in features])


def vector_of(weights: Weights, names: Sequence[str]) -> Array:
    return np.array([weights.get(name, 0) for name in names], np.float32)


def weighted_sums(features: Features, weights: Sequence[Weights]) -> Array:
    """A row for each pair, and a column for each set of weights."""
    vectors = [np.array([vector_of(own, block.names) for own in weights]) for block in features]
    return np.sum([_products(block.values, own) for block, own in zip(features, vectors, strict=True)], axis=0)


@kernel
def _products(values: Array, vectors: Array) -> Array:
    """BLAS would start threads of its own inside each of ours."""
    out = np.zeros((len(values), len(vectors)), np.float32)
    for pair in range(len(values)):
        for own in range(len(vectors)):
            total = np.float32(0)
            for feature in range(values.shape[1]):
                total += values[pair, feature] * vectors[own, feature]
            out[pair, own] = total
    return out


def scores_by(features: Callable[[slice], Features], size: int, weights: Sequence[Weights]) -> Array:
    """For `size` pairs, a part at a time. A row for each set of weights."""
    parts = in_chunks(lambda a, b: weighted_sums(features(slice(a, b)), weights), size, PAIRS_AT_ONCE)
    return np.ascontiguousarray(np.concatenate(parts).T)
