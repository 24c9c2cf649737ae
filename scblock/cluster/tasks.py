"""What workers do. Each function is pure, so Dask repeats the work of a worker that dies."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scblock.arrays import TEXT, Array, lookup, whole
from scblock.cluster.spills import received, spill
from scblock.cutting.always import equal_key_pairs
from scblock.cutting.candidates import DECIMALS, Candidates, Histogram
from scblock.cutting.decision import Decision, apply
from scblock.methods.auto import AutoModel
from scblock.pairs import Pairs
from scblock.runtime import running
from scblock.scored import Scored, merge
from scblock.settings import Cut, Reading
from scblock.sharding.routing import Routing, members_of, shard_of
from scblock.sharding.shard import Sure, as_share, pieces_of, scored_shard, summed_odds
from scblock.tables.cells import UNNAMED_INDEX
from scblock.tables.parquet import ParquetSet, Piece
from scblock.tables.table import Table, id_texts, read_table, stack_tables
from scblock.text.copies import Copies
from scblock.text.corpus import Corpus
from scblock.text.keys import always_keys, key_hashes
from scblock.text.records import Layout

SCORED, KNOWN, FORCED = 0, 1, 2
"""Kinds of pair."""


class Partition(NamedTuple):
    dataset: ParquetSet
    piece: Piece
    side: int
    id_column: str | None

    def read(self) -> Table:
        sheet, id_column = self.dataset.read(self.piece), self.id_column
        if id_column == "index" and UNNAMED_INDEX in sheet.cells.column_names:
            id_column = UNNAMED_INDEX
        table = read_table(sheet, Reading(id_column, row_numbers=id_column is None), str(self.piece.file))
        numbers = pa.array(np.arange(len(table)) + self.piece.first_row)
        return table if id_column else replace(table, ids=numbers.cast(TEXT), given_ids=numbers)


def bounded(memory: int, arguments: tuple[Any, ...], work: Callable[..., Any]) -> tuple[Any, list[str], float]:
    """The result, its notes and its search loss. Dask runs one task for each of a worker's threads."""
    with running(memory=memory) as run:
        run.threads = 1
        return work(*arguments), run.notes, run.search_loss


def on_partition(work: Callable[[Table, int], Any], partition: Partition) -> Any:
    return work(partition.read(), partition.piece.first_row)


def prepare(layout: Layout, partition: Partition, path: Path) -> Path:
    """Each item's text and its row in the whole table, in the order of those."""
    records = Corpus.of_one(partition.read(), partition.side, layout).sides[partition.side]
    rows = records.copies.first_rows + partition.piece.first_row
    return spill(pa.table({"text": records.texts, "row": rows}), [np.argsort(rows)], path)


def on_texts(work: Callable[[pa.Array, Array], Any], paths: list[Path], rows: range) -> Any:
    is_wanted = (pc.field("row") >= rows.start) & (pc.field("row") < rows.stop)
    prepared = pa.concat_tables(received(paths, 0)).filter(is_wanted)
    return work(whole(prepared["text"]), np.asarray(prepared["row"]))


def route(layout: Layout, routing: Routing, always: list[str], partition: Partition, path: Path) -> Path:
    """For each shard its rows, and then for each --always column as many sets of rows with equal keys."""
    table = partition.read()
    records = Corpus.of_one(table, partition.side, layout).sides[partition.side]
    rows = np.flatnonzero(records.copies.item_of_row >= 0)
    shards = routing.shards_of(records.texts)[records.copies.item_of_row[rows]]
    members = [rows[own] for own in members_of(shards, routing.shards)]
    for name in always:
        keys = key_hashes(always_keys(table, name, layout.within, partition.side, {}))
        keyed = np.flatnonzero(keys)
        members += [keyed[own] for own in members_of(shard_of(keys[keyed], routing.shards)[:, None], routing.shards)]
    numbers = pa.array(np.arange(len(table)) + partition.piece.first_row)
    names = ["row", "id", *(f"_{name}" for name in table.cells.column_names)]
    return spill(pa.table([numbers, table.given_ids, *table.cells.columns], names=names), members, path)


def _routed(paths: list[Path], shard: int, id_column: str | None) -> tuple[Table, Array]:
    """With each record's row in the whole table."""
    tables, parts = [], received(paths, shard)
    for part in parts:
        ids, cells = whole(part["id"]), part.drop_columns(["row", "id"])
        cells = cells.rename_columns([name[1:] for name in cells.column_names])
        tables.append(Table("a shard", id_texts(ids), ids, id_column, cells))
    return stack_tables(tables), np.concatenate([np.asarray(part["row"]) for part in parts])


def pair_table(tables: list[Table], numbers: list[Array], rows: Scored, kind: int) -> pa.Table:
    """`numbers` has the tables' rows in the whole ones."""
    columns = {"left": numbers[0][rows.left], "right": numbers[-1][rows.right], "score": rows.score}
    columns |= {"kind": np.full(rows.size, kind, np.int8)}
    return pa.table(
        columns | {"left_id": tables[0].given_ids.take(rows.left), "right_id": tables[-1].given_ids.take(rows.right)}
    )


def by_partition(pairs: pa.Table, column: str, firsts: Array, path: Path) -> Path:
    """`firsts` has each partition's first row."""
    owners = np.searchsorted(firsts, np.asarray(pairs[column]), "right") - 1
    return spill(pairs, members_of(owners[:, None], len(firsts)), path)


def turned(pairs: pa.Table) -> pa.Table:
    return pairs.rename_columns(["right", "left", "score", "kind", "right_id", "left_id"]).select(pairs.column_names)


class Shards(NamedTuple):
    """What every shard's task needs."""

    paths: list[list[Path]]
    """Of each table's routed partitions."""
    id_columns: list[str | None]
    firsts: list[Array]
    routing: Routing
    cut: Cut
    left_asks: bool

    def read(self, shard: int) -> tuple[list[Table], list[Array]]:
        tables, numbers = zip(
            *map(_routed, self.paths, [shard] * len(self.paths), self.id_columns, strict=True), strict=True
        )
        return list(tables), list(numbers)


def score(shards: Shards, model: AutoModel, shard: int, path: Path) -> tuple[Path, list[Sure]]:
    """Its pairs go to the partition of their left record, or under --k of the one that asks."""
    (tables, numbers), k = shards.read(shard), shards.cut.k
    parts, sure = [pair_table(tables, numbers, Scored.stack([]), SCORED)], []
    for rows in pieces_of(list(map(len, tables)), shards.routing.shard_size) if all(map(len, tables)) else []:
        own = [table.take(own) for table, own in zip(tables, rows, strict=True)]
        candidates, own_sure = scored_shard(model, Corpus.of(own, model.layout), shards.cut)
        found = replace(candidates, left_asks=shards.left_asks).asking_for(k) if k else candidates.above(-np.inf)
        found = as_share(found.swapped() if k and not shards.left_asks else found, shards.routing.overlap)
        parts.append(
            pair_table(own, [whole_rows[own] for whole_rows, own in zip(numbers, rows, strict=True)], found, SCORED)
        )
        sure.append(own_sure)
    side = int(bool(k) and not shards.left_asks)
    return by_partition(pa.concat_tables(parts), ("left", "right")[side], shards.firsts[side], path), sure


def force(shards: Shards, layout: Layout, name: str, receiver: int, path: Path) -> Path:
    tables, numbers = shards.read(receiver)
    with running() as run:
        forced = equal_key_pairs(Corpus.of(tables, layout), [name])
        run.notes[:] = [note for note in run.notes if "joined no records" not in note]
    return by_partition(pair_table(tables, numbers, forced, FORCED), "left", shards.firsts[0], path)


def _compact(pairs: pa.Table) -> tuple[Scored, list[Table]]:
    """With rows of two tables that hold just the pairs' ids."""
    rows, tables = [], []
    for side in ("left", "right"):
        _, first, own = np.unique(np.asarray(pairs[side]), return_index=True, return_inverse=True)
        ids = whole(pairs[f"{side}_id"].take(first))
        rows.append(own)
        tables.append(Table(side, id_texts(ids), ids, None, pa.table({})))
    return Scored.of(rows[0], rows[1], np.asarray(pairs["score"])), tables


def _stacked(paths: list[Path], partition: int) -> pa.Table:
    parts = received(paths, partition)
    if len({part.schema for part in parts}) > 1:  # ids of several types
        parts = [
            part.cast(pa.schema([*list(part.schema)[:4], ("left_id", TEXT), ("right_id", TEXT)])) for part in parts
        ]
    return pa.concat_tables(parts)


def nearest(shards: Shards, paths: list[Path], partition: int, path: Path) -> Path:
    """Each asking record's k best partners in all shards, sent on to the partition of the pair's left record."""
    pairs = _stacked(paths, partition)
    rows, _ = _compact(pairs)
    rows = rows if shards.left_asks else rows.swapped()
    best = summed_odds([rows]).best(shards.cut.k or 0)
    pairs = pairs.take(lookup(rows.keys, np.arange(rows.size), best.keys, 0).astype(np.int64))
    pairs = pairs.set_column(2, "score", pa.array(best.score))
    if len(shards.paths) == 1:
        later = np.asarray(pairs["left"]) > np.asarray(pairs["right"])
        pairs = pa.concat_tables([pairs.filter(~later), turned(pairs.filter(later))])
    return by_partition(pairs, "left", shards.firsts[0], path)


def _candidates(paths: list[Path], k: int | None, partition: int) -> tuple[Candidates, list[Table]]:
    """Under --k the odds are summed already, and a pair may come from both its records."""
    pairs = _stacked(paths, partition)
    (rows, tables), kinds = _compact(pairs), np.asarray(pairs["kind"])
    pool, known, forced = (
        (merge if k else summed_odds)([rows.take(kinds == kind)]) for kind in (SCORED, KNOWN, FORCED)
    )
    pool = pool.with_score(pool.score.round(DECIMALS))
    left, right = (Copies.none(len(table)) for table in tables)
    return Candidates(pool, left, right, True, 0, known=known, forced=forced), tables


def tally(paths: list[Path], k: int | None, partition: int) -> tuple[Histogram, float]:
    """With the matches that --always is expected to add."""
    candidates, _ = _candidates(paths, k, partition)
    return candidates.histogram, candidates.forced_matches


def write(paths: list[Path], k: int | None, partition: int, decision: Decision, path: Path) -> int:
    candidates, tables = _candidates(paths, k, partition)
    rows = apply(decision, candidates, candidates.pool)
    Pairs(tables, rows, {}).write(path)
    return rows.size
