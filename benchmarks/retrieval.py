"""Product names as queries against another shop's catalogue, and photos against products.

    python -m benchmarks.retrieval [names|photos]

Queries are split at random: 50% train, 10% validate, and 40% are measured.
"""

import sys

import numpy as np
import pandas as pd

import scblock
from benchmarks.common import DataSet, cached, percent, read, table

ASKING_SIDE = {"abt-buy": 1, "walmart-amazon": 0}
VARIANTS = {
    "BM25": {"method": "bm25", "labelled": False},
    "dssm, untrained": {"epochs": 0, "labelled": False},
    "dssm, no labels": {"labelled": False},
    "dssm": {},
    "dssm without mining": {"without": "mining"},
    "dssm without made-up queries": {"without": "made-up-queries"},
}


def measure(queries, catalogue, matches: pd.DataFrame, parts: pd.Series, labelled: bool = True, **options) -> dict:
    part = matches.iloc[:, 0].map(parts)
    labels = (matches[part < 0.5], matches[part.between(0.5, 0.6)]) if labelled else ()
    pairs = scblock.block(queries, catalogue, *labels, **{"method": "dssm", "k": 10} | options)
    result = scblock.evaluate(pairs, matches[part > 0.6], at=(1, 10))
    return result.ranking | {"misses": len(result.missed), "matches": result.matches}


def names(name: str, short: bool, options: dict) -> dict:
    data, side, rng = DataSet(name), ASKING_SIDE[name], np.random.default_rng(0)
    asking, catalogue = (read(data.tables[own]) for own in (side, 1 - side))
    matches = data.all_matches.iloc[:, [side, 1 - side]].set_axis(["left_id", "right_id"], axis=1)
    asking = asking[asking.id.isin(matches.left_id)].reset_index(drop=True)
    words = asking["name" if "name" in asking else "title"].str.replace(" - ", " ").str.split()
    queries = pd.DataFrame(
        {"id": asking.id, "query": [" ".join(w[: rng.integers(3, 5) if short else None]) for w in words]}
    )
    texts = queries["query"].factorize()[0]  # equal queries stay on one side of the split
    return measure(queries, catalogue, matches, pd.Series(rng.random(len(texts))[texts], queries.id), **options)


def photos(options: dict) -> dict:
    data = DataSet("grocery-images")
    matches = data.all_matches
    # Of each product's four photos, two train, and the others validate or are measured.
    place, product = matches.groupby("rtable_id").cumcount(), matches.rtable_id.factorize()[0]
    parts = pd.Series(np.select([place < 2, (place == 2) & (product % 2 == 0)], [0, 0.55], 1), matches.ltable_id)
    return measure(*data.tables, matches, parts, image_column="image", category_column="category", **options)


def main() -> None:
    if "photos" not in sys.argv:
        jobs, rows = [(name, short) for name in ASKING_SIDE for short in (False, True)], []
        for variant, options in VARIANTS.items():
            cells = [cached(f"retrieval/{job} {variant}", lambda j=job, o=options: names(*j, o)) for job in jobs]
            rows.append([variant, *(f"{own['misses']} / {own['ndcg@10']:.3f}" for own in cells)])
        header = [
            f"{name}, {'3-4 words' if short else 'whole'} ({own['matches']} matches)"
            for (name, short), own in zip(jobs, cells, strict=True)
        ]
        print(table(["Misses at K = 10 / NDCG@10", *header], rows))
    if "names" not in sys.argv:
        rows = []
        for variant in ("dssm, untrained", "dssm"):
            own = cached(f"retrieval/photos {variant}", lambda v=variant: photos(VARIANTS[v]))
            rows.append([variant, percent(own["recall@1"]), percent(own["recall@10"]), own["mrr"]])
        print(table([f"Photo to product ({own['matches']} photos)", "Recall@1", "Recall@10", "MRR"], rows))


if __name__ == "__main__":
    main()
