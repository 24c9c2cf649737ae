"""What a run in shards settles first, on a sample: the model, its cut, and some likely matches to keep together."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from scblock.arrays import Array, sample, sigmoid, starts_of
from scblock.labels.known import Labels
from scblock.methods.auto import AutoModel
from scblock.runtime import stage
from scblock.scored import NO_PAIRS, Scored, best_partners
from scblock.scoring.calibration import IDENTICAL
from scblock.scoring.competition import expected_partners
from scblock.scoring.crowding import crowding_by, probes_among
from scblock.scoring.rivals import PARTNERS
from scblock.search.key_index import joining_counts
from scblock.search.pool import DEPTH
from scblock.settings import Cut
from scblock.tables.table import Table
from scblock.text.corpus import Corpus
from scblock.text.grams import GRAM_COUNT, hash_grams
from scblock.text.tfidf import Weighting, gram_counts

PROBES, PROBED_SHARE = (3_000, 30_000), 1 / 300
"""The fewest and the most. A large table may hold few matches."""
STRAY_SHARE = 1 / 10_000
"""Of the probes, those with a likely match that is none. Where matches are rare, they must not decide for the rest."""
LIKELY, MOST_LIKELY = -1.0, 20_000
Neighbours = Callable[[int, Array], Scored]
"""For a side and its sorted rows: places in those, with their nearest rows in the other table."""
Meetings = Callable[[Scored], Array]
"""For pairs of a trial's items, the shards that hold both."""


class Parts(Protocol):
    """Tables that are read a part at a time."""

    @property
    def sizes(self) -> list[int]: ...

    def rows_of(self, side: int, rows: Array) -> Table:
        """`rows` are sorted."""

    def each_prepared(self, side: int, work: Callable[[pa.Array, Array], Any]) -> Iterator[Any]:
        """`work(texts, rows)` for each part of a table. `rows` has one for each text, in the whole table."""


def _count(texts: pa.Array, rows: Array) -> tuple[Array, Array, int]:
    """Its grams, how often each stands, and its items."""
    bags = hash_grams(texts)
    counts = gram_counts(bags)
    return np.flatnonzero(counts).astype(np.int32), counts[counts > 0], bags.rows


@stage("planning")
def counted(parts: Parts, model: AutoModel) -> tuple[AutoModel, Array]:
    """With the gram counts of the whole tables, and their `joining_counts`."""
    counts, records = np.zeros((len(parts.sizes), GRAM_COUNT), np.int32), 0
    for side in range(len(counts)):
        for grams, own, items in parts.each_prepared(side, _count):
            counts[side, grams] += own
            records += items
    total = counts.sum(axis=0, dtype=np.int32)
    start = model.weighting or Weighting.plain(len(model.layout.fields))
    return replace(model, weighting=start.with_counts(total, records)), joining_counts(list(counts))


def _crowding(parts: Parts, neighbours: Neighbours, best_scores: list[Array]) -> float:
    """Of the whole tables. A sample with its neighbours falls into small islands, which look like clusters."""
    firsts = starts_of(np.array(parts.sizes))

    def partners_of(nodes: Array) -> Array:
        asked, places = np.unique(nodes, return_inverse=True)
        found = []
        for side, rows in enumerate(np.split(asked, np.searchsorted(asked, firsts[1:-1]))):
            near = neighbours(side, rows - firsts[side]) if len(rows) else NO_PAIRS
            partners = best_partners([near], len(rows), PARTNERS, 0).rows
            found.append(np.where(partners < 0, -1, partners + firsts[-2 - side]))
        return np.concatenate(found)[places]

    probes = (
        (hashes, rows + first)
        for side, first in enumerate(firsts[:-1])
        for hashes, rows in parts.each_prepared(side, probes_among)
    )
    return crowding_by(best_scores, probes, partners_of)


def _affordable(labels: Labels, most: int, seed: int) -> Labels:
    """Whole entities with about `most` records."""
    share = most / (labels.links.max() + 1)
    return (
        labels.without(np.random.default_rng(seed).random(labels.entities.max() + 1)[labels.entities] > share)
        if share < 1
        else labels
    )


def _within(labels: Labels, rows: list[Array]) -> Labels:
    """With places in `rows`. A non-match that lies outside them is left out."""

    def placed(pairs: Scored) -> Scored:
        pairs = pairs.take(np.isin(pairs.left, rows[0]) & np.isin(pairs.right, rows[-1]))
        return Scored.of(np.searchsorted(rows[0], pairs.left), np.searchsorted(rows[-1], pairs.right), pairs.score)

    return Labels(placed(labels.pairs), labels.dedupe, placed(labels.drawn))


class Trial(NamedTuple):
    """A run on a sample of records and their neighbours."""

    model: AutoModel
    corpus: Corpus
    rows: list[Array]
    """Of each of its tables, in the whole one."""
    likely: Scored
    """Items."""
    judged: Scored
    """The calibration's matches, as rows."""
    strays: float

    def _share(self, flags: Array, less: float = 0) -> float:
        chances = sigmoid(self.likely.score)
        return float(max(chances @ flags - less, 0) / max(chances.sum(), 1))

    def loss(self, met: Array) -> float:
        """The share of the likely matches that no shard holds. `met` has their meetings."""
        return self._share(met == 0, self.strays)

    @property
    def in_large_clusters(self) -> float:
        """The share of the likely matches that have a record whose partners may lie beyond its neighbours."""
        partners, nodes = expected_partners(self.corpus, self.likely), self.corpus.nodes_of(self.likely)
        return self._share(np.maximum(partners[nodes.left], partners[nodes.right]) > DEPTH / 2)

    def model_for(self, meetings: Meetings, overlap: float) -> AutoModel:
        """A match scores lower the fewer shards it is in, and in none it is lost."""
        calibration = self.model.calibration
        matches = self.corpus.items_of(self.judged) if self.judged.size else self.likely
        if not (calibration and matches.size):
            return self.model
        with np.errstate(divide="ignore"):
            shifts = np.log(np.resize(meetings(matches), len(calibration.scores)) / overlap)
        scores = np.where(calibration.scores < IDENTICAL, calibration.scores + shifts, calibration.scores)
        return replace(self.model, calibration=replace(calibration, scores=scores))


@stage("planning")
def tried(
    parts: Parts,
    neighbours: Neighbours,
    model: AutoModel,
    labels: Labels | None,
    is_fitted: bool,
    shard_size: int,
    lasting: bool,
) -> Trial:
    """`labels` name rows of the whole tables. The `model` has their gram counts."""
    seed = model.settings.seed
    most, rng = shard_size // (2 * (DEPTH + 2)), np.random.default_rng(seed)
    labels = labels and _affordable(labels, most, seed)
    probes = [sample(size, min(int(np.clip(PROBED_SHARE * size, *PROBES)), most), rng) for size in parts.sizes]
    ends = (labels.matches if labels else NO_PAIRS)[:2]
    chosen = [
        np.union1d(own, np.concatenate(ends) if len(probes) == 1 else ends[side]) for side, own in enumerate(probes)
    ]
    near = [neighbours(side, own) for side, own in enumerate(chosen)]
    best_scores = [
        best_partners([found], len(own), PARTNERS, 0).scores[np.isin(own, drawn)]
        for found, own, drawn in zip(near, chosen, probes, strict=True)
    ]
    model = replace(model, crowding=_crowding(parts, neighbours, best_scores))
    # Alone, the chosen rows would lack their matches and their rivals.
    rows = [np.union1d(own, found.right) for own, found in zip(chosen, reversed(near), strict=True)]
    corpus = Corpus.of([parts.rows_of(side, own) for side, own in enumerate(rows)], model.layout)
    judged = NO_PAIRS
    if is_fitted:
        candidates = model.candidates(corpus, Cut())
    else:
        fitted, candidates, judged = model.fit(corpus, labels and _within(labels, rows), None, Cut(), lasting)
        assert isinstance(fitted, AutoModel)
        model = fitted
    pool = candidates.pool
    asked = [np.isin(rows[side][own.copies.first_rows], chosen[side]) for side, own in enumerate(corpus.sides)]
    likely = pool.take((asked[0][pool.left] | asked[-1][pool.right]) & (pool.score > LIKELY) & corpus.searchable(pool))
    return Trial(
        model,
        corpus,
        rows,
        likely.take(rng.permutation(likely.size)[:MOST_LIKELY]),
        judged,
        STRAY_SHARE * sum(map(len, probes)),
    )
