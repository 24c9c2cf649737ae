"""Words and their character trigrams, hashed, straight from Arrow's buffers."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from scblock.arrays import Array, kernel, ranges, starts_of, text_array, text_buffers
from scblock.runtime import in_chunks

GRAM_BITS = 22
GRAM_COUNT = 1 << GRAM_BITS
CELL_END = 0x1F
SPACE = 0x20
WHOLE_WORD, HAS_DIGIT, KINDS = 1, 2, 4
"""An entry's tag is `column * KINDS + kind`."""
LONG_CELL_BYTES, SHORT_CELL_SLOTS, BIGRAM_SAMPLE_INTERVAL = 1_000, 4_096, 4
MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Bags(NamedTuple):
    """Sparse rows. A gram may stand twice in a row, once for each cell; its weights then add up."""

    starts: Array
    grams: Array
    tags: Array
    weights: Array

    @property
    def rows(self) -> int:
        return len(self.starts) - 1

    def take(self, rows: Array) -> Bags:
        sizes = self.starts[rows + 1] - self.starts[rows]
        entries = ranges(self.starts[rows], sizes)
        return Bags(starts_of(sizes), self.grams[entries], self.tags[entries], self.weights[entries])

    @staticmethod
    def stack(parts: list[Bags]) -> Bags:
        starts = starts_of(np.concatenate([np.diff(part.starts) for part in parts]))
        return Bags(starts, *(np.concatenate(arrays) for arrays in list(zip(*parts, strict=True))[1:]))


@kernel
def _tidy(starts: Array, data: Array, out_starts: Array, out: Array) -> None:
    size = 0
    for row in range(len(starts) - 1):
        word_start, cell_start, gap = size, size, False
        for at in range(starts[row], starts[row + 1]):
            byte = data[at]
            digit = 48 <= byte <= 57
            if digit or 97 <= byte <= 122 or byte > 127:
                if gap and size > cell_start:
                    out[size] = SPACE
                    size += 1
                    word_start = size
                gap = False
                if digit and size == word_start + 1 and out[size - 1] == 48:
                    size -= 1  # spreadsheets drop leading zeros
                elif not digit and size > word_start + 1 and out[size - 1] == 101:
                    # Mueller, like Müller, becomes muller.
                    size -= int(out[size - 2] == 97 or out[size - 2] == 111 or out[size - 2] == 117)
                out[size] = byte
                size += 1
            elif byte == CELL_END:
                out[size] = CELL_END
                size += 1
                word_start, cell_start, gap = size, size, False
            elif byte != 45 and byte != 46 and byte != 39 and byte != 47:
                gap = True  # but - . ' and / join, as they do in model numbers
        out_starts[row + 1] = size


def tidy(texts: pa.Array) -> pa.Array:
    """Respelled text as bare words with one space between them."""
    starts, data = text_buffers(texts)
    out_starts = np.zeros(len(starts), np.int64)
    out = np.empty(len(data), np.uint8)
    _tidy(starts, data, out_starts, out)
    return text_array(out_starts, out)


@kernel
def _get_term_id(term_hash: np.uint64) -> np.int32:
    return np.int32((term_hash * MULTIPLIER) >> np.uint64(64 - GRAM_BITS))


@kernel
def _hash_rows(
    starts: Array, data: Array, first: int, last: int, sizes: Array, grams: Array, tags: Array, word_pairs: bool
) -> int:
    longest = 0
    for row in range(first, last):
        longest = max(longest, starts[row + 1] - starts[row])
    letters = np.empty(longest + 2, np.uint64)
    hashes = np.empty(8, np.uint64)
    # A direct-mapped cache drops repeated grams. In a long cell it has a slot for every gram, so none is repeated.
    slot_count = GRAM_COUNT if longest > LONG_CELL_BYTES else SHORT_CELL_SLOTS
    seen_gram, seen_cell = np.zeros(slot_count, np.int32), np.zeros(slot_count, np.int32)
    size, cell, cell_end, slot_mask, was_repeated = 0, 1, 0, 0, False
    for row in range(first, last):
        at, end, column, row_start = starts[row], starts[row + 1], 0, size
        previous, prefix = np.uint64(0), np.uint64(0)
        while at < end:
            if data[at] == CELL_END:
                at, column, cell, previous, prefix = at + 1, column + 1, cell + 1, np.uint64(0), np.uint64(0)
                continue
            if at >= cell_end:
                cell_end = at
                while cell_end < end and data[cell_end] != CELL_END:
                    cell_end += 1
                slot_mask = (GRAM_COUNT if cell_end - at > LONG_CELL_BYTES else SHORT_CELL_SLOTS) - 1
            if data[at] == SPACE:
                at += 1
            # Lead bytes E3 to ED are Chinese, Japanese and Korean, where one character is nearly a word.
            dense = 0xE3 <= data[at] <= 0xED
            letters[0], length, kind, word = SPACE, 1, 0, np.uint64(1)
            joined = prefix if at < end and 48 <= data[at] <= 57 else np.uint64(0)
            while at < end and data[at] > SPACE and (0xE3 <= data[at] <= 0xED) == dense:
                letter = np.uint64(data[at])
                kind |= HAS_DIGIT * (data[at] <= 57)
                at += 1
                while at < end and data[at] & 0xC0 == 0x80:
                    letter = letter << np.uint64(8) | np.uint64(data[at])
                    at += 1
                letters[length] = letter
                length += 1
                word = (word ^ letter) * MULTIPLIER
                word ^= word >> np.uint64(29)
                if joined:
                    joined = (joined ^ letter) * MULTIPLIER
                    joined ^= joined >> np.uint64(29)
            letters[length] = SPACE
            for place in range(length):
                count = 0
                value = np.uint64(2)
                for n in range(1, min(3, length + 1 - place) + 1):
                    value = (value ^ letters[place + n - 1]) * MULTIPLIER
                    value ^= value >> np.uint64(29)
                    if (n <= 2 and place > 0 and place + n <= length) if dense else n == 3:
                        hashes[count] = value
                        count += 1
                plain = count
                if place == 0 and not dense:
                    hashes[count] = word
                    count += 1
                    # Long texts exhaust a small vocabulary, so a sample of the bigrams of repeated words is added.
                    is_repeated = slot_mask == GRAM_COUNT - 1 and seen_cell[_get_term_id(word)] == cell
                    bigram = (previous * MULTIPLIER) ^ word
                    is_sampled = is_repeated and was_repeated and _get_term_id(bigram) % BIGRAM_SAMPLE_INTERVAL == 0
                    was_repeated = is_repeated
                    if (word_pairs or is_sampled) and previous:
                        hashes[count] = bigram
                        count += 1
                    if joined and length > 3:  # KX 1890 is also the word KX1890
                        hashes[count] = joined
                        count += 1
                    previous, prefix = word, word if length <= 4 and not kind else np.uint64(0)
                for i in range(count):
                    gram = _get_term_id(hashes[i])
                    slot = gram & slot_mask
                    if seen_gram[slot] != gram or seen_cell[slot] != cell:
                        seen_gram[slot], seen_cell[slot] = gram, cell
                        grams[size] = gram
                        tags[size] = column * KINDS + kind + WHOLE_WORD * (i >= plain)
                        size += 1
        sizes[row] = size - row_start
        cell += 1
    return size


def hash_grams(tidy_texts: pa.Array, word_pairs: bool = False) -> Bags:
    """The grams of each record, with no weights yet."""
    starts, data = text_buffers(tidy_texts)
    sizes = np.zeros(len(tidy_texts), np.int64)

    def work(first: int, last: int) -> tuple[Array, Array]:
        room = (2 + word_pairs) * (starts[last] - starts[first] + last - first)
        grams, tags = np.empty(room, np.int32), np.empty(room, np.uint16)
        size = _hash_rows(starts, data, first, last, sizes, grams, tags, word_pairs)
        return grams[:size].copy(), tags[:size].copy()

    parts = in_chunks(work, len(sizes))
    grams, tags = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    return Bags(starts_of(sizes), grams, tags, np.empty(0, np.float32))
