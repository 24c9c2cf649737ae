"""Everything else that users call, as whole commands, on a table and on one of ten times the size.

python -m benchmarks.calls
"""

import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.common import OUT, SCBLOCK, read, table, timed
from benchmarks.workloads import workload

SIZES = (11_600, 116_000)
CATALOGUES = ("offers-5k", "offers-55k")
CALLS = {
    "block": "block t.csv -o p.csv",
    "block --report": "block t.csv -o p.csv --report r.html",
    "block to Parquet": "block t.csv -o p.parquet",
    "block to JSON Lines": "block t.csv -o p.jsonl",
    "block to Excel": "block t.csv -o p.xlsx",
    "match --clusters": "match t.csv -o m.csv --clusters e.csv",
    "match --previous --report": "match t.csv -o m.csv --previous e.csv --clusters f.csv --report r.html",
    "explain": "explain t.csv --pair {0} {1}",
    "evaluate pairs": "evaluate p.csv --truth truth.csv --dedupe",
    "evaluate entities": "evaluate e.csv --truth truth.csv",
    "label, first screen": "label t.csv -o labels.csv",
    "index build": "index build t.csv -o index",
    "search --among-new, a hundredth": "search index new.csv --among-new -o s.csv",
    "index add, a hundredth": "index add index new.csv",
}


def seconds_for(size: int) -> list[str]:
    songs, times = workload("songs-116k"), []
    records = read(songs.tables[0]).merge(read(songs.folder / "clusters.csv")).sort_values("cluster")[:size]
    with tempfile.TemporaryDirectory() as folder:
        records[["id", "cluster"]].to_csv(Path(folder) / "truth.csv", index=False)
        records = records.drop(columns="cluster").sample(frac=1, random_state=0)
        records.to_csv(Path(folder) / "t.csv", index=False)
        records[: size // 100].assign(id=lambda own: "new " + own.id).to_csv(Path(folder) / "new.csv", index=False)
        for call in CALLS.values():
            started, command = time.perf_counter(), [*SCBLOCK, *call.format(*records.id[:2]).split()]
            subprocess.run(command, cwd=folder, input=b"q\n", capture_output=True, check=True)
            times.append(f"{time.perf_counter() - started:.1f}")
    return times


def dssm_seconds(name: str) -> str:
    offers = workload(name)
    labels = [f"--{part}={file}" for part, file in offers.labels.items()]
    command = [*SCBLOCK, "block", *offers.tables, *labels, "--method=dssm", "--k=10", "-o", OUT / "dssm.csv", "--json"]
    return f"{timed(command)['wall']:.1f}"


if __name__ == "__main__":
    seconds_for(1_000)  # compiles the kernels
    print(table(["Seconds", *(f"{size:,} songs" for size in SIZES)], zip(CALLS, *map(seconds_for, SIZES), strict=True)))
    dssm_seconds(CATALOGUES[0])
    print(table(["Seconds", *CATALOGUES], [["dssm", *map(dssm_seconds, CATALOGUES)]]))
