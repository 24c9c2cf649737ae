"""Work on tables that lie on a cluster, a partition or a part at a time."""

import os
import warnings
from bisect import bisect
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from scblock.arrays import Array
from scblock.cluster import tasks
from scblock.cluster.tasks import Partition
from scblock.errors import ScblockError
from scblock.runtime import note, report_loss
from scblock.tables.table import Table, stack_tables
from scblock.text.records import Layout

Future = Any


@contextmanager
def translate_dask_errors() -> Iterator[None]:
    """Raise a failure of the scheduler or of a worker as a ScblockError."""
    from distributed import KilledWorker
    from distributed.client import ClosedClientError
    from distributed.comm import CommClosedError

    try:
        yield
    except KilledWorker as error:
        raise ScblockError(
            f"A task was abandoned after {error.allowed_failures + 1} worker(s) died while running it, the last at "
            f"{error.last_worker.address}. The usual cause is the worker's memory limit: lower --memory, or give the "
            "workers more. Their logs have the cause."
        ) from error
    except (CancelledError, ClosedClientError, CommClosedError) as error:
        raise ScblockError(f"The scheduler closed the connection or cancelled a task: {error}") from error
    except ImportError as error:
        raise ScblockError(f"A worker lacks a module: {error}. Install the same scblock on every worker.") from error
    except OSError as error:
        raise ScblockError(f"A file or network operation failed on the cluster: {error}") from error


def _own_rows(rows: Array, part: Table, first_row: int) -> Table:
    return part.take(rows[(rows >= first_row) & (rows < first_row + len(part))] - first_row)


@dataclass(frozen=True)
class Workers:
    client: Any
    sides: list[list[Partition]]
    memory: int
    """For each task."""

    @property
    def sizes(self) -> list[int]:
        return [sum(partition.piece.rows for partition in side) for side in self.sides]

    @property
    def firsts(self) -> list[Array]:
        """Each partition's first row, by table."""
        return [np.array([own.piece.first_row for own in side]) for side in self.sides]

    def check_access(self, output_directory: Path) -> None:
        """Refuse a cluster in which a worker cannot read the tables or write to `output_directory`."""
        required = [(side[0].piece.file, os.R_OK, "read") for side in self.sides]
        for path, mode, verb in [*required, (output_directory, os.W_OK | os.X_OK, "write to")]:
            for address, is_allowed in self.client.run(os.access, path, mode, on_error="ignore").items():
                if not is_allowed:
                    raise ScblockError(
                        f"The worker at {address} cannot {verb} {path}. Every worker must see the tables and the "
                        "output under the same paths. For workers of another user, use a shared group and umask 002."
                    )

    def submit(self, work: Any, *arguments: Any) -> Future:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # the gram counts, 16 MB, are sent on purpose
            return self.client.submit(work, *arguments, pure=False)

    def results(self, work: Any, calls: list[tuple[Any, ...]], *shared: Any) -> Iterator[Any]:
        """`work(*shared, *call)` for each call. What is shared is sent once, and outlives the worker that holds it."""
        sent = self.submit(lambda: partial(work, *shared))
        futures = [self.submit(partial(tasks.bounded, self.memory, call), sent) for call in calls]
        while futures:
            result, notes, search_loss = futures.pop(0).result()
            for text in notes:
                note(text)
            report_loss(search_loss)
            yield result

    def each(self, side: int, work: Callable[[Table, int], Any]) -> Iterator[Any]:
        return self.results(tasks.on_partition, [(own,) for own in self.sides[side]], work)


@dataclass(frozen=True)
class Prepared:
    """The tables' texts in parts of `size` rows. Those are the same however the files are split, and so is the plan."""

    workers: Workers
    size: int
    paths: list[list[Path]]
    """Of each table's partitions."""

    @staticmethod
    def of(workers: Workers, layout: Layout, size: int, spills: Path) -> Prepared:
        calls = [[(own, spills / f"texts-{own.side}-{at}") for at, own in enumerate(side)] for side in workers.sides]
        return Prepared(workers, size, [list(workers.results(tasks.prepare, own, layout)) for own in calls])

    @property
    def sizes(self) -> list[int]:
        return self.workers.sizes

    def rows_of(self, side: int, rows: Array) -> Table:
        return stack_tables(list(self.workers.each(side, partial(_own_rows, rows))))

    def each_prepared(self, side: int, work: Callable[[pa.Array, Array], Any]) -> Iterator[Any]:
        firsts = self.workers.firsts[side]
        parts = [range(first, first + self.size) for first in range(0, self.sizes[side], self.size)]
        paths = [self.paths[side][bisect(firsts, rows[0]) - 1 : bisect(firsts, rows[-1])] for rows in parts]
        return self.workers.results(tasks.on_texts, list(zip(paths, parts, strict=True)), work)
