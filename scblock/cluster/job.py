"""The steps of a run on a cluster, from planning to writing. This process holds only a sample of the tables."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scblock.arrays import TEXT, Array, mask
from scblock.cluster import tasks
from scblock.cluster.neighbours import neighbours_in
from scblock.cluster.spills import received, spill
from scblock.cluster.workers import Prepared, Workers
from scblock.cutting.candidates import Histogram
from scblock.cutting.decision import decide, shares_of
from scblock.cutting.known import KnownMatches
from scblock.errors import ScblockError
from scblock.flow import new_model, read_all_labels
from scblock.labels.files import read_label_file
from scblock.labels.known import Labels, pooled
from scblock.methods.auto import AutoModel
from scblock.options import listed
from scblock.scoring.calibration import Calibration
from scblock.search.pool import usual_depth
from scblock.settings import Settings
from scblock.sharding.plan import Plan, planned
from scblock.sharding.routing import members_of, shard_of
from scblock.sharding.shard import Sure, checked_for_drift
from scblock.sharding.trial import counted, tried
from scblock.tables.fields import check_fields
from scblock.tables.sources import Source
from scblock.tables.table import Table, stack_tables
from scblock.text.corpus import Corpus
from scblock.text.hashes import text_hashes
from scblock.text.records import Layout

SAMPLE_ROWS = 20_000
"""That show what the columns hold."""


class Totals(NamedTuple):
    """What the cut needs to know of all partitions."""

    histogram: Histogram
    calibration: Calibration | None
    depth: int
    has_log_odds: bool = True
    out_of_room: float = -np.inf


def _drawn(ids: pa.Array, share: float, part: Table, first_row: int) -> tuple[Table, Array]:
    """The records with these ids and a random share of the others, and their rows."""
    rows = np.flatnonzero((np.random.default_rng(first_row).random(len(part)) < share) | mask(pc.is_in(part.ids, ids)))
    return part.take(rows), rows + first_row


def _known_records(known: KnownMatches, layout: Layout, side: int, part: Table, first_row: int) -> tuple[Table, Array]:
    rows = np.flatnonzero(np.isin(known.fingerprints_of(Corpus.of_one(part, side, layout), side), known.fingerprints))
    return part.take(rows), rows + first_row


def _spill_ids(directory: Path, side: int, receivers: int, part: Table, first_row: int) -> Path:
    hashes = text_hashes(part.ids)
    members = members_of(shard_of(hashes, receivers)[:, None], receivers)
    return spill(pa.table({"id": hashes}), members, directory / f"ids-{side}-{first_row}")


def _has_repeats(paths: list[Path], receiver: int) -> bool:
    ordered = np.sort(np.asarray(pa.concat_tables(received(paths, receiver))["id"]))
    return bool((ordered[1:] == ordered[:-1]).any())


@dataclass
class Job:
    workers: Workers
    settings: Settings
    shard_size: int
    spills: Path

    def _gathered(self, work_for: Callable[[int], Callable[[Table, int], Any]]) -> tuple[list[Table], list[Array]]:
        parts = [
            list(zip(*self.workers.each(side, work_for(side)), strict=True)) for side in range(len(self.workers.sides))
        ]
        return [stack_tables(tables) for tables, _ in parts], [np.concatenate(rows) for _, rows in parts]

    def check_ids(self) -> None:
        for side, partitions in enumerate(self.workers.sides):
            paths = list(self.workers.each(side, partial(_spill_ids, self.spills, side, len(partitions))))
            if any(list(self.workers.results(_has_repeats, [(own,) for own in range(len(partitions))], paths))):
                raise ScblockError(
                    f"{partitions[0].dataset.path}: an id stands in more than one partition. Give each record its own."
                )

    def _planned(self, model: AutoModel, labels: Labels | None, is_fitted: bool) -> Plan:
        shard_size = self.shard_size
        parts = Prepared.of(self.workers, model.layout, shard_size, self.spills)
        model, counts = counted(parts, model)
        trial = tried(parts, partial(neighbours_in, parts, model), model, labels, is_fitted, shard_size, lasting=False)
        return planned(trial, counts, sum(self.workers.sizes), shard_size)

    def plan(self, model: AutoModel | None, train: Source | None, valid: Source | None) -> Plan:
        settings = self.settings
        files = [read_label_file(own, [], settings.reading.label_encoding) for own in (train, valid) if own is not None]
        ids = pc.unique(pa.concat_arrays([pa.array([], TEXT), *(own for file in files for own in file[:2])]))
        tables, rows = self._gathered(lambda side: partial(_drawn, ids, SAMPLE_ROWS / self.workers.sizes[side]))
        if model:
            check_fields(model.layout.required, {0: tables[0], 1: tables[-1]})
            return self._planned(model, None, True)
        new = new_model(settings, tables)
        assert isinstance(new, AutoModel)
        if (labels := pooled(*read_all_labels(tables, train, valid, new, settings)[1:])) is None:
            return self._planned(new, None, False)
        whole = Labels(labels.pairs.renumbered(rows), labels.dedupe, labels.drawn.renumbered(rows))
        plan = self._planned(new, whole, False)
        return plan._replace(
            model=replace(plan.model, known=KnownMatches.of(Corpus.of(tables, new.layout), labels.matches))
        )

    def _known(self, model: AutoModel, firsts: Array) -> list[Path]:
        if not len(model.known.fingerprints):
            return []
        tables, rows = self._gathered(lambda side: partial(_known_records, model.known, model.layout, side))
        pairs = tasks.pair_table(tables, rows, model.known.rows_in(Corpus.of(tables, model.layout)), tasks.KNOWN)
        return [tasks.by_partition(pairs, "left", firsts, self.spills / "known")]

    def _routed(self, plan: Plan, always: list[str]) -> tasks.Shards:
        workers = self.workers
        paths = [
            list(
                workers.results(
                    tasks.route,
                    [(own, self.spills / f"rows-{own.side}-{at}") for at, own in enumerate(side)],
                    plan.model.layout,
                    plan.routing,
                    always,
                )
            )
            for side in workers.sides
        ]
        id_columns = [side[0].id_column for side in workers.sides]
        routing = plan.routing._replace(counts=np.empty(0))
        return tasks.Shards(
            paths, id_columns, workers.firsts, routing, self.settings.cut, workers.sizes[0] <= workers.sizes[-1]
        )

    def _scored(self, shards: tasks.Shards, model: AutoModel) -> tuple[list[Path], list[Sure]]:
        workers = self.workers
        calls = [(shard, self.spills / f"pairs-{shard}") for shard in range(shards.routing.shards)]
        paths, sure = zip(*workers.results(tasks.score, calls, shards, model), strict=True)
        if self.settings.cut.k:
            asking = range(len(workers.sides[0 if shards.left_asks else -1]))
            paths = tuple(
                workers.results(
                    tasks.nearest, [(at, self.spills / f"nearest-{at}") for at in asking], shards, list(paths)
                )
            )
        return list(paths), [own for some in sure for own in some]

    def block(self, plan: Plan, is_fitted: bool, folder: Path) -> dict[str, Any]:
        always = listed(self.settings.rules.always)
        count = plan.routing.shards
        workers, cut = self.workers, self.settings.cut
        shards = self._routed(plan, always)
        model, paths = checked_for_drift(plan.model, is_fitted, partial(self._scored, shards))
        calls = [
            (name, count * (1 + at) + own, self.spills / f"forced-{at}-{own}")
            for at, name in enumerate(always)
            for own in range(count)
        ]
        paths += [*workers.results(tasks.force, calls, shards, model.layout), *self._known(model, shards.firsts[0])]
        partitions = range(len(workers.sides[0]))
        histograms, forced = zip(*workers.results(tasks.tally, [(at,) for at in partitions], paths, cut.k), strict=True)
        total = Histogram.total(list(histograms))
        unseen = max(total.expected_matches() - len(model.known.fingerprints), 1)
        calibration = model.calibration and replace(
            model.calibration, unseen=unseen, forced=min(sum(forced) / unseen, 1)
        )
        decision = decide(cut, Totals(total, calibration, max(usual_depth(min(workers.sizes)), cut.k or 0)))
        decisions = shares_of(decision, list(histograms))
        written = workers.results(
            tasks.write, [(at, decisions[at], folder / f"pairs-{at:05}.parquet") for at in partitions], paths, cut.k
        )
        summary = {"pairs": sum(written), **decision.summary(), "expected_matches": round(total.expected_matches())}
        return summary | {"partitions": list(map(len, workers.sides)), "shards": count}
