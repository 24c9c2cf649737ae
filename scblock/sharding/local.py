"""A run in shards on one machine, one after another."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from scblock.arrays import Array
from scblock.cutting.known import KnownMatches, allowed_matches
from scblock.encoders.base import Encoder
from scblock.forecast import Room
from scblock.labels.known import Labels
from scblock.methods.auto import AutoModel
from scblock.methods.model import Fit
from scblock.runtime import note, release_memory, report_loss, track
from scblock.scored import Partners, Scored
from scblock.search.pool import DEPTH, usual_depth
from scblock.settings import Cut
from scblock.sharding.blocks import partners_in_blocks
from scblock.sharding.disjoint import disjoint_shards
from scblock.sharding.plan import planned
from scblock.sharding.pool import BoundedPool
from scblock.sharding.routing import members_of
from scblock.sharding.shard import Sure, as_share, checked_for_drift, pieces_of, scored_shard
from scblock.sharding.trial import Trial, counted, tried
from scblock.tables.table import Table
from scblock.text.corpus import Corpus
from scblock.text.tfidf import Weighting

MOST_PARTED, MOST_IN_LARGE_CLUSTERS = 0.005, 0.05
"""Shares of the likely matches, up to which shards are disjoint."""


@dataclass(frozen=True)
class Slices:
    """Of at most `size` items."""

    corpus: Corpus
    size: int

    @property
    def sizes(self) -> list[int]:
        return list(map(len, self.corpus.tables))

    def rows_of(self, side: int, rows: Array) -> Table:
        return self.corpus.tables[side].take(rows)

    def each_prepared(self, side: int, work: Callable[[pa.Array, Array], Any]) -> Iterator[Any]:
        records = self.corpus.sides[side]
        for first in range(0, max(len(records), 1), self.size):
            items = slice(first, first + self.size)
            yield work(records.texts[items], records.copies.first_rows[items])


class Shards(NamedTuple):
    items: list[tuple[Array, ...]]
    """For each shard, of each table."""
    overlap: float = 1.0
    partners: Partners | None = None
    """Of the whole tables, where they spare each shard a search of its own."""

    def part_of(self, corpus: Corpus, items: list[Array]) -> Corpus:
        if not self.partners:
            return corpus.take(items)
        nodes = np.concatenate([own + side * corpus.offset for side, own in enumerate(items)])
        places = np.full(corpus.size + 1, -1, np.int32)  # the last one is for the padding
        places[nodes] = np.arange(len(nodes))
        neighbours = Partners(places[self.partners.rows[nodes]], self.partners.scores[nodes])
        return replace(corpus.take(items), neighbours=neighbours)


def _members(by_side: list[Array], count: int) -> list[tuple[Array, ...]]:
    """From the shards of each table's items, each shard's items."""
    items = zip(*(members_of(own, count) for own in by_side), strict=True)
    return [own for own in items if all(map(len, own))]


def _neighbours(corpus: Corpus, partners: Partners, side: int, rows: Array) -> Scored:
    items = corpus.sides[side].copies.item_of_row[rows]
    places = np.flatnonzero(items >= 0)
    near = Scored.from_neighbours(places, *(own[items[places] + side * corpus.offset] for own in partners))
    return near._replace(right=corpus.sides[side - 1].copies.first_rows[near.right - (1 - side) * corpus.offset])


def _in_one_shard(corpus: Corpus, shard_of_node: Array, trial: Trial, items: Scored) -> Array:
    rows = trial.corpus.first_rows_of(items).renumbered(trial.rows)
    nodes = corpus.nodes_of(corpus.items_of(rows))
    return shard_of_node[nodes.left] == shard_of_node[nodes.right]


def _disjoint(
    corpus: Corpus, trial: Trial, partners: Partners, size: int, shards_search: bool
) -> tuple[AutoModel, Shards] | None:
    """None where they would part likely matches, as they do where clusters are large or loosely held together."""
    if trial.model.crowding or trial.in_large_clusters > MOST_IN_LARGE_CLUSTERS:
        return None
    shard_of_node = disjoint_shards(partners, size)
    meetings = partial(_in_one_shard, corpus, shard_of_node, trial)
    if (loss := trial.loss(meetings(trial.likely))) > MOST_PARTED:
        return None
    report_loss(loss)
    items = _members(corpus.by_side(shard_of_node[:, None]), shard_of_node.max() + 1)
    note(f"To fit the memory, the tables were scored in {len(items):,} shards.")
    return trial.model_for(meetings, 1.0), Shards(items, partners=None if shards_search else partners)


def _needs_own_search(corpus: Corpus, weighting: Weighting, encoder: Encoder | None, cut: Cut) -> bool:
    """Whether a run in one piece would search deeper than the blocks were searched, or by another similarity."""
    is_deeper = usual_depth(min(map(len, corpus.sides))) > DEPTH or cut.k or cut.budget
    return bool(is_deeper or encoder or weighting.log_weights.any())


def _overlapping(corpus: Corpus, trial: Trial, counts: Array, size: int) -> tuple[AutoModel, Shards]:
    model, routing = planned(trial, counts, corpus.size, size)
    note(f"To fit the memory, the tables were scored in {routing.shards:,} overlapping shards.")
    items = _members([routing.shards_of(side.texts) for side in corpus.sides], routing.shards)
    return model, Shards(items, routing.overlap)


def _pool(corpus: Corpus, shards: Shards, cut: Cut, room: Room, model: AutoModel) -> tuple[BoundedPool, list[Sure]]:
    pool, sure = BoundedPool(corpus, room.pairs, cut.k), []
    for shard in track(shards.items, len(shards.items)):
        for places in pieces_of(list(map(len, shard)), room.shard_size):
            items = [own[at] for own, at in zip(shard, places, strict=True)]
            candidates, own_sure = scored_shard(model, shards.part_of(corpus, items), cut)
            found = candidates.pool.renumbered(items)
            del candidates
            pool.add(as_share(found, shards.overlap))
            sure.append(own_sure)
        release_memory()
    pool.settle()
    return pool, sure


def in_shards(
    corpus: Corpus, model: AutoModel, labels: Labels | None, is_fitted: bool, cut: Cut, room: Room, lasting: bool
) -> Fit:
    """Where shards overlap, a pair's odds are summed over them, and divided by the overlap."""
    slices = Slices(corpus, room.shard_size)
    model, counts = counted(slices, model)
    assert model.weighting
    partners = partners_in_blocks(corpus, model.weighting, counts, room.block_size)
    trial = tried(slices, partial(_neighbours, corpus, partners), model, labels, is_fitted, room.shard_size, lasting)
    judged = trial.judged.renumbered(trial.rows)
    shards_search = _needs_own_search(corpus, model.weighting, trial.model.encoder, cut)
    disjoint = _disjoint(corpus, trial, partners, room.shard_size, shards_search)
    del partners
    model, shards = disjoint or _overlapping(corpus, trial, counts, room.shard_size)
    del trial
    if labels:
        model = replace(model, known=KnownMatches.of(corpus, labels.matches))
    model, pool = checked_for_drift(model, is_fitted, partial(_pool, corpus, shards, cut, room))
    known = allowed_matches(corpus, labels.matches) if labels else model.known.rows_in(corpus)
    here = replace(model, calibration=pool.with_losses(model.calibration))
    candidates = here.with_pool(corpus, pool.pairs, model.least_reach(corpus, cut).depth, known)
    return Fit(replace(model, crowding=None), replace(candidates, let_go=pool.floor), judged)
