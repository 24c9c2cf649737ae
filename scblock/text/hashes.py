"""Hashes of whole texts."""

import numpy as np
import pyarrow as pa

from scblock.arrays import Array, kernel, text_buffers

FNV_OFFSET, FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)


@kernel
def _hash_texts(starts: Array, data: Array, single_spaced: bool, out: Array) -> None:
    for row in range(len(out)):
        value, gap = FNV_OFFSET, False
        for byte in data[starts[row] : starts[row + 1]]:
            if single_spaced and byte <= 32:
                gap = value != FNV_OFFSET
                continue
            if gap:
                value, gap = (value ^ np.uint64(32)) * FNV_PRIME, False
            value = (value ^ np.uint64(byte)) * FNV_PRIME
        out[row] = value


def text_hashes(texts: pa.Array, single_spaced: bool = False) -> Array:
    """With `single_spaced`, outer and repeated white space does not count."""
    out = np.empty(len(texts), np.uint64)
    _hash_texts(*text_buffers(texts), single_spaced, out)
    return out.view(np.int64)


def row_hashes(cell_hashes: list[Array]) -> Array:
    rows = np.zeros(len(cell_hashes[0]), np.uint64)
    for own in cell_hashes:
        rows = (rows ^ rows >> np.uint64(29) ^ own.view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
    return rows.view(np.int64)
