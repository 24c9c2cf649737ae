"""Equal rows whose values are no evidence of identity, such as a country alone. They are treated as empty rows."""

from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from scblock.arrays import Array, first_with_same
from scblock.text.cells import Cells
from scblock.text.hashes import row_hashes
from scblock.text.traits import matching
from scblock.text.variants import PLACEHOLDER_PATTERN

SPARSE_SHARE, NEARLY_EMPTY_SHARE = 1 / 2, 1 / 4
"""A row's information, as a share of the mean over the table's distinct records."""
MIN_RECORD_COUNT = 5
"""Values are common if this many records contain them."""


def _hash_rows(value_hashes: Array) -> Array:
    return row_hashes([column.astype(np.uint64) for column in value_hashes.T])


def _count_occurrences(values: Array) -> Array:
    first_indices = first_with_same(values)
    return np.bincount(first_indices)[first_indices]


def _find_in_table(cells: Cells, row_keys: Array, is_repeated: Array) -> Array:
    """Flag the uninformative rows among those that `is_repeated` flags. Equal rows have equal `row_keys`."""
    first_rows = first_with_same(row_keys)
    is_first = first_rows == np.arange(len(first_rows))
    candidates = np.flatnonzero(is_first & is_repeated)
    is_filled = cells.values.loose[candidates] > 0
    for column, words in enumerate(cells.words):
        is_filled[:, column] &= ~matching(pc.replace_substring(words.take(candidates), " ", ""), PLACEHOLDER_PATTERN)
    is_uninformative = np.zeros(len(first_rows), bool)
    is_uninformative[candidates] = ~is_filled.any(axis=1)
    is_partial = is_filled.any(axis=1) & ~is_filled.all(axis=1)
    if not is_partial.any():
        return is_uninformative[first_rows]

    candidates, is_filled = candidates[is_partial], is_filled[is_partial]
    records, record_indices = cells.values.loose[is_first], np.cumsum(is_first)[candidates] - 1
    information, mean_information = np.zeros(len(candidates)), 0.0
    for column, values in enumerate(records.T):
        surprisal = np.log(len(records) / _count_occurrences(values)) * (values > 0)
        information += surprisal[record_indices] * is_filled[:, column]
        mean_information += surprisal.mean()
    # In a nearly empty row, its own copies count as records: a default value may occur in no other record.
    copy_counts = np.bincount(first_rows)[candidates] * (information < NEARLY_EMPTY_SHARE * mean_information)
    min_count = np.clip(len(records) / 2, 2, MIN_RECORD_COUNT)
    is_sparse = information < SPARSE_SHARE * mean_information
    for columns in np.unique(is_filled[is_sparse], axis=0):
        selected = np.flatnonzero(is_sparse & (is_filled == columns).all(axis=1))
        containing = np.flatnonzero(records[:, columns].all(axis=1))
        other_counts = _count_occurrences(_hash_rows(records[np.ix_(containing, columns)])) - 1
        # A rare value of a categorical column identifies no more than the column's median value does.
        counts = np.maximum(
            other_counts[np.searchsorted(containing, record_indices[selected])], np.median(other_counts)
        )
        is_uninformative[candidates[selected]] = (counts >= min_count) | (copy_counts[selected] >= MIN_RECORD_COUNT)
    return is_uninformative[first_rows]


def find_uninformative_rows(tables: Sequence[Cells]) -> list[Array]:
    """For each table, flag the rows that equal another row, in any table, without evidence of being the same entity.

    Such a row holds only placeholders, or it lacks most of a record's information and its values are common.
    A cell's information is log(distinct records / distinct records with that value).
    """
    row_keys = [_hash_rows(cells.values.loose) for cells in tables]
    is_repeated = np.split(_count_occurrences(np.concatenate(row_keys)) > 1, [len(row_keys[0])][: len(tables) - 1])
    return [
        _find_in_table(cells, keys, flags) if flags.any() else flags
        for cells, keys, flags in zip(tables, row_keys, is_repeated, strict=True)
    ]
