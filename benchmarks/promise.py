"""Whether the recall figure holds, for labels that are drawn in several ways.

    python -m benchmarks.promise [SET ...]

The truth is the recall on all matches that are no labels. A large set is cut down to whole entities.
"""

import random
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import scblock
from benchmarks.common import FOLDS, DataSet, cached, left_out, percent, table
from benchmarks.shapes import Shape, at_most, records_of, shape_of
from scblock.groups import pairs_within
from scblock.labelling.session import Labelling

SETS = [name for fold in FOLDS for name in fold if name != "wdc-block-small"]
WAYS = ("entities", "pairs", "label", "label with slips")
TARGETS, RUNS, MOST_ROWS = (0.9, 0.95, 0.995), 10, 10_000
LABELLED_SHARE, MOST_PAIRS, SCREENS, SLIPS = 0.4, 500, 200, 0.02


def answer_from_truth(shape: Shape, path: Path, slips: float, seed: int) -> None:
    """Each candidate on each screen gets the wrong answer with the chance `slips`."""
    work, rng = Labelling(shape.tables[0], (*shape.tables, None)[1], path, seed=seed), random.Random(seed)
    ours, theirs = (shape.entities[0], shape.entities[-1])[:: 1 if work.corpus.left_is_smaller else -1]
    for _ in range(SCREENS):
        if screen := work.screen():
            same = [theirs[int(own)] == ours[int(screen.record_id)] for own, _ in screen.candidates]
            work.answer([at for at, own in enumerate(same) if own != (rng.random() < slips)])


def one_run(shape: Shape, way: str, seed: int) -> dict:
    matches, rng = pairs_within(shape.entities, 1.0), np.random.default_rng([1, seed])
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "labels.csv"
        if way.startswith("label"):
            answer_from_truth(shape, file, SLIPS * (way != "label"), seed)
        else:
            by_entity = rng.random(shape.entities[0].max() + 1)[shape.entities[0][matches.left]] < LABELLED_SHARE
            by_pair = rng.random(matches.size) < min(LABELLED_SHARE, MOST_PAIRS / matches.size)
            chosen = matches.take(by_entity if way == "entities" else by_pair)
            pd.DataFrame({"left_id": chosen.left, "right_id": chosen.right}).to_csv(file, index=False)
        pairs = scblock.block(*shape.tables, train=file, seed=seed, without="encoder")
    unseen = matches.take(~matches.among(pairs.retrieved.candidates.known))
    cuts = {str(target): pairs.cut(recall=target) for target in TARGETS} | {"default": pairs}
    result = {
        key: [unseen.among(cut.rows).mean(), *(cut.recall_interval or (np.nan, np.nan)), cut.estimated_recall or np.nan]
        for key, cut in cuts.items()
    }
    if way.startswith("label"):
        result["unlabelled"] = [unseen.among(scblock.block(*shape.tables).rows).mean()]
    return result


def row_of(runs: list[dict]) -> list[str]:
    recall, low, high, _ = np.array([[run[key] for run in runs] for key in (*map(str, TARGETS), "default")]).transpose(
        2, 0, 1
    )
    said, covered = ~np.isnan(low[0]), ~((recall < low) | (recall > high))
    cells = [
        f"{percent(own[said].mean() if said.any() else None)}, {hits.sum()}"
        for own, hits in zip(recall, covered, strict=True)
    ]
    unlabelled = np.mean([run["unlabelled"] for run in runs]) if "unlabelled" in runs[0] else None
    width = np.median((high - low)[-1, said]) if said.any() else None
    return [
        *cells[:2],
        f"{percent(recall[-1].mean())}, {covered[-1].sum()}",
        percent(unlabelled),
        percent(width),
        str((~said).sum()),
    ]


def main() -> None:
    rows = []
    for name in sys.argv[1:] or SETS:
        records = records_of(DataSet(name), with_test=True)
        shape = shape_of(name, at_most(records, MOST_ROWS, np.random.default_rng(0)))
        with left_out(name):
            for way in WAYS:
                cells = (f"promise/{name} {way} {seed}" for seed in range(RUNS))
                runs = [
                    cached(cell, lambda w=way, s=seed, o=shape: one_run(o, w, s)) for seed, cell in enumerate(cells)
                ]
                rows.append([name, way, *row_of(runs)])
    print(table(["Set", "Labels", "For 0.9", "For 0.95", "Default", "No labels", "Width", "Withheld"], rows))


if __name__ == "__main__":
    main()
