"""Nearest neighbours among unit vectors: exact while that is cheap, an inverted file beyond."""

import sys
from functools import partial
from typing import Any

import numpy as np

from scblock.arrays import Array, place_in_run, sample
from scblock.runtime import current, find_kernel_error, load_faiss, report_loss, track
from scblock.scored import Scored

CHEAP_PRODUCTS = 2_000_000_000
"""Queries times vectors."""
PROBES = 500
MOST_LOSS = 0.01
QUERIES_AT_ONCE = 8_192


def _gpu() -> str | None:
    """Only where an encoder has loaded torch already: loading it to ask costs seconds."""
    torch, device = sys.modules.get("torch"), current().device or "cuda"
    is_cuda = device.startswith("cuda") and torch and torch.cuda.is_available()
    return device if is_cuda and not find_kernel_error(device) else None


def exact_with_numpy(queries: Array, vectors: Array, depth: int) -> tuple[Array, Array]:
    scores, found, step = [], [], max(1, (1 << 24) // len(vectors))
    for first in track(range(0, len(queries), step), -(-len(queries) // step)):
        products = queries[first : first + step] @ vectors.T
        best = np.argpartition(products, -depth)[:, -depth:]
        found.append(np.take_along_axis(best, np.argsort(-np.take_along_axis(products, best, 1)), 1))
        scores.append(np.take_along_axis(products, found[-1], 1))
    return np.concatenate(scores), np.concatenate(found)


def exact_with_torch(queries: Array, vectors: Array, depth: int, device: str) -> tuple[Array, Array]:
    import torch

    held = torch.from_numpy(vectors).to(device)
    step = max(1, (1 << 27) // len(vectors))
    parts = [(part.to(device) @ held.T).topk(depth) for part in torch.from_numpy(queries).split(step)]
    return torch.cat([p.values for p in parts]).cpu().numpy(), torch.cat([p.indices for p in parts]).cpu().numpy()


def _inverted_file(queries: Array, vectors: Array, depth: int) -> Any:
    """An index that opens as many lists as a sample needs to find its closest neighbours."""
    faiss, rng = load_faiss(), np.random.default_rng(0)
    lists = int(np.sqrt(len(vectors)))
    index = faiss.index_factory(vectors.shape[1], f"IVF{lists},Flat", faiss.METRIC_INNER_PRODUCT)
    index.cp.niter, index.cp.min_points_per_centroid = 6, 1
    index.train(vectors[sample(len(vectors), 40 * lists, rng)])
    index.add(vectors)
    probes = queries[sample(len(queries), PROBES, rng)]
    closest = min(depth, 3)
    exact = faiss.knn(probes, vectors, closest, faiss.METRIC_INNER_PRODUCT)[0]
    close = exact >= np.median(exact[:, -1])
    index.nprobe = 4
    while (
        loss := np.mean((index.search(probes, closest)[0] < exact - 1e-4)[close])
    ) > MOST_LOSS and index.nprobe < lists:
        index.nprobe = min(2 * index.nprobe, lists)
    report_loss(float(loss))
    return index


def _nearest(queries: Array, vectors: Array, depth: int) -> tuple[Array, Array]:
    if device := _gpu():
        return exact_with_torch(queries, vectors, depth, device)
    if sys.platform == "darwin":  # FAISS and torch each bring libomp there, and two of those abort the process
        return exact_with_numpy(queries, vectors, depth)
    faiss = load_faiss()
    if len(queries) * len(vectors) <= CHEAP_PRODUCTS or len(queries) < 5 * PROBES:
        search = partial(faiss.knn, xb=vectors, k=depth, metric=faiss.METRIC_INNER_PRODUCT)
    else:
        search = partial(_inverted_file(queries, vectors, depth).search, k=depth)
    steps = range(0, len(queries), QUERIES_AT_ONCE)
    parts = [search(queries[at : at + QUERIES_AT_ONCE]) for at in track(steps, len(steps))]
    return np.concatenate([scores for scores, _ in parts]), np.concatenate([found for _, found in parts])


def dense_neighbours(queries: Array, vectors: Array, spans: Array, depth: int, skip_self: bool) -> Scored:
    """Each query's nearest vectors within its span, best first. Queries with one span stand together."""
    parts = []
    firsts = np.flatnonzero(np.diff(spans, axis=0, prepend=-1).any(axis=1))
    for first, last in zip(firsts, [*firsts[1:], len(queries)], strict=False):
        low, high = spans[first]
        if high > low:
            scores, found = _nearest(queries[first:last], vectors[low:high], int(min(depth + skip_self, high - low)))
            found = np.where(found >= 0, found + low, -1).astype(np.int32)
            parts.append(Scored.from_neighbours(np.arange(first, last), found, scores))
    pairs = Scored.stack(parts)
    if skip_self:
        pairs = pairs.take(pairs.left != pairs.right)
    return pairs.take(place_in_run(pairs.left) < depth)
