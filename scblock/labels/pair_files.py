"""A pairs file read back, with or without the tables that it came from."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scblock.arrays import TEXT, Array, codes, mask
from scblock.errors import ScblockError, quoted
from scblock.files import input_paths
from scblock.labels.columns import SOURCE_COLUMNS, IdPairs, label_columns
from scblock.labels.files import IdClusters, clusters_in
from scblock.labels.rows import cluster_codes, cluster_pairs, rows_of_pairs
from scblock.scored import Scored, merge
from scblock.tables.sources import Source, name_of
from scblock.tables.table import Table


class PairFile(NamedTuple):
    name: str
    pairs: IdPairs
    """The grades are the scores, or else minus the row numbers."""
    scored: bool
    inputs: Sequence[Path] = ()
    of_one_table: bool = False
    """Where the file shows it for sure."""
    entities: IdClusters | None = None
    """Where the file lists those."""

    def rows(self, tables: list[Table]) -> Scored:
        rows, _ = rows_of_pairs(self.pairs, tables, self.name)
        return merge([rows.take(rows.left != rows.right).ordered() if len(tables) == 1 else rows])

    def could_be_one_table(self) -> bool:
        """One table's pairs lead from earlier to later records, and form no cycle. Two tables' shared ids soon do."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        first, second = codes(self.pairs.first, self.pairs.second)
        if (first == second).any() or not len(first):
            return False
        size = max(first.max(), second.max()) + 1
        graph = coo_array((np.ones(len(first), bool), (first, second)), (size, size))
        return bool(connected_components(graph, connection="strong")[0] == size)


def _scores(values: pa.Array, name: str) -> Array:
    try:
        return np.asarray(pc.replace_substring(values, ",", ".").cast(pa.float32()))
    except pa.ArrowInvalid as error:
        raise ScblockError(f"{name}: the column 'score' must hold numbers. {error}") from error


def sides_of(clusters: IdClusters) -> list[Array]:
    """Flags for the records of each of two sources. Three or more count as one table."""
    sources = [] if clusters.sources is None else sorted(pc.unique(clusters.sources).to_pylist())
    if len(sources) != 2:
        return [np.ones(len(clusters.ids), bool)]
    return [mask(pc.equal(clusters.sources, source)) for source in sources]


def _pairs_of(clusters: IdClusters, name: str) -> IdPairs:
    """Every pair within a cluster; between two sources, those that join them."""
    sides = sides_of(clusters)
    pairs = cluster_pairs(cluster_codes([clusters.clusters.filter(side) for side in sides]), name)

    def of_pairs(values: pa.Array) -> tuple[pa.Array, pa.Array]:
        return values.filter(sides[0]).take(pairs.left), values.filter(sides[-1]).take(pairs.right)

    is_stacked = clusters.sources is not None and len(sides) == 1
    return IdPairs(*of_pairs(clusters.ids), pairs.score, sources=of_pairs(clusters.sources) if is_stacked else None)


def read_pair_file(source: Source, encoding: str | None = None) -> PairFile:
    name = name_of(source, "the pairs")
    columns = label_columns(source, name, [], encoding)
    if clusters := clusters_in(columns, [], name):
        return PairFile(
            name, _pairs_of(clusters, name), False, input_paths([source]), len(sides_of(clusters)) == 1, clusters
        )
    known = (("left_id", "right_id"), ("ltable_id", "rtable_id"))
    named = next((pair for pair in known if set(pair) <= set(columns)), tuple(columns)[:2])
    if len(named) < 2 and any(map(len, columns.values())):
        raise ScblockError(f"{name} has the column(s) {quoted(columns)}. It needs left_id and right_id.")
    first, second = (columns[column] for column in named) if len(named) == 2 else [pa.array([], TEXT)] * 2
    scores = _scores(columns["score"], name) if "score" in columns else -np.arange(len(first), dtype=np.float32)
    is_stacked = list(columns)[:3:2] == list(SOURCE_COLUMNS)
    pairs = IdPairs(
        first, second, scores, sources=(columns[SOURCE_COLUMNS[0]], columns[SOURCE_COLUMNS[1]]) if is_stacked else None
    )
    return PairFile(name, pairs, "score" in columns or not len(first), input_paths([source]), is_stacked)
