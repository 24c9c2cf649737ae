"""One new record against a stored index of 935,000, beside bm25s in memory.

python -m benchmarks.latency
"""

import time
from collections.abc import Callable

import numpy as np
import psutil

import scblock
from benchmarks.common import OUT, SCBLOCK, read, table, timed
from benchmarks.peers import with_bm25s
from benchmarks.workloads import workload

QUERIES = 500


def milliseconds(search: Callable, queries: list) -> list[float]:
    search(queries[0])
    times = []
    for query in queries:
        started = time.perf_counter()
        search(query)
        times.append(1e3 * (time.perf_counter() - started))
    return list(np.quantile(times, [0.5, 0.95]))


def main() -> None:
    path, folder = workload("songs-and-food-935k").tables[0], OUT / "latency-index"
    records = read(path)
    queries = records.sample(QUERIES, random_state=0)
    records.drop(queries.index).to_parquet(OUT / "latency.parquet", index=False)
    build = timed([*SCBLOCK, "index", "build", OUT / "latency.parquet", "-o", folder])
    opener, process = scblock.Index.open, psutil.Process()
    before, started = process.memory_info().rss, time.perf_counter()
    index = opener(folder)
    opening, grown = time.perf_counter() - started, process.memory_info().rss - before
    size = sum(file.stat().st_size for file in folder.rglob("*"))
    print(f"Built in {build['wall']:.0f} s, {size >> 20} MB. Opened in {opening:.2f} s, with {grown >> 20} MB read.\n")
    texts = records.title + " " + records.artist + " " + records.album
    peer = with_bm25s(list(texts.drop(queries.index)))
    searches = {
        "scblock": (lambda some: list(index.search(some, k=10)), queries.to_dict("records")),
        "bm25s": (lambda some: peer(some, 10), list(texts[queries.index])),
    }
    rows = [
        [name, *milliseconds(search, [[one] for one in own]), f"{milliseconds(search, [own] * 5)[0] / QUERIES:.2f}"]
        for name, (search, own) in searches.items()
    ]
    print(table(["One record, ms", "Median", "95th percentile", f"In a batch of {QUERIES}"], rows))


if __name__ == "__main__":
    main()
