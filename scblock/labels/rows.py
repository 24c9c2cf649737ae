"""From the ids in a file of pairs or clusters to the tables' rows."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scblock.arrays import TEXT, Array, codes, count_equal_pairs, mask
from scblock.errors import ScblockError, quoted
from scblock.groups import pairs_within
from scblock.labels.columns import IdPairs
from scblock.labels.files import IdClusters
from scblock.labels.similarity import (
    MIN_COSINE_GAIN,
    compute_cosines,
    is_clearly_higher,
    is_suspiciously_higher,
    sample_pairs,
)
from scblock.limits import BYTES_PER_CERTAIN_PAIR, check_pair_count
from scblock.runtime import note
from scblock.scored import Scored
from scblock.tables.cells import cell_text
from scblock.tables.headers import fold
from scblock.tables.table import Table
from scblock.text.variants import MISSING

MOST_LABELLED_PAIRS = 50_000_000
MIN_KNOWN_SHARE = 0.9
"""Of the pairs. Above it, unknown ids are taken as deleted rows rather than as swapped columns."""
SIDE_WORDS = ({"left", "l", "a", "ltable", "tablea"}, {"right", "r", "b", "rtable", "tableb"})


def source_key(name: str) -> str:
    """A table goes by its file's name, with or without the folder and the suffix."""
    return fold(Path(name).name.split(".")[0])


def _names_table(text: str, table: Table, side: int) -> bool:
    stem, text = source_key(table.name), source_key(text)
    return text in SIDE_WORDS[side] or stem in (text, text.removeprefix("id").removesuffix("id").strip("_"))


def _from_right(ids: pa.Array, sources: pa.Array, tables: list[Table], name: str) -> Array:
    """Which ids belong to the right table, going by the name of their source."""
    found = np.zeros(len(ids), bool)
    sides: dict[str, list[int]] = {}
    for source in pc.unique(sources).to_pylist():
        own = ids.filter(pc.equal(sources, source))
        sides[source] = [side for side in (0, 1) if _names_table(source, tables[side], side)] or [
            side for side in (0, 1) if (tables[side].rows_of(own) >= 0).all()
        ]
    for source, possible in sides.items():
        taken = [other[0] for key, other in sides.items() if key != source and len(other) == 1]
        possible = possible if len(possible) == 1 else [side for side in possible if side not in taken]
        if len(possible) != 1:
            raise ScblockError(
                f"{name}: cannot tell which table the source {source!r} is. Call the sources 'left' and "
                "'right', or by the tables' file names."
            )
        found[mask(pc.equal(sources, source))] = possible[0]
    return found


def rows_in(table: Table, ids: pa.Array, sources: pa.Array | None, name: str) -> Array:
    """-1 for an unknown id. Where tables were stacked, `sources` say which one each id is from."""
    if table.origins is None:
        return table.rows_of(ids)
    names, found = table.origins.names, []
    for place in range(len(names)):
        own = np.flatnonzero(table.origins.of_row == place)
        found.append(np.append(own, -1)[replace(table, ids=table.ids.take(own)).rows_of(ids)])
    rows = np.array(found)
    if sources is None:
        if (shared := (rows >= 0).sum(axis=0) > 1).any():
            raise ScblockError(
                f"{name}: the id(s) {quoted(pc.unique(ids.filter(shared)))} are in several tables. Say which in "
                "the columns 'left_source' and 'right_source', or for clusters in 'source'."
            )
        return rows.max(axis=0)
    places = {fold(own): place for place, own in enumerate(names)}
    encoded = sources.dictionary_encode()
    spelled = [fold(own) if fold(own) in places else source_key(own) for own in encoded.dictionary.to_pylist()]
    if spelled and not places.keys() & spelled:
        raise ScblockError(f"{name} has the source(s) {quoted(spelled)}, and the tables are {quoted(names, 30)}.")
    of_id = np.array([places.get(own, -1) for own in spelled], int)[np.asarray(encoded.indices)]
    return np.where(of_id < 0, -1, rows[of_id, np.arange(len(ids))])


def _pass_over(ids: list[pa.Array], unknown: list[Array], name: str, tables: list[Table]) -> None:
    """Rows get deleted after they were labelled. Where most ids of a table are unknown, the file is of other tables."""
    lost = [pc.unique(own.filter(flags)) for own, flags in zip(ids, unknown, strict=True)]
    if not any(map(len, lost)):
        return
    surplus = [2 * len(own) - len(pc.unique(named)) for own, named in zip(lost, ids, strict=True)]
    is_mostly = max(surplus) > 0 or sum(surplus) >= 0
    for own, table in sorted(zip(lost, (tables[0], tables[-1]), strict=False), key=lambda side: -len(side[0])):
        found = f"{name} names {len(own):,} id(s) that are not in {table.name}: {quoted(own)}."
        if is_mostly:
            kind = f"the column {table.id_column!r}" if table.id_column else "row numbers from 0"
            raise ScblockError(
                f"{found} Its ids are {kind}, compared as text. Check the order of the tables, and --id-column. "
                "If the file lists clusters, name their column 'cluster'."
            )
        if len(own):
            note(f"{found} They were passed over.")


def _find_reversed(pairs: IdPairs, tables: list[Table], rows: list[Array], name: str) -> Array:
    """Flag the pairs that name the right table's record first. `rows` has each id's row in each table."""
    straight, crossed = (rows[0] >= 0) & (rows[3] >= 0), (rows[1] >= 0) & (rows[2] >= 0)
    if not (straight & crossed).any():
        return crossed
    # Both tables have these ids, so only the whole file can be reversed.
    if crossed.mean() <= 0.5:
        return np.zeros(len(crossed), bool)
    is_match = ~(pairs.grades <= 0)
    given, swapped = compute_cosines(
        [sample_pairs(Scored.of(rows[a], rows[b], 0).take(is_match), tables) for a, b in ((0, 3), (2, 1))], tables
    )
    is_reversed = by_header = _names_table(pairs.headers[0], tables[1], 1)
    if is_clearly_higher(given, swapped) or is_clearly_higher(swapped, given):
        is_reversed = bool(swapped.mean() > given.mean())
    elif not by_header and not straight.all():
        given_mean, swapped_mean = (cosines.sum() / max(len(cosines), 1) for cosines in (given, swapped))
        only_swapped_ids_exist = crossed.all() and straight.mean() < MIN_KNOWN_SHARE
        is_reversed = swapped_mean - given_mean > (-MIN_COSINE_GAIN if only_swapped_ids_exist else MIN_COSINE_GAIN)
    if is_reversed != by_header:
        note(f"{name}: the two id columns were swapped, since the matches fit the tables only that way.")
    elif is_suspiciously_higher(*((given, swapped) if is_reversed else (swapped, given))):
        note(f"{name}: the matches are far more alike with the id columns exchanged. Check the order of the columns.")
    return np.full(len(crossed), is_reversed)


def rows_of_pairs(pairs: IdPairs, tables: list[Table], name: str) -> tuple[Scored, Array]:
    """With their grades, and the place of each in `pairs`."""
    sources = pairs.sources or (None, None)
    rows = [rows_in(table, pairs[side], sources[side], name) for side in (0, 1) for table in (tables[0], tables[-1])]
    swap = np.zeros(len(pairs.grades), bool)
    kept = np.ones(len(pairs.grades), bool)
    if len(tables) == 2 and pairs.sources:
        sides = _from_right(pa.concat_arrays(pairs[:2]), pa.concat_arrays(pairs.sources), tables, name)
        swap, second = np.split(sides, 2)
        if not (kept := swap != second).all():
            note(f"{name}: {(~kept).sum():,} pair(s) lie inside one table, and were left out.")
    elif len(tables) == 2:
        swap = _find_reversed(pairs, tables, rows, name)
    found = [np.where(swap, rows[2], rows[0]), np.where(swap, rows[1], rows[3])]
    named = [pc.if_else(swap, pairs[1 - side], pairs[side]).filter(kept) for side in (0, 1)]
    _pass_over(named, [own[kept] < 0 for own in found], name, tables)
    places = np.flatnonzero(kept & (found[0] >= 0) & (found[1] >= 0))
    return Scored.of(found[0], found[1], pairs.grades).take(places), places


def cluster_codes(clusters: list[pa.Array]) -> list[Array]:
    """-1 where a name says that there is none."""
    absent = pa.array(["", "-1", "-1.0", *MISSING], TEXT)
    return codes(*(pc.if_else(pc.is_in(pc.utf8_lower(own), absent), None, own) for own in clusters))


def cluster_pairs(numbers: list[Array], name: str) -> Scored:
    """Every pair that shares a cluster, given each row's in one table or two."""
    if (count := count_equal_pairs(numbers[0], numbers[-1])) > 2 * MOST_LABELLED_PAIRS:
        raise ScblockError(
            f"{name}: its clusters make about {count // 2:,} pairs; the limit is {MOST_LABELLED_PAIRS:,}. "
            "Check that the column names entities, not categories."
        )
    check_pair_count(count // (3 - len(numbers)), f"{name}: its clusters", BYTES_PER_CERTAIN_PAIR)
    return pairs_within(numbers, 1.0)


def clusters_by_row(labels: IdClusters, tables: list[Table], name: str) -> list[Array]:
    """For each table, a number for each row's cluster; -1 for none."""
    rows = [rows_in(table, labels.ids, labels.sources, name) for table in tables]
    if len(tables) == 2 and ((rows[0] >= 0) & (rows[1] >= 0)).any():
        if labels.sources is None:
            raise ScblockError(f"{name}: some ids are in both tables. Add a column 'source' that says left or right.")
        on_right = _from_right(labels.ids, labels.sources, tables, name)
        rows = [np.where(on_right, -1, rows[0]), np.where(on_right, rows[1], -1)]
    _pass_over([labels.ids], [np.max(rows, axis=0) < 0], name, tables)
    (numbers,) = cluster_codes([labels.clusters])
    by_row = [np.full(len(table) + 1, -1) for table in tables]
    for own, listed in zip(by_row, rows, strict=True):
        own[listed] = numbers
    return [own[:-1] for own in by_row]


def _row_named(table: Table, name: object) -> Array:
    source, own = name if isinstance(name, tuple) else (None, name)
    if table.origins and source is None and str(own).partition(":")[0] in table.origins.names:
        source, _, own = str(own).partition(":")
    sources = None if source is None else pa.array([str(source)], TEXT)
    return rows_in(table, pa.array([cell_text(own).strip()], TEXT), sources, "The pair")


def rows_named(tables: list[Table], first: object, second: object) -> Scored:
    """The pair with these ids, in either order. Of stacked tables, each may be `(source, id)` or `source:id`."""
    for names in ((first, second), (second, first)):
        rows = Scored.of(_row_named(tables[0], names[0]), _row_named(tables[-1], names[1]), 0.0)
        if len(tables) == 1 and rows.left[0] == rows.right[0] >= 0:
            raise ScblockError(f"{quoted([first, second])} are one record. Name two.")
        if min(rows.left[0], rows.right[0]) >= 0:
            return rows.ordered() if len(tables) == 1 else rows
    side = int(_row_named(tables[0], first)[0] >= 0)
    raise ScblockError(f"{tables[-side].name} has no id {quoted([(first, second)[side]])}.")
