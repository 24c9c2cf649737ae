"""Record fingerprints: hashes of a record's most distinctive words, which an edit changes only in part.

They are stored in entity files. So the tokenization is independent of the text normalization, and a change to it or to
the hashes needs a new `VERSION_PREFIX`.
"""

import string
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scblock.arrays import (
    TEXT,
    Array,
    distinct,
    find,
    joined,
    mask,
    pair_keys,
    place_in_run,
    ranges,
    split_keys,
    starts_of,
    text_array,
    text_buffers,
)
from scblock.tables.ids import counts_rows, has_distinct_rows
from scblock.tables.table import Table
from scblock.text.hashes import row_hashes, text_hashes

VERSION_PREFIX = "v1:"
MAX_WORDS = 8
AFFIX_LENGTH, AFFIX_BITS, WORD_BITS = 3, 12, 16
"""A word's hash has three fields: of its first characters, of its last, and of the whole word."""
HASH_BYTES = (2 * AFFIX_BITS + WORD_BITS) // 8
FINGERPRINT_PATTERN = rf"^{VERSION_PREFIX}([0-9a-f]{{{2 * HASH_BYTES}}}){{0,{MAX_WORDS}}}$"
"""A fingerprint as text."""


def _hash_words(words: pa.Array) -> Array:
    fields = (
        (pc.utf8_slice_codeunits(words, 0, AFFIX_LENGTH), AFFIX_BITS),
        (pc.utf8_slice_codeunits(words, -AFFIX_LENGTH), AFFIX_BITS),
        (words, WORD_BITS),
    )
    hashes, shift = np.zeros(len(words), np.int64), 64
    for texts, bits in fields:
        shift -= bits  # The three texts of a short word are equal, so each field takes other bits.
        hashes = hashes << bits | (row_hashes([text_hashes(texts)]) >> shift) & ((1 << bits) - 1)
    return hashes


def _split_affixes(hashes: Array) -> tuple[Array, Array]:
    """Codes of each word's prefix and suffix, in separate ranges."""
    return hashes >> (WORD_BITS + AFFIX_BITS), (hashes >> WORD_BITS) & ((1 << AFFIX_BITS) - 1) | 1 << AFFIX_BITS


def _tokenize_columns(table: Table) -> Iterator[tuple[Array, Array, Array]]:
    """For each column: the row, the hash and the column's row count of each distinct word of each cell.

    A column that numbers the rows may describe a position and not a record, whatever its name. It is used only where
    the other columns do not tell the rows apart.
    """
    columns = table.cells.select(table.describing_columns())
    for name in columns.column_names:
        if not (counts_rows(cells := table.column(name)) and has_distinct_rows(columns.drop_columns(name))):
            word_lists = pc.utf8_split_whitespace(pc.utf8_lower(cells))
            words = pc.utf8_trim(pc.list_flatten(word_lists), string.punctuation)
            is_word = mask(pc.not_equal(words, ""))
            encoded = words.filter(is_word).dictionary_encode()
            rows = np.asarray(pc.list_parent_indices(word_lists))[is_word]
            rows, word_ids = split_keys(distinct(pair_keys(rows, np.asarray(encoded.indices))))
            yield rows, _hash_words(encoded.dictionary)[word_ids], np.bincount(word_ids)[word_ids]


class Fingerprints(NamedTuple):
    """The word hashes of several records, in compressed sparse row form."""

    starts: Array
    hashes: Array

    @property
    def sizes(self) -> Array:
        return np.diff(self.starts)

    @property
    def owners(self) -> Array:
        """The index of the fingerprint that each hash belongs to."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    def take(self, indices: Array) -> Fingerprints:
        sizes = self.sizes[indices]
        return Fingerprints(starts_of(sizes), self.hashes[ranges(self.starts[indices], sizes)])

    def sum_words(self, values: Array) -> Array:
        """For each fingerprint, the sum of `values` over its words."""
        return np.bincount(self.owners, values, len(self.sizes))

    @staticmethod
    def from_table(table: Table) -> Fingerprints:
        """Each cell's rarest word, then its second rarest, and so on. Words that most rows have come last."""
        row_count = len(table)
        hashes = np.zeros((row_count, MAX_WORDS), np.int64)
        priorities = np.full((row_count, MAX_WORDS), np.inf, np.float32)
        for rows, word_hashes, counts in _tokenize_columns(table):
            order = np.argsort(pair_keys(rows, counts), kind="stable")
            ranks = place_in_run(rows[order])
            for rank in range(min(MAX_WORDS, ranks.max(initial=-1) + 1)):
                words = order[ranks == rank]
                priority = rank + MAX_WORDS * (2 * counts[words] > row_count) + counts[words] / row_count
                slots = rows[words], priorities[rows[words]].argmax(axis=1)
                is_better = priority.astype(np.float32) < priorities[slots]
                slots = slots[0][is_better], slots[1][is_better]
                priorities[slots], hashes[slots] = priority[is_better], word_hashes[words[is_better]]
        is_filled = np.isfinite(priorities)
        return Fingerprints(starts_of(is_filled.sum(axis=1)), hashes[is_filled])

    def to_text(self) -> pa.Array:
        digits = self.hashes.astype(">i8").view(np.uint8).reshape(-1, 8)[:, -HASH_BYTES:].tobytes().hex().encode()
        return joined([VERSION_PREFIX, text_array(self.starts * 2 * HASH_BYTES, np.frombuffer(digits, np.uint8))], "")

    @staticmethod
    def from_text(texts: pa.Array) -> Fingerprints:
        """Each of `texts` must match `FINGERPRINT_PATTERN`."""
        starts, digits = text_buffers(pc.utf8_slice_codeunits(texts.cast(TEXT), len(VERSION_PREFIX)))
        hash_bytes = np.frombuffer(bytes.fromhex(digits[: starts[-1]].tobytes().decode()), np.uint8)
        padded = np.pad(hash_bytes.reshape(-1, HASH_BYTES), ((0, 0), (8 - HASH_BYTES, 0)))
        return Fingerprints(starts // (2 * HASH_BYTES), padded.view(">i8").ravel().astype(np.int64))


class WordIndex:
    """An inverted index over all words of a table, to compare fingerprints with its rows."""

    def __init__(self, table: Table) -> None:
        columns = [(np.empty(0, np.int32), np.empty(0, np.int64)), *(part[:2] for part in _tokenize_columns(table))]
        rows, hashes = map(np.concatenate, zip(*columns, strict=True))
        self.row_count = len(table)
        self.vocabulary, word_ids = np.unique(hashes, return_inverse=True)
        self.postings = distinct(pair_keys(word_ids, rows))
        """Sorted keys of word id and row."""
        self.starts = np.searchsorted(self.postings, np.arange(len(self.vocabulary) + 1) << 32)

    @cached_property
    def _affix_postings(self) -> list[Array]:
        word_ids, rows = split_keys(self.postings)
        return [distinct(pair_keys(affixes[word_ids], rows)) for affixes in _split_affixes(self.vocabulary)]

    def count_rows(self, hashes: Array) -> Array:
        """How many rows have each word."""
        return np.append(np.diff(self.starts), 0)[find(self.vocabulary, hashes)]

    def find_rows(self, hashes: Array) -> Array:
        """The rows that have each word, concatenated. `count_rows` gives the lengths."""
        indices = ranges(self.starts[find(self.vocabulary, hashes)], self.count_rows(hashes))
        return split_keys(self.postings[indices])[1]

    def count_shared_words(self, fingerprints: Fingerprints, rows: Array, max_rows: float = np.inf) -> Array:
        """How many words of each fingerprint its row has, of those in at most `max_rows` rows. Row -1 has none."""
        keys = pair_keys(find(self.vocabulary, fingerprints.hashes), rows[fingerprints.owners])
        return fingerprints.sum_words(
            (find(self.postings, keys) >= 0) & (self.count_rows(fingerprints.hashes) <= max_rows)
        )

    def compute_agreement(self, fingerprints: Fingerprints, rows: Array) -> Array:
        """The share of each fingerprint's word prefixes and suffixes that its row has, corrected for chance.

        It is 1 for an unchanged record, about 0.5 with a typo in every word, and about 0 for a random row.
        """
        observed, possible = np.zeros((2, len(rows)))
        for affixes, postings in zip(_split_affixes(fingerprints.hashes), self._affix_postings, strict=True):
            is_shared = find(postings, pair_keys(affixes, rows[fingerprints.owners])) >= 0
            row_counts = np.bincount(postings >> 32, minlength=2 << AFFIX_BITS)[affixes]
            expected = (row_counts - is_shared) / max(self.row_count - 1, 1)
            observed += fingerprints.sum_words(is_shared - expected)
            possible += fingerprints.sum_words(1 - expected)
        is_empty_match = (possible == 0) & (observed == 0)
        return np.where(is_empty_match, 1, observed / np.maximum(possible, 1e-9))
