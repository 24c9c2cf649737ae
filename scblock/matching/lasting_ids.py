"""Entity ids that last from one run to the next."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scblock.arrays import TEXT, Array, codes, mask, pair_keys, split_keys
from scblock.errors import ScblockError, quoted
from scblock.files import input_paths
from scblock.labels.columns import label_columns
from scblock.labels.files import IdClusters, clusters_in
from scblock.labels.rows import source_key
from scblock.matching.record_identity import (
    FINGERPRINT_COLUMN,
    STABLE,
    SourceRecords,
    check_unfingerprinted_ids,
    find_reused_ids,
)
from scblock.runtime import note
from scblock.tables.sources import Source, name_of
from scblock.tables.table import Table

HIGHEST = "highest_cluster"
"""The column that remembers the highest id ever given, since its entity may be gone."""
FEW_SPLITS = 10
SIDES = ("left", "right")
NUMBER = r"^(0|[1-9]\d{0,17})$"


class Previous(NamedTuple):
    of_record: Array
    """A place in `ids`; -1 for a new record."""
    ids: pa.Array
    highest: int
    inputs: list[Path]


class Renamed(NamedTuple):
    ids: pa.Array
    """Of each entity."""
    highest: int
    changes: dict[str, int]


def split_sources(tables: list[Table]) -> dict[str, SourceRecords]:
    """By name, each input table and the numbers of its records."""
    origins = tables[0].origins
    names = origins.names if origins else [table.name for table in tables]
    of_row = origins.of_row if origins else np.repeat(np.arange(len(tables)), list(map(len, tables)))
    records = [np.flatnonzero(of_row == index) for index in range(len(names))]
    if origins:
        tables = [replace(tables[0].take(rows), name=name) for name, rows in zip(names, records, strict=True)]
    keys = list(map(source_key, names))
    if len(set(keys)) < len(keys):
        keys = names if origins else list(SIDES)
    return dict(zip(keys, map(SourceRecords, tables, records, strict=True), strict=True))


def _match_sources(listed: IdClusters, current: dict[str, SourceRecords]) -> Iterator[tuple[SourceRecords, Array]]:
    """Each table that `listed` names, and its lines there.

    `left` and `right` are the first two tables. A single new name stands for a single one that is gone.
    """
    sources = pa.repeat("left", len(listed.ids)) if listed.sources is None else listed.sources
    by_side = dict(zip(SIDES, current, strict=False))
    keys = {
        name: name if name in current else by_side.get(name, source_key(name))
        for name in pc.unique(sources).to_pylist()
    }
    gone = [name for name in keys if keys[name] not in current]
    new = [key for key in current if key not in keys.values()]
    if len(gone) == len(new) == 1:
        note(f"The table {new[0]!r} was taken for the earlier source {gone[0]!r}.")
        keys[gone[0]] = new[0]
    for name, key in keys.items():
        if key in current:
            yield current[key], np.flatnonzero(mask(pc.equal(sources, name)))


def _find_records(
    listed: IdClusters, fingerprints: pa.Array | None, sources: dict[str, SourceRecords], name: str
) -> Array:
    """The record that each line of `listed` names; -1 if it is gone, or if its id now names another record."""
    records = np.full(len(listed.ids), -1)
    for (table, numbers), lines in _match_sources(listed, sources):
        ids = listed.ids.take(lines)
        rows = table.rows_of(ids)
        if fingerprints is not None and (checked := mask(pc.not_equal(fingerprints.take(lines), STABLE))).any():
            texts = fingerprints.take(lines[checked])
            is_reused = find_reused_ids(table, ids.filter(checked), rows[checked], texts, name)
            rows[np.flatnonzero(checked)[is_reused]] = -1
        records[lines] = np.append(numbers, -1)[rows]
    return records


def read_previous(source: Source | Previous, tables: list[Table], encoding: str | None) -> Previous:
    if isinstance(source, Previous):
        return source
    name = name_of(source, "the previous entities")
    columns = label_columns(source, name, tables, encoding)
    given = columns.pop(HIGHEST, pa.array([], TEXT))
    fingerprints = columns.pop(FINGERPRINT_COLUMN, None)
    if (listed := clusters_in(columns, tables, name)) is None:
        raise ScblockError(f"{name} has the column(s) {quoted(columns)}. --previous takes a file from --clusters.")
    ids = pc.unique(listed.clusters)
    places = np.where(mask(pc.equal(listed.clusters, "")), -1, codes(listed.clusters)[0])
    sources = split_sources(tables)
    records = _find_records(listed, fingerprints, sources, name)
    of_record = np.full(sum(map(len, tables)) + 1, -1)
    of_record[records] = places
    if len(records) and (records < 0).all():
        raise ScblockError(f"{name} names no record of these tables. Check the file, and --id-column.")
    if fingerprints is None:
        check_unfingerprinted_ids(list(sources.values()), of_record[:-1], name)
    if gone := int((records < 0).sum()):
        note(f"{name}: {gone:,} record(s) are no longer in the tables.")
    used = pa.concat_arrays([ids, pc.unique(given)])
    numbers = used.filter(pc.match_substring_regex(used, NUMBER)).cast(pa.int64())
    are_numbers = len(numbers) == len(used)
    highest = int(np.asarray(numbers).max(initial=-1))
    return Previous(of_record[:-1], ids.cast(pa.int64()) if are_numbers else ids, highest, input_paths([source]))


def renamed(entity: Array, previous: Previous) -> Renamed:
    """An old id goes to the entity that holds most of its rows. Of several, that with the most rows there stays."""
    count, was_there = int(entity.max(initial=-1)) + 1, previous.of_record >= 0
    keys, shared = np.unique(pair_keys(previous.of_record[was_there], entity[was_there]), return_counts=True)
    old, new = split_keys(keys)
    heirs = np.flatnonzero(2 * shared > np.bincount(old, shared)[old])
    heirs = heirs[np.argsort(-shared[heirs], kind="stable")]
    heirs = heirs[np.unique(new[heirs], return_index=True)[1]]
    places = np.full(count, -1)
    places[new[heirs]] = old[heirs]
    fresh = int((places < 0).sum())
    places[places < 0] = len(previous.ids) + np.arange(fresh)
    ids = pa.concat_arrays([previous.ids, pa.array(previous.highest + 1 + np.arange(fresh)).cast(previous.ids.type)])
    changes = {
        "kept_ids": len(heirs),
        "new_ids": fresh,
        "merges": int((np.bincount(new) > 1).sum()),
        "splits": int((np.bincount(old) > 1).sum()),
    }
    if changes["splits"] > max(FEW_SPLITS, (np.bincount(old, shared) > 1).sum() / 2):
        raise ScblockError(
            f"{changes['splits']:,} of the previous entities would split, which is most of them. "
            "Check that the tables stand in the same order as then, and that their ids name the same records."
        )
    return Renamed(ids.take(places), previous.highest + fresh, changes)
