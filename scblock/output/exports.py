"""Candidate pairs as tables: our own layout, and those of other tools."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa

from scblock.arrays import TEXT, Array, joined, text_or_blank
from scblock.errors import ScblockError, one_of
from scblock.files import replacing
from scblock.options import FORMATS, PathLike
from scblock.runtime import note
from scblock.scored import Scored
from scblock.tables.fields import Field
from scblock.tables.formulas import escape_formulas
from scblock.tables.table import Table
from scblock.tables.writing import SEPARATORS, check_suffix, write_table

ROWS_AT_ONCE = 250_000
SPLINK_JOINER, SPLINK_TABLES = "-__-", ("left_table", "right_table")
SIDES = ("left", "right")


@dataclass(frozen=True)
class Listing:
    """Pairs of the tables' rows, sorted by left row and rank."""

    tables: list[Table]
    rows: Scored
    ranks: Array

    def pieces(self) -> Iterator[slice]:
        """At least one."""
        size = self.rows.size
        return (slice(first, min(first + ROWS_AT_ONCE, size)) for first in range(0, max(size, 1), ROWS_AT_ONCE))

    def table(self, piece: slice, with_records: bool = False) -> pa.Table:
        rows = self.rows.take(piece)
        sides = (("left", self.tables[0], rows.left), ("right", self.tables[-1], rows.right))
        columns: dict[str, pa.Array] = {}
        for side, table, own in sides:
            columns |= {f"{side}_source": table.sources_of(own)} if table.origins else {}
            columns[f"{side}_id"] = table.given_ids.take(own)
        columns |= {"score": rows.score.astype(np.float64).round(4), "rank": self.ranks[piece].astype(np.int64)}
        for side, table, own in sides if with_records else ():
            for name, cells in zip(table.cells.column_names, table.cells.take(own).columns, strict=True):
                columns[f"{side}_{name}" + "_" * (f"{side}_{name}" in columns)] = cells
        return pa.table(columns)

    def values(self, piece: slice, side: int, fields: Sequence[Field]) -> dict[str, pa.Array]:
        """One side's cells, under names that both sides share."""
        table, rows = self.tables[-side], self.rows[side][piece]
        cells = [table.column(name).take(rows) if (name := field[side]) else None for field in fields]
        return {
            str(field.left or field.right): text_or_blank(own, len(rows))
            for field, own in zip(fields, cells, strict=True)
        }


def _format_splink_ids(ids: pa.ChunkedArray, id_types: Sequence[pa.DataType]) -> pa.Array:
    """Format ids as DuckDB does once Splink's UNION has promoted all the tables' `id_types` to one type."""
    float_types = [id_type for id_type in id_types if pa.types.is_floating(id_type)]
    scales = [id_type.scale for id_type in id_types if pa.types.is_decimal(id_type)]
    if len(float_types) + len(scales) + sum(map(pa.types.is_integer, id_types)) < len(id_types):
        # A text column promotes nothing: each type is cast to text by itself.
        float_types = [ids.type] if pa.types.is_floating(ids.type) else []
        scales = [ids.type.scale] if pa.types.is_decimal(ids.type) else []
    if float_types:
        common_type = pa.float64() if pa.float64() in float_types else pa.float32()
        numbers = ids.cast(common_type, safe=False).cast(TEXT).to_pylist()
        return pa.array([repr(float(number)) for number in numbers], TEXT)
    if scales:
        return pa.array([f"{Decimal(value):.{max(scales)}f}" for value in ids.to_pylist()], TEXT)
    return ids.cast(TEXT)


def splink_pairs(
    pairs: pa.Table, dedupe: bool, left_name: str | None, right_name: str | None, id_types: Sequence[pa.DataType] = ()
) -> pa.Table:
    """`id_types` are those of stacked tables, whose ids are text in `pairs` if the types differ."""
    keys = [pairs[f"{side}_id"] for side in SIDES]
    is_stacked = "left_source" in pairs.column_names
    if not is_stacked and not dedupe and (not left_name or not right_name or left_name == right_name):
        raise ScblockError(
            "When linking, Splink needs two different table names: to_splink('left name', 'right name')."
        )
    if is_stacked or not dedupe:
        names = [pairs[f"{side}_source"] for side in SIDES] if is_stacked else [left_name, right_name]
        id_types = id_types if is_stacked and id_types else [ids.type for ids in keys]
        keys = [
            joined([name, _format_splink_ids(ids, id_types)], SPLINK_JOINER)
            for name, ids in zip(names, keys, strict=True)
        ]
    return pa.table({"join_key_l": keys[0], "join_key_r": keys[1], "match_key": pa.repeat("0", pairs.num_rows)})


def _magellan(listing: Listing, piece: slice, with_records: bool) -> pa.Table:
    part = listing.table(piece, with_records).drop_columns(["score", "rank"])
    names = [re.sub(r"^(l)eft|^(r)ight", r"\1\2table", name) for name in part.column_names]
    return part.rename_columns(names).add_column(0, "_id", pa.array(np.arange(piece.start, piece.stop)))


def _deepmatcher(listing: Listing, piece: slice, fields: Sequence[Field]) -> pa.Table:
    columns = {"id": np.arange(piece.start, piece.stop)}
    for side, prefix in enumerate(SIDES):
        columns |= {f"{prefix}_{name}": cells for name, cells in listing.values(piece, side, fields).items()}
    return pa.table(columns)


def _write_ditto(listing: Listing, fields: Sequence[Field], path: PathLike) -> None:
    with replacing(path) as fresh, fresh.open("w", encoding="utf-8") as file:
        for piece in listing.pieces():
            for pair in zip(
                *(pa.table(listing.values(piece, side, fields)).to_pylist() for side in (0, 1)), strict=True
            ):
                one_line = [{name: " ".join(value.split()) for name, value in record.items()} for record in pair]
                file.write(json.dumps(one_line, ensure_ascii=False) + "\n")


def files_of(path: PathLike, layout: str) -> list[PathLike]:
    """DeepMatcher's and Ditto's files hold no ids, so a line-aligned NAME.ids.csv goes beside them."""
    one_of("--format", layout, FORMATS)
    return [path, Path(path).with_suffix(".ids.csv")] if layout in ("deepmatcher", "ditto") else [path]


def export(listing: Listing, fields: Sequence[Field], path: PathLike, layout: str, with_records: bool) -> None:
    pieces, size = listing.pieces(), listing.rows.size
    is_joined_by_id = layout == "magellan" or (layout == "splink" and len(listing.tables) == 1)
    is_escaped = is_joined_by_id and check_suffix(path) in SEPARATORS
    if is_escaped and any(not escape_formulas(table.ids).equals(table.ids) for table in listing.tables):
        note(
            f"{path}: ids that look like formulas were escaped, so {layout} will not find them. Write Parquet instead."
        )
    if layout == "pairs":
        write_table((listing.table(piece, with_records) for piece in pieces), size, path)
    elif layout == "magellan":
        write_table((_magellan(listing, piece, with_records) for piece in pieces), size, path)
    elif layout == "splink":
        dedupe, id_types = len(listing.tables) == 1, listing.tables[0].stacked_id_types
        write_table(
            (splink_pairs(listing.table(piece), dedupe, *SPLINK_TABLES, id_types) for piece in pieces), size, path
        )
    elif layout == "deepmatcher":
        write_table((_deepmatcher(listing, piece, fields) for piece in pieces), size, path)
    else:
        _write_ditto(listing, fields, path)
    for ids in files_of(path, layout)[1:]:
        export(listing, fields, ids, "pairs", with_records=False)
