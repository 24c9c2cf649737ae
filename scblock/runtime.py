"""Threads, progress and stage times of the current run."""

import ctypes
import logging
import math
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from scblock.errors import ScblockError

SECONDS_BEFORE_A_BAR = 1.0
LONG_STAGE = 0.3
"""Seconds. Such a stage leaves enough freed memory to give back."""
CGROUP_ROOT, CGROUP_MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
WORTH_A_THREAD = 256
"""Records to search, or pairs to compute features for."""
BASE_BYTES = 400 << 20
"""The libraries, and the arrays that have a place for every gram."""
logger = logging.getLogger("scblock")
logger.addHandler(logging.NullHandler())


def _list_cgroup_directories() -> set[Path]:
    """This process's cgroups, v1 and v2, and all their ancestors, whose limits also apply.

    A container may mount its own cgroup as the root of the hierarchy, so some of the directories may not exist.
    """
    directories = {CGROUP_ROOT}
    with suppress(OSError):
        for line in CGROUP_MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            cgroup = Path(path.lstrip("/"))
            for mount in (controllers, *controllers.split(",")):
                directories.update(CGROUP_ROOT / mount / level for level in (cgroup, *cgroup.parents))
    return directories


def _read_cgroup_limits(*file_names: str) -> list[list[int]]:
    """The integers in `file_names`, for each cgroup that sets a limit. `max` and -1 mean no limit."""
    limits = []
    for directory in _list_cgroup_directories():
        with suppress(OSError, ValueError):
            limits.append([int(token) for name in file_names for token in (directory / name).read_text().split()])
    return [values for values in limits if values and min(values) > 0]


@cache
def _read_cpu_quotas() -> list[int]:
    """In cores, rounded up."""
    limits = _read_cgroup_limits("cpu.max") + _read_cgroup_limits("cpu.cfs_quota_us", "cpu.cfs_period_us")
    return [math.ceil(quota / period) for quota, period in limits]


def usable_cores() -> int:
    """The minimum of the CPU affinity and the cgroup CPU quotas."""
    return min([os.process_cpu_count() or 1, *_read_cpu_quotas()])


def get_default_thread_count() -> int:
    """The first entry of OMP_NUM_THREADS if that is a positive integer, else the usable cores."""
    requested = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(requested) if requested.isdecimal() and int(requested) else usable_cores()


@cache
def machine_memory() -> int:
    """In bytes: the minimum of the physical memory, the cgroup memory limits and RLIMIT_RSS."""
    import psutil

    file_names = ("memory.max", "memory.high", "memory.limit_in_bytes")
    limits = [limit for name in file_names for (limit,) in _read_cgroup_limits(name)]
    if sys.platform == "linux":
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_RSS)[0])
    return min(limit for limit in (psutil.virtual_memory().total, *limits) if limit > 0)


@dataclass
class Run:
    threads: int = field(default_factory=get_default_thread_count)
    progress: bool = False
    memory: int = field(default_factory=machine_memory)
    """Bytes."""
    device: str | None = None
    seconds: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    stages: list[str] = field(default_factory=list)
    started: float = field(default_factory=time.perf_counter)
    search_loss: float = 0.0
    """The share of close neighbours that approximate search missed on a sample."""
    parent: Run | None = None
    """The run that started this one's thread."""
    has_failed: bool = False
    charged_until: float = field(default_factory=time.perf_counter)

    def charge_current_stage(self) -> None:
        """Add the time since the previous call to the innermost open stage."""
        now = time.perf_counter()
        if self.stages:
            self.seconds[self.stages[-1]] = self.seconds.get(self.stages[-1], 0.0) + now - self.charged_until
        self.charged_until = now

    def summary(self) -> dict[str, Any]:
        return {
            "search_loss": self.search_loss,
            "notes": list(self.notes),
            "stage_seconds": self.seconds,
            "seconds": round(time.perf_counter() - self.started, 3),
        }


_run: ContextVar[Run | None] = ContextVar("run", default=None)
_loss_lock = threading.Lock()


def current() -> Run:
    return _run.get() or Run()


def report_loss(share: float) -> None:
    run: Run | None = current()
    with _loss_lock:
        while run:
            run.search_loss = max(share, run.search_loss)
            run = run.parent


def spare_memory() -> int:
    return max(current().memory - BASE_BYTES, 0)


def release_memory() -> None:
    """Arrow and the C library keep what was freed, unless they are told."""
    import pyarrow as pa

    pa.default_memory_pool().release_unused()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


@contextmanager
def running(
    threads: int | None = None, progress: bool = False, memory: int | None = None, device: str | None = None
) -> Iterator[Run]:
    """Hold every library to `threads`. A run started inside another one joins it."""
    if outer := _run.get():
        outer.memory, outer.device = memory or outer.memory, device or outer.device
        yield outer
        return
    run = Run(max(threads or get_default_thread_count(), 1), progress, memory or machine_memory(), device)
    token = _run.set(run)
    try:
        # BLAS and Arrow read OMP_NUM_THREADS and the CPU affinity themselves, but not the cgroup CPU quota.
        with _limited(run.threads) if threads or usable_cores() != os.process_cpu_count() else nullcontext():
            yield run
    except BaseException as error:
        run.has_failed = True
        if not isinstance(error, MemoryError):
            raise
        raise ScblockError("The memory ran out. Give --memory with what is free, so that the run fits it.") from error
    finally:
        _run.reset(token)


@contextmanager
def _limited(threads: int) -> Iterator[None]:
    import pyarrow as pa
    import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be limited)
    from threadpoolctl import threadpool_limits

    before = pa.cpu_count()
    pa.set_cpu_count(threads)
    try:
        with threadpool_limits(threads):
            yield
    finally:
        pa.set_cpu_count(before)


def load_faiss() -> Any:
    import faiss

    faiss.omp_set_num_threads(current().threads)
    return faiss


def load_torch() -> Any:
    import torch

    torch.set_num_threads(current().threads)
    return torch


def find_kernel_error(device: str) -> str | None:
    """Why torch cannot run a kernel on `device`, or None if it can.

    `torch.cuda.is_available()` is also true for a GPU that the installed torch has no kernels for.
    """
    try:
        load_torch().ones(1, device=device).item()
    except RuntimeError as error:
        return str(error).partition("\n")[0]
    return None


def say(message: str) -> None:
    """Tell the user now, before long work."""
    logger.info(message)
    if current().progress:
        print(message, file=sys.stderr, flush=True)


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6_000 else f"{seconds / 3600:.1f} h"


def note(message: str) -> None:
    """Tell the user in the summary."""
    notes = current().notes
    if message not in notes:
        notes.append(message)
        logger.warning(message)


@contextmanager
def stage(name: str) -> Iterator[None]:
    """Charge the time inside to `name`, and not to the stage around it."""
    run, started = current(), time.perf_counter()
    run.charge_current_stage()
    if name not in run.seconds:
        logger.info(name)
    run.stages.append(name)
    try:
        yield
    finally:
        run.charge_current_stage()
        run.stages.pop()
        if time.perf_counter() - started > LONG_STAGE:
            release_memory()


def track[Item](items: Iterable[Item], total: int) -> Iterator[Item]:
    """Yield the items, with a progress bar once the work turns out to be long."""
    run, started, bar = current(), time.perf_counter(), None
    try:
        for done, item in enumerate(items, 1):
            yield item
            if bar is None and run.progress and time.perf_counter() - started > SECONDS_BEFORE_A_BAR:
                from rich.console import Console
                from rich.progress import Progress

                console = Console(stderr=True)
                bar = Progress(console=console, transient=True, disable=not console.is_terminal)
                task = bar.add_task(run.stages[-1] if run.stages else "working", total=total)
                bar.start()
            if bar is not None:
                bar.update(task, completed=done)
    finally:
        if bar is not None:
            bar.stop()


def _threads(count: int) -> ThreadPoolExecutor:
    """They share the run's threads among them, and its memory, notes and loss. Their time counts for its stage."""
    run = current()
    share = run.threads // count
    return ThreadPoolExecutor(
        count, initializer=lambda: _run.set(Run(share, False, run.memory, run.device, notes=run.notes, parent=run))
    )


def parallel_map[Item, Result](work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """For work that releases the GIL: Arrow calls and `nogil` kernels."""
    items = list(items)
    threads = min(current().threads, len(items))
    if threads <= 1:
        return [work(item) for item in track(items, len(items))]
    pool = _threads(threads)
    try:
        return list(track(pool.map(work, items), len(items)))
    finally:
        pool.shutdown(cancel_futures=True)


def ahead[Item, Result](work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """As `map`, with an item in the works on every thread."""
    threads = current().threads
    if threads == 1:
        yield from map(work, items)
        return
    with _threads(threads) as pool:
        coming: deque[Future[Result]] = deque()
        for item in items:
            coming.append(pool.submit(work, item))
            if len(coming) > threads:
                yield coming.popleft().result()
        yield from (own.result() for own in coming)


def in_chunks[Result](
    work: Callable[[int, int], Result], size: int, most: int = 50_000, least: int = WORTH_A_THREAD
) -> list[Result]:
    """Call `work(start, stop)` over `range(size)`, on every thread. At least once, so that results can be stacked."""
    if size <= least:
        return [work(0, size)]
    step = min(most, max(least, -(-size // current().threads)))
    return parallel_map(lambda start: work(start, min(start + step, size)), range(0, size, step))
