"""One offline HTML page on what a run found and lost."""

from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment

from scblock.arrays import Array, distinct, sample
from scblock.cutting.candidates import Candidates
from scblock.cutting.explanation import Explanation
from scblock.files import replacing
from scblock.options import PathLike
from scblock.output.charts import Curve, recall_chart, score_chart
from scblock.runtime import stage
from scblock.scored import Scored
from scblock.scoring.calibration import IDENTICAL
from scblock.search.bm25 import bm25_neighbours
from scblock.tables.table import spelled
from scblock.text.copies import nearest_rows
from scblock.text.corpus import Corpus
from scblock.text.records import Records

SHOWN, RECORDS_SHOWN, CHARACTERS_SHOWN = 15, 5, 200
BM25_DEPTH, BM25_MOST_ROWS = 50, 300_000
SIZE_STEPS = (1, 2, 3, 4, 8, 16, 64, 256)
CHARTED_PAIRS = 200_000


class Shown(NamedTuple):
    corpus: Corpus
    candidates: Candidates
    rows: Scored
    summary: dict[str, Any]
    explain: Callable[[Scored], Explanation]

    def explained(self, rows: Scored) -> list[Explanation]:
        return [self.explain(rows.take(slice(at, at + 1))) for at in range(min(rows.size, SHOWN))]


def _levels(candidates: Candidates, matches: Scored) -> Array:
    """Where a cut would have to lie to keep each match."""
    return candidates.scores_of(matches) if candidates.asked is None else candidates.by_rank().scores_of(matches)


def _curve(candidates: Candidates, levels: Array) -> Curve:
    steps = distinct(levels[np.isfinite(levels)]).astype(np.float32)
    steps = steps[sample(len(steps), 2_000, np.random.default_rng(0))]
    if candidates.asked is None:
        pairs = candidates.histogram.pairs_above(steps)
    else:
        pairs = np.searchsorted(np.sort(-candidates.by_rank().score), -steps, "right")
    return np.maximum(pairs, 1), 1 - np.searchsorted(np.sort(levels.astype(np.float32)), steps) / len(levels)


def _bm25_curve(corpus: Corpus, matches: Scored) -> Curve | None:
    asking, held = corpus.askers(corpus.left_is_smaller)
    if not len(asking) or not len(held) or corpus.size > BM25_MOST_ROWS:
        return None
    asked = nearest_rows(asking.copies, held.copies, bm25_neighbours(asking, held, BM25_DEPTH, False), BM25_DEPTH)
    candidates = Candidates.of_neighbours(asked, list(map(len, corpus.tables)), corpus.left_is_smaller, BM25_DEPTH)
    return _curve(candidates, _levels(candidates, matches))


def _text_of(records: Records, row: int) -> str:
    cells = (records.table.column(name)[row].as_py() for name in records.columns if name)
    return " · ".join(filter(None, cells))[:CHARACTERS_SHOWN]


def _name_of(records: Records, row: int) -> str:
    return spelled(records.table.names_of(np.array([row]))[0])


def entities_shown(corpus: Corpus, entity: Array, ids_of: Callable[[Array], Any], weakest: Array) -> dict[str, Any]:
    """How many entities there are of each size, and those whose `weakest` ties are lowest."""
    sizes, first_right = np.bincount(entity), len(corpus.left.table)
    steps = np.bincount(np.searchsorted(SIZE_STEPS, sizes), minlength=len(SIZE_STEPS) + 1)
    names = [f"{low + 1} to {high}" if high > low + 1 else str(high) for low, high in pairwise((0, *SIZE_STEPS))]

    def member(record: int) -> tuple[str, str]:
        side, row = (corpus.left, record) if record < first_right else (corpus.right, record - first_right)
        return _name_of(side, row), _text_of(side, row)

    doubtful = np.flatnonzero(sizes > 1)
    doubtful = doubtful[np.argsort(weakest[doubtful], kind="stable")[: SHOWN // 2]]
    return {
        "sizes": {name: count for name, count in zip([*names, f"over {SIZE_STEPS[-1]}"], steps, strict=True) if count},
        "least_certain": [
            {
                "id": name,
                "size": sizes[own],
                "chance": weakest[own],
                "members": list(map(member, np.flatnonzero(entity == own)[:SHOWN])),
            }
            for own, name in zip(doubtful, ids_of(doubtful).to_pylist(), strict=True)
        ],
    }


def _extremes(records: Records, paired_rows: Array) -> dict[str, Any]:
    table, counts = records.table, np.bincount(paired_rows, minlength=len(records.table))

    def line(row: int) -> tuple[str, str, int]:
        return _name_of(records, row), _text_of(records, row), counts[row]

    busiest = np.argsort(-counts, kind="stable")[:RECORDS_SHOWN]
    alone = np.flatnonzero(counts == 0)
    return {
        "name": Path(table.name).name,
        "rows": len(table),
        "alone": len(alone),
        "some_alone": [line(row) for row in alone[:RECORDS_SHOWN]],
        "busiest": [line(row) for row in busiest if counts[row]],
    }


def _on_recall(run: Shown, matches: Scored, kept: Array) -> dict[str, Any]:
    """The `matches` have their levels as scores."""
    curves = _curve(run.candidates, matches.score), _bm25_curve(run.corpus, matches)
    # For `match`, `run.rows` omits the pairs that an entity only implies.
    pair_count = run.summary.get("matches", run.rows.size)
    return {
        "chart": recall_chart(*curves, (pair_count, kept.mean()), run.summary.get("method", "auto")),
        "matches": len(kept),
        "recall": kept.mean(),
        "missed_count": int((~kept).sum()),
        "missed": run.explained(matches.take(~kept)),
    }


@stage("report")
def write_report(
    path: PathLike, run: Shown, truth: Scored | None, judged: Scored | None, entities: dict[str, Any] | None
) -> None:
    """Recall is drawn from the `truth`, or else from the matches that `judged` the model."""
    corpus, candidates, rows, summary, _ = run
    # Copied first: the stages that render this report add to `stage_seconds`.
    stages = dict(sorted(summary["stage_seconds"].items(), key=lambda item: -item[1]))
    recall: dict[str, Any] = {}
    if truth is not None:
        levels, kept = _levels(candidates, truth), truth.among(rows)
        levels = np.where(kept & ~np.isfinite(levels), levels.max(), levels)
        recall = _on_recall(run, truth.with_score(levels), kept) | {"measured": True}
    elif judged is not None and candidates.calibration and summary.get("estimated_recall") is not None:
        kept = candidates.calibration.found(summary["cut_level"] or -np.inf)
        recall = _on_recall(run, judged.with_score(candidates.calibration.scores), kept)
    paired = [np.concatenate(rows[:2])] if corpus.dedupe else rows[:2]
    retrieved = candidates.pool.score
    # Known matches are written with a top score. The chart shows the one that they earned.
    earned = candidates.scores_of(rows.take(sample(rows.size, CHARTED_PAIRS, np.random.default_rng(0))))
    template = Environment(autoescape=True).from_string(Path(__file__).with_suffix(".html").read_text("utf-8"))
    page = template.render(
        summary=summary,
        spelled=spelled,
        recall=recall,
        entities=entities,
        scores=score_chart(earned, rows.size, retrieved[retrieved != IDENTICAL]),
        borderline=run.explained(rows.take(np.argsort(rows.score, kind="stable")[: SHOWN // 2])),
        tables=[_extremes(side, own) for side, own in zip(corpus.sides, paired, strict=True)],
        stages=stages,
    )
    with replacing(path) as fresh:
        fresh.write_text(page, encoding="utf-8")
