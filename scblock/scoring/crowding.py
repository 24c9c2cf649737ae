"""Whether a table's records lie in large clusters, as far as similarity alone can tell."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache

import numpy as np
import pyarrow as pa

from scblock.arrays import Array, distinct, pair_keys, split_keys
from scblock.scored import Scored, partners_by_node
from scblock.scoring.rivals import PARTNERS, Rivals
from scblock.text.corpus import Corpus
from scblock.text.hashes import row_hashes, text_hashes

CLOSE = (0.22, 0.30)
"""From no sign of large clusters to a full one: the usual similarity of a record's eighth partner."""
ENCLOSED = (600, 250)
"""The same for the records that lie within STEPS steps of one."""
STEPS, PROBES, PRIOR_RECORDS = 5, 300, 5
Probes = tuple[Array, Array]
"""Texts' hashes, and their nodes."""


def _lowest(hashes: Array, nodes: Array) -> Probes:
    lowest, places = np.unique(hashes, return_index=True)
    return lowest[:PROBES], nodes[places[:PROBES]]


def probes_among(texts: pa.Array, nodes: Array) -> Probes:
    """Drawn by their text, so they are the same however the tables are ordered or split."""
    return _lowest(row_hashes([text_hashes(texts)]), nodes)


def _usual_reach(probes: Array, partners_of: Callable[[Array], Array]) -> float:
    reached = pair_keys(np.arange(len(probes)), probes)
    for _ in range(STEPS):
        probe, node = split_keys(reached)
        onward = partners_of(node)
        reached = distinct(np.append(reached, pair_keys(probe[:, None], onward)[onward >= 0]))
        if (usual := float(np.median(np.bincount(split_keys(reached)[0])))) >= max(ENCLOSED):
            break
    return usual


def crowding_by(best_scores: Sequence[Array], parts: Iterable[Probes], partners_of: Callable[[Array], Array]) -> float:
    """From 0 to 1. Short texts in a large table have close neighbours too, but theirs lead ever further away.

    `best_scores` are of each table's records, or of a sample. `partners_of` pads each node's partners with -1.
    """
    usual_eighth = min(best[:, -1].sum() / (len(best) + PRIOR_RECORDS) for best in best_scores)
    if not (close := float(np.interp(usual_eighth, CLOSE, (0, 1)))):
        return 0.0
    _, probes = _lowest(*map(np.concatenate, zip(*parts, strict=True)))
    return close * float(np.interp(-_usual_reach(probes, partners_of), np.negative(ENCLOSED), (0, 1)))


def crowding_of(corpus: Corpus, pool: Scored, rivals: Rivals) -> float:
    if not pool.size:
        return 0.0
    partners = cache(lambda: partners_by_node(pool, corpus.offset, corpus.size, PARTNERS, 0).rows)
    parts = (probes_among(side.texts, corpus.of_side(side, np.arange(corpus.size))) for side in corpus.sides)
    return crowding_by([best for best in rivals[:2] if best is not None], parts, lambda nodes: partners()[nodes])
