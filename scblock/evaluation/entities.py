"""Entities measured against the true ones: by pairs, and by records (B-cubed, Bagga and Baldwin 1998)."""

import numpy as np

from scblock.arrays import Array, pair_keys


def _with_f1(name: str, precision: float, recall: float) -> dict[str, float]:
    f1 = 2 * precision * recall / (precision + recall) if precision + recall else 0.0
    return {f"{name}_precision": precision, f"{name}_recall": recall, f"{name}_f1": f1}


def entity_metrics(ours: Array, true: Array, pair_precision: float, pair_recall: float) -> dict[str, float]:
    """`ours` and `true` have each record's entity."""
    _, cell, shared = np.unique(pair_keys(ours, true), return_inverse=True, return_counts=True)
    precision, recall = (float(np.mean(shared[cell] / np.bincount(own)[own])) for own in (ours, true))
    return _with_f1("pairwise", pair_precision, pair_recall) | _with_f1("b_cubed", precision, recall)
