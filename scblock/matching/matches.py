"""What matching returns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from scblock.arrays import Array
from scblock.cutting.decision import Decision
from scblock.cutting.explanation import Explanation, explained
from scblock.errors import ScblockError
from scblock.files import check_output
from scblock.matching.entities import expand_entity_pairs, share_entity, weakest_ties
from scblock.matching.lasting_ids import HIGHEST, Renamed, split_sources
from scblock.matching.record_identity import FINGERPRINT_COLUMN, create_fingerprint_column
from scblock.options import PathLike
from scblock.output.exports import Listing
from scblock.pairs import Pairs, Retrieved
from scblock.scored import Scored
from scblock.tables.table import Table
from scblock.tables.writing import write_table


@dataclass(frozen=True)
class Entities:
    of_record: Array
    """Numbered from 0, for the rows of one table or of two in turn."""
    chances: Scored
    """Of the pairs of rows that they were made from."""
    free_of_duplicates: list[str]
    """The tables that were taken to be."""
    implies_pairs: bool
    """Whether every pair within an entity is a match."""
    renamed: Renamed | None = None

    def summary(self) -> dict[str, Any]:
        sizes = np.bincount(self.of_record)
        counts = {"entities": len(sizes), "largest_entity": int(sizes.max(initial=0))}
        return counts | {"free_of_duplicates": self.free_of_duplicates} | (self.renamed.changes if self.renamed else {})

    def ids_of(self, entities: Array) -> pa.Array:
        return self.renamed.ids.take(entities) if self.renamed else pa.array(entities)


class Matches(Pairs):
    """The pairs that a matcher took for matches, and the entities.

    Only the pairs that have a score are stored. Those that the entities imply are expanded when pairs are first read.

    >>> len(matches)
    1
    """

    def __init__(
        self,
        tables: list[Table],
        rows: Scored,
        summary: dict[str, Any],
        inputs: Sequence[object],
        retrieved: Retrieved | None,
        entities: Entities,
    ) -> None:
        super().__init__(tables, rows, summary, inputs, retrieved)
        self.entities = entities

    @cached_property
    def listing(self) -> Listing:
        """Every pair, ranked. Refused if they exceed the pair limit or the memory."""
        if len(self) == self._stored.rows.size:
            return self._stored
        with self._retrieved().settings.running():
            rows = expand_entity_pairs(self.tables, self.entities.of_record, self._stored.rows)
            return Listing(self.tables, *rows.ranked())

    def __len__(self) -> int:
        return self.summary["matches"]

    def __repr__(self) -> str:
        return f"<{len(self):,} matches, {self.summary['entities']:,} entities>"

    def clusters(self) -> pa.Table:
        """Every record with its entity: `id, cluster`, and `source` where there are several tables.

        Where ids are row numbers or come from a counter, a last column `record_fingerprint` lets `previous` check them.

        >>> matches.clusters()["cluster"].to_pylist()
        [0, 1, 0]
        """
        first, entities = self.tables[0], self.entities
        has_one_type = len({table.given_ids.type for table in self.tables}) == 1
        columns = {
            "id": pa.concat_arrays([table.given_ids if has_one_type else table.ids for table in self.tables]),
            "cluster": entities.ids_of(entities.of_record),
        }
        if first.origins:
            columns["source"] = first.sources_of(np.arange(len(first)))
        elif len(self.tables) == 2:
            columns["source"] = np.repeat(["left", "right"], [len(table) for table in self.tables])
        if entities.renamed:
            columns[HIGHEST] = np.full(len(entities.of_record), entities.renamed.highest)
        if (fingerprints := create_fingerprint_column(list(split_sources(self.tables).values()))) is not None:
            columns[FINGERPRINT_COLUMN] = fingerprints
        return pa.table(columns)

    def write_clusters(self, path: PathLike) -> None:
        """Write `clusters()`, in the format that the suffix names.

        >>> matches.write_clusters("entities.csv")
        """
        check_output(path, self.inputs)
        write_table(iter([self.clusters()]), sum(map(len, self.tables)), path)

    def cut(self, recall: float | None = None, k: int | None = None, budget: int | None = None) -> Pairs:
        """Refused: matches have a threshold, and no cut.

        >>> matches.cut(k=1)  # doctest: +IGNORE_EXCEPTION_DETAIL
        Traceback (most recent call last):
        ScblockError: Only the pairs that block() returns can be cut again.
        """
        raise ScblockError("Only the pairs that block() returns can be cut again. For fewer matches, set `threshold`.")

    def _holds(self, rows: Scored) -> bool:
        if self.entities.implies_pairs:
            return bool(share_entity(self.tables, self.entities.of_record, rows)[0])
        return super()._holds(rows)

    def _select_report_rows(self, truth: Scored | None) -> Scored:
        """The pairs that have a score, and the implied ones that recall is measured on."""
        stored = self._stored.rows
        if truth is None or not self.entities.implies_pairs:
            return stored
        implied = truth.take(share_entity(self.tables, self.entities.of_record, truth) & ~truth.among(stored))
        return Scored.stack([stored, Scored.of(implied.left, implied.right, 0.0)])

    def _explained(self, rows: Scored) -> Explanation:
        retrieved = self._retrieved()
        kept = self._holds(rows)
        matcher = self.summary["matcher"]
        least = np.clip(self.summary["threshold"], 1e-9, 1 - 1e-9)
        level = float(np.log(least / (1 - least))) if matcher == "auto" else np.inf
        cut = f"a mean chance of {least:.0%} between two entities" if matcher == "auto" else f"{matcher}'s threshold"
        why = explained(retrieved.corpus, retrieved.candidates, Decision(cut, level), rows, kept)
        if matcher != "auto":
            return replace(why, reason=f"{matcher} said {'yes' if kept else 'no'}. The score is the default method's.")
        if why.score is None or kept == (why.score >= level) or rows.among(retrieved.candidates.certain)[0]:
            return why
        if kept:
            return replace(why, reason="It scores under the cut, but other pairs put both records in one entity.")
        return replace(why, reason="It scores above the cut, but a label or other pairs keep the entities apart.")

    def _entities_shown(self) -> dict[str, Any]:
        from scblock.output.report import entities_shown

        entities = self.entities
        weakest = weakest_ties(self.tables, entities.of_record, entities.chances)
        return entities_shown(self._retrieved().corpus, entities.of_record, entities.ids_of, weakest)
