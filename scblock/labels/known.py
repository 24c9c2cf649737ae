"""Known matches and non-matches as rows of the tables, and the entities that they form."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow.compute as pc

from scblock.arrays import Array, find, split_keys
from scblock.errors import ScblockError
from scblock.labels.alignment import check_alignment
from scblock.labels.columns import IdPairs
from scblock.labels.files import IdClusters, read_label_file
from scblock.labels.graph import label_components
from scblock.labels.rows import cluster_codes, cluster_pairs, clusters_by_row, rows_of_pairs
from scblock.options import both_names
from scblock.runtime import note, stage
from scblock.scored import NO_PAIRS, Scored, merge
from scblock.tables.sources import Source, name_of
from scblock.tables.table import Table


@dataclass(frozen=True)
class Labels:
    pairs: Scored
    """Rows, each pair once. The score is the grade: above 0 for a match."""
    dedupe: bool
    drawn: Scored = NO_PAIRS
    """The pairs that were drawn with known chances. The score is how many pairs each stands for."""
    named: tuple[Array, ...] = ()
    """For each list of clusters, every record's, through both tables; -1 for none. Two clusters are two entities."""

    @cached_property
    def matches(self) -> Scored:
        return self.pairs.take(self.pairs.score > 0)

    @cached_property
    def non_matches(self) -> Scored:
        return self.pairs.take(self.pairs.score <= 0)

    def __len__(self) -> int:
        return self.matches.size

    def __add__(self, other: Labels) -> Labels:
        return Labels(
            _without_conflicts(Scored.stack([self.pairs, other.pairs]), "The labels"),
            self.dedupe,
            merge([self.drawn, other.drawn]),
            self.named + other.named,
        )

    @cached_property
    def links(self) -> Array:
        """The two records of each match, numbered from 0 through both tables."""
        rows = np.column_stack([self.matches.left, self.matches.right if self.dedupe else ~self.matches.right])
        return np.unique(rows, return_inverse=True)[1].reshape(-1, 2).astype(np.int32)

    @cached_property
    def entities(self) -> Array:
        """For each match, its connected component in the correspondence graph."""
        return label_components(self.links)[self.links[:, 0]]

    @cached_property
    def draw_weights(self) -> Array | None:
        """For each match, 0 if it was not drawn. None if none was."""
        weights = np.maximum(self.drawn.scores_of(self.matches), 0)
        return weights if weights.any() else None

    def folds(self, count: int, seed: int) -> Array:
        """For each match, a fold. Whole entities go to one fold."""
        return np.random.default_rng(seed).permutation(self.entities.max(initial=-1) + 1)[self.entities] % count

    def without(self, held_out: Array) -> Labels:
        """Less the flagged matches, and every non-match that names one of their records."""
        gone, others = self.matches.take(held_out), self.non_matches
        rows = [np.concatenate([gone.left, gone.right])] * 2 if self.dedupe else [gone.left, gone.right]
        touched = np.isin(others.left, rows[0]) | np.isin(others.right, rows[1])
        return Labels(Scored.stack([self.matches.take(~held_out), others.take(~touched)]), self.dedupe)


def pooled(train: Labels | None, valid: Labels | None) -> Labels | None:
    if train is None or valid is None:
        return valid if train is None else train
    return train + valid


def _without_conflicts(pairs: Scored, name: str) -> Scored:
    keys = pairs.keys
    both = np.intersect1d(keys[pairs.score > 0], keys[pairs.score <= 0])
    if len(both):
        left, right = split_keys(both[:1])
        note(
            f"{name}: {len(both):,} pair(s) are labelled both match and non-match, and were left out. "
            f"The first joins records {left[0] + 1} and {right[0] + 1} of the table(s)."
        )
    kept = merge([pairs.take(find(both, keys) < 0)])
    return kept.take(np.argsort(kept.keys))


def _checked(pairs: Scored, dedupe: bool, name: str, graded: bool) -> Labels:
    pairs = pairs.take(~np.isnan(pairs.score))
    if not graded:
        if pairs.score.max(initial=0) > 1:
            raise ScblockError(
                f"{name} has labels up to {pairs.score.max():g}. Use 1 for a match and 0 for a non-match."
            )
        pairs = pairs._replace(score=(pairs.score >= 0.5).astype(np.float32))
    if dedupe:
        if selves := int((pairs.left == pairs.right).sum()):
            note(f"{name}: {selves:,} pair(s) join a record to itself, and were left out.")
        pairs = pairs.take(pairs.left != pairs.right).ordered()
    return Labels(merge([pairs]) if graded else _without_conflicts(pairs, name), dedupe)


def with_matches(labels: Labels, name: str) -> Labels:
    if not len(labels):
        raise ScblockError(
            f"{name} holds no matches among its {labels.pairs.size:,} usable pair(s). Label some matches."
        )
    return labels


def drawn_pairs(answers: Scored, chances: Array, dedupe: bool) -> Scored:
    """With their weights. In one table a pair can be drawn from both its records, and then counts twice."""
    usable = (chances > 0) & ~np.isnan(answers.score)
    keys, own = np.unique((answers.ordered() if dedupe else answers).keys[usable], return_inverse=True)
    return Scored.of(*split_keys(keys), np.bincount(own, 1 / chances[usable]))


@stage("labels")
def resolve(labels: IdPairs | IdClusters, tables: list[Table], name: str, graded: bool = False) -> Labels:
    return with_matches(_resolve_rows(labels, tables, name, graded)[0], name)


def _of_clusters(clusters: list[Array], name: str) -> Labels:
    return replace(
        _checked(cluster_pairs(clusters, name), len(clusters) == 1, name, False), named=(np.concatenate(clusters),)
    )


def _resolve_rows(labels: IdPairs | IdClusters, tables: list[Table], name: str, graded: bool) -> tuple[Labels, Scored]:
    """Return the labels, and their row pairs in file order."""
    if isinstance(labels, IdClusters):
        checked = _of_clusters(clusters_by_row(labels, tables, name), name)
        return checked, checked.pairs
    rows, places = rows_of_pairs(labels, tables, name)
    checked = _checked(rows, len(tables) == 1, name, graded)
    if labels.chances is None:
        return checked, rows
    return replace(checked, drawn=drawn_pairs(rows, labels.chances[places], checked.dedupe)), rows


@stage("labels")
def read_labels(source: Source, tables: list[Table], encoding: str | None = None, needs_matches: bool = True) -> Labels:
    if isinstance(source, Labels):
        return source
    name = name_of(source, "the labels")
    labels, rows = _resolve_rows(read_label_file(source, tables, encoding), tables, name, graded=False)
    check_alignment(rows, tables, name)
    return with_matches(labels, name) if needs_matches or not (labels.pairs.size or labels.named) else labels


def labels_in_column(column: str, tables: list[Table]) -> Labels:
    name = f"The column {column!r}"
    cells = [pc.utf8_trim_whitespace(table.column(both_names(column)[side])) for side, table in enumerate(tables)]
    return with_matches(_of_clusters(cluster_codes(cells), name), name)
