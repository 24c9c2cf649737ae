"""Why one pair of records was kept, dropped or never retrieved."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from scblock.arrays import sigmoid
from scblock.cutting.candidates import Candidates
from scblock.cutting.decision import Decision
from scblock.scored import Scored
from scblock.scoring.calibration import IDENTICAL
from scblock.scoring.reasons import NEIGHBOURS, RIVALS
from scblock.tables.fields import side_by_side
from scblock.tables.table import spelled
from scblock.text.copies import LARGEST_GROUP
from scblock.text.corpus import Corpus

RIVALS_NAMED = 4


class Part(NamedTuple):
    kind: str
    """`column`, `rival`, `neighbours` or `start`."""
    name: str
    effect: float | None
    """On the log odds. None where the method has no such score."""
    left: str = ""
    right: str = ""


@dataclass(frozen=True)
class Explanation:
    """Its parts add up to its score. `print` shows it as a table.

    >>> why = pairs.explain(0, 2)
    >>> why.kept, [part.name for part in why.parts if part.kind == "column"]
    (True, ['name'])
    """

    left_id: Any
    right_id: Any
    kept: bool
    reason: str
    score: float | None
    """None where the method gave it none."""
    cut: str
    cut_level: float | None
    parts: list[Part]

    def summary(self) -> dict[str, Any]:
        """What `--json` prints.

        >>> pairs.explain(0, 2).summary()["kept"]
        True
        """
        return vars(self) | {"parts": [part._asdict() for part in self.parts]}

    def __str__(self) -> str:
        width = max(len(part.name) for part in self.parts) if self.parts else 0
        verdict = "kept" if self.kept else "not kept"
        lines = [f"{spelled(self.left_id)} with {spelled(self.right_id)}: {verdict}. {self.reason}"]
        for part in self.parts:
            values = f"{part.left[:60]!r} | {part.right[:60]!r}" if part.kind == "column" else part.left[:120]
            lines.append(
                f"{'' if part.effect is None else f'{part.effect:+.2f}':>7}  {part.name:<{width}}  {values}".rstrip()
            )
        scored = [] if self.score is None else [f"{self.score:+7.2f}  score"]
        level = "" if self.cut_level is None else f"{self.cut_level:+.2f}"
        return "\n".join([*lines, *scored, f"{level:>7}  cut: {self.cut}"])


def _rivals(corpus: Corpus, pool: Scored, pair: Scored, effect: float) -> list[Part]:
    """The best other partners of both records. They share the effect by their chances."""
    a, b, found = pair.left[0], pair.right[0], []
    for side, own, partner in ((0, a, b), (1, b, a)):
        for offers in [pool, pool.swapped()] if corpus.dedupe else [pool.swapped() if side else pool]:
            offers = offers.take((offers.left == own) & (offers.right != partner) & (offers.score != IDENTICAL))
            found += [(score, side, item) for item, score in zip(offers.right, offers.score, strict=True)]
    found = sorted(found, reverse=True)[:RIVALS_NAMED]
    chances, parts = sigmoid(np.array([score for score, _, _ in found], np.float64)), []
    for (score, side, item), share in zip(found, chances / max(chances.sum(), 1e-300), strict=True):
        others = corpus.sides[side - 1]
        (name,) = others.table.names_of(others.copies.first_rows[[item]])
        text = others.plain(np.array([item]))[0].as_py()
        parts.append(
            Part(
                "rival",
                f"rival {spelled(name)} for the {('left', 'right')[side]}",
                effect * share,
                f"scores {score:.2f}: {text}",
            )
        )
    return parts


def _parts(corpus: Corpus, candidates: Candidates, rows: Scored, score: float | None) -> list[Part]:
    cells = side_by_side(corpus.fields, corpus.tables, rows.left[0], rows.right[0])
    pair = corpus.items_of(rows)
    if (reasons := candidates.reasons) is None or score is None or not corpus.searchable(pair)[0]:
        return [Part("column", name, None, *values) for name, *values in cells]
    effects = reasons.effects(pair)
    is_turned = corpus.left.copies.item_of_row[rows.left[0]] != pair.left[0]
    parts = [Part("column", name, effects.get(at, 0.0), *values) for at, (name, *values) in enumerate(cells)]
    parts += _rivals(corpus, candidates.pool, pair.swapped() if is_turned else pair, effects[RIVALS])
    parts.append(Part("neighbours", NEIGHBOURS, effects.get(NEIGHBOURS, 0.0)))
    return [Part("start", "starting odds", score - sum(part.effect or 0 for part in parts)), *parts]


def _never_retrieved(corpus: Corpus, candidates: Candidates, rows: Scored) -> str:
    if not corpus.in_one_group(rows)[0]:
        return "Never retrieved: --within forbids it, since the records' keys differ or one is empty."
    if np.min(corpus.items_of(rows)[:2]) < 0:
        return "Never retrieved: a record has no value in any compared column."
    return f"Never retrieved: the records share too little text to be among each other's {candidates.depth} nearest."


def _reason(corpus: Corpus, candidates: Candidates, decision: Decision, rows: Scored, kept: bool) -> str:
    score = float(candidates.scores_of(rows)[0])
    if kept and rows.among(candidates.certain)[0]:
        return "It is a known match." if rows.among(candidates.known)[0] else "--always pairs it."
    if not np.isfinite(score):
        return _never_retrieved(corpus, candidates, rows)
    if kept and score == IDENTICAL:
        return "The records are identical."
    if decision.k:
        return f"It is {'' if kept else 'not '}among a record's {decision.k} best."
    if kept or score < decision.level:
        return f"Its score is {abs(score - decision.level):.2f} {'above' if kept else 'under'} the cut."
    if decision.budget and score == np.float32(decision.level):
        return "It ties with the last pair that the budget allows."
    return f"A record has over {LARGEST_GROUP} copies, and only the first of those is paired."


def explained(corpus: Corpus, candidates: Candidates, decision: Decision, rows: Scored, kept: bool) -> Explanation:
    """`rows` is one pair."""
    score = float(candidates.scores_of(rows)[0])
    items = corpus.items_of(rows)
    if not np.isfinite(score) and (reasons := candidates.reasons) and corpus.searchable(items)[0]:
        score = float(reasons.scores_of(items)[0])
    known = score if np.isfinite(score) else None
    (left_id,) = corpus.left.table.names_of(rows.left)
    (right_id,) = corpus.right.table.names_of(rows.right)
    level = decision.level if np.isfinite(decision.level) else None
    reason = _reason(corpus, candidates, decision, rows, kept)
    parts = _parts(corpus, candidates, rows, known)
    return Explanation(left_id, right_id, kept, reason, known, decision.description, level, parts)
