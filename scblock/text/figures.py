"""Numbers and short names whose marks carry their value: 2.5 is not 25, -50 not 50, and C++ not C#."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from scblock.arrays import Array, kernel, ranges, starts_of, text_buffers
from scblock.text.hashes import FNV_OFFSET, FNV_PRIME

MOST_FIGURES = 24
"""Of a record."""
SPACE, HASH, OPEN, PLUS, COMMA, MINUS, POINT, SLASH, ZERO = map(ord, " #(+,-./0")


class Figures(NamedTuple):
    """For each record, hashes of its figures without their marks, and with them."""

    starts: Array
    bare: Array
    marked: Array

    def take(self, rows: Array) -> Figures:
        sizes = self.starts[rows + 1] - self.starts[rows]
        entries = ranges(self.starts[rows], sizes)
        return Figures(starts_of(sizes), self.bare[entries], self.marked[entries])

    @staticmethod
    def stack(parts: list[Figures]) -> Figures:
        starts, bare, marked = zip(*parts, strict=True)
        return Figures(
            starts_of(np.concatenate(list(map(np.diff, starts)))), np.concatenate(bare), np.concatenate(marked)
        )


@kernel
def _byte(text: Array, at: int) -> int:
    return int(text[at]) if 0 <= at < len(text) else SPACE


@kernel
def _is_digit(byte: int) -> bool:
    return 48 <= byte <= 57


@kernel
def _is_letter(byte: int) -> bool:
    return 97 <= byte <= 122 or byte > 127


@kernel
def _number(text: Array, at: int) -> tuple[int, np.uint64, np.uint64]:
    """Where it ends, and hashes of its digits and of its marks; the second is 0 where no mark changes its value."""
    first, bare, marks, digits, groups = at, np.uint64(0), np.uint64(0), 0, 0
    sign, starts_word = _byte(text, at - 1), _byte(text, at - 2) <= SPACE or _byte(text, at - 2) == OPEN
    if starts_word and MINUS <= sign <= POINT:
        marks = np.uint64(sign) * FNV_PRIME
    while True:
        while _is_digit(_byte(text, at)):
            if digits or text[at] != ZERO:
                bare, digits = (bare ^ np.uint64(text[at])) * FNV_PRIME, digits + 1
            at += 1
        spaced = _byte(text, at) == SPACE and _byte(text, at + 1) == SLASH and _byte(text, at + 2) == SPACE
        mark, after = (SLASH, at + 3) if spaced else (_byte(text, at), at + 1)
        if not (COMMA <= mark <= SLASH and mark != MINUS and _is_digit(_byte(text, after))):
            break
        length = 0
        while _is_digit(_byte(text, after + length)):
            length += 1
        if mark == SLASH or length != 3 or text[first] == ZERO:  # three digits may be thousands
            marks = (marks ^ np.uint64(2 * length + (mark == SLASH))) * FNV_PRIME
        at, groups = after, groups + 1
    is_grouped = groups > 1 and digits > 5
    return at, bare, np.uint64(0) if is_grouped else marks


@kernel
def _find_figures(starts: Array, data: Array, sizes: Array, bare: Array, marked: Array) -> int:
    count = 0
    for row in range(len(sizes)):
        text, at, first = data[starts[row] : starts[row + 1]], 0, count
        while at < len(text) and count - first < MOST_FIGURES:
            start, own, marks, is_number = at, FNV_OFFSET, np.uint64(0), _is_digit(_byte(text, at))
            if is_number:
                at, own, marks = _number(text, at)
            while not is_number and _is_letter(_byte(text, at)):
                own, at = (own ^ np.uint64(text[at])) * FNV_PRIME, at + 1
            if at == start:
                at += 1
                continue
            is_short, suffix = is_number or at - start == 1, marks
            while _byte(text, at) == PLUS or _byte(text, at) == HASH:
                suffix, at = (suffix ^ np.uint64(text[at])) * FNV_PRIME, at + 1
            if not (_is_letter(_byte(text, at)) or _is_digit(_byte(text, at))):  # between words, + joins them
                marks = suffix
            if is_short or marks:
                bare[count], marked[count] = own >> np.uint64(24), (own ^ marks) >> np.uint64(24)
                count += 1
        sizes[row] = count - first
    return count


def figures_of(exact_texts: pa.Array) -> Figures:
    (starts, data) = text_buffers(exact_texts)
    sizes = np.empty(len(exact_texts), np.int64)
    bare, marked = np.empty((2, min(starts[-1] - starts[0], MOST_FIGURES * len(sizes))), np.uint32)
    count = _find_figures(starts, data, sizes, bare, marked)
    return Figures(starts_of(sizes), bare[:count].copy(), marked[:count].copy())
