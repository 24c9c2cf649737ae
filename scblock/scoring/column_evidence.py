"""What agreement in each column is worth, estimated from the likely matches (Fellegi and Sunter 1969)."""

import numpy as np

from scblock.arrays import Array, kernel, sample
from scblock.scoring.features import OF_COLUMN
from scblock.scoring.linear import Block

LEVELS = 14
UNFILLED, CLOSE_NUMBERS, CONTAINED, PARTLY_ALIKE, EQUAL = 0, 1, 2, 3, 9
"""Six levels of likeness start at PARTLY_ALIKE, and five of an equal value's rarity at EQUAL."""
MOST_PAIRS = 300_000
PRIOR_PAIRS = 10.0


@kernel
def _find_levels(columns: Array, out: Array) -> None:
    for pair in range(len(out)):
        for column in range(out.shape[1]):
            own = columns[pair, column]
            if own["equal_rarity"] > 0:
                out[pair, column] = EQUAL + min(int(5 * own["equal_rarity"]), 4)
            elif not own["filled"]:
                out[pair, column] = UNFILLED
            elif own["close_numbers"] > 0.15 and own["likeness"] < 0.1:
                out[pair, column] = CLOSE_NUMBERS
            elif own["most_agreement"] > 0.4 and own["likeness"] < 0.3:
                out[pair, column] = CONTAINED
            else:
                likeness = own["most_agreement"] if own["likeness"] == 0 else own["likeness"]
                out[pair, column] = PARTLY_ALIKE + min(int(6 * (likeness + 0.5)), 5)


def agreement_levels(of_columns: Block) -> Array:
    """For each pair and column."""
    columns = of_columns.values.view(OF_COLUMN)
    out = np.empty(columns.shape, np.uint8)
    _find_levels(columns, out)
    return out


def _counts(levels: Array, chances: Array) -> Array:
    """Of matches and of all pairs, for each column and level."""
    drawn = sample(len(chances), MOST_PAIRS, np.random.default_rng(0))
    counts = [[np.bincount(own, weights, LEVELS) for own in levels[drawn].T] for weights in (chances[drawn], None)]
    return np.array(counts, np.float64).reshape(2, -1, LEVELS)


def level_weights(levels: Array, chances: Array, of_pool: tuple[Array, Array] | None = None) -> Array:
    """For each column and level, the log of how much more often matches have it than the other pairs do.

    Where these pairs are only a pool's best, `of_pool` is a sample of all its levels and chances.
    """
    matches, pairs = _counts(levels, chances)
    pooled_matches, pairs = _counts(*of_pool) if of_pool else (matches, pairs)
    usual = PRIOR_PAIRS * (pairs + 0.5) / (pairs + 0.5).sum(axis=1, keepdims=True)
    m, u = ((own + usual) / (own + usual).sum(axis=1, keepdims=True) for own in (matches, pairs - pooled_matches))
    return np.log(m / u).astype(np.float32)


def column_evidence(levels: Array, weights: Array) -> dict[str, Array]:
    by_column = weights[np.arange(len(weights)), levels]
    total = by_column.sum(axis=1)
    return {
        "column_evidence": np.arcsinh(total / 3),
        "best_column": by_column.max(axis=1, initial=0) / 3,
        "worst_column": by_column.min(axis=1, initial=0) / 3,
    }
