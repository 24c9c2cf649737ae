"""Which column holds the ids, and which others say nothing about a record."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scblock.arrays import text_buffers, whole
from scblock.errors import quoted

ID_NAMES = ("id", "_id", "unique_id", "record_id", "rec_id", "row_id", "uid", "uuid")
ID_LIKE = re.compile(r"(?i:(^|[\W_])id$|^id[\W_])|[a-z]I[dD]$|^id[A-Z]")
ANSWER_NAMES = re.compile(r"(z_|true_|gold_)?(cluster(_?(id|no|nr|number|label))?|entity_?id)|(true|gold)_?id")
EXPORTED_INDEX = re.compile(r"column_1|unnamed_0|index|_*index_level_\d_*")
NUMBER_WORD = r"(n[or]?|num(ber)?)"
COUNTER_NAMES = re.compile(rf"(row|(row|record|lfd|s[lr]?)_?{NUMBER_WORD}|idx|counter|pk)_?")
AMBIGUOUS_COUNTER_NAMES = re.compile(
    rf"((.*_)?(row|line|seq(uence)?|idx|counter|record|serial)(_?{NUMBER_WORD})?|{NUMBER_WORD}|pos|key)?_?"
)
"""Names of row counters, but also of house, seat and part numbers."""
OFFICIAL_NUMBER = re.compile(r"tax|vat|fiscal|national|social|citizen|passport|licen[cs]e|voter|gov|insurance|personal")
"""Such an id names the thing, and not just the row."""


def snake_case(name: str) -> str:
    """`True Id`, `trueId` and `true-id` are all `true_id`."""
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name.strip()).casefold())


def _all_differ(ids: pa.Array) -> bool:
    """A quick proof for the usual case: ids whose last sixteen bytes all differ."""
    starts, data = text_buffers(ids)
    windows = np.ndarray(len(data) + 9, np.uint64, np.concatenate([np.zeros(16, np.uint8), data]), strides=(1,))
    sizes = np.diff(starts)
    keys = windows[starts[1:] + 8] >> (8 * (8 - np.clip(sizes, 1, 8))).astype(np.uint64)
    if sizes.max(initial=0) > 8:
        earlier = windows[starts[1:]] >> (8 * (8 - np.clip(sizes - 8, 1, 8))).astype(np.uint64)
        keys += earlier * (sizes > 8) * np.uint64(0x9E3779B97F4A7C15)
    keys.sort()
    return bool((keys[1:] != keys[:-1]).all() or pc.count_distinct(ids).as_py() == len(ids))


def id_fault(ids: pa.Array) -> str | None:
    if len(empty := np.flatnonzero(np.diff(text_buffers(ids)[0]) == 0)):
        return f"is empty in {len(empty):,} record(s), first in record {empty[0] + 1}"
    if _all_differ(ids):
        return None
    counts = pc.value_counts(ids)
    return f"repeats {quoted(counts.field('values').filter(pc.greater(counts.field('counts'), 1)))}"


def obvious_id(cells: pa.Table) -> str | None:
    by_name = {snake_case(name): name for name in reversed(cells.column_names)}
    if named := next((by_name[name] for name in ID_NAMES if name in by_name), None):
        return named
    likely = [
        name
        for name in cells.column_names
        if ID_LIKE.search(name) and not ANSWER_NAMES.fullmatch(snake_case(name)) and not id_fault(whole(cells[name]))
    ]
    comes_first = bool(likely) and likely[0] == cells.column_names[0]
    return likely[0] if len(likely) == 1 or comes_first else None


def _are_whole_numbers(values: pa.Array) -> bool:
    return all(pc.all(pc.match_substring_regex(own, r"^\d{1,18}$")).as_py() for own in (values[:20], values))


def counts_rows(values: pa.Array) -> bool:
    """Whether they are 0 or 1 and the numbers after it, in any order."""
    if len(values) < 10 or not _are_whole_numbers(values):
        return False
    numbers = np.sort(np.asarray(values.cast(pa.int64())))
    return bool(numbers[0] <= 1 and (np.diff(numbers) == 1).all())


def has_distinct_rows(cells: pa.Table) -> bool:
    """Whether there are more than half as many distinct rows as rows."""
    return bool(cells.num_columns and 2 * cells.group_by(cells.column_names).aggregate([]).num_rows > cells.num_rows)


def is_bookkeeping(column: str, cells: pa.Table) -> bool:
    """Whether `column` holds the answer, an exported index or a row counter.

    Houses and invoices are numbered 1, 2, 3 too, so a counter needs a counter's name. Under an ambiguous name, it is
    data if the other columns do not tell the rows apart.
    """
    name, values = snake_case(column), cells[column]
    if name == "label" or EXPORTED_INDEX.fullmatch(name):
        return _are_whole_numbers(values)
    if COUNTER_NAMES.fullmatch(name):
        return counts_rows(values)
    if AMBIGUOUS_COUNTER_NAMES.fullmatch(name):
        return counts_rows(values) and has_distinct_rows(cells.drop_columns(column))
    return bool(ANSWER_NAMES.fullmatch(name))


def are_serial(ids: pa.Array) -> bool:
    """Whether a counter handed them out, so that two tables share them by chance."""
    numbers = pc.replace_substring_regex(ids, r"\D", "")
    if not len(ids) or not _are_whole_numbers(numbers):
        return False
    return bool(np.ptp(np.asarray(numbers.cast(pa.int64()))) < 100 * len(ids))
