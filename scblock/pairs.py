"""The one result type."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from scblock.arrays import Array
from scblock.cutting.candidates import Candidates
from scblock.cutting.decision import Decision, apply, decide
from scblock.cutting.explanation import Explanation, explained
from scblock.errors import ScblockError
from scblock.files import check_outputs, input_paths, publishing_together
from scblock.labels.known import read_labels
from scblock.labels.rows import rows_named
from scblock.options import PathLike
from scblock.output.exports import Listing, export, files_of, splink_pairs
from scblock.runtime import current, note, running, stage
from scblock.scored import Scored
from scblock.settings import Cut, Settings
from scblock.tables.fields import all_fields
from scblock.tables.sources import Source
from scblock.tables.table import Table
from scblock.text.copies import LARGEST_GROUP
from scblock.text.corpus import Corpus
from scblock.text.records import Records

UNPAIRED = "Most records got no pair"


class Pairs:
    """Candidate pairs with the columns `left_id, right_id, score, rank`, sorted by left record and rank.

    Iterating gives `(left_id, right_id)`. Of three or more tables, each id has its source before it.
    `summary` holds what `--json` prints.

    >>> pairs = scblock.block([{"name": "red fan"}, {"name": "oak lamp"}, {"name": "red fans"}], budget=1)
    >>> list(pairs), pairs.summary["cut"]
    ([(0, 2)], 'the best 1 pairs')
    """

    def __init__(
        self,
        tables: list[Table],
        rows: Scored,
        summary: dict[str, Any],
        inputs: Sequence[object] = (),
        retrieved: Retrieved | None = None,
        decision: Decision | None = None,
    ) -> None:
        self._stored = Listing(tables, *rows.ranked())
        self.tables, self.summary, self.retrieved, self.decision = tables, summary, retrieved, decision
        self.inputs = input_paths([*(path for table in tables for path in table.paths), *inputs])

    @property
    def listing(self) -> Listing:
        """Every pair, ranked."""
        return self._stored

    @property
    def rows(self) -> Scored:
        """Every pair, as row numbers."""
        return self.listing.rows

    def __len__(self) -> int:
        return self._stored.rows.size

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        batches = (
            zip(*(self.tables[-side].names_of(self.rows[side][piece]) for side in (0, 1)), strict=True)
            for piece in self.listing.pieces()
        )
        return chain.from_iterable(batches)

    def __repr__(self) -> str:
        recall = self.estimated_recall
        return f"<{len(self):,} pairs, {'recall not measured' if recall is None else f'estimated recall {recall:.1%}'}>"

    @property
    def estimated_recall(self) -> float | None:
        """On matches that were not given as labels. None where it was not measured."""
        return self.summary.get("estimated_recall")

    @property
    def recall_interval(self) -> list[float] | None:
        """The estimate's 95% interval."""
        return self.summary.get("recall_interval")

    @property
    def entity_recall(self) -> float | None:
        """The estimate once the found matches are joined into entities. Partly labelled ones understate it."""
        return self.summary.get("entity_recall")

    @property
    def target_reached(self) -> bool | None:
        """None where there was no target, or too few labels to tell."""
        return self.summary.get("target_reached")

    def to_arrow(self, with_records: bool = False) -> pa.Table:
        """As an Arrow table. `with_records` puts both records beside each pair.

        >>> pairs.to_arrow(with_records=True).column_names
        ['left_id', 'right_id', 'score', 'rank', 'left_name', 'right_name']
        """
        return pa.concat_tables(self.listing.table(piece, with_records) for piece in self.listing.pieces())

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """So that DuckDB, ADBC and Polars take the pairs as they are."""
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def to_pandas(self, with_records: bool = False) -> Any:
        """As a pandas frame.

        >>> pairs.to_pandas().right_id.tolist()
        [2]
        """
        return self.to_arrow(with_records).to_pandas()

    def to_polars(self, with_records: bool = False) -> Any:
        """As a Polars frame.

        >>> pairs.to_polars().shape
        (1, 4)
        """
        import polars

        return polars.from_arrow(self.to_arrow(with_records))

    def to_recordlinkage(self) -> Any:
        """The MultiIndex that `recordlinkage.Compare.compute` takes. The frames' indexes must be the ids.

        In one table the later record comes first, as recordlinkage has it.

        >>> pairs.to_recordlinkage().nlevels
        2
        """
        import pandas

        sides = ["left_id", "right_id"][:: 1 if len(self.tables) == 2 else -1]
        return pandas.MultiIndex.from_frame(self.to_pandas()[sides], names=[None, None])

    def to_splink(self, left_name: str | None = None, right_name: str | None = None) -> pa.Table:
        """For `register_blocked_pairs_for_predict`. When linking, give the names that Splink knows the tables by.

        >>> pairs.to_splink().column_names
        ['join_key_l', 'join_key_r', 'match_key']
        """
        id_types = self.tables[0].stacked_id_types
        return splink_pairs(self.to_arrow(), len(self.tables) == 1, left_name, right_name, id_types)

    def write(self, path: PathLike, with_records: bool = False, layout: str = "pairs") -> None:
        """As CSV, TSV, Parquet, JSON Lines or Excel, by the suffix. `layout` may name another tool.

        >>> pairs.write("pairs.csv")
        """
        check_outputs(files_of(path, layout), self.inputs)
        with running(), stage("writing"), publishing_together():
            fields = self.retrieved.corpus.fields if self.retrieved else all_fields(self.tables[0], self.tables[-1])
            export(self.listing, fields, path, layout, with_records)

    def _retrieved(self) -> Retrieved:
        if self.retrieved is None:
            raise ScblockError("Only the pairs that block() returns can be cut again, be explained, or have a report.")
        return self.retrieved

    def cut(self, recall: float | None = None, k: int | None = None, budget: int | None = None) -> Pairs:
        """Another cut of what was retrieved, with no new search. Give one of the three.

        >>> len(pairs.cut(k=5))
        1
        """
        retrieved = self._retrieved()
        with running():
            settings = retrieved.settings.changed(vars(Cut(recall, k, budget)))
            return replace(retrieved, settings=settings).pairs()

    def _explained(self, rows: Scored) -> Explanation:
        retrieved = self._retrieved()
        assert self.decision is not None
        return explained(retrieved.corpus, retrieved.candidates, self.decision, rows, self._holds(rows))

    def _holds(self, rows: Scored) -> bool:
        stored = self._stored.rows
        span = slice(*np.searchsorted(stored.left, [rows.left[0], rows.left[0] + 1]))
        return bool((stored.right[span] == rows.right[0]).any())

    def explain(self, left_id: Any, right_id: Any) -> Explanation:
        """What each column, each rival and the shared neighbours added to a pair's score, and why it is here or not.

        Of three or more tables, an id is `(source, id)`.

        >>> pairs.explain(0, 1).kept
        False
        """
        with running():
            return self._explained(rows_named(self.tables, left_id, right_id))

    def report(self, path: PathLike, truth: Source | None = None) -> None:
        """Write one offline HTML page. With `truth`, recall is measured on those matches.

        >>> pairs.report("report.html", truth=[(0, 2)])
        """
        from scblock.output.report import Shown, write_report

        retrieved = self._retrieved()
        check_outputs([path], [truth, *self.inputs])
        with running():
            encoding = retrieved.settings.reading.label_encoding
            matches = None if truth is None else read_labels(truth, self.tables, encoding).matches
            rows = self._select_report_rows(matches)
            run = Shown(retrieved.corpus, retrieved.candidates, rows, self.summary, self._explained)
            write_report(path, run, matches, retrieved.judged, self._entities_shown())

    def _select_report_rows(self, truth: Scored | None) -> Scored:
        return self._stored.rows

    def _entities_shown(self) -> dict[str, Any] | None:
        return None


def note_unpaired(tables: Sequence[Table], rows: Scored, cut: Cut) -> None:
    """Where most records of even the best served table get no pair."""
    paired = [np.zeros(len(table), bool) for table in tables]
    paired[0][rows.left] = paired[-1][rows.right] = True
    shares = [own.mean() for own in paired if len(own)]
    if shares and max(shares) < 0.5 and not cut.budget:
        note(
            f"{UNPAIRED} ({1 - max(shares):.0%}). If you expected matches for them, "
            "check that the compared columns hold the same kind of text."
        )


def _table_summary(records: Records) -> dict[str, Any]:
    table, keyless = records.table, int(np.count_nonzero(records.group_of_row < 0))
    if large := int((records.copies.sizes > LARGEST_GROUP).sum()):
        note(
            f"{table.name}: {large:,} group(s) hold over {LARGEST_GROUP} identical records. "
            "Each of those pairs with one representative."
        )
    if keyless:
        note(f"{table.name}: {keyless:,} record(s) have an empty --within key, and get no pairs.")
    return {
        "name": table.name,
        "rows": len(table),
        "id_column": table.id_column,
        "columns": [name for name in records.columns if name],
        "empty_rows": records.empty_rows + table.blank_rows,
    }


@dataclass(frozen=True)
class Retrieved:
    """All of a run that comes before the cut."""

    corpus: Corpus
    candidates: Candidates
    judged: Scored | None
    about_model: dict[str, Any]
    settings: Settings
    inputs: Sequence[object]
    run: dict[str, Any] = field(default_factory=lambda: current().summary())

    def scores_of(self, rows: Scored) -> Array:
        """The default method's log odds, also for pairs that it did not retrieve."""
        scores = self.candidates.scores_of(rows)
        items = self.corpus.items_of(rows)
        if self.candidates.reasons and (others := ~np.isfinite(scores) & self.corpus.searchable(items)).any():
            scores[others] = self.candidates.reasons.scores_of(items.take(others))
        return scores.astype(np.float32)

    def about_tables(self) -> dict[str, Any]:
        return {"tables": [_table_summary(side) for side in self.corpus.sides]}

    def pairs(self) -> Pairs:
        with stage("cutting"):
            decision = decide(self.settings.cut, self.candidates)
            pairs = Pairs(self.corpus.tables, apply(decision, self.candidates), {}, self.inputs, self, decision)
            note_unpaired(self.corpus.tables, pairs.rows, self.settings.cut)
        tables, now = self.about_tables(), current().summary()
        pairs.summary = {"pairs": len(pairs), **decision.summary(), "method": self.settings.method} | tables
        pairs.summary |= self.about_model | self.run | {"notes": list(dict.fromkeys(self.run["notes"] + now["notes"]))}
        if self.candidates.has_log_odds:
            pairs.summary["expected_matches"] = round(self.candidates.histogram.expected_matches())
        pairs.summary["seconds"] = max(self.run["seconds"], now["seconds"])
        return pairs
