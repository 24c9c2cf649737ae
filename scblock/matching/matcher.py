"""Decide which candidate pairs are matches, and which records are one entity."""

from dataclasses import replace
from pathlib import Path
from typing import Unpack

import numpy as np

from scblock.arrays import Array, sigmoid
from scblock.errors import ScblockError, one_of
from scblock.files import input_paths
from scblock.flow import fit_on, new_model, read_all_labels
from scblock.labels.known import Labels, pooled
from scblock.labels.pair_files import PairFile, read_pair_file
from scblock.matching.clustering import SURE, one_partner_each
from scblock.matching.entities import (
    LEAST_CHANCE,
    count_entity_pairs,
    entities_in,
    free_of_duplicates,
    offset_of,
    select_linkage_pairs,
    share_entity,
)
from scblock.matching.lasting_ids import read_previous, renamed
from scblock.matching.matches import Entities, Matches
from scblock.matching.tuning import Tuned, tuned
from scblock.methods.recipes import RECIPES, Recipe, check_options
from scblock.options import MATCHERS, MatchOptions, takes_options
from scblock.pairs import Pairs, Retrieved
from scblock.runtime import note, stage
from scblock.scored import Scored, merge
from scblock.scoring.calibration import CERTAIN, WORTH_A_LOOK
from scblock.settings import Settings, Training
from scblock.tables.sources import Source
from scblock.text.corpus import Corpus
from scblock.text.stacking import read_any

OPTIONS_OF = {"auto": RECIPES["auto"], "magellan": Recipe("blocks"), "score": Recipe("blocks")}
"""The other matchers take those of the paper's encoder."""
UNSEEN_CHANCE = 0.3
ONE_TO_ONE_OF_MANY = "--one-to-one is for one table or two. Of more, those that are free of duplicates are found."


class Matcher:
    """Fitted on some tables, and then applied to any candidate pairs of them.

    >>> table = [{"name": "red fan"}, {"name": "oak lamp"}, {"name": "red fans"}]
    >>> list(Matcher().fit(table).match())
    [(0, 2)]
    """

    @takes_options
    def __init__(self, matcher: str = MATCHERS[0], **options: Unpack[MatchOptions]) -> None:
        """`matcher` is auto, magellan, supcon, cross-encoder, ditto, or `score` for the pairs' own scores."""
        one_of("--matcher", matcher, MATCHERS)
        self.matcher, self.settings = matcher, Settings().changed(options)
        check_options(matcher, OPTIONS_OF.get(matcher, RECIPES["scblock"]), self.settings.training, "--matcher")
        self.retrieved: Retrieved | None = None
        self.labels: Labels | None = None
        self.tuned: Tuned | None = None
        self.inputs: list[Path] = []

    @property
    def threshold(self) -> float | None:
        """The least chance of a match. `score` has none."""
        if self.matcher == "auto" and self.retrieved:
            return LEAST_CHANCE[len(self.retrieved.corpus.tables)]
        return self.tuned and self.tuned.threshold

    @property
    def validation_f1(self) -> float | None:
        """Of the whole output. It needs labels from `scblock label`, and one of the paper's matchers."""
        return self.tuned and self.tuned.f1

    def fit(
        self, left: Source, right: Source | None = None, train: Source | None = None, valid: Source | None = None
    ) -> Matcher:
        """Learn from the tables, and from known matches if there are any. `left` may map names to tables.

        >>> Matcher().fit([{"name": "red fan"}, {"name": "red fans"}]).threshold
        0.35
        """
        settings, learns = self.settings, self.matcher not in ("auto", "score")
        if learns and train is None and not settings.rules.label_column:
            raise ScblockError(f"--matcher {self.matcher} needs --train. Without labels, leave --matcher out.")
        blocking = replace(settings, training=Training(seed=settings.training.seed)) if learns else settings
        with settings.running():
            tables = read_any(left, right, settings)
            model = new_model(blocking, tables)
            _, known, validation = read_all_labels(tables, train, valid, model, settings, needs_matches=learns)
            _, self.retrieved = fit_on(tables, model, known or None, validation or None, blocking, lasting=False)
            self.labels = pooled(known, validation)
            self.inputs = input_paths([train, valid])
            if known and learns:
                corpus = Corpus.of(tables, replace(model.layout, collapse=False))
                candidates = self.retrieved.candidates.above(WORTH_A_LOOK)
                self.tuned = tuned(self.matcher, corpus, known, validation, candidates, settings.training)
        return self

    def _judged(self, retrieved: Retrieved, file: PairFile | None, one_to_one: bool) -> Scored:
        """The candidates, with this matcher's scores."""
        corpus, candidates = retrieved.corpus, retrieved.candidates
        if file and not file.scored and self.matcher == "score":
            raise ScblockError(f"{file.name} has no column 'score', which --matcher score needs.")
        if file:
            rows = file.rows(corpus.tables)
        elif self.matcher == "auto" and not one_to_one:
            rows = select_linkage_pairs(candidates, WORTH_A_LOOK)
        else:
            rows = candidates.above(WORTH_A_LOOK)
        rows = rows.take(corpus.in_one_group(rows))
        if self.tuned:
            return rows.with_score(self.tuned.chances(rows))
        return rows.with_score(retrieved.scores_of(rows)) if file and self.matcher == "auto" else rows

    def _chances(self, retrieved: Retrieved, judged: Scored, threshold: float) -> Scored:
        """Another matcher says yes or no. A pair that it did not see keeps our chance, short of a yes."""
        if self.matcher == "auto":
            return judged.with_score(sigmoid(judged.score))
        others = retrieved.candidates.above(WORTH_A_LOOK)
        others = others.take(~others.among(judged))
        unseen = Scored.of(others.left, others.right, np.minimum(sigmoid(others.score), UNSEEN_CHANCE))
        in_order = np.argsort(np.argsort(judged.score, kind="stable")) / max(judged.size, 1)
        said = (judged.score >= threshold) * (SURE + (1 - SURE) * in_order)
        return Scored.stack([Scored.of(judged.left, judged.right, said), unseen])

    def _not_denied(self, pairs: Scored) -> Scored:
        return pairs.take(~pairs.among(self.labels.non_matches)) if self.labels is not None else pairs

    def _decided(
        self, retrieved: Retrieved, judged: Scored, threshold: float, one_to_one: bool
    ) -> tuple[Scored, Entities]:
        """The matches that have a score, and the entities."""
        corpus, tables, is_auto = retrieved.corpus, retrieved.corpus.tables, self.matcher == "auto"
        least = threshold if is_auto else LEAST_CHANCE[len(tables)]
        certain = self._not_denied(retrieved.candidates.certain)
        chances = merge([self._chances(retrieved, judged, threshold), Scored.of(certain.left, certain.right, 1.0)])
        chances = self._not_denied(chances)
        is_free = free_of_duplicates(corpus, chances)
        rows = chances.take(chances.score >= least)
        if one_to_one and corpus.left.table.origins:
            raise ScblockError(ONE_TO_ONE_OF_MANY)
        if one_to_one:
            chances = rows = one_partner_each(rows, offset_of(tables), sum(map(len, tables)))
        entity = entities_in(corpus, chances, least, self.labels, certain.take(certain.among(rows)), is_free)
        if dropped := int((~certain.among(rows)).sum()):
            note(f"--one-to-one left {dropped:,} labelled or forced pair(s) out of the matches.")
        if not is_auto:
            rows = rows.take(rows.among(judged) | rows.among(retrieved.candidates.forced))
        elif not one_to_one:
            rows = chances.take(share_entity(tables, entity, chances))
            rows = rows.take(np.argsort(rows.keys))  # Equal scores are ranked by row.
        scores = np.where(
            rows.among(certain), CERTAIN if is_auto else judged.score.max(initial=1), judged.scores_of(rows)
        )
        return Scored.of(rows.left, rows.right, np.where(np.isfinite(scores), scores, 0)), Entities(
            entity, chances, _names_of(corpus, is_free), implies_pairs=is_auto and not one_to_one
        )

    def match(
        self,
        pairs: Pairs | Source | None = None,
        threshold: float | None = None,
        one_to_one: bool = False,
        previous: Source | None = None,
    ) -> Matches:
        """The matches and the entities. With no `pairs`, the default method's are the candidates.

        A labelled pair keeps its label. `previous` has an earlier run's entities, whose ids are kept.

        >>> list(Matcher().fit([{"name": "red fan"}, {"name": "red fans"}]).match(pairs=[(0, 1)]))
        [(0, 1)]
        """
        if (retrieved := self.retrieved) is None:
            raise ScblockError("This Matcher is not fitted. Call fit().")
        _check_threshold(self.matcher, threshold)
        f1, threshold = (self.validation_f1, self.threshold) if threshold is None else (None, threshold)
        assert threshold is not None
        tables, encoding = retrieved.corpus.tables, self.settings.reading.label_encoding
        with self.settings.running() as run, stage("matching"):
            before = None if previous is None else read_previous(previous, tables, encoding)
            file = None if pairs is None else _read(pairs, self.settings)
            judged = self._judged(retrieved, file, one_to_one)
            rows, entities = self._decided(retrieved, judged, threshold, one_to_one)
            entities = replace(entities, renamed=before and renamed(entities.of_record, before))
            match_count = count_entity_pairs(tables, entities.of_record) if entities.implies_pairs else rows.size
            summary = {
                "matches": match_count,
                "candidates": judged.size,
                "matcher": self.matcher,
                "threshold": threshold,
            }
            summary |= {"validation_f1": f1} | entities.summary() | retrieved.about_tables()
        summary |= run.summary() | {"notes": list(dict.fromkeys(retrieved.run["notes"] + run.notes))}
        summary["search_loss"] = max(retrieved.run["search_loss"], run.search_loss)
        inputs = [*self.inputs, *(before.inputs if before else ()), *(file.inputs if file else ())]
        return Matches(tables, rows, summary, inputs, retrieved, entities)


def _names_of(corpus: Corpus, flags: Array) -> list[str]:
    origins = corpus.left.table.origins
    names = origins.names if origins else [table.name for table in corpus.tables]
    return [name for name, flag in zip(names, flags, strict=True) if flag]


def _check_threshold(matcher: str, threshold: float | None) -> None:
    if matcher == "score" and threshold is None:
        raise ScblockError("--matcher score needs --threshold.")
    if threshold is not None and not (np.isfinite(threshold) if matcher == "score" else 0 < threshold <= 1):
        wanted = "a number" if matcher == "score" else "a chance above 0 and up to 1"
        raise ScblockError(f"--threshold is {threshold!r}. Give {wanted}.")


def _read(pairs: Pairs | Source, settings: Settings) -> PairFile:
    if isinstance(pairs, PairFile):
        return pairs
    if isinstance(pairs, Pairs):
        return read_pair_file(pairs.to_arrow())._replace(inputs=pairs.inputs)
    return read_pair_file(pairs, settings.reading.label_encoding)


@takes_options
def match(
    left: Source,
    right: Source | None = None,
    pairs: Pairs | Source | None = None,
    train: Source | None = None,
    valid: Source | None = None,
    threshold: float | None = None,
    one_to_one: bool = False,
    matcher: str = MATCHERS[0],
    previous: Source | None = None,
    **options: Unpack[MatchOptions],
) -> Matches:
    """Which records are the same thing: of one table, of two, or of a mapping of names to tables.

    It needs no labels. `pairs` are the candidates; by default it finds them. `previous` has an earlier run's
    entities, whose ids are kept.

    >>> list(match([{"name": "red fan"}, {"name": "oak lamp"}, {"name": "red fans"}]))
    [(0, 2)]
    """
    own = Matcher(matcher, **options)
    _check_threshold(matcher, threshold)
    with own.settings.running():
        tables = read_any(left, right, own.settings)
        if one_to_one and tables[0].origins:
            raise ScblockError(ONE_TO_ONE_OF_MANY)
        # A wrong file must fail before the long work.
        if pairs is not None:
            pairs = _read(pairs, own.settings)
            pairs.rows(tables)
        if previous is not None:
            previous = read_previous(previous, tables, own.settings.reading.label_encoding)
        own.fit(tables[0], tables[1] if tables[1:] else None, train, valid)
        return own.match(pairs, threshold, one_to_one, previous)
