"""One peer as a whole process: read the tables, find 10 neighbours for each left record, write the pairs.

    python benchmarks/peers.py PEER OUTPUT ASKING LEFT [RIGHT]

ASKING is `all`, or a .npy file of the left rows that ask; their search time is then projected to all rows.
It imports nothing from this project, so that a peer may have an environment of its own.
"""

import json
import os
import re
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd

K, THREADS = 10, os.cpu_count()
Search = Callable[[list[str], int], np.ndarray]
"""The best rows for each query; -1 pads."""


def with_bm25s(texts: list[str]) -> Search:
    import bm25s

    engine, quiet = bm25s.BM25(k1=1.2, b=0.75, backend="numba"), {"show_progress": False}
    engine.index(bm25s.tokenize(texts, stopwords=None, **quiet), **quiet)

    def search(queries: list[str], k: int) -> np.ndarray:
        tokens = [own or [""] for own in bm25s.tokenize(queries, stopwords=None, return_ids=False, **quiet)]
        return engine.retrieve(tokens, k=k, n_threads=THREADS, **quiet)[0]

    return search


def _padded(lists: list, k: int) -> np.ndarray:
    return np.array([[*rows, *[-1] * (k - len(rows))] for rows in lists])


def with_tantivy(texts: list[str]) -> Search:
    import tantivy

    builder = tantivy.SchemaBuilder()
    builder.add_text_field("text", index_option="freq")
    builder.add_unsigned_field("row", stored=True)
    schema = builder.build()
    index = tantivy.Index(schema)
    writer = index.writer(500_000_000, THREADS)
    for row, text in enumerate(texts):
        writer.add_document(tantivy.Document.from_dict({"text": text, "row": row}, schema))
    writer.commit()
    writer.wait_merging_threads()
    index.reload()
    searcher = index.searcher()

    def one(text: str, k: int) -> list[int]:
        words = re.findall(r"[^\W_]+", text.lower())
        terms = [(tantivy.Occur.Should, tantivy.Query.term_query(schema, "text", word, "freq")) for word in words]
        hits = searcher.search(tantivy.Query.boolean_query(terms), k, count=False).hits
        return [searcher.doc(address)["row"][0] for _, address in hits]

    def search(queries: list[str], k: int) -> np.ndarray:
        with ThreadPoolExecutor(THREADS) as pool:
            return _padded(list(pool.map(one, queries, [k] * len(queries))), k)

    return search


def with_sparse_dot_topn(texts: list[str]) -> Search:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sparse_dot_topn import sp_matmul_topn

    vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3), dtype=np.float32)
    held = vectorizer.fit_transform(texts).T.tocsr()

    def search(queries: list[str], k: int) -> np.ndarray:
        best = sp_matmul_topn(vectorizer.transform(queries), held, k, sort=True, n_threads=THREADS)
        return _padded(np.split(best.indices, best.indptr[1:-1]), k)

    return search


def _read(path: str) -> tuple[np.ndarray, list[str]]:
    frame = pd.read_csv(path, dtype=str, keep_default_na=False)
    columns = frame.drop(columns="id")
    return frame.id.to_numpy(), columns.iloc[:, 0].str.cat(columns.iloc[:, 1:], sep=" ").tolist()


def blockingpy(output: str, tables: list) -> dict:
    """It has no search step of its own to sample, and gives blocks, not neighbours."""
    from blockingpy import Blocker

    (left_ids, left), (right_ids, right) = tables[0], tables[-1]
    sides = {"x": pd.Series(right)} | ({"y": pd.Series(left), "deduplication": False} if tables[1:] else {})
    found = Blocker().block(ann="hnsw", control_ann={"hnsw": {"n_threads": THREADS}}, **sides).result
    pd.DataFrame({"left_id": left_ids[found.y], "right_id": right_ids[found.x]}).to_csv(output, index=False)
    return {"unasked seconds": 0.0, "compiling": 0.0, "share asked": 1.0}


def main(peer: str, output: str, asking: str, *paths: str) -> dict:
    tables = [_read(path) for path in paths]
    if peer == "blockingpy":
        return blockingpy(output, tables)
    (left_ids, left), (right_ids, right), dedupe = tables[0], tables[-1], len(paths) == 1
    search, asked = globals()[f"with_{peer}"](right), np.arange(len(left)) if asking == "all" else np.load(asking)
    started = time.perf_counter()
    search(left[:2], K)
    compiled = time.perf_counter()
    found = search([left[row] for row in asked], K + dedupe)
    searched = time.perf_counter()
    own = np.broadcast_to(asked[:, None], found.shape)
    real = (found >= 0) & ((found != own) | (not dedupe))
    real &= real.cumsum(axis=1) <= K
    pd.DataFrame({"left_id": left_ids[own[real]], "right_id": right_ids[found[real]]}).to_csv(output, index=False)
    share = len(asked) / len(left)
    return {
        "unasked seconds": (searched - compiled) * (1 / share - 1),
        "compiling": compiled - started,
        "share asked": share,
    }


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
