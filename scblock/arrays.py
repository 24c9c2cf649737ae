"""Small array helpers, and the one way that kernels are compiled."""

import os
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from scblock import __version__

Array = NDArray[Any]
State = dict[str, Any]
"""What a part saves: JSON values, arrays, and further states."""
Int = int | np.int64
Float = float | np.float32
"""What kernels pass each other. One width everywhere, so that each is compiled once."""
TEXT = pa.large_string()


@contextmanager
def _ignore_cache_errors(index_path: str) -> Iterator[None]:
    """Treat a failed read or write of Numba's cache as a cache miss."""
    try:
        yield
    except OSError, EOFError, pickle.UnpicklingError:
        # Numba writes the index before the data, so the index may now name the code of an earlier source file.
        with suppress(OSError):
            os.unlink(index_path)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use and cache on disk. Threads come from `runtime.in_chunks`."""
    from numba import njit

    # The cache is named after the function. An earlier release's may name types that have moved since.
    function.__qualname__ += f"_{__version__.replace('.', '_')}"
    flags = {"reassoc", "contract", "nsz", "arcp"}
    # A call from one kernel to another counts references to every array, which can cost as much as the work.
    compiled = njit(nogil=True, error_model="numpy", fastmath=flags, forceinline=True, no_cfunc_wrapper=True)(function)
    with suppress(RuntimeError):  # there is no folder to write to, so each process compiles
        compiled.enable_caching()
        cache = compiled._cache  # Numba enters this guard around every load and save, and has no public hook
        cache._guard_against_spurious_io_errors = partial(_ignore_cache_errors, cache._cache_file._index_path)
    return cast(Function, compiled)


def starts_of(sizes: Array) -> Array:
    """Where each of several runs begins, and where the last one ends."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    starts[1:] = sizes
    return np.cumsum(starts, out=starts)


def ranges(starts: Array, sizes: Array) -> Array:
    """`arange(start, start + size)` for each start and size, joined."""
    ends = starts_of(sizes)
    return np.arange(ends[-1]) + np.repeat(starts - ends[:-1], sizes)


def place_in_run(sorted_values: Array) -> Array:
    """0 for the first of each run of equal values, 1 for the second, and so on."""
    places = np.arange(len(sorted_values))
    first = np.ones(len(sorted_values), bool)
    first[1:] = sorted_values[1:] != sorted_values[:-1]
    return places - np.maximum.accumulate(places * first)


def pair_keys(left: Array, right: Array) -> Array:
    return (left.astype(np.int64) << 32) | right.astype(np.int64)


def split_keys(keys: Array) -> tuple[Array, Array]:
    return (keys >> 32).astype(np.int32), (keys & 0xFFFFFFFF).astype(np.int32)


def distinct(values: Array) -> Array:
    """Sorted, each value once. Several times faster than `np.unique` on millions of keys."""
    values = np.sort(values)
    return values[np.concatenate([[True], values[1:] != values[:-1]])] if len(values) else values


def first_with_same(values: Array) -> Array:
    """For each value, the first place that has it. Quick where few repeat."""
    ordered, first = np.sort(values), np.arange(len(values))
    if len(repeated := ordered[1:][ordered[1:] == ordered[:-1]]):
        places = np.flatnonzero(find(distinct(repeated), values) >= 0)
        _, earliest, own = np.unique(values[places], return_index=True, return_inverse=True)
        first[places] = places[earliest][own]
    return first


def find(sorted_keys: Array, keys: Array) -> Array:
    """The place of each key, or -1."""
    if not len(sorted_keys):
        return np.full(len(keys), -1)
    places = np.minimum(np.searchsorted(sorted_keys, keys), len(sorted_keys) - 1)
    return np.where(sorted_keys[places] == keys, places, -1)


def lookup(keys: Array, values: Array, wanted: Array, missing: float) -> Array:
    """The value of each wanted key. Quick when few are wanted among many unsorted keys."""
    wanted_once = distinct(wanted)
    places = find(wanted_once, keys)
    found = np.full(len(wanted_once), missing, np.float64)
    found[places[places >= 0]] = values[places >= 0]
    return found[find(wanted_once, wanted)]


def sample(size: int, most: int, rng: np.random.Generator) -> Array:
    return np.arange(size) if size <= most else np.sort(rng.choice(size, most, replace=False))


def unit(vectors: Array) -> Array:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


def whole(values: Any) -> Any:
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def mask(flags: Any) -> Array:
    """An Arrow boolean column as NumPy, nulls false."""
    flags = whole(flags)
    return np.asarray((flags.fill_null(False) if flags.null_count else flags).to_numpy(zero_copy_only=False))


def text_buffers(texts: Any) -> tuple[Array, Array]:
    """The offsets and UTF-8 bytes of a text column, read-only and not copied."""
    texts = whole(texts)
    _, offsets, data = texts.buffers()
    starts = np.frombuffer(offsets, np.int64)[texts.offset : texts.offset + len(texts) + 1]
    content = np.frombuffer(data or b"", np.uint8)
    starts.flags.writeable = content.flags.writeable = False
    return starts, content


def text_array(starts: Array, data: Array) -> Any:
    return pa.LargeStringArray.from_buffers(len(starts) - 1, pa.py_buffer(starts), pa.py_buffer(data))


def joined(parts: list[Any], separator: str) -> Any:
    """Text columns and constants, joined row by row."""
    import pyarrow.compute as pc

    values = [pa.scalar(part, TEXT) if isinstance(part, str) else part for part in [*parts, separator]]
    return whole(pc.binary_join_element_wise(*values))


def text_or_blank(cells: Any, size: int) -> Any:
    return pa.repeat(pa.scalar("", TEXT), size) if cells is None else cells


def codes(*columns: Any) -> list[Array]:
    """A number for each value, the same in all the columns and rising with first use; -1 for null."""
    encoded = pa.chunked_array(columns).dictionary_encode()
    numbers = np.concatenate([np.empty(0, np.int32), *(chunk.indices.fill_null(-1) for chunk in encoded.chunks)])
    return np.split(numbers, np.cumsum([len(column) for column in columns[:-1]], dtype=np.int64))


def equal_pairs(left: Array, right: Array) -> tuple[Array, Array]:
    """The places of every left and right code that are equal. A negative code equals nothing."""
    order = np.argsort(right, kind="stable")
    first = np.searchsorted(right[order], left)
    sizes = (np.searchsorted(right[order], left, "right") - first) * (left >= 0)
    return np.repeat(np.arange(len(left)), sizes), order[ranges(first, sizes)]


def count_equal_pairs(left: Array, right: Array) -> int:
    size = max(left.max(initial=0), right.max(initial=0)) + 1
    return int(np.bincount(left[left >= 0], minlength=size) @ np.bincount(right[right >= 0], minlength=size))


def sigmoid(values: Array) -> Array:
    return 1 / (1 + np.exp(-np.clip(values, -40, 40)))


_spare: dict[int, list[Array]] = {}


@contextmanager
def zeros(size: int) -> Iterator[Array]:
    """Float32 zeros for a kernel that leaves them as it found them. Clearing 16 MB would outlast a small search."""
    spare = _spare.setdefault(size := 1 << size.bit_length() if size & (size - 1) else size, [])
    try:
        array = spare.pop()
    except IndexError:
        array = np.zeros(size, np.float32)
    yield array
    spare.append(array)
