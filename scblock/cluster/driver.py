"""Checks a run on a Dask cluster, finds its partitions, and connects."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Unpack

from scblock.blocker import Blocker, check_not_both
from scblock.cluster.job import Job
from scblock.cluster.tasks import Partition
from scblock.cluster.workers import Workers, translate_dask_errors
from scblock.errors import ScblockError, import_extra
from scblock.files import check_output, replacing
from scblock.flow import block_with, fit_and_block
from scblock.forecast import Load
from scblock.methods.auto import AutoModel
from scblock.methods.recipes import check_options_need_labels, recipe_for
from scblock.options import ClusterOptions, PathLike, takes_options
from scblock.runtime import BASE_BYTES, machine_memory
from scblock.settings import Reading
from scblock.tables.parquet import ParquetSet
from scblock.tables.sources import Source, held, is_path
from scblock.tables.table import read_table

PARTITION_ROWS = SHARD_ROWS = 1_000_000
OVERLAP = 4
"""About how many shards a record goes to. So a few workers are no quicker than one that takes the whole tables."""
USABLE = 0.7
"""The share of a worker's memory from which Dask spills and pauses."""
PART_FILE = re.compile(r"pairs-\d{5}\.parquet")


def _partitions(source: Path, side: int, reading: Reading) -> list[Partition]:
    dataset = ParquetSet.of(source)
    pieces = dataset.pieces(PARTITION_ROWS)
    if not pieces:
        raise ScblockError(f"--scheduler reads Parquet, and {source} has no rows.")
    head = dataset.read(pieces[0]._replace(row_groups=pieces[0].row_groups[:1]))
    id_column = read_table(head, reading.of_side(side), str(source)).id_column
    return [Partition(dataset, piece, side, id_column) for piece in pieces]


def _load(sides: list[list[Partition]]) -> Load:
    """Each table's first rows stand for the length of all."""
    rows = [sum(partition.piece.rows for partition in side) for side in sides]
    heads = [
        first._replace(piece=first.piece._replace(row_groups=first.piece.row_groups[:1])).read() for first, *_ in sides
    ]
    characters = [Load.of([head]).characters * own // max(len(head), 1) for head, own in zip(heads, rows, strict=True)]
    return Load(sum(rows), min(rows), sum(characters))


def _capacity(client: Any, wanted: int | None) -> tuple[int, int]:
    """The cluster's threads, and the memory for a task on any of them."""
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    if not workers:
        raise ScblockError("The scheduler has no workers. Start some, and run this again.")
    usable = min((own["memory_limit"] or machine_memory()) * USABLE / own["nthreads"] for own in workers)
    return sum(own["nthreads"] for own in workers), wanted or int(usable)


def _in_one_piece(sources: list[Path], labels: list[Source], blocker: Blocker, path: Path) -> dict[str, Any]:
    left, right = sources[0], sources[1] if sources[1:] else None
    if blocker.model:
        pairs = block_with(blocker.model, left, right, blocker.settings, ())
    else:
        _, pairs = fit_and_block(left, right, labels[0], labels[1], blocker.settings, lasting=False)
    pairs.write(path)
    return pairs.summary | {"partitions": [1] * len(sources), "shards": 1}


def _holds_only_pairs(folder: Path) -> bool:
    return all(PART_FILE.fullmatch(file.name) for file in folder.iterdir())


@contextmanager
def _connected(scheduler: Any) -> Iterator[Any]:
    distributed = import_extra("distributed", "dask")
    if not isinstance(scheduler, str):
        yield scheduler
        return
    if scheduler.startswith(("tls://", "wss://")) and not distributed.Security().tls_ca_file:
        raise ScblockError(
            f"--scheduler {scheduler} needs TLS certificates. Set distributed.comm.tls.ca-file, .client.cert and "
            ".client.key in Dask's configuration."
        )
    try:
        client = distributed.Client(scheduler, timeout=15, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError, ImportError) as error:
        raise ScblockError(f"The scheduler at {scheduler} cannot be used: {error}") from error
    with client:
        yield client


@takes_options
def block_on_cluster(
    scheduler: Any,
    left: PathLike,
    right: PathLike | None,
    output: PathLike,
    train: Source | None = None,
    valid: Source | None = None,
    model: PathLike | None = None,
    **options: Unpack[ClusterOptions],
) -> dict[str, Any]:
    """Write pairs to a Parquet folder, and return the summary. `scheduler` is an address or a `distributed.Client`.

    Every worker must see the tables and the output folder under the same paths.

    >>> block_on_cluster("tcp://scheduler:8786", "left/", "right/", "pairs/", train="labels.csv")  # doctest: +SKIP
    """
    check_output(output, [left, right, train, valid, model], _holds_only_pairs)
    check_not_both(model, train, valid)
    train, valid = held(train), held(valid)
    blocker = Blocker.load(model, **options) if model else Blocker(**options)
    settings = blocker.settings
    sources = [Path(own).resolve() for own in (left, right) if own is not None]
    if settings.method != "auto":
        raise ScblockError("--scheduler runs the default method. Leave --method out.")
    if all(labels is None for labels in (model, train, valid)):
        settings.cut.check_labels(False)
        check_options_need_labels(recipe_for(settings.method), settings.training, settings.cut, is_persisted=False)
    sides = [_partitions(source, side, settings.reading) for side, source in enumerate(sources)]
    with (
        settings.running() as run,
        _connected(scheduler) as client,
        replacing(output) as folder,
        translate_dask_errors(),
    ):
        folder.mkdir()
        threads, memory = _capacity(client, settings.resources.memory_bytes())
        load = _load(sides)
        size = load.shard_size(settings.cut, memory - BASE_BYTES)
        workers = Workers(client, sides, memory)
        workers.check_access(folder)
        if load.rows <= size and (load.rows <= SHARD_ROWS or threads <= OVERLAP):
            labels = [Path(str(own)).resolve() if is_path(own) else own for own in (train, valid)]
            (summary,) = workers.results(_in_one_piece, [(folder / "pairs-00000.parquet",)], sources, labels, blocker)
        else:
            assert blocker.model is None or isinstance(blocker.model, AutoModel)
            job = Job(workers, settings, min(size, SHARD_ROWS), folder / ".spills")
            job.spills.mkdir()
            job.check_ids()
            plan = job.plan(blocker.model, train, valid)
            summary = job.block(plan, model is not None, folder)
        for left_over in folder.glob(".*"):  # the spills, and what a worker wrote as it died
            shutil.rmtree(left_over, ignore_errors=True)  # the latter may belong to another user
    return summary | run.summary()
