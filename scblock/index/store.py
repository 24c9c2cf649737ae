"""An index's files and model, and every change to them."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from scblock.arrays import Array, sample
from scblock.blocker import Blocker
from scblock.cutting.candidates import Candidates
from scblock.cutting.known import KnownMatches
from scblock.index.damage import seal, verify
from scblock.index.folder import Manifest, new_name, publish
from scblock.index.keys import key_arrays
from scblock.index.searching import Search, calibration_of, usual_depth
from scblock.index.segment import Segment, StoredRows, write_segment
from scblock.methods.auto import AutoModel
from scblock.methods.model import vectors_of
from scblock.methods.nearest import NearestModel
from scblock.options import listed
from scblock.runtime import note, track
from scblock.scored import Scored
from scblock.scoring.drift import for_these
from scblock.settings import Settings
from scblock.tables.fields import Field
from scblock.tables.headers import fold
from scblock.tables.table import Table, stack_tables
from scblock.text.corpus import Corpus
from scblock.text.keys import Notations, infer_notations
from scblock.text.tfidf import Weighting

FEWEST_TO_CHECK = 30
"""New records, for a method other than the default. Fewer show too little to be worth a run of that."""
QUERIES_AT_ONCE = 10_000
NOTATION_SAMPLE_ROWS = 20_000
REBUILD_SHARE = 0.1
"""Once this share of the records is added or removed, the index is rebuilt with fresh word counts."""


def _write(
    folder: Path, blocker: Blocker, table: Table, weighting: Weighting | None, notations: Notations
) -> dict[str, str | None]:
    """A segment. With no `weighting`, it counts its own words."""
    model = blocker.fitted
    corpus = Corpus.of_one(table, 1, model.layout)
    corpus = corpus.with_weights(weighting) if weighting else model.weighed(corpus)
    known = model.known if isinstance(model, AutoModel) else KnownMatches()
    arrays = key_arrays(corpus, blocker.settings.rules, known, notations)
    if model.recipe.search == "dense":
        arrays["vectors"] = np.asarray(vectors_of(corpus, model.encoder))
    write_segment(folder / (name := new_name("segment")), corpus.right, arrays, corpus.weighted_by, usual_depth(model))
    return {"files": name, "removed": None}


def write_index(folder: Path, blocker: Blocker, table: Table) -> None:
    blocker.save(folder / (name := new_name("model")))
    publish(folder, {"model": name, "segments": [_write(folder, blocker, table, None, {})]})


def _with_late_columns(blocker: Blocker, base: StoredRows, later: list[Table]) -> Blocker:
    """A column that had no values when the index was built is compared from when it gets some."""
    model, settings = blocker.fitted, blocker.settings
    used = {fold(name) for field in model.layout.fields for name in field if name} | set(map(fold, settings.reserved()))
    filled = {fold(name): name for table in later for name in table.describing_columns() if fold(name) not in used}
    if settings.rules.columns is not None or not filled:
        return blocker
    before = set(map(fold, base.table().describing_columns())) if len(base) else set()
    late = [name for key, name in filled.items() if key not in before]
    for name in late:
        note(f"The column {name!r} has values now, so the index compares it too.")
    return blocker.with_optional([Field(None if model.recipe.retrieval else name, name) for name in late])


def _is_from_training_table(model: AutoModel, query_count: int, known_count: int) -> bool:
    """Whether the queries have over half the known matches expected of as many rows of the training tables."""
    assert model.weighting
    share = min(query_count / max(model.weighting.records, 1), 1)
    return 2 * known_count > share * len(model.known.fingerprints)


def open_stored_rows(directory: Path, entry: dict[str, str], version: int) -> StoredRows:
    """A segment of an earlier format. Format 1 has no checksums, and names the file of removed rows directly."""
    files, removed = directory / entry["files"], directory / entry["removed"] if entry["removed"] else None
    if version == 1:
        return StoredRows(files, removed)
    for path in filter(None, (files, removed)):
        verify(path)
    return StoredRows(files, removed and removed / "rows.npy")


def rebuild(folder: Path, manifest: Manifest, target: Path) -> None:
    """Write an index of an earlier format anew, from its model and its records."""
    stored = [open_stored_rows(folder, entry, manifest["format"]) for entry in manifest["segments"]]
    for rows in stored:
        rows.records.validate(full=True)
    tables = [rows.table() for rows in stored]
    write_index(
        target,
        _with_late_columns(Blocker.load(folder / manifest["model"]), stored[0], tables[1:]),
        stack_tables(tables),
    )


@dataclass(frozen=True)
class Store:
    """The index as one manifest names it."""

    folder: Path
    manifest: Manifest
    blocker: Blocker
    segments: list[Segment]

    @staticmethod
    def of(folder: Path, manifest: Manifest, blocker: Blocker) -> Store:
        segments = [
            Segment(folder / own["files"], own["removed"] and folder / own["removed"]) for own in manifest["segments"]
        ]
        return Store(folder, manifest, blocker, segments)

    @cached_property
    def weighting(self) -> Weighting | None:
        """The first segment's, so that scores in all segments compare."""
        own, first = self.blocker.fitted.weighting, self.segments[0]
        return own and Weighting(np.empty(0, np.int32), first.facts["records"], own.log_weights, first.arrays["rarity"])

    @cached_property
    def _plain_weighting(self) -> Weighting:
        """As if the index had no model: by its own gram counts, with even columns."""
        first, plain = self.segments[0], Weighting.plain(len(self.blocker.fitted.layout.fields))
        return plain.with_counts(np.diff(first.arrays["postings.starts"]), first.compared.bags.rows)

    @cached_property
    def notations(self) -> Notations:
        """The first segment's date order and decimal mark, for keys of records that do not show their own."""
        rules, first = self.blocker.settings.rules, self.segments[0]
        if not (names := [*listed(rules.always), *listed(rules.within)]):
            return {}
        rows = sample(first.records.num_rows, NOTATION_SAMPLE_ROWS, np.random.default_rng(0))
        return infer_notations({1: first.table(rows)}, names)

    def held(self, ids: pa.Array) -> list[str]:
        return [own for segment in self.segments for own in segment.table(segment.rows_with(ids)).ids.to_pylist()]

    def table(self, rows: Array) -> Table:
        """`rows` are sorted, and numbered through all segments."""
        tables, first = [], 0
        for segment in self.segments:
            tables.append(segment.table(rows[(rows >= first) & (rows < first + segment.records.num_rows)] - first))
            first += segment.records.num_rows
        return replace(stack_tables(tables), path=self.folder)

    def _searched(self, new: Table, settings: Settings, has_drifted: bool) -> tuple[list[Scored], Array]:
        """The neighbours, the known matches and the --always pairs, and the sure matches' scores."""
        model, weighting = self.blocker.fitted, self._plain_weighting if has_drifted else self.weighting
        parts, sure, firsts = [], [], range(0, max(len(new), 1), QUERIES_AT_ONCE)
        for first in track(firsts, len(firsts)):
            own = new if len(firsts) == 1 else new.take(np.arange(first, min(first + QUERIES_AT_ONCE, len(new))))
            corpus = Corpus.of_one(own, 0, model.layout)
            corpus = corpus.with_weights(weighting) if weighting else corpus
            search = Search(self.segments, model, settings.rules, self.notations, corpus, has_drifted)
            near, scores = search.neighbours(settings.cut.k or 0)
            parts.append([pairs._replace(left=pairs.left + first) for pairs in (near, search.known(), search.forced())])
            sure.append(scores)
        return [Scored.stack(list(pairs)) for pairs in zip(*parts, strict=True)], np.concatenate(sure)

    def candidates(self, new: Table, settings: Settings) -> tuple[Candidates, Array]:
        """Their right rows are places in the second result, which has rows of the index."""
        model = self.blocker.fitted
        stacked, sure = self._searched(new, settings, has_drifted=False)
        calibration = calibration_of(model)
        if calibration and isinstance(model, AutoModel) and not calibration.withheld:
            # Without `typical`, drift is judged against the labelled matches, and false positives in `sure` mimic it.
            if calibration.typical is not None or not _is_from_training_table(model, len(new), stacked[1].size):
                calibration = for_these(calibration, sure, 0)
            calibration = replace(calibration, unseen=len(sure))
            if calibration.withheld:
                stacked, _ = self._searched(new, settings, has_drifted=True)
        found = np.unique(np.concatenate([pairs.right for pairs in stacked]))
        asked, known, forced = (Scored.of(own.left, np.searchsorted(found, own.right), own.score) for own in stacked)
        depth = max(usual_depth(model), settings.cut.k or 0)
        candidates = Candidates.of_neighbours(asked, [len(new), len(found)], True, depth)
        if calibration and isinstance(model, NearestModel) and len(new) >= FEWEST_TO_CHECK:
            calibration = model.checked(calibration, Corpus.of([new, self.table(found)], model.layout), candidates)
        candidates = replace(
            candidates, calibration=calibration, has_log_odds=isinstance(model, AutoModel), known=known
        )
        return candidates.with_forced(forced), found

    def change(self, leaving: pa.Array, arriving: list[Table]) -> None:
        """The first segment stays and notes its removed rows. Later records share one small segment."""
        (base, *later), entry = self.segments, self.manifest["segments"][0]
        removed = np.union1d(base.removed, base.rows_with(leaving))
        staying = [own.table(np.delete(np.arange(len(own)), own.rows_with(leaving))) for own in later]
        recent = [table for table in (*staying, *arriving) if len(table)]
        blocker = _with_late_columns(self.blocker, base, recent)
        if blocker is not self.blocker or len(removed) + sum(map(len, recent)) > REBUILD_SHARE * base.records.num_rows:
            kept = base.table(np.delete(np.arange(base.records.num_rows), removed))
            write_index(self.folder, blocker, stack_tables([kept, *recent]))
            return
        if len(removed) > len(base.removed):
            entry = entry | {"removed": new_name("removed")}
            (self.folder / entry["removed"]).mkdir()
            np.save(self.folder / entry["removed"] / "rows.npy", removed)
            seal(self.folder / entry["removed"])
        tables = [stack_tables([base.table(removed[:0]), *recent])] if recent else []
        added = [_write(self.folder, blocker, table, self.weighting, self.notations) for table in tables]
        publish(self.folder, {"model": self.manifest["model"], "segments": [entry, *added]})
