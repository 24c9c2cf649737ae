"""Labels as people and other tools save them, read as far as their ids."""

import json
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scblock.arrays import TEXT, codes, equal_pairs, joined
from scblock.errors import ScblockError, quoted
from scblock.labels.columns import SIDE_NAMES, IdPairs, grades_in, holds_ids, id_pairs, label_columns
from scblock.runtime import note
from scblock.tables.documents import flat_record
from scblock.tables.headers import fold
from scblock.tables.ids import ANSWER_NAMES, ID_NAMES
from scblock.tables.sources import Source, is_path, name_of, read_source, read_text_file, suffix_of
from scblock.tables.table import Table
from scblock.text.spelling import normalize_text

GROUP_NAMES = re.compile(rf"{ANSWER_NAMES.pattern}|(entity|group)(_?(id|no|nr|number))?|label")
SOURCE_NAMES = ("source_dataset", "z_zsource", "z_source", "source", "table", "side", "dataset")


class IdClusters(NamedTuple):
    ids: pa.Array
    clusters: pa.Array
    sources: pa.Array | None


def _record_ids(columns: dict[str, pa.Array], tables: list[Table], name: str) -> pa.Array:
    wanted = [*(fold(table.id_column).replace(" ", "_") for table in tables if table.id_column), *ID_NAMES]
    others = [c for c in columns if not GROUP_NAMES.fullmatch(c) and c not in SOURCE_NAMES and not c.startswith("z_")]
    compared = {fold(column).replace(" ", "_") for table in tables for column in table.cells.column_names}
    only = others[0] if len(others) == 1 and others[0] not in compared else None
    if found := next((column for column in wanted if column in columns), only):
        return columns[found]
    if not tables:
        raise ScblockError(f"{name} has no id column among {quoted(columns, 30)}. Name it 'id'.")
    return _ids_by_content({column: columns[column] for column in others}, tables, name)


def _ids_by_content(records: dict[str, pa.Array], tables: list[Table], name: str) -> pa.Array:
    """Find records that were saved without ids in the tables, by their values."""
    ids = pa.nulls(len(next(iter(records.values()), [])), TEXT)
    for table in tables:
        own = {fold(column).replace(" ", "_"): column for column in table.cells.column_names}
        if shared := [column for column in records if column in own]:
            wanted, held = (
                pc.replace_substring_regex(joined([normalize_text(cell) for cell in cells], "|"), r"[\s\"']", "")
                for cells in ([records[c] for c in shared], [table.column(own[c]) for c in shared])
            )
            ids = pc.coalesce(ids, table.ids.take(pc.index_in(wanted, held)))
    if ids.null_count:
        raise ScblockError(
            f"{name} names its records by their values, and {ids.null_count:,} of them are in no table. "
            "Use the tables that were labelled."
        )
    return ids


def _from_dedupe(document: dict[str, list[object]], tables: list[Table], name: str) -> IdPairs:
    if not tables:
        raise ScblockError(f"{name} names records by their values, not by ids. Give the tables too.")
    listed = [*document.get("match", []), *document.get("distinct", [])]
    try:
        pairs = [pair["__value__"] if isinstance(pair, dict) else pair for pair in listed]
        sides = [[flat_record(pair[side]) for pair in pairs] for side in (0, 1)]  # type: ignore[index]
    except (KeyError, IndexError, TypeError, AttributeError) as error:
        raise ScblockError(f"{name}: each entry of 'match' and 'distinct' must be a pair of records.") from error
    first, second = (
        _record_ids(label_columns(records, name, [], None), [table], name) if records else pa.array([], TEXT)
        for records, table in zip(sides, (tables[0], tables[-1]), strict=True)
    )
    return IdPairs(first, second, (np.arange(len(pairs)) < len(document.get("match", []))).astype(np.float32))


def _from_zingg(columns: dict[str, pa.Array], tables: list[Table], name: str) -> IdPairs:
    ids = _record_ids(columns, tables, name)
    cluster = codes(columns["z_cluster"])[0]
    first, second = equal_pairs(cluster, cluster)
    first, second = first[first < second], second[first < second]
    grades = grades_in(columns, "z_ismatch", name)[first]
    source = next((columns[column] for column in SOURCE_NAMES[:3] if column in columns), None)
    sources = None if source is None else (source.take(first), source.take(second))
    return IdPairs(
        ids.take(first), ids.take(second), np.where(np.isin(grades, (0, 1)), grades, np.nan), sources=sources
    )


def _unnamed_group(columns: dict[str, pa.Array], tables: list[Table], name: str) -> str | None:
    """Where only one column holds the tables' ids, another says which of them belong together."""
    of_ids = [column for column in columns if holds_ids(columns[column], tables)]
    if (
        len(of_ids) != 1
        or len(columns) < 2
        or len(pc.unique(columns[of_ids[0]])) < len(columns[of_ids[0]]) / len(tables)
    ):
        return None
    others = [column for column in columns if column not in (*of_ids, *SOURCE_NAMES)]
    others = [column for column in others if not any(table.has(column) for table in tables)]
    groups = [column for column in others if 1 < len(pc.unique(columns[column])) < len(columns[column])]
    if len(groups) > 1:
        raise ScblockError(f"{name}: any of {quoted(groups)} could name each record's entity. Name that one 'cluster'.")
    if groups:
        note(f"{name}: records with the same {groups[0]!r} were taken as one entity.")
    return next(iter(groups), None)


def clusters_in(columns: dict[str, pa.Array], tables: list[Table], name: str) -> IdClusters | None:
    """None for a list of pairs."""
    if all(any(side.search(column) for column in columns) for side in SIDE_NAMES):
        return None
    group = next((column for column in columns if GROUP_NAMES.fullmatch(column)), None)
    if group is None or (group == "label" and len(columns) > 2):
        group = (
            _unnamed_group(columns, tables, name)
            if group is None and set(columns) & {*ID_NAMES, *(fold(t.id_column or "") for t in tables)}
            else None
        )
    if group is None:
        return None
    origin = next((columns[column] for column in SOURCE_NAMES if column in columns), None)
    return IdClusters(_record_ids(columns, tables, name), columns[group], origin)


def read_label_file(source: Source, tables: list[Table], encoding: str | None = None) -> IdPairs | IdClusters:
    """The tables, where they are at hand, settle which columns hold ids."""
    name = name_of(source, "the labels")
    document = source
    if is_path(source) and suffix_of(Path(source)) == ".json":
        text = read_text_file(Path(source), encoding)
        if re.match(rb'\s*\{\s*"(match|distinct)"\s*:\s*\[', text):
            try:
                document = json.loads(text)
            except ValueError as error:
                raise ScblockError(f"{name} is not valid JSON: {error}.") from error
    if isinstance(document, dict) and {"match", "distinct"} & set(document):
        return _from_dedupe(document, tables, name)
    columns = label_columns(source, name, tables, encoding)
    if "z_cluster" in columns and "z_ismatch" in columns:
        return _from_zingg(columns, tables, name)
    return clusters_in(columns, tables, name) or id_pairs(columns, tables, name)


def check_readable(source: Source, encoding: str | None) -> None:
    """For a file that is needed only after long work."""
    read_source(source, name_of(source, "the labels"), encoding)
