"""The similarity of given pairs of items."""

import numpy as np

from scblock.arrays import Array, kernel
from scblock.prefetch import AHEAD, prefetch
from scblock.runtime import in_chunks
from scblock.scored import Scored
from scblock.text.grams import Bags
from scblock.text.tfidf import cosines


@kernel
def _dot_rows(ours: Array, theirs: Array, pairs: Scored, out: Array) -> None:
    for pair in range(len(out)):
        coming = pairs.right[min(pair + AHEAD, len(out) - 1)]
        prefetch(theirs, coming)
        a, b, total = ours[pairs.left[pair]], theirs[pairs.right[pair]], np.float32(0)
        for d in range(len(a)):
            total += a[d] * b[d]
        out[pair] = total


def dot_products(ours: Array, theirs: Array, pairs: Scored) -> Array:
    out = np.empty(pairs.size, np.float32)
    in_chunks(lambda a, b: _dot_rows(ours, theirs, pairs.take(slice(a, b)), out[a:b]), pairs.size, 200_000, 50_000)
    return out


def similarity(left: Bags, right: Bags, vectors: tuple[Array, Array] | None, pairs: Scored) -> Scored:
    """The TF-IDF cosine, or the mean of it and that of each side's `vectors`."""
    sparse = cosines(left, right, pairs.left, pairs.right)
    if vectors is None:
        return pairs.with_score(sparse)
    return pairs.with_score((sparse + dot_products(*vectors, pairs)) / 2)
