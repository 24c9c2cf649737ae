"""The stated limits on input and output."""

from scblock.errors import ScblockError
from scblock.runtime import BASE_BYTES, spare_memory

MAX_CELL_BYTES = 16 << 20
MAX_COLUMNS = 2_000
MAX_TABLES = 60
MAX_PAIRS = 1_000_000_000
BYTES_PER_CUT_PAIR = 60
BYTES_PER_CERTAIN_PAIR = 200
"""Of a known match or an --always pair, which is sorted and looked up several times."""


def check_width(columns: int, name: str) -> None:
    if columns > MAX_COLUMNS:
        raise ScblockError(
            f"{name} has {columns:,} columns; the limit is {MAX_COLUMNS:,}. Keep the ones that describe a record."
        )


def check_pair_count(pairs: int, cause: str, bytes_each: int = BYTES_PER_CUT_PAIR) -> None:
    if pairs > MAX_PAIRS:
        raise ScblockError(f"{cause} would give {pairs:,} pairs; the limit is {MAX_PAIRS:,}. Ask for fewer.")
    check_memory(pairs * bytes_each, f"{cause} would give {pairs:,} pairs, which", spare_memory())


def check_memory(needed: float, subject: str, spare: float) -> None:
    if needed > spare:
        raise ScblockError(
            f"{subject} need about {(needed + BASE_BYTES) / 2**30:.1f} GB, and --memory allows "
            f"{(spare + BASE_BYTES) / 2**30:.1f} GB. Raise it, ask for less, or use several machines (--scheduler)."
        )
