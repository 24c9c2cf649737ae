"""Data sets, timing and tables for every benchmark."""

import hashlib
import json
import math
import os
import runpy
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import pandas as pd

ROOT = Path(__file__).parent.parent
OUT = ROOT / "out"
PAPER_SETS = ("abt-buy", "amazon-google", "walmart-amazon", "wdc-block-small")
FOLDS = (
    ("abt-buy", "dblp-acm", "dblp-scholar"),
    ("amazon-google", "splink-historical-50k", "historical-register"),
    ("walmart-amazon", "affiliations", "febrl4"),
    ("wdc-block-small", "names-cyrillic", "names-hebrew", "cddb"),
    ("musicbrainz-20k", "patent-applicants", "renamed-titles"),
)
"""The sets that the shipped weights are fitted on. Sets from one source stand in one fold."""
LEFT_OUT = OUT / "weights"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TIMED_OUT = 124
"""The exit status of `timeout`."""
# A child's peak memory starts at its parent's, so a small process stands between.
LAUNCHER = """
import pathlib, resource, subprocess, sys
status = subprocess.call(sys.argv[2:])
pathlib.Path(sys.argv[1]).write_text(str(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss))
sys.exit(status)
"""
IDS = ["ltable_id", "rtable_id"]
SCBLOCK = [sys.executable, "-m", "scblock"]


def read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def fold_of(name: str) -> int | None:
    name = "musicbrainz-20k" if name.startswith(("musicbrainz", "songs")) else name
    return next((number for number, fold in enumerate(FOLDS) if name in fold), None)


def folder_of(name: str) -> Path:
    return runpy.run_path(str(ROOT / "datasets" / "fetch.py"))["fetch"](name)


class DataSet:
    def __init__(self, name: str, folder: Path | None = None) -> None:
        self.name, self.folder = name, folder or folder_of(name)
        self.dedupe = (self.folder / "table.csv").exists()
        self.tables = [self.folder / file for file in (["table.csv"] if self.dedupe else ["tableA.csv", "tableB.csv"])]
        self.labels = {part: file for part in ("train", "valid") if (file := self.folder / f"{part}.csv").exists()}

    def pair_set(self, frame: pd.DataFrame) -> set[tuple[str, str]]:
        pairs = zip(frame.iloc[:, 0].astype(str), frame.iloc[:, 1].astype(str), strict=True)
        return {(min(pair), max(pair)) for pair in pairs} if self.dedupe else set(pairs)

    @cached_property
    def known(self) -> set[tuple[str, str]]:
        return set().union(*(self.pair_set(read(file).query("label == '1'")) for file in self.labels.values()))

    @cached_property
    def test(self) -> pd.DataFrame:
        """A pair that stands in several splits belongs to the first."""
        earlier = set().union(*(self.pair_set(read(file)) for file in self.labels.values()))
        test = read(self.folder / "test.csv")[[*IDS, "label"]].drop_duplicates(IDS)
        return test[[pair not in earlier for pair in zip(test.ltable_id, test.rtable_id, strict=True)]]

    @cached_property
    def all_matches(self) -> pd.DataFrame | None:
        if (self.folder / "matches.csv").exists():
            return read(self.folder / "matches.csv")
        if not (self.folder / "clusters.csv").exists():
            return None
        clusters = read(self.folder / "clusters.csv")
        return clusters.merge(clusters, on="cluster").query("id_x < id_y")[["id_x", "id_y"]].set_axis(IDS, axis=1)

    def held_out(self, test_only: bool = False) -> set[tuple[str, str]]:
        whole = None if test_only else self.all_matches
        return self.pair_set(self.test.query("label == '1'") if whole is None else whole) - self.known

    def pairs_needed(self, pairs: pd.DataFrame, truth: set[tuple[str, str]], recall: float) -> int | None:
        """In score order, with the labelled matches counted as the first pairs."""
        ids = zip(pairs.left_id.astype(str), pairs.right_id.astype(str), strict=True)
        scores = dict(zip(((min(p), max(p)) if self.dedupe else p for p in ids), pairs.score, strict=True))
        scores |= dict.fromkeys(self.known, math.inf)
        hits, wanted = (
            sorted((scores[pair] for pair in truth if pair in scores), reverse=True),
            math.ceil(recall * len(truth)),
        )
        return int((np.fromiter(scores.values(), float) >= hits[wanted - 1]).sum()) if wanted <= len(hits) else None


@cache
def code_version() -> str:
    """A hash of the package, the benchmarks, and the weights that leave sets out."""
    sources = [*(ROOT / "scblock").rglob("*.py"), *(ROOT / "scblock").rglob("*.json"), *LEFT_OUT.glob("*.json")]
    sources += [*(ROOT / "benchmarks").glob("*.py"), ROOT / "datasets" / "generate.py"]
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(sources))).hexdigest()[:12]


@contextmanager
def left_out(name: str) -> Iterator[None]:
    """Score with weights that were fitted without this set and its relatives."""
    from scblock.scoring import weights

    shipped, fold = weights.FIXED_WEIGHTS, fold_of(name)
    weights.FIXED_WEIGHTS = shipped if fold is None else LEFT_OUT / f"{fold}.json"
    if not weights.FIXED_WEIGHTS.exists():
        raise SystemExit("Run this first: python -m benchmarks.fit_weights")
    weights.fixed_weights.cache_clear()
    try:
        yield
    finally:
        weights.FIXED_WEIGHTS = shipped
        weights.fixed_weights.cache_clear()


def cached(name: str, compute: Callable[[], dict]) -> dict:
    """A finished cell is kept under out/ until the code changes, so that a benchmark resumes."""
    file = OUT / f"{name} {code_version()}.json"
    if not file.exists():
        print(f"running {name}", file=sys.stderr, flush=True)
        file.parent.mkdir(parents=True, exist_ok=True)
        result = compute()
        file.with_suffix(".part").write_text(json.dumps(result))
        file.with_suffix(".part").replace(file)
    return json.loads(file.read_text())


def timed(command: Sequence[object], **environment: str) -> dict:
    """A whole process: its seconds, its peak memory in GB, and the JSON that it prints."""
    started = time.perf_counter()
    with tempfile.NamedTemporaryFile("r") as peak:
        launched = [sys.executable, "-c", LAUNCHER, peak.name, *map(str, command)]
        process = subprocess.run(launched, stdout=subprocess.PIPE, cwd=ROOT, env=os.environ | environment)
        wall, kilobytes = time.perf_counter() - started, int(peak.read())
    if process.returncode == TIMED_OUT:
        return {"gave up": wall}
    if process.returncode:
        raise SystemExit(f"failed: {command}")
    return json.loads(process.stdout or "{}") | {"wall": wall, "gb": kilobytes / 2**20}


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def text(value: object) -> str:
        return (
            "-"
            if value is None
            else f"{value:,}"
            if isinstance(value, int)
            else f"{value:.2f}"
            if isinstance(value, float)
            else str(value)
        )

    return "\n".join("| " + " | ".join(map(text, row)) + " |" for row in [header, ["---"] * len(header), *rows]) + "\n"


def percent(share: float | None, digits: int = 1) -> str:
    return "-" if share is None else f"{100 * share:.{digits}f}"
