"""Tables that go from many tasks to many others, through the shared folder. So a worker that dies loses none."""

import uuid
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa

from scblock.arrays import Array


def spill(table: pa.Table, members: Iterable[Array], prefix: Path) -> Path:
    """Write one batch for each receiver, with the rows that `members` gives it, and return the file's path.

    Each attempt of a task has its own file, so a partial one is never read. The driver creates the directory: it could
    not empty one that belongs to a worker's user.
    """
    path = prefix.with_name(f"{prefix.name}-{uuid.uuid4().hex}")
    with pa.ipc.new_file(str(path), table.schema) as writer:
        for rows in members:
            columns = [column.combine_chunks() for column in table.take(rows).columns]
            writer.write_batch(pa.record_batch(columns, schema=table.schema))
    return path


def received(paths: Iterable[Path], receiver: int) -> list[pa.Table]:
    batches = []
    for path in paths:
        with pa.OSFile(str(path)) as file:
            batches.append(pa.table(pa.ipc.open_file(file).get_batch(receiver)))
    return batches
