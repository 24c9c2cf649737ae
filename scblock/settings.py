"""A run's options, checked once and sorted by the stage that reads them."""

import re
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Any

from scblock.errors import ScblockError, one_of
from scblock.options import PARTS, CutOptions, Names, PathLike, flag, given, listed, name_at
from scblock.runtime import Run, running

LOWEST = {"k": 1, "budget": 1, "max_k": 1, "threads": 1, "batch_size": 2, "max_tokens": 8, "seed": 0, "epochs": 0}


def _check_whole_numbers(part: object) -> None:
    for name, value in given(vars(part)).items():
        if name in LOWEST and not (isinstance(value, Integral) and int(value) >= LOWEST[name]):
            raise ScblockError(f"{flag(name)} is {value!r}. Give a whole number from {LOWEST[name]} up.")


@dataclass(frozen=True)
class Cut:
    """At most one is set. With none, the labels or the method decide."""

    recall: float | None = None
    k: int | None = None
    budget: int | None = None

    def __post_init__(self) -> None:
        named = given(vars(self))
        if len(named) > 1:
            raise ScblockError(f"{' and '.join(map(flag, named))} each set the cut. Give one of them.")
        if self.recall is not None and not (isinstance(self.recall, Real) and 0 < self.recall <= 1):
            raise ScblockError(f"--recall is {self.recall!r}. Give a share above 0 and up to 1, such as 0.995.")
        _check_whole_numbers(self)

    def check_labels(self, has_labels: bool) -> None:
        if self.recall and not has_labels:
            raise ScblockError(
                "--recall needs known matches to measure it. "
                "Give --train or a model that had it, or cut with --k or --budget."
            )


@dataclass(frozen=True)
class Reading:
    id_column: str | None = None
    row_numbers: bool = False
    encoding: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.id_column and self.row_numbers:
            raise ScblockError("--id-column and --row-numbers each set the ids. Give one of them.")

    def of_side(self, side: int) -> Reading:
        own = {name: name_at(getattr(self, name), side) or None for name in ("id_column", "encoding", "sheet")}
        return Reading(row_numbers=self.row_numbers, **own)

    @property
    def label_encoding(self) -> str | None:
        """One that is named for each table says nothing about a third file."""
        return None if "=" in (self.encoding or "") else self.encoding


@dataclass(frozen=True)
class Rules:
    columns: Names = None
    ignore: Names = None
    always: Names = None
    within: Names = None
    label_column: str | None = None


@dataclass(frozen=True)
class Training:
    """How a method learns and searches."""

    encoder: Any = None
    seed: int = 0
    without: Names = None
    max_k: int = 50
    device: str | None = None
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    light_epochs: bool = False
    max_tokens: int = 128
    pooling: str | None = None
    int8: bool = False
    train_on_valid: bool = False
    checkpoint: PathLike | None = None
    engine: str | None = None
    vectors: PathLike | None = None
    synonyms: PathLike | None = None
    protected: PathLike | None = None
    generate: bool = False
    category_column: str | None = None
    popularity_column: str | None = None
    image_column: str | None = None
    image_encoder: str = "facebook/dinov2-small"

    def __post_init__(self) -> None:
        _check_whole_numbers(self)
        if self.learning_rate is not None and not self.learning_rate > 0:
            raise ScblockError(f"--learning-rate is {self.learning_rate!r}. Give a number above 0.")
        if self.device is not None and not re.fullmatch(r"(cpu|cuda|mps)(:(0|[1-9][0-9]*))?", str(self.device)):
            raise ScblockError(f"--device is {self.device!r}. Give cpu, cuda, cuda:N or mps.")
        one_of("--pooling", self.pooling or "mean", ("mean", "cls", "first-last"))
        for part in listed(self.without):
            one_of("--without", part, PARTS)

    def uses(self, part: str) -> bool:
        return part not in listed(self.without)


@dataclass(frozen=True)
class Resources:
    threads: int | None = None
    memory: str | int | None = None
    progress: bool = False

    def __post_init__(self) -> None:
        _check_whole_numbers(self)
        if (size := self.memory_bytes()) is not None and size <= 0:
            raise ScblockError(f"--memory is {self.memory!r}. Give a size above 0, such as 800MB or 4GB.")

    def memory_bytes(self) -> int | None:
        if self.memory is None or isinstance(self.memory, int):
            return self.memory
        size = re.fullmatch(r"\s*(\d+(?:[.,]\d+)?)\s*([mgt])i?b?\s*", str(self.memory).lower())
        if not size:
            raise ScblockError(f"--memory is {self.memory!r}. Give a size such as 800MB or 4GB.")
        return int(float(size[1].replace(",", ".")) * 1024 ** (2 + "mgt".index(size[2])))


@dataclass(frozen=True)
class Settings:
    method: str = "auto"
    cut: Cut = Cut()
    reading: Reading = Reading()
    rules: Rules = Rules()
    training: Training = Training()
    resources: Resources = Resources()

    def options(self) -> dict[str, Any]:
        parts = (self.cut, self.reading, self.rules, self.training, self.resources)
        return {"method": self.method} | {name: value for part in parts for name, value in vars(part).items()}

    def changed(self, options: Mapping[str, Any]) -> Settings:
        """With `options` in force. A new cut replaces the old one."""
        options = given(options)

        def updated(part: Any) -> Any:
            own = {field.name: options[field.name] for field in fields(part) if field.name in options}
            return replace(part, **own) if own else part

        cut = Cut() if options.keys() & CutOptions.__annotations__ else self.cut
        names_ids = options.get("id_column") or options.get("row_numbers")
        reading = replace(self.reading, id_column=None, row_numbers=False) if names_ids else self.reading
        parts = (cut, reading, self.rules, self.training, self.resources)
        return Settings(options.get("method", self.method), *map(updated, parts))

    def reserved(self) -> list[str]:
        """Columns that do not describe a record in words."""
        others = [self.rules.label_column, self.training.popularity_column, self.training.image_column]
        return [*listed(self.rules.within), *filter(None, others)]

    def running(self) -> AbstractContextManager[Run]:
        return running(
            self.resources.threads, self.resources.progress, self.resources.memory_bytes(), self.training.device
        )
