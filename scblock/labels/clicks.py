"""Relevance labels: graded judgements, or a shop's log of clicks and purchases."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scblock.arrays import TEXT, codes
from scblock.errors import ScblockError, quoted
from scblock.labels.columns import IdPairs, grades_in, label_column, label_columns
from scblock.labels.files import read_label_file
from scblock.labels.known import Labels, resolve
from scblock.scored import merge
from scblock.tables.sources import Source, name_of
from scblock.tables.table import Table, stack_tables
from scblock.text.grams import tidy
from scblock.text.shop import shop_spelling
from scblock.text.spelling import normalize_text

QUERY = re.compile(r"(search_?)?(query|term|phrase)(_?text)?|search")
PRODUCT = re.compile(r"(product|item|doc|right|rtable)(_?id)?|sku|asin")
VISIT = re.compile(r"(session|visit)(_?id)?")
TIME = re.compile(r"(event_?)?time(stamp)?|date(time)?|ts")
EVENT = re.compile(r"event(_?type)?|action")
CLICKED, BOUGHT = re.compile(r"(num_|n_)?click(s|ed|_count)?"), re.compile(r"(num_|n_)?(purchase[sd]?|bought|orders?)")
UNDONE = r"^(no|not|un)[\W_]?(click|order|purchase).*|.*(remove|cancel|delete|abandon).*"
EVENT_GRADES = {"click": 1, "cart": 2, "basket": 2, "purchase": 3, "order": 3, "buy": 3, "bought": 3}
REFORMULATED = 0.5
"""The share of a click's grade that goes to the earlier query."""
Columns = dict[str, pa.Array]


def normalized(queries: pa.Array) -> list[str]:
    return tidy(shop_spelling(normalize_text(queries))).to_pylist()


def _named(columns: Columns, pattern: re.Pattern[str]) -> str | None:
    return next((name for name in columns if pattern.fullmatch(name)), None)


def _grades(columns: Columns, name: str) -> list[float]:
    if event := _named(columns, EVENT):
        words = pc.replace_substring_regex(pc.utf8_lower(columns[event]), UNDONE, "").to_pylist()
        return [max((grade for word, grade in EVENT_GRADES.items() if word in own), default=0) for own in words]
    if label := label_column(columns):
        return np.nan_to_num(grades_in(columns, label, name)).tolist()
    counted = [
        (grades_in(columns, column, name) > 0) * grade
        for own, grade in ((CLICKED, 1), (BOUGHT, 3))
        if (column := _named(columns, own))
    ]
    return np.max(counted, axis=0).tolist() if counted else [1.0] * len(next(iter(columns.values())))


def _in_time_order(columns: Columns, name: str) -> Sequence[int]:
    time = _named(columns, TIME)
    if time and pc.all(pc.match_substring_regex(columns[time], r"^\d+(\.\d+)?$")).as_py():
        return pc.sort_indices(columns[time].cast(pa.float64())).to_pylist()
    if time and pc.all(pc.match_substring_regex(columns[time], r"^\d{4}-\d\d-\d\d")).as_py():
        return pc.sort_indices(columns[time]).to_pylist()
    return range(len(next(iter(columns.values()))))


def _from_log(columns: Columns, query: str, name: str) -> list[tuple[str, str, float]]:
    """Query, product id and grade. A query with no click shares in those of the next, if their words are akin."""
    product = _named(columns, PRODUCT) or _named(columns, re.compile("id"))
    visit = _named(columns, VISIT)
    if product is None:
        raise ScblockError(
            f"{name} has the columns {quoted(columns, 30)}. Name the one with the catalogue's ids 'product_id'."
        )
    texts = columns[query].to_pylist()
    products = columns[product].to_pylist()
    grades = _grades(columns, name)
    keys = normalized(columns[query])
    visits = columns[visit].to_pylist() if visit else [""] * len(texts)
    events = [(text, own, grade) for text, own, grade in zip(texts, products, grades, strict=True) if text and own]
    searches: dict[str, list[list[int]]] = defaultdict(list)
    for row in _in_time_order(columns, name):
        if visits[row] and keys[row]:
            own = searches[visits[row]]
            own[-1].append(row) if own and keys[own[-1][0]] == keys[row] else own.append([row])
    for own in searches.values():
        for earlier, later in zip(own, own[1:], strict=False):
            related = {word[:3] for word in keys[earlier[0]].split()} & {word[:3] for word in keys[later[0]].split()}
            if related and not any(products[row] and grades[row] for row in earlier):
                events += [
                    (texts[earlier[0]], products[row], REFORMULATED * grades[row])
                    for row in later
                    if products[row] and grades[row]
                ]
    return events


def with_queries(queries: Table, column: str, texts: Sequence[str]) -> Table:
    ids = pa.array([f"added query {number}" for number in range(len(queries), len(queries) + len(texts))], TEXT)
    return stack_tables(
        [queries, replace(queries, ids=ids, given_ids=ids, cells=pa.table({column: pa.array(texts, TEXT)}))]
    )


def read_relevance(
    tables: list[Table], sources: list[Source | None], column: str | None, encoding: str | None
) -> tuple[list[Table], list[Labels | None]]:
    """Labels name a query by its id, or by its text in `column`. Queries that normalize alike count as one."""
    queries, catalogue = tables
    labels: list[Labels | None] = []
    for source in sources:
        if source is None:
            labels.append(None)
            continue
        name = name_of(source, "the labels")
        columns = label_columns(source, name, tables, encoding)
        query = _named(columns, QUERY)
        if query and column and not (queries.rows_of(columns[query]) >= 0).all():
            texts, products, grades = zip(*_from_log(columns, query, name) or [("", "", 0.0)], strict=True)
            keys = normalized(pa.array(texts, TEXT))
            known = set(normalized(queries.column(column)))
            queries = with_queries(
                queries,
                column,
                list({key: text for key, text in zip(keys, texts, strict=True) if key not in known}.values()),
            )
            rows = pc.index_in(pa.array(keys, TEXT), pa.array(normalized(queries.column(column)), TEXT))
            listed = IdPairs(queries.ids.take(rows), pa.array(products, TEXT), np.array(grades, np.float32))
        else:
            listed = read_label_file(source, [queries, catalogue], encoding)  # type: ignore[assignment]
        pairs = resolve(listed, [queries, catalogue], name, graded=True).pairs
        if column and queries.cells.num_columns == 1:
            alike = codes(pa.array(normalized(queries.column(column)), TEXT))[0]
            pairs = merge(
                [pairs._replace(left=np.unique(alike, return_index=True)[1][alike[pairs.left]].astype(np.int32))]
            )
        labels.append(Labels(pairs, False))
    return [queries, catalogue], labels
