"""Splitting token sequences into padded chunks of similar length."""

from collections.abc import Sequence

import numpy as np

from scblock.arrays import Array, starts_of


def plan_chunks(lengths: Array, max_tokens: int, overhead_tokens: int) -> list[Array]:
    """The indices of each chunk's sequences, longest first.

    Dynamic programming over the distinct `lengths` finds the buckets that minimize the padded token count plus
    `overhead_tokens` for each bucket. A bucket of more than `max_tokens` padded tokens is then split evenly.
    """
    order = np.argsort(-lengths, kind="stable")
    widths, counts = (values[::-1] for values in np.unique(np.maximum(lengths, 1), return_counts=True))
    starts = starts_of(counts)
    min_costs, bucket_starts = np.zeros(len(starts), np.int64), np.zeros(len(starts), np.int64)
    for end in range(1, len(starts)):
        costs = min_costs[:end] + widths[:end] * (starts[end] - starts[:end]) + overhead_tokens
        min_costs[end], bucket_starts[end] = costs.min(), costs.argmin()
    chunks: list[Array] = []
    end = len(widths)
    while end:
        start = int(bucket_starts[end])
        bucket, max_rows = order[starts[start] : starts[end]], max(1, max_tokens // widths[start])
        chunks[:0] = np.array_split(bucket, -(-len(bucket) // max_rows))
        end = start
    return chunks


def pad_sequences(sequences: Sequence[Array], pad_values: dict[str, int]) -> dict[str, Array]:
    """A right-padded matrix for each key of `pad_values`, and the `attention_mask`.

    Each sequence has the shape (len(pad_values), token count).
    """
    lengths = np.array([sequence.shape[1] for sequence in sequences])
    mask = np.arange(lengths.max()) < lengths[:, None]
    inputs = {"attention_mask": mask.astype(np.int64)}
    for (name, pad_value), values in zip(pad_values.items(), np.concatenate(sequences, axis=1), strict=True):
        inputs[name] = np.full(mask.shape, pad_value, np.int64)
        inputs[name][mask] = values
    return inputs
