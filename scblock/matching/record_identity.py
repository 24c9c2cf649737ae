"""Whether the ids in an earlier entity file still name the same records."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scblock.arrays import TEXT, Array, mask, pair_keys, starts_of
from scblock.errors import ScblockError, quoted
from scblock.matching.fingerprints import FINGERPRINT_PATTERN, Fingerprints, WordIndex
from scblock.runtime import note
from scblock.tables.ids import are_serial, counts_rows
from scblock.tables.table import Table

FINGERPRINT_COLUMN, STABLE = "record_fingerprint", "stable"
"""`STABLE` stands in that column for a record whose id needs no check."""
MIN_COUNTER_ROWS = 10
"""Fewer consecutive numbers are taken for a counter only if they start at 0 or 1."""
MIN_MEDIAN_AGREEMENT = 0.1
MIN_RELATIVE_AGREEMENT = 0.25
"""Of the table's median agreement. Below it, an id names another record, unless a rare word is unchanged."""
RARE_WORD_SHARE = 0.002
MAX_MOVE_CANDIDATES = 1_000_000
MIN_MOVED_SHARE, MIN_SHIFTED_RECORDS = 0.05, 3
"""A table is renumbered if this share of its changed records moved, or so many moved by the same number of rows."""
MIN_ENTITY_AGREEMENT = 0.15
"""Between two records of one earlier entity, in a file without fingerprints."""
MAX_BROKEN_SHARE, TAIL_ENTITIES = 0.25, 10
ADVICE = (
    "Give the tables in the same order as then, with ids that stay with their records (--id-column). If the ids are "
    f"unchanged, set the column {FINGERPRINT_COLUMN!r} of the file to {STABLE!r}."
)


class SourceRecords(NamedTuple):
    """One input table, also where several were stacked."""

    table: Table
    records: Array
    """The number of each of its rows among all records."""


def _has_row_numbers(table: Table) -> bool:
    return table.id_column is None and table.ids[:1].to_pylist() == ["0"]


def _has_counter_ids(table: Table) -> bool:
    """Whether another export could hand the same ids to other records."""
    if _has_row_numbers(table) or (table.id_column == "index" and pa.types.is_integer(table.given_ids.type)):
        return True
    is_long = len(table) >= MIN_COUNTER_ROWS
    return are_serial(table.ids) and bool(is_long or mask(pc.match_substring_regex(table.ids, r"^\D*0*[01]$")).any())


def create_fingerprint_column(sources: list[SourceRecords]) -> pa.Array | None:
    """For all records. None if no table's ids could be renumbered."""
    is_counter = [_has_counter_ids(table) for table, _ in sources]
    if not any(is_counter):
        return None
    return pa.concat_arrays(
        [
            Fingerprints.from_table(table).to_text() if is_needed else pa.repeat(pa.scalar(STABLE, TEXT), len(table))
            for (table, _), is_needed in zip(sources, is_counter, strict=True)
        ]
    )


def _find_moves(index: WordIndex, fingerprints: Fingerprints, rows: Array, shared: Array) -> tuple[Array, Array, int]:
    """Earlier records, the rows with other ids that now hold them, and how many changed records were looked up.

    `rows` has each one's row by id, or -1, and `shared` the words in common with it. Another row holds a record if it
    has all of the record's words that are still in the table, and fits it better than the record of its own id.
    """
    counts = index.count_rows(fingerprints.hashes)
    remaining = fingerprints.sum_words(counts > 0)
    is_suspect = (remaining > shared) & (2 * remaining >= fingerprints.sizes)
    owners = fingerprints.owners
    words = np.flatnonzero(is_suspect[owners] & (counts > 0))
    words = words[np.argsort(pair_keys(owners[words], counts[words]))]
    rarest = words[np.unique(owners[words], return_index=True)[1]]
    rarest = rarest[np.argsort(counts[rarest], kind="stable")]
    rarest = rarest[np.cumsum(counts[rarest]) <= MAX_MOVE_CANDIDATES]
    moved, targets = np.repeat(owners[rarest], counts[rarest]), index.find_rows(fingerprints.hashes[rarest])
    shared_by_row = np.zeros(index.row_count + 1)
    shared_by_row[rows] = shared
    is_better = remaining[moved] > shared_by_row[targets]
    moved, targets = moved[is_better], targets[is_better]
    is_complete = index.count_shared_words(fingerprints.take(moved), targets) == remaining[moved]
    return moved[is_complete], targets[is_complete], int((rows[owners[rarest]] >= 0).sum())


def _detect_renumbering(
    index: WordIndex, fingerprints: Fingerprints, rows: Array, shared: Array, is_reused: Array
) -> tuple[int, int] | None:
    """An earlier record and the row that it moved to, if there are more moves than edits explain.

    A lone move may be an edit beside a new duplicate. Renumbering moves records onto ids that lost their own.
    """
    moved, targets, suspect_count = _find_moves(index, fingerprints, rows, shared)
    is_linked = is_reused[moved] | np.isin(targets, np.concatenate([rows[moved], rows[is_reused]]))
    moved, targets = moved[is_linked], targets[is_linked]
    if not len(moved):
        return None
    is_present = rows[moved] >= 0
    offset_counts = np.unique((targets - rows[moved])[is_present], return_counts=True)[1]
    is_shift = offset_counts.max(initial=0) >= MIN_SHIFTED_RECORDS
    is_frequent = len(np.unique(moved)) >= MIN_MOVED_SHARE * suspect_count
    return (int(moved[0]), int(targets[0])) if is_shift or is_frequent else None


def _flag_unrelated(index: WordIndex, fingerprints: Fingerprints, rows: Array, is_dissimilar: Array) -> Array:
    """Of the records with low agreement, those that an edit does not explain."""
    indices, flags = np.flatnonzero(is_dissimilar), is_dissimilar.copy()
    max_rows = max(1, RARE_WORD_SHARE * index.row_count)
    flags[indices] = index.count_shared_words(fingerprints.take(indices), rows[indices], max_rows) == 0
    # One typo can change all of a one-word record, so it counts only beside another flagged record.
    padded = np.pad(flags, 1)
    return flags & ((fingerprints.sizes > 1) | padded[:-2] | padded[2:])


def find_reused_ids(table: Table, ids: pa.Array, rows: Array, texts: pa.Array, name: str) -> Array:
    """Flag the earlier `ids` that now name an unrelated record, and refuse a table that was renumbered.

    `rows` has each id's row in `table`, or -1, and `texts` its fingerprint.
    """
    if not (is_valid := mask(pc.match_substring_regex(texts, FINGERPRINT_PATTERN))).all():
        raise ScblockError(
            f"{name}: the column {FINGERPRINT_COLUMN!r} holds {quoted(texts.filter(~is_valid), 1)}, "
            "which is not a fingerprint. Use the file as --clusters wrote it."
        )
    fingerprints, index = Fingerprints.from_text(texts), WordIndex(table)
    shared = index.count_shared_words(fingerprints, rows)
    edited = np.flatnonzero((rows >= 0) & (shared < fingerprints.sizes))
    agreement = np.ones(len(rows))
    if len(edited):
        agreement[edited] = index.compute_agreement(fingerprints.take(edited), rows[edited])
    median = np.median(agreement[rows >= 0]) if (rows >= 0).any() else 1
    is_dissimilar = agreement < MIN_RELATIVE_AGREEMENT * max(median, MIN_MEDIAN_AGREEMENT)
    is_reused = _flag_unrelated(index, fingerprints, rows, is_dissimilar)
    if move := _detect_renumbering(index, fingerprints, rows, shared, is_reused):
        raise ScblockError(
            f"{name}: the records of {table.name} were renumbered. For example, the record with the id "
            f"{quoted([ids[move[0]]])} now has the id {quoted([table.ids[move[1]]])}. {ADVICE}"
        )
    if median < MIN_MEDIAN_AGREEMENT:
        raise ScblockError(f"{name}: most ids of {table.name} name other records than they did then. {ADVICE}")
    if is_reused.any():
        note(
            f"{name}: {is_reused.sum():,} id(s) of {table.name} now name an unrelated record, which counts as new: "
            f"{quoted(ids.filter(is_reused))}."
        )
    return is_reused


def _find_broken_entities(sources: list[SourceRecords], earlier_entity: Array) -> Array:
    """For each earlier entity: 1 if its first and last records are now unrelated, 0 if not, -1 with under two."""
    records = np.flatnonzero(earlier_entity >= 0)
    first, last = np.full((2, earlier_entity.max() + 1), [[len(earlier_entity)], [-1]])
    np.minimum.at(first, earlier_entity[records], records)
    np.maximum.at(last, earlier_entity[records], records)
    parts = [Fingerprints.from_table(table) for table, _ in sources]
    fingerprints = Fingerprints(
        starts_of(np.concatenate([part.sizes for part in parts])), np.concatenate([part.hashes for part in parts])
    )
    is_broken = np.full(len(first), -1)
    for table, numbers in sources:
        entities = np.flatnonzero((first < last) & np.isin(last, numbers))
        if len(entities):
            rows = np.searchsorted(numbers, last[entities])
            agreement = WordIndex(table).compute_agreement(fingerprints.take(first[entities]), rows)
            is_broken[entities] = agreement < MIN_ENTITY_AGREEMENT
    return is_broken


def check_unfingerprinted_ids(sources: list[SourceRecords], earlier_entity: Array, name: str) -> None:
    """Refuse counter ids in a file without fingerprints, unless the records of its entities are still alike.

    `earlier_entity` has each record's entity in the file, or -1.
    """
    counters = [
        source for source in sources if (earlier_entity[source.records] >= 0).any() and _has_counter_ids(source.table)
    ]
    if not counters:
        return
    is_broken = _find_broken_entities(sources, earlier_entity)
    for table, records in counters:
        prefix = f"{name} has no column {FINGERPRINT_COLUMN!r}, and the ids of {table.name}"
        if _has_row_numbers(table):
            raise ScblockError(f"{prefix} are row numbers, which may name other records now. {ADVICE}")
        entities = earlier_entity[records][::-1]
        entities = entities[np.sort(np.unique(entities, return_index=True)[1])]
        votes = is_broken[entities[entities >= 0]]
        votes = votes[votes >= 0]
        # A deleted or inserted row shifts only the ids after it, so the last entities are also judged alone.
        is_shifted = 2 * votes[:TAIL_ENTITIES].sum() > TAIL_ENTITIES
        if counts_rows(table.ids):
            if not len(votes):
                raise ScblockError(f"{prefix} count its rows, so they may name other records now. {ADVICE}")
            is_shifted |= votes.mean() > MAX_BROKEN_SHARE
        if is_shifted:
            raise ScblockError(
                f"{prefix} look renumbered: {votes.sum():,} of {len(votes):,} earlier entities "
                f"now join unrelated records. {ADVICE}"
            )
