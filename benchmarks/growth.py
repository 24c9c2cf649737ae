"""How time and memory grow: under --memory on one machine, and on a Dask cluster on loopback.

    python -m benchmarks.growth [memory] [cluster]

The tables are the real songs among generated ones. Recall is on the real ones.
"""

import sys
import tempfile
import time
from pathlib import Path

import pyarrow.compute
import pyarrow.csv
import pyarrow.parquet
from distributed import Client, LocalCluster

import scblock
from benchmarks.common import OUT, SCBLOCK, DataSet, cached, percent, table, timed
from benchmarks.workloads import workload

BOUNDED = (("generated-songs-1m", "8GB"), ("generated-songs-1m", "1.5GB"), ("generated-songs-10m", "8GB"))
ON_A_CLUSTER = (
    ("generated-songs-240k", 1, None),
    ("generated-songs-240k", 16, None),
    ("generated-songs-240k", 16, "0.6GB"),
    ("generated-songs-2.4m", 16, None),
    ("generated-songs-2.4m", 16, "2GB"),
)


def recall_of(data: DataSet, pairs: Path) -> float:
    real = pyarrow.compute.invert(pyarrow.compute.starts_with(pyarrow.compute.field("left_id"), "made"))
    found = pyarrow.parquet.read_table(pairs, filters=real).select(["left_id", "right_id"]).to_pandas()
    return len(data.pair_set(found) & data.held_out()) / len(data.held_out())


def bounded(data: DataSet, memory: str) -> dict:
    run = timed([*SCBLOCK, "block", *data.tables, "--memory", memory, "-o", OUT / "growth.parquet", "--json"])
    return run | {"recall": recall_of(data, OUT / "growth.parquet")}


def warm_up(tables: list[Path]) -> None:
    """A worker's imports and kernels are no part of a run's cost."""
    scblock.block(*tables)


def on_a_cluster(data: DataSet, files: int, memory: str | None) -> dict:
    records = pyarrow.csv.read_csv(data.tables[0], parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True))
    quiet = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(host="127.0.0.1", processes=True, n_workers=2, threads_per_worker=1, **quiet) as cluster,
        Client(cluster) as client,
    ):
        (tables := Path(folder) / "table").mkdir()
        for part, rows in enumerate(range(0, len(records), step := -(-len(records) // files))):
            pyarrow.parquet.write_table(records.slice(rows, step), tables / f"{part:02}.parquet")

        def cpu() -> float:
            return time.process_time() + sum(client.run(time.process_time).values())

        client.run(warm_up, workload("offers-5k").tables)
        before = cpu()
        summary = scblock.block_on_cluster(client, tables, None, Path(folder) / "pairs", memory=memory)
        return summary | {"cpu": cpu() - before, "recall": recall_of(data, Path(folder) / "pairs")}


def main() -> None:
    parts = sys.argv[1:] or ("cluster", "memory")
    if "cluster" in parts:
        rows = []
        for name, files, memory in ON_A_CLUSTER:
            run = cached(
                f"growth/{name} {files} {memory}", lambda n=name, f=files, m=memory: on_a_cluster(workload(n), f, m)
            )
            rows.append(
                [name, files, memory, run["shards"], f"{run['cpu']:.0f}", run["pairs"], percent(run["recall"], 2)]
            )
        print(table(["Table", "Files", "--memory", "Shards", "CPU seconds", "Pairs", "Recall"], rows), flush=True)
    if "memory" in parts:
        rows = []
        for name, memory in BOUNDED:
            run = cached(f"growth/{name} {memory}", lambda n=name, m=memory: bounded(workload(n), m))
            rows.append(
                [name, memory, f"{run['wall']:.0f}", f"{run['gb']:.1f}", run["pairs"], percent(run["recall"], 2)]
            )
        print(table(["Table", "--memory", "Seconds", "GB", "Pairs", "Recall"], rows))


if __name__ == "__main__":
    main()
