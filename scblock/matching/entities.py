"""Each record's entity, given the chances of pairs, the labels, and what is known of the tables."""

import numpy as np

from scblock.arrays import Array, ranges, starts_of
from scblock.cutting.candidates import Candidates
from scblock.cutting.known import allowed_matches
from scblock.errors import ScblockError
from scblock.groups import pair_counts, pairs_within
from scblock.labels.known import Labels
from scblock.limits import check_pair_count
from scblock.matching.clustering import Records, entities_of
from scblock.runtime import note, stage
from scblock.scored import NO_PAIRS, Scored, merge
from scblock.scoring.sources import FREE_OF_DUPLICATES, duplicate_shares
from scblock.tables.table import Table
from scblock.text.copies import LARGEST_GROUP, Copies, row_pairs
from scblock.text.corpus import Corpus

LEAST_CHANCE = {1: 0.35, 2: 0.5}
"""By the number of tables. In one, a cluster's pairs hold each other's chances down."""
RARELY_SECOND = 0.15
"""A table is free of duplicates if so few of the other's matched records have a second partner in it."""


def offset_of(tables: list[Table]) -> int:
    """Records are numbered through both tables. The right one's begin here."""
    return len(tables[0]) * (len(tables) - 1)


def by_table(tables: list[Table], by_record: Array) -> list[Array]:
    return np.split(by_record, [len(tables[0])] * (len(tables) - 1))


def records_of(tables: list[Table], rows: Scored) -> Scored:
    return rows._replace(right=rows.right + np.int32(offset_of(tables)))


def free_of_duplicates(corpus: Corpus, chances: Scored) -> Array:
    """For each source, as the likely pairs of rows show it. Identical rows count once."""
    likely, origins = chances.take(chances.score > 0.5), corpus.left.table.origins
    if origins:
        return duplicate_shares(origins.of_row, likely, len(origins.names)) < FREE_OF_DUPLICATES
    if corpus.dedupe:
        return np.zeros(1, bool)
    items = corpus.searchable_items_of(likely)
    items = items.take(np.unique(items.keys, return_index=True)[1])
    partners = [np.bincount(items.right), np.bincount(items.left)]
    return np.array([(own > 1).sum() + 1 < RARELY_SECOND * (own > 0).sum() for own in partners])


def _keep_representatives(copies: Copies) -> Copies:
    sizes = np.where(copies.sizes > LARGEST_GROUP, 1, copies.sizes)
    return Copies(copies.rows[ranges(copies.starts[:-1], sizes)], starts_of(sizes), copies.table_size)


def select_linkage_pairs(candidates: Candidates, min_score: float) -> Scored:
    """The pairs of rows that clustering needs, linear in the rows however many candidates a large group of copies has.

    Of two tables, such a group pairs in full with its best partner only, and with the others by its first row.
    """
    left, right = candidates.left, candidates.right
    if candidates.dedupe or max(left.sizes.max(initial=0), right.sizes.max(initial=0)) <= LARGEST_GROUP:
        return candidates.above(min_score)
    items = candidates.pool.take(candidates.pool.score >= min_score)
    is_best = np.zeros(items.size, bool)
    for copies, item_ids in ((left, items.left), (right, items.right)):
        indices = np.flatnonzero(copies.sizes[item_ids] > LARGEST_GROUP)
        indices = indices[np.argsort(-items.score[indices], kind="stable")]
        is_best[indices[np.unique(item_ids[indices], return_index=True)[1]]] = True
    others = row_pairs(_keep_representatives(left), _keep_representatives(right), items.take(~is_best))
    return Scored.stack([row_pairs(left, right, items.take(is_best)), others])


def _records(corpus: Corpus, is_free: Array, labels: Labels | None) -> Records:
    """A large group of copies has pairs for its first row alone, so the others weigh nothing."""
    weights, bits, origins = [], [], corpus.left.table.origins
    for side, own in enumerate(corpus.sides):
        copies = own.copies
        sources = origins.of_row if origins else np.full(len(own.table), side)
        sizes = np.append(copies.sizes, 1)[copies.item_of_row]
        is_first = np.zeros(len(own.table), bool)
        is_first[copies.first_rows] = True
        weights.append(np.outer(is_first | (sizes <= LARGEST_GROUP), [side == 0, side == 1 or corpus.dedupe]))
        bits.append((is_free[sources] & ((sizes == 1) | bool(origins))).astype(np.int64) << sources)
    named = np.array(labels.named if labels is not None else (), np.int64).reshape(-1, sum(map(len, bits)) or 1).T
    return Records(np.concatenate(weights).astype(np.float64), np.concatenate(bits), np.ascontiguousarray(named))


@stage("entities")
def entities_in(
    corpus: Corpus, chances: Scored, least: float | None, labels: Labels | None, forced: Scored, is_free: Array
) -> Array:
    """`chances` are of pairs of rows. The `forced` ones share an entity, unless a label says no."""
    tables = corpus.tables
    must, never = (
        (allowed_matches(corpus, labels.matches), labels.non_matches) if labels is not None else (NO_PAIRS, NO_PAIRS)
    )
    chances, together, apart = (records_of(tables, own) for own in (chances, Scored.stack([must, forced]), never))
    entity = entities_of(
        chances, _records(corpus, is_free, labels), least or LEAST_CHANCE[len(tables)], together, apart
    )
    if parted := int((~share_entity(tables, entity, must)).sum()):
        note(f"{parted:,} labelled match(es) would join records that are labelled as no match, and were kept apart.")
    return entity


def share_entity(tables: list[Table], entity: Array, rows: Scored) -> Array:
    """Flag the pairs of rows that lie in one entity."""
    return entity[rows.left] == entity[rows.right + offset_of(tables)]


def count_entity_pairs(tables: list[Table], entity: Array) -> int:
    return int(pair_counts(by_table(tables, entity), len(entity)).sum())


def expand_entity_pairs(tables: list[Table], entity: Array, scored: Scored) -> Scored:
    """All pairs of rows that share an entity; of two tables, those between them. Those not in `scored` score 0."""
    cause = f"Entities of up to {np.bincount(entity).max(initial=0):,} records"
    try:
        check_pair_count(count_entity_pairs(tables, entity), cause)
    except ScblockError as error:
        raise ScblockError(
            f"{error} The entities alone need no pairs: use --clusters without -o, or clusters()."
        ) from None
    pairs = merge([pairs_within(by_table(tables, entity), -np.inf), scored])
    pairs.score[np.isneginf(pairs.score)] = 0
    return pairs


def weakest_ties(tables: list[Table], entity: Array, chances: Scored) -> Array:
    """For each entity, the least that one of its records' mean chance with the others is. 1 for a lone record."""
    ties = records_of(tables, chances)
    ties = ties.take(entity[ties.left] == entity[ties.right])
    summed = sum(np.bincount(own, ties.score, len(entity)) for own in ties[:2])
    sizes = [np.bincount(own, minlength=len(entity)) for own in by_table(tables, entity)]
    others = np.concatenate([sizes[-1 - side][own] for side, own in enumerate(by_table(tables, entity))]) - (
        len(tables) == 1
    )
    weakest = np.ones(entity.max(initial=-1) + 1)
    np.minimum.at(weakest, entity, np.where(others > 0, summed / np.maximum(others, 1), 1))
    return weakest
