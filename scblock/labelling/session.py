"""The screens of `scblock label`, and the file that holds the answers."""

from collections.abc import Collection
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from scblock.arrays import TEXT, Array
from scblock.cutting.decision import level_with_no_labels
from scblock.errors import ScblockError
from scblock.files import check_output
from scblock.flow import new_model
from scblock.forecast import forecast
from scblock.labelling.drawing import Drawing
from scblock.labels.columns import DRAWN_HEADER, IdPairs, grades_in, label_columns
from scblock.labels.known import Labels, drawn_pairs
from scblock.labels.rows import rows_of_pairs
from scblock.methods.auto import AutoModel
from scblock.options import PathLike
from scblock.scored import NO_PAIRS, Scored, merge
from scblock.scoring.calibration import Calibration, Estimate
from scblock.scoring.representation import LOW_SCORE, of_drawn
from scblock.search.pool import Reach
from scblock.settings import Settings
from scblock.tables.fields import side_by_side
from scblock.tables.sources import Source, read_source
from scblock.tables.table import read_tables
from scblock.tables.writing import write_table
from scblock.text.corpus import Corpus

ON_A_SCREEN, MOST_SHOWN = 8, 40
MOST_YESES = 3
ENOUGH = 0.06
"""The width of the interval."""
WRITTEN = {1.0: "1", 0.0: "0"}


class Answer(NamedTuple):
    ids: tuple[str, str]
    rows: tuple[int, int] | None
    """None where a record has been deleted since."""
    grade: float
    """1, 0, or NaN for unsure."""
    shown_for: str = ""
    """The id of the record that was drawn."""
    chance: float = np.nan
    """That the pair is shown, once that record is drawn."""
    score: float = -np.inf
    """In the pool."""
    unconfirmed: int = 0
    """The yeses so far to a pair that scored low. It counts as unsure until it has enough: one slip weighs much."""

    def answered(self, grade: float) -> Answer:
        """The lower the score, the more yeses it takes."""
        yeses = self.unconfirmed + 1
        if grade == 1 and yeses < MOST_YESES and self.score < yeses * LOW_SCORE:
            return self._replace(grade=np.nan, unconfirmed=yeses)
        return self._replace(grade=grade, unconfirmed=0)


class Screen(NamedTuple):
    record_id: str
    columns: list[str]
    record: list[str]
    candidates: list[tuple[str, list[str]]]
    """Each one's id and values, best first."""
    is_check: bool


class Labelling:
    """Which screen comes next follows from the answers alone, so that undoing and resuming need nothing else."""

    def __init__(
        self, left: Source, right: Source | None, path: PathLike, depth: int = MOST_SHOWN, **options: Any
    ) -> None:
        self.path = Path(path)
        self.depth = depth
        settings = Settings().changed(options)
        check_output(path, [left, right])
        if self.path.suffix.lower() != ".csv":
            raise ScblockError(f"Labels are saved as CSV. End the name {path} in .csv.")
        header = tuple(read_source(path, str(path)).cells.column_names) if self.path.exists() else DRAWN_HEADER
        if header not in (DRAWN_HEADER, DRAWN_HEADER[:3]):
            raise ScblockError(f"{path} exists, and `scblock label` did not write it. Choose another name.")
        with settings.running() as run:
            self.tables = read_tables(left, right, settings.reading)
            earlier = self._earlier()
            model = new_model(settings, self.tables)
            assert isinstance(model, AutoModel)
            forecast(self.tables, settings.cut, "words")
            self.corpus = model.weighed(Corpus.of(self.tables, model.layout))
            self.drawing = Drawing(model.start(self.corpus, Reach(), None), settings.training.seed)
            self.level = level_with_no_labels(model.with_pool(self.corpus, self.drawing.start, 0, NO_PAIRS).histogram)
            self.asking, self.notes = self.drawing.search.asking.table, run.notes
        self._opened: tuple[int, list[Answer], list[int]] | None = None
        self.partners = cache(self.drawing.partners)
        self.answers = self._scored(self._with_chances(earlier, -1))
        firsts = [
            at
            for at, own in enumerate(earlier)
            if not at or not own.shown_for or own.shown_for != earlier[at - 1].shown_for
        ]
        self.history = [self.answers[:first] for first in firsts]

    def _earlier(self) -> list[Answer]:
        if not self.path.exists():
            return []
        name = str(self.path)
        columns = label_columns(self.path, str(self.path), self.tables, None)
        blank = pa.array([""] * len(columns["left_id"]), TEXT)
        columns = dict.fromkeys(DRAWN_HEADER, blank) | columns
        listed = IdPairs(columns["left_id"], columns["right_id"], grades_in(columns, "label", name))
        found, places = rows_of_pairs(listed, self.tables, name)
        rows = dict(zip(places.tolist(), zip(found.left.tolist(), found.right.tolist(), strict=True), strict=True))
        ids = zip(*(own.to_pylist() for own in listed[:2]), strict=True)
        chances = grades_in(columns, "chance", name)
        lines = zip(ids, listed.grades.tolist(), columns["shown_for"].to_pylist(), chances.tolist(), strict=True)
        return [Answer(own, rows.get(at), *rest) for at, (own, *rest) in enumerate(lines)]

    def _with_chances(self, answers: list[Answer], power: int) -> list[Answer]:
        """Times each drawn record's own chance, or with a `power` of -1 over it."""
        rows = self.asking.rows_of(pa.array([own.shown_for for own in answers], TEXT))
        drawn = rows >= 0
        chances = np.ones(len(answers))
        chances[drawn] = self.drawing.chances(rows[drawn], len(np.unique(rows[drawn]))) ** power
        return [own._replace(chance=own.chance * chance) for own, chance in zip(answers, chances, strict=True)]

    def _scored(self, answers: list[Answer]) -> list[Answer]:
        scores = iter(self.drawing.pool.scores_of(self.corpus.items_of(_pairs(answers))))
        return [own._replace(score=next(scores)) if own.rows else own for own in answers]

    def _answers_for(self, row: int) -> list[Answer]:
        record_id = self.asking.ids[row].as_py()
        return [own for own in self.answers if own.shown_for == record_id]

    def _next(self) -> tuple[int, int, int] | None:
        """A record, and the first and last of its candidates. It goes deeper while most answers are yes."""
        done = self.asking.rows_of(pa.array([own.shown_for for own in self.answers], TEXT))
        if len(done) and (row := int(done[-1])) >= 0:
            own = self._answers_for(row)
            most = min(self.depth, len(self.partners(row).rows))
            if len(own) < most and 2 * sum(answer.grade == 1 for answer in own[-ON_A_SCREEN:]) > ON_A_SCREEN:
                return row, len(own), min(len(own) + ON_A_SCREEN, most)
        waiting = self.drawing.order[~np.isin(self.drawing.order, done)]
        for row in map(int, waiting):
            if count := min(len(self.partners(row).rows), self.depth, ON_A_SCREEN):
                return row, 0, count
        return None

    def _open(self) -> tuple[int, list[Answer], list[int]] | None:
        """The record on the screen, all answers with those to come, and the places of the latter, best first."""
        if surprises := [at for at, own in enumerate(self.answers) if own.unconfirmed]:
            return int(self.asking.rows_of(pa.array([self.answers[-1].shown_for], TEXT))[0]), self.answers, surprises
        if (coming := self._next()) is None:
            return None
        (row, first, last), record_id = coming, self.asking.ids[coming[0]].as_py()
        partners = self.partners(row)
        known = {own.rows: own.grade for own in self.answers if own.grade >= 0}
        pairs = self.drawing.pairs_of(row, partners.rows[first:last])
        chances = partners.chances(last)
        new = [
            Answer(
                (self.tables[0].ids[a].as_py(), self.tables[-1].ids[b].as_py()),
                (a, b),
                known.get((a, b), np.nan),
                record_id,
            )
            for a, b in zip(pairs.left.tolist(), pairs.right.tolist(), strict=True)
        ]
        answers = [*self.answers, *self._scored(new)]
        own_chances = iter(chances)
        answers = [own._replace(chance=next(own_chances)) if own.shown_for == record_id else own for own in answers]
        asked = [at for at in np.argsort(-partners.scores[first:last]).tolist() if new[at].rows not in known]
        if not asked:  # each was answered for its other record
            self.answers = answers
            return self._open()
        return row, answers, [len(self.answers) + at for at in asked]

    def screen(self) -> Screen | None:
        """None once every record has been shown."""
        self._opened = self._open()
        if self._opened is None:
            return None
        row, answers, places = self._opened
        record: list[str] = []
        candidates = []
        for answer in (answers[at] for at in places):
            assert answer.rows is not None
            side = int(answer.rows[1] == row if self.corpus.dedupe else not self.corpus.left_is_smaller)
            _, *values = zip(*side_by_side(self.corpus.fields, self.tables, *answer.rows), strict=True)
            record = list(values[side])
            candidates.append((answer.ids[1 - side], list(values[1 - side])))
        columns = [field.name for field in self.corpus.fields]
        return Screen(self.asking.ids[row].as_py(), columns, record, candidates, answers[places[0]].unconfirmed > 0)

    def answer(self, same: Collection[int] | None) -> None:
        """The places on the last screen, from 0, of the candidates that match. None is unsure. Saved at once."""
        assert self._opened is not None
        answers = list(self._opened[1])
        for place, at in enumerate(self._opened[2]):
            answers[at] = answers[at].answered(np.nan if same is None else float(place in same))
        self.history.append(self.answers)
        self._save(answers)

    def undo(self) -> None:
        if self.history:
            self._save(self.history.pop())

    def _save(self, answers: list[Answer]) -> None:
        self.answers = answers
        lines = [
            (
                *own.ids,
                WRITTEN.get(own.grade, "unsure"),
                f"{min(own.chance, 1):.5g}" if own.chance > 0 else "",
                own.shown_for,
            )
            for own in self._with_chances(answers, 1)
        ]
        columns = [pa.array([line[at] for line in lines], TEXT) for at in range(len(DRAWN_HEADER))]
        write_table(iter([pa.table(columns, names=list(DRAWN_HEADER))]), len(lines), self.path)

    def estimate(self) -> Estimate | None:
        """The recall of the cut with no labels."""
        answers = [own for own in self._with_chances(self.answers, 1) if own.rows and own.grade >= 0]
        pairs = _pairs(answers)
        chances = np.array([own.chance for own in answers])
        labels = Labels(merge([pairs]), self.corpus.dedupe, drawn_pairs(pairs, chances, self.corpus.dedupe))
        if labels.draw_weights is None:
            return None
        scored = pairs.with_score(np.array([own.score for own in answers]))
        scores = scored.scores_of(labels.matches)
        sample = of_drawn(labels.draw_weights, scores, labels.drawn.score, scored.scores_of(labels.drawn))
        unseen = float(sample.weights.sum())
        calibration = Calibration(
            scores, labels.entities, unseen, False, sample.weights, None, sample.loss_weight, sample.lost
        )
        return calibration.estimate(self.level)

    def progress(self) -> str:
        records = len({own.shown_for for own in self.answers} - {""})
        counted = f"{len({own.rows for own in self.answers if own.grade == 1}):,} matches from {records:,} records"
        if (estimate := self.estimate()) is None:
            return counted
        low, high = estimate.interval
        verdict = "That is enough, and more answers narrow it" if high - low <= ENOUGH else "Go on to narrow it"
        return f"{counted}. Recall {low:.1%} to {high:.1%}. {verdict}"


def _pairs(answers: list[Answer]) -> Scored:
    """Those whose records are still there, with their grades."""
    values: Array = np.array([(*own.rows, own.grade) for own in answers if own.rows]).reshape(-1, 3)
    return Scored.of(*values.T)
