"""What a run will cost, said before it starts, and how it fits the memory."""

from typing import NamedTuple

from scblock.limits import BYTES_PER_CUT_PAIR, check_memory
from scblock.runtime import BASE_BYTES, current, duration, say, spare_memory
from scblock.settings import Cut
from scblock.tables.table import Table

LONG_RUN = 200_000
"""Rows."""
# Measured with benchmarks/scale.py.
BYTES_PER_CHARACTER, BYTES_PER_ROW, BYTES_PER_PAIR = 22, 800, 70
HELD_BYTES_PER_CHARACTER, HELD_BYTES_PER_ROW = 4, 250
"""What a run in shards holds of the whole tables."""
STILL_HELD = 0.85
"""The share of that which stays once their text is prepared, with each record's neighbours."""
INDEX_BYTES_PER_CHARACTER, INDEX_BYTES_PER_ROW = 22, 300
SECONDS_PER_ASKING_ROW, SECONDS_PER_CHARACTER = 35e-6, 0.4e-6
VECTOR_BYTES = 3 * 512 * 4
SMALLEST_SHARD = 2_000
POOL_SHARE = 1 / 4
"""Of the memory that the tables leave free, what the pairs found so far take while a shard is at work."""
WAITING = 1 / 2
"""New pairs wait until they are this share of the pool, and are then summed into it."""


class Room(NamedTuple):
    """What a run in shards can hold."""

    shard_size: int
    pairs: int
    block_size: int
    """The records of which an index fits."""


class Load(NamedTuple):
    rows: int
    asking: int
    characters: int

    @staticmethod
    def of(tables: list[Table]) -> Load:
        columns = [column for table in tables for column in table.cells.columns]
        characters = sum(column.nbytes - 8 * len(column) for column in columns)
        return Load(sum(map(len, tables)), min(map(len, tables)), characters)

    def memory(self, cut: Cut, dense: bool = False) -> float:
        """Beside the libraries', in one piece."""
        depth = min(max(cut.k or (cut.budget or 0) // max(self.asking, 1), 8), cut.k or 160, self.rows)
        by_rows = self.rows * (BYTES_PER_ROW + dense * VECTOR_BYTES) + self.asking * depth * BYTES_PER_PAIR
        return self.characters * BYTES_PER_CHARACTER + by_rows

    def shard_size(self, cut: Cut, spare: float, held: float = 0) -> int:
        """The rows that fit, beside what is `held` of all of them."""
        each = self.memory(cut) / max(self.rows, 1)
        check_memory(held + each * min(SMALLEST_SHARD, self.rows), f"These {self.rows:,} rows", spare)
        return int((spare - held) / each)

    def room(self, cut: Cut, spare: float) -> Room:
        held = self.characters * HELD_BYTES_PER_CHARACTER + self.rows * HELD_BYTES_PER_ROW
        free = max(spare - held, 0)
        bytes_each = BYTES_PER_CUT_PAIR * (1 + WAITING)
        if asked := cut.budget or (cut.k or 0) * self.asking:
            check_memory(held + asked * bytes_each, f"This cut would give {asked:,} pairs, which", spare)
        shard_size = self.shard_size(cut, spare, held + POOL_SHARE * free)
        of_index = self.characters * INDEX_BYTES_PER_CHARACTER + self.rows * INDEX_BYTES_PER_ROW
        return Room(shard_size, int(free / bytes_each), int((spare - STILL_HELD * held) / of_index * self.rows))


def check_fits_unsharded(tables: list[Table], cut: Cut, dense: bool) -> None:
    """For work that holds all rows at once: refuse `tables` if their estimated memory exceeds the run's."""
    load = Load.of(tables)
    check_memory(load.memory(cut, dense), f"These {load.rows:,} rows", spare_memory())


def forecast(tables: list[Table], cut: Cut, search: str) -> Room | None:
    """None where the run fits in one piece. Only the default method can work in shards."""
    load = Load.of(tables)
    memory, room = load.memory(cut, dense=search == "dense"), None
    if memory > spare_memory() and search == "pool":
        room = load.room(cut, spare_memory())
        memory = spare_memory()
    else:
        check_fits_unsharded(tables, cut, search == "dense")
    if load.rows >= LONG_RUN:
        seconds = (
            load.asking * SECONDS_PER_ASKING_ROW + load.characters * SECONDS_PER_CHARACTER
        ) / current().threads ** 0.8
        time = "" if search == "dense" else f" and {duration(seconds * (3 if room else 1))}"
        say(f"{load.rows:,} rows: expect about {(memory + BASE_BYTES) / 2**30:.1f} GB of memory{time}.")
    return room
