"""One pass that finds which cells need which work. For a single record, compiling patterns is the whole cost."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scblock.arrays import Array, kernel, mask, text_buffers
from scblock.text.grams import CELL_END

CHARACTERS_USED = 1_000
"""The prefix of each cell that `spelling.respell` keeps."""
WIDE, NOT_LATIN, SEPARATOR, DIGIT, LETTER, DIGIT_GROUPS, SHORT, TINY = (1 << bit for bit in range(8))


@kernel
def _find_traits(starts: Array, data: Array, out: Array) -> None:
    for cell in range(len(out)):
        size, found, before = starts[cell + 1] - starts[cell], 0, 0
        for byte in data[starts[cell] : starts[cell + 1]]:
            digit = 48 <= byte <= 57
            found |= WIDE * (byte > 127) | NOT_LATIN * (byte >= 0xCE) | SEPARATOR * (byte == CELL_END)
            found |= DIGIT * digit | LETTER * (97 <= byte <= 122) | DIGIT_GROUPS * (digit and before == 2)
            before = 1 if digit else 2 * (before > 0 and (byte == 32 or byte == 41 or byte == 45 or byte == 46))
        out[cell] = found | SHORT * (size < 40) | TINY * (0 < size <= 8)


def traits_of(values: pa.Array) -> Array:
    out = np.empty(len(values), np.uint16)
    _find_traits(*text_buffers(values), out)
    return out


def matching(values: pa.Array, pattern: str, among: Array | None = None) -> Array:
    if among is None:
        return mask(pc.match_substring_regex(values, pattern))
    found = among.copy()
    if among.any():
        found[among] = matching(values.filter(among), pattern)
    return found


def rewrite(values: pa.Array, where: Array, change: Callable[[pa.Array], pa.Array]) -> pa.Array:
    return pc.replace_with_mask(values, pa.array(where), change(values.filter(where))) if where.any() else values


def replaced(values: pa.Array, where: Array, others: pa.Array) -> pa.Array:
    """`others` has one value for each flagged place."""
    return pc.replace_with_mask(values, pa.array(where), others) if len(others) else values
