"""How good a set of pairs is, measured against known matches."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pyarrow as pa

from scblock.arrays import TEXT, distinct, find
from scblock.errors import ScblockError
from scblock.evaluation.entities import entity_metrics
from scblock.evaluation.ranking import ranking_metrics
from scblock.evaluation.stand_ins import around_search, stand_in, stand_in_tables
from scblock.files import check_output, input_paths
from scblock.groups import components
from scblock.labels.columns import IdPairs
from scblock.labels.files import read_label_file
from scblock.labels.known import resolve
from scblock.labels.pair_files import read_pair_file
from scblock.options import PathLike, ReadOptions, takes_options
from scblock.pairs import Pairs
from scblock.runtime import running
from scblock.scored import Scored
from scblock.settings import Settings
from scblock.tables.cells import cell_text
from scblock.tables.sources import Source, held, name_of
from scblock.tables.table import Table
from scblock.tables.writing import write_table
from scblock.text.stacking import read_any


@dataclass(frozen=True)
class Evaluation:
    """How pairs measure against known matches.

    >>> evaluation.found, evaluation.missed
    (1, [])
    """

    recall: float
    pairs: int
    matches: int
    found: int
    pair_quality: float
    """The share of pairs that are known matches."""
    reduction_ratio: float | None
    """The share of all possible pairs that was left out. None where the tables' sizes are not known."""
    labelled_precision: float | None
    """As the paper counts it: among labelled pairs only. None where the truth has no non-matches."""
    labelled_f1: float | None
    ranking: dict[str, float]
    entities: dict[str, float] | None
    """For entities: `pairwise_` and `b_cubed_` `precision`, `recall` and `f1`. The truth must be complete."""
    notes: list[str]
    missed: list[tuple[Any, Any]] = field(repr=False)
    inputs: list[Path] = field(repr=False, default_factory=list)

    def summary(self) -> dict[str, Any]:
        """What `--json` prints.

        >>> evaluation.summary()["recall"]
        1.0
        """
        return {name: value for name, value in vars(self).items() if name != "inputs"}

    def write_missed(self, path: PathLike) -> None:
        """Write the matches that are not among the pairs.

        >>> evaluation.write_missed("missed.csv")
        """
        check_output(path, self.inputs)
        parts = ("source", "id") if self.missed and isinstance(self.missed[0][0], tuple) else ("id",)
        values = np.array(self.missed, object).reshape(len(self.missed), 2 * len(parts))
        names = [f"{side}_{part}" for side in ("left", "right") for part in parts]
        columns = {name: pa.array(list(map(cell_text, own)), TEXT) for name, own in zip(names, values.T, strict=True)}
        write_table(iter([pa.table(columns)]), len(self.missed), path)


def _of_entities(tables: list[Table], rows: Scored, matches: Scored, found: int) -> dict[str, float]:
    offset = len(tables[0]) * (len(tables) - 1)
    size = sum(map(len, tables))
    ours, true = (components(own._replace(right=own.right + offset), size) for own in (rows, matches))
    return entity_metrics(ours, true, found / max(rows.size, 1), found / matches.size)


@takes_options
def evaluate(
    pairs: Pairs | Source,
    truth: Source,
    left: Source | None = None,
    right: Source | None = None,
    dedupe: bool | None = None,
    at: Sequence[int] = (1, 5, 10),
    **options: Unpack[ReadOptions],
) -> Evaluation:
    """Measure `pairs` against the `truth`. Either may hold pairs or clusters of ids.

    For a file, the tables `left` and `right` give the reduction ratio. Without them, `dedupe` says whether the
    pairs are of one table. `at` has the K of Recall@K and NDCG@K.

    >>> evaluate([("a", "x"), ("b", "y")], truth=[("a", "x"), ("c", "z")]).recall
    0.5
    """
    if any(k < 1 for k in at) or (left is None and right is not None):
        raise ScblockError("--at takes numbers from 1 up, and --right needs --left.")
    reading = Settings().changed(options).reading
    inputs = input_paths([pairs, truth, left, right])
    truth = held(truth)
    with running() as run:
        if isinstance(pairs, Pairs):
            searched = pairs.summary.get("index_rows")
            are_entities = "entities" in pairs.summary
            tables, rows, inputs = pairs.tables, pairs.rows, [*inputs, *pairs.inputs]
            sizes = [len(table) for table in tables] if searched is None else [len(tables[0]), searched]
            listed = read_label_file(truth, tables if searched is None else [], reading.label_encoding)
            tables = tables if searched is None else around_search(pairs, listed)
        else:
            tables = [] if left is None else read_any(left, right, Settings(reading=reading))
            listed = read_label_file(truth, tables, reading.label_encoding)
            sizes = [len(table) for table in tables]
            file = read_pair_file(pairs, reading.label_encoding)
            paired = stand_in([file.pairs.first, file.pairs.second])
            if not tables and isinstance(listed, IdPairs) and (paired.rows_of(listed.second) < 0).all():
                listed = read_label_file(truth, [paired], reading.label_encoding)  # it may list clusters
            tables = tables or stand_in_tables(file, listed, dedupe)
            rows, are_entities = file.rows(tables), file.entities is not None
        if dedupe is not None and dedupe != (len(tables) == 1):
            raise ScblockError(f"These pairs are of {len(tables)} table(s). Leave out --dedupe or --link.")
        labels = resolve(listed, tables, name_of(truth, "the truth"), graded=True)
    keys, count = distinct(rows.keys), rows.size
    hit = find(keys, labels.matches.keys) >= 0
    found, missed = int(hit.sum()), labels.matches.take(~hit)
    if count and not found:
        run.notes.append("No pair is a known match. Check that both files use the same ids.")
    if are_entities and labels.named and (unnamed := int((labels.named[0] < 0).sum())):
        run.notes.append(f"The truth names no entity for {unnamed:,} record(s), so each counts as standing alone.")
    possible = math.comb(sizes[0], 2) if len(sizes) == 1 else math.prod(sizes)
    labelled = found + int((find(keys, labels.non_matches.keys) >= 0).sum())
    judged = labels.non_matches.size > 0
    both_ways = [Scored.stack([own, own.swapped()]) if labels.dedupe else own for own in (rows, labels.matches)]
    return Evaluation(
        recall=found / len(labels),
        pairs=count,
        matches=len(labels),
        found=found,
        pair_quality=found / max(count, 1),
        reduction_ratio=1 - count / max(possible, 1) if sizes else None,
        labelled_precision=found / max(labelled, 1) if judged else None,
        labelled_f1=2 * found / (labelled + len(labels)) if judged else None,
        ranking=ranking_metrics(both_ways[0], both_ways[1], at),
        entities=_of_entities(tables, rows, labels.matches, found) if are_entities else None,
        notes=list(run.notes),
        inputs=inputs,
        missed=list(
            zip(
                tables[0].names_of(missed.left),
                tables[-1].names_of(missed.right),
                strict=True,
            )
        ),
    )
