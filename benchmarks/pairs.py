"""How many pairs the default method needs, beside the best fixed-k BM25.

    python -m benchmarks.pairs [SET ...]

BM25 gets the best of words or trigrams, either table asking, and k, chosen with the answers in hand.
Run benchmarks.fit_weights first: each set is scored with weights that were fitted without it.
"""

import math
import re
import sys

import bm25s
import numpy as np
import pandas as pd

import scblock
from benchmarks.common import FOLDS, PAPER_SETS, DataSet, cached, left_out, percent, read, table

WITH_BM25 = (*PAPER_SETS, "dblp-acm", "dblp-scholar", "febrl4", "musicbrainz-20k", "splink-historical-50k")
SETS = (*WITH_BM25, *(name for fold in FOLDS for name in fold if name not in WITH_BM25))
DEEPEST_K, EVERYTHING = 200, 10**8
TOKENIZERS = (re.compile(r"\w+").findall, lambda text: [text[at : at + 3] for at in range(len(text) - 2)])


def bm25_pairs_for(data: DataSet, recall: float) -> int | None:
    tables, truth, needed = [read(path).set_index("id") for path in data.tables], data.held_out(), []
    rows = [tables[side].index.get_indexer([pair[side] for pair in truth]) for side in (0, -1)]

    def keys(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.minimum(left, right) << 32 | np.maximum(left, right) if data.dedupe else left << 32 | right

    for tokenize in TOKENIZERS:
        tokens = [[tokenize(" ".join(filter(None, row)).lower()) or [""] for row in own.to_numpy()] for own in tables]
        for asker in range(len(tables)):
            engine = bm25s.BM25(k1=1.2, b=0.75, backend="numba")
            engine.index(tokens[asker - 1], show_progress=False)
            found = engine.retrieve(tokens[asker], k=DEEPEST_K, n_threads=-1, show_progress=False)[0].astype(np.int64)
            own = np.indices(found.shape)[0]
            real = (found != own) | (not data.dedupe)
            rank = pd.Series(real.cumsum(axis=1)[real]).groupby(keys(*(own[real], found[real])[:: 1 - 2 * asker])).min()
            hits, wanted = np.sort(rank[rank.index.isin(keys(*rows))]), math.ceil(recall * len(truth))
            needed += [int((rank <= hits[wanted - 1]).sum())] if wanted <= len(hits) else []
    return min(needed, default=None)


def measure(data: DataSet, labelled: bool, **options: object) -> dict:
    with left_out(data.name):
        pairs = scblock.block(*data.tables, **(data.labels if labelled else {}), **options)
    kept, everything = data.pair_set(pairs.to_pandas()), pairs.cut(budget=EVERYTHING).to_pandas()
    truth = data.held_out()
    result = {"pairs": len(pairs), "recall": len(kept & truth) / len(truth), "estimate": pairs.estimated_recall}
    if data.all_matches is not None:
        result["expected"] = pairs.summary["expected_matches"] / len(data.all_matches)
    result |= {"for 95": data.pairs_needed(everything, truth, 0.95), "seconds": pairs.summary["seconds"]}
    if data.name in PAPER_SETS:
        test, level = data.held_out(test_only=True), 0.935 if data.name.startswith("wdc") else 0.99
        result |= {"test recall": len(kept & test) / len(test), "for test": data.pairs_needed(everything, test, level)}
    return result


def geometric_mean(ratios: list[float | None]) -> float | None:
    return None if None in ratios else float(np.exp(np.log(ratios).mean()))


def main() -> None:
    cells, sets = {}, sys.argv[1:] or SETS
    for data in map(DataSet, sets):
        cells[data.name] = (
            cached(f"pairs/bm25/{data.name}", lambda d=data: {"for 95": bm25_pairs_for(d, 0.95)})["for 95"]
            if data.name in WITH_BM25
            else None,
            *(cached(f"pairs/auto/{data.name} {on}", lambda d=data, o=on: measure(d, o)) for on in (True, False)),
        )
    paper = [(name, cells[name][1]) for name in sets if name in PAPER_SETS]
    rows = [[name, own["pairs"], percent(own["test recall"]), own["for test"]] for name, own in paper]
    print(table(["Test split", "Default cut", "Its recall", "In score order, for 99% (WDC: 93.5%)"], rows))
    rows = [[name, bm25, *(own["for 95"] for own in ours)] for name, (bm25, *ours) in cells.items()]
    shares = [geometric_mean([row[at] and row[1] and row[at] / row[1] for row in rows if row[1]]) for at in (2, 3)]
    print(table(["Pairs for 95%", "Best BM25", "With labels", "No labels"], [*rows, ["Share of BM25's", 1, *shares]]))
    rows = [
        [name, own["pairs"], percent(own["recall"]), own.get("expected"), f"{own['seconds']:.1f}"]
        for name, (_, _, own) in cells.items()
    ]
    print(table(["No labels", "Pairs", "Recall", "Expected matches over true ones", "Seconds"], rows))
    rows = [
        [name, own["pairs"], percent(own["estimate"]), percent(own["recall"]), f"{own['seconds']:.1f}"]
        for name, (_, own, _) in cells.items()
    ]
    print(table(["With labels", "Pairs", "Estimate", "Recall", "Seconds"], rows))


if __name__ == "__main__":
    main()
