"""Reading and writing a million rows, beside plain pyarrow. The best of five runs.

python -m benchmarks.files
"""

import tempfile
import timeit
from pathlib import Path

import pyarrow.csv
import pyarrow.json
import pyarrow.parquet as pq

import scblock
from benchmarks.common import table
from benchmarks.workloads import workload
from scblock.tables.table import read_table  # reading has no public name of its own

ROWS = 1_000_000


def row(name: str, ours, theirs) -> list:
    seconds = [min(timeit.repeat(work, number=1, repeat=5)) for work in (ours, theirs)]
    return [name, *seconds, f"{seconds[0] / seconds[1]:.1f}"]


def main() -> None:
    records = pyarrow.csv.read_csv(workload("offers-2m").tables[1]).slice(0, ROWS)
    pairs = scblock.block(*workload("offers-200k").tables, k=ROWS // 10_000)
    plain = pairs.to_arrow()
    with tempfile.TemporaryDirectory() as folder:
        csv, parquet, lines = (Path(folder) / f"table.{suffix}" for suffix in ("csv", "parquet", "jsonl"))
        pyarrow.csv.write_csv(records, csv)
        pq.write_table(records, parquet)
        records.to_pandas().to_json(lines, orient="records", lines=True)
        rows = [
            row("read CSV", lambda: read_table(csv), lambda: pyarrow.csv.read_csv(csv)),
            row("read Parquet", lambda: read_table(parquet), lambda: pq.read_table(parquet)),
            row("read JSON Lines", lambda: read_table(lines), lambda: pyarrow.json.read_json(lines)),
            row("write CSV", lambda: pairs.write(csv), lambda: pyarrow.csv.write_csv(plain, csv)),
            row("write Parquet", lambda: pairs.write(parquet), lambda: pq.write_table(plain, parquet)),
        ]
    print(table(["A million rows", "scblock, s", "pyarrow, s", "Ratio"], rows))


if __name__ == "__main__":
    main()
