"""Where a cell holds the initials of another's words, the longer one gets the acronym as a word too."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scblock.arrays import Array, find, joined, kernel, mask, text_buffers
from scblock.runtime import stage
from scblock.text.hashes import FNV_OFFSET, FNV_PRIME, text_hashes
from scblock.text.traits import replaced

MOST_WORDS, SMALL_WORD = 9, 3
NO_HASH = np.uint64(0)
ACRONYM = r"^(?P<word>[^\d ]{2,7})(?: [^ ]{2,4})?$"
"""Alone, or before a short word such as Ltd."""


@kernel
def _hash_initials(starts: Array, data: Array, out: Array) -> None:
    """Of all words, of those that are not small, and of each without the last, which may be a legal form."""
    for row in range(len(out)):
        every = main = FNV_OFFSET
        at, end, words, main_words = starts[row], starts[row + 1], 0, 0
        while at < end and words <= MOST_WORDS:
            first = at
            while at < end and data[at] != 32:
                at += 1
            is_main = at - first > SMALL_WORD or words == 0
            out[row, 2] = every if words > 2 else NO_HASH
            if is_main:
                out[row, 3] = main if main_words > 2 else NO_HASH
            for place in range(first, at):
                if place > first and data[place] & 0xC0 != 0x80:
                    break
                every = (every ^ np.uint64(data[place])) * FNV_PRIME
                main = (main ^ np.uint64(data[place])) * FNV_PRIME if is_main else main
            at, words, main_words = at + 1, words + 1, main_words + is_main
        if words <= MOST_WORDS:
            out[row, 0], out[row, 1] = every if words > 1 else NO_HASH, main if main_words > 1 else NO_HASH


def _initials(words: pa.Array) -> Array:
    out = np.zeros((len(words), 4), np.uint64)
    _hash_initials(*text_buffers(words), out)
    return out.view(np.int64)


def _acronyms(cells: pa.Array, as_written: pa.Array, initials: Array) -> pa.Array:
    """Short words equal some initials by chance, and just as often when read backwards. Acronyms do so far more."""
    short = mask(pc.less_equal(pc.binary_length(cells), 16))
    words = pc.struct_field(pc.extract_regex(cells.filter(short), ACRONYM), "word")
    capitals = mask(pc.utf8_is_upper(as_written.filter(short)))[mask(words.is_valid())]
    words = words.drop_null()
    first = np.unique(text_hashes(words) + capitals, return_index=True)[1]
    words, capitals = words.take(first), capitals[first]
    hashes = text_hashes(words)
    backwards = text_hashes(pc.utf8_reverse(words))
    hits = find(initials, hashes) >= 0
    by_chance = (find(initials, backwards) >= 0) & (hashes != backwards)
    kinds = 2 * np.minimum(np.asarray(pc.utf8_length(words)), 4) + capitals
    chance = np.bincount(kinds, by_chance)
    return words.filter(hits & (np.bincount(kinds, hits) > 2 * chance + 2 * np.sqrt(chance))[kinds])


@stage("normalizing")
def with_acronyms(columns: Sequence[pa.Array], as_written: Sequence[pa.Array]) -> list[pa.Array]:
    """For columns that are compared with each other, in tidy words."""
    cells = pa.concat_arrays(columns)
    initials = _initials(cells)
    if len(cells) < 2 or not initials.any():
        return list(columns)
    acronyms = _acronyms(cells, pa.concat_arrays(as_written), np.sort(initials[initials != 0]))
    if not len(acronyms):
        return list(columns)
    hashes = text_hashes(acronyms)
    order = np.argsort(hashes)
    found = np.full(len(cells), -1)
    for own in initials.T:
        found = np.where(found < 0, find(hashes[order], own), found)
    spelled_out = found >= 0
    cells = replaced(
        cells, spelled_out, joined([cells.filter(spelled_out), acronyms.take(order[found[spelled_out]])], " ")
    )
    ends = np.cumsum([len(column) for column in columns])
    return [cells[end - len(column) : end] for column, end in zip(columns, ends, strict=True)]
