"""Some of an index's records, as memory-mapped files."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scblock.arrays import Array, ranges, whole
from scblock.index.damage import seal, verify
from scblock.runtime import report_loss, running
from scblock.scored import Scored
from scblock.search.dense import dense_neighbours
from scblock.search.postings import Postings
from scblock.search.sparse import SparseIndex
from scblock.tables.table import Table, id_texts
from scblock.text.copies import LARGEST_GROUP, Copies
from scblock.text.grams import Bags
from scblock.text.records import Compared, Records
from scblock.text.tfidf import Weighting

IDS = "scblock id"
QUERIES_TO_COME = 10_000
"""The search budget is set as if for a file of this many new records."""


def _flat(name: str, value: Any) -> dict[str, Array]:
    """An array, or all those in nested named tuples."""
    if isinstance(value, np.ndarray):
        return {name: value}
    return {key: array for part, own in value._asdict().items() for key, array in _flat(f"{name}.{part}", own).items()}


def _nested(name: str, kind: Any, arrays: dict[str, Array]) -> Any:
    if name in arrays:
        return arrays[name]
    return kind(*(_nested(f"{name}.{part}", own, arrays) for part, own in kind.__annotations__.items()))


def write_segment(
    folder: Path, records: Records, arrays: dict[str, Array], weighting: Weighting | None, depth: int
) -> None:
    folder.mkdir()
    facts: dict[str, object] = {"id_column": records.table.id_column}
    arrays = arrays | {"rows": records.copies.rows, "row_starts": records.copies.starts}
    if weighting:
        index = SparseIndex(records.bags)
        with running() as run:
            earlier_loss, run.search_loss = run.search_loss, 0.0
            budget = index.enough_postings(records.bags, records.spans(records.groups), depth, QUERIES_TO_COME)
            facts |= {"budget": budget, "search_loss": float(run.search_loss), "records": weighting.records}
            report_loss(earlier_loss)
        arrays |= {"rarity": weighting.rarity} | _flat("compared", records.compared) | _flat("postings", index.postings)
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    cells = records.table.cells
    table = pa.table([records.table.given_ids, *cells.columns], names=[IDS, *cells.column_names]).combine_chunks()
    with pa.ipc.new_file(str(folder / "records.arrow"), table.schema) as writer:
        writer.write_table(table)
    (folder / "segment.json").write_text(json.dumps(facts))
    seal(folder)


class StoredRows:
    """A segment's records as the user gave them, which every format keeps alike."""

    def __init__(self, folder: Path, removed: Path | None) -> None:
        self.facts = json.loads((folder / "segment.json").read_bytes())
        self.records = pa.ipc.open_file(pa.memory_map(str(folder / "records.arrow"))).read_all()
        self.removed = np.load(removed) if removed else np.empty(0, np.int64)

    def __len__(self) -> int:
        return self.records.num_rows - len(self.removed)

    def table(self, rows: Array | None = None) -> Table:
        """By default, every row that has not been removed."""
        part = self.records.take(np.delete(np.arange(self.records.num_rows), self.removed) if rows is None else rows)
        given = whole(part[0])
        return Table("the index", id_texts(given), given, self.facts["id_column"], part.remove_column(0))

    def rows_with(self, ids: pa.Array) -> Array:
        return np.setdiff1d(np.flatnonzero(pc.is_in(id_texts(self.records[0]), ids)), self.removed)


class Segment(StoredRows):
    def __init__(self, folder: Path, removed: Path | None) -> None:
        for own in filter(None, (folder, removed)):
            verify(own)
        super().__init__(folder, removed and removed / "rows.npy")
        # Copy-on-write maps look writable, so they need no kernels of their own.
        self.arrays = {file.stem: np.asarray(np.load(file, mmap_mode="c")) for file in folder.glob("*.npy")}
        self.copies = Copies(self.arrays["rows"], self.arrays["row_starts"], self.records.num_rows)

    @cached_property
    def compared(self) -> Compared:
        return _nested("compared", Compared, self.arrays)

    @cached_property
    def _removed_items(self) -> Array | None:
        if not len(self.removed) or not len(self.copies.rows):
            return None
        return np.logical_and.reduceat(np.isin(self.copies.rows, self.removed), self.copies.starts[:-1])

    @cached_property
    def _index(self) -> SparseIndex:
        return SparseIndex(self.compared.bags, _nested("postings", Postings, self.arrays), self._removed_items)

    def spans(self, groups: Array | None, queries: int) -> Array:
        """The items that each query may pair with, given the hash of its --within key."""
        if groups is None:
            return np.tile(np.array([0, len(self.copies.starts) - 1]), (queries, 1))
        keys, spans = self.arrays["group_keys"], self.arrays["group_spans"]
        places = np.searchsorted(keys, groups)
        return spans[np.where(np.append(keys, 0)[places] == groups, places, -1)]

    def sparse_neighbours(self, queries: Bags, spans: Array, depth: int) -> Scored:
        report_loss(self.facts.get("search_loss", 0.0))
        return self._index.neighbours(queries, np.arange(queries.rows), spans, depth, self.facts["budget"])

    def dense_neighbours(self, queries: Array, spans: Array, depth: int) -> Scored:
        if self._removed_items is None:
            return dense_neighbours(queries, self.arrays["vectors"], spans, depth, False)
        kept = np.flatnonzero(~self._removed_items)
        near = dense_neighbours(queries, self.arrays["vectors"][kept], np.searchsorted(kept, spans), depth, False)
        return Scored.of(near.left, kept[near.right], near.score)

    def _present(self, rows: Scored) -> Scored:
        return rows.take(~np.isin(rows.right, self.removed)) if len(self.removed) else rows

    def row_pairs(self, items: Scored, k: int) -> Scored:
        """With each right item's rows in its place: as many identical ones as `block` would pair, or k."""
        most = max(k, LARGEST_GROUP**2) + len(self.removed)
        return self._present(self.copies.with_left_rows(items.swapped(), most).swapped())

    def rows_with_keys(self, name: str, asking: Array, keys: Array) -> Scored:
        """Each `asking` row with the rows that have its key; 0 equals nothing."""
        held = self.arrays[f"{name}.keys"]
        first = np.searchsorted(held, keys)
        sizes = (np.searchsorted(held, keys, "right") - first) * (keys != 0)
        rows = self.arrays[f"{name}.rows"][ranges(first, sizes)]
        return self._present(Scored.of(np.repeat(asking, sizes), rows, 0.0))
