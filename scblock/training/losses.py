"""Losses on unit vectors. Each returns its value and its gradient, so an encoder needs no autograd to use it.

They use only operations that NumPy and torch share, and compute with the library and on the device of `vectors`.
Labels and margins are NumPy arrays.
"""

import inspect
from typing import Any

import numpy as np

from scblock.arrays import Array
from scblock.encoders.base import Loss, Vectors

TEMPERATURE = 0.07


def _get_namespace(vectors: Vectors) -> Any:
    """The module `numpy` or `torch`."""
    return inspect.getmodule(type(vectors))


def _to_device(array: Array, vectors: Vectors, dtype: Any = None) -> Vectors:
    return _get_namespace(vectors).asarray(array, dtype=dtype, device=vectors.device)


def supervised_contrastive(
    vectors: Vectors, entities: Array, text_codes: Array, temperature: float = TEMPERATURE
) -> Loss:
    """Khosla et al. 2020. A row that is alone in its entity serves only as a negative.

    Rows with equal `text_codes` have the same text, and are never each other's negatives.
    """
    xp = _get_namespace(vectors)
    _, entities, entity_sizes = np.unique(entities, return_inverse=True, return_counts=True)
    anchors = np.flatnonzero(entity_sizes[entities] > 1)
    if not len(anchors):
        return 0.0, xp.zeros_like(vectors)
    positive_weights = _to_device(1 / (entity_sizes[entities[anchors], None] - 1), vectors, vectors.dtype)
    entities, anchors = _to_device(entities, vectors), _to_device(anchors, vectors)
    text_codes = _to_device(text_codes, vectors)
    is_positive = entities[anchors, None] == entities
    is_positive[xp.arange(len(anchors), device=vectors.device), anchors] = False
    is_included = is_positive | (text_codes[anchors, None] != text_codes)
    logits = (vectors[anchors] / temperature) @ vectors.T - 1 / temperature
    exponentials = xp.exp(logits) * is_included
    totals = exponentials.sum(axis=1, keepdims=True)
    targets = is_positive * positive_weights
    value = xp.log(totals).mean() - targets.ravel() @ logits.ravel() / len(anchors)
    cosine_gradient = (exponentials / totals - targets) / (temperature * len(anchors))
    gradient = cosine_gradient.T @ vectors[anchors]
    gradient[anchors] += cosine_gradient @ vectors
    return float(value), gradient


def cosine_regression(vectors: Vectors, targets: Array) -> Loss:
    """Mean squared error between `targets[i]` and the cosine of rows i and i + len(targets)."""
    first, second = vectors[: len(targets)], vectors[len(targets) :]
    errors = (first * second).sum(axis=1) - _to_device(targets, vectors, vectors.dtype)
    cosine_gradient = 2 * errors[:, None] / len(errors)
    gradient = _get_namespace(vectors).concatenate([cosine_gradient * second, cosine_gradient * first])
    return float((errors**2).mean()), gradient


def triplet(vectors: Vectors, margins: Array) -> Loss:
    """The rows are n queries, their n positives and their n negatives.

    A query's positive must exceed its own negative, and the hardest negative in the batch, by a margin.
    `margins` has the shape (n, 2n), with minus infinity where the product is relevant to the query.
    """
    xp, size = _get_namespace(vectors), len(margins)
    queries, products, rows = vectors[:size], vectors[size:], xp.arange(size, device=vectors.device)
    cosines = queries @ products.T
    violations = cosines + _to_device(margins, vectors, vectors.dtype) - cosines[rows, rows][:, None]
    cosine_gradient, value = xp.zeros_like(cosines), 0.0
    for negatives in (rows + size, violations.argmax(axis=1)):
        hinges = violations[rows, negatives].clip(min=0)
        value += float(hinges.sum()) / size
        cosine_gradient[rows, negatives] += xp.sign(hinges) / size
        cosine_gradient[rows, rows] -= xp.sign(hinges) / size
    return value, xp.concatenate([cosine_gradient @ products, cosine_gradient.T @ queries])
