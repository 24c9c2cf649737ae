"""Which columns of a list of pairs hold the ids and the verdict, whatever they are called."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scblock.arrays import TEXT, Array, whole
from scblock.errors import ScblockError, quoted
from scblock.runtime import note
from scblock.tables.cells import UNNAMED_INDEX, blank_rows, text_table
from scblock.tables.headers import fold
from scblock.tables.ids import ID_LIKE
from scblock.tables.sources import Source, is_path, read_source
from scblock.tables.table import Table

YES = "true t yes y match matches same duplicate x wahr ja vrai oui si verdadero exact e relevant 是".split()
NO = "false f no n non-match nonmatch no_match non_match distinct different falsch nein faux non falso 否".split()
UNSURE = ["", "unsure", "u", "?", "skip", "maybe", "unknown", "nan", "null", "n/a", "na"]
WORDS = (
    dict.fromkeys(YES, 1.0)
    | dict.fromkeys([*NO, "no match", "not a match", "irrelevant", "i", "complement", "c"], 0.0)
    | dict.fromkeys(["partial", "substitute", "s"], 0.25)
    | dict.fromkeys(UNSURE, np.nan)
)
LABEL_NAMES = [
    re.compile(r"(true|gold|manual|actual)_?(label|match)|gold|truth|clerical_match_score"),
    re.compile(r"(is_?)?(label|match(ed|ing)?|same|duplicate|dup|correct|decision|answer|verdict)\??"),
    GRADE_NAMES := re.compile(r"rel(evance)?|grade|rating|judge?ment"),
    re.compile(r"target|class|y|(?!left|right|[lr]table|[lr]_)\w+_label"),
]
"""The likeliest first."""
SCORE_NAMES = re.compile(r"(match_)?(score|prob(ability)?|confidence)")
COUNT_NAMES = re.compile(r"(num_|n_)?(clicks|purchases|orders)")
PAIR_NUMBER_NAMES = re.compile(r"_id|pair_?id|index|row|nr|no|#|unnamed.*|rank|match_key")
ASIDE_NAMES = re.compile(
    r"(left|right|[lr]table|[lr])_.*|.*_([lrxy12]|by)|source.*"
    r"|.*(reviewer|user|annotator|labell?er|note|comment|date|time|split|batch)s?"
)
"""Columns of a label file that are surely no verdict."""
SIDE_NAMES = (
    re.compile(r"^(l|left|ltable|tablea|a)[_.]?id$|id_?(l|left|a|1|x)$|^left$"),
    re.compile(r"^(r|right|rtable|tableb|b)[_.]?id$|id_?(r|right|b|2|y)$|^right$"),
)
SOURCE_COLUMNS = ("left_source", "right_source")
CHANCE, SHOWN_FOR = "chance", "shown_for"
DRAWN_HEADER = ("left_id", "right_id", "label", CHANCE, SHOWN_FOR)
"""Of the files that `scblock label` writes."""


class IdPairs(NamedTuple):
    first: pa.Array
    second: pa.Array
    grades: Array
    """1 for a match, 0 for a non-match, NaN for unsure; relevance may take other values."""
    headers: tuple[str, str] = ("", "")
    sources: tuple[pa.Array, pa.Array] | None = None
    """Which table each id is from, where the file says."""
    chances: Array | None = None
    """With which `scblock label` drew each pair; NaN for one that it did not draw."""


def grades_of(values: pa.Array) -> Array | None:
    """None if a value is neither a number nor a word for yes, no or unsure."""
    encoded = pc.utf8_lower(values).dictionary_encode()
    try:
        known = [WORDS[v] if v in WORDS else float(v.replace(",", ".")) for v in encoded.dictionary.to_pylist()]
    except ValueError:
        return None
    return np.array(known, np.float32)[np.asarray(encoded.indices)]


def _is_yes_or_no(values: pa.Array) -> bool:
    grades = grades_of(values[:10_000])
    return grades is not None and set(grades[~np.isnan(grades)]) in ({0}, {1}, {0, 1})


def holds_ids(values: pa.Array, tables: list[Table]) -> bool:
    return any((table.rows_of(values[:1000]) >= 0).mean() > 0.5 for table in tables if len(values))


def _like_an_id(text: str, below: pa.Array) -> bool:
    """Whether it is a number, or differs from the next value in its digits alone."""
    own, *others = (re.sub(r"\d+", "0", value) for value in (text, *below[:1].to_pylist()))
    return own == "0" or ("0" in own and others == [own])


def label_columns(source: Source, name: str, tables: list[Table], encoding: str | None) -> dict[str, pa.Array]:
    cells = text_table(read_source(source, name, encoding).cells, name)
    cells = cells.drop_columns([UNNAMED_INDEX] if UNNAMED_INDEX in cells.column_names else [])
    if len(skipped := blank_rows(cells)):
        cells = cells.take(np.delete(np.arange(cells.num_rows), skipped))
    columns = {column: pc.utf8_trim_whitespace(whole(cells[column])) for column in cells.column_names}
    header = [re.sub(r" \(\d+\)$", "", column) for column in columns]
    if tables:
        known = np.any([table.rows_of(pa.array(header[:2], TEXT)) >= 0 for table in tables], axis=0).tolist()
    else:
        known = list(map(_like_an_id, header[:2], columns.values(), strict=False))
    if is_path(source) and len(header) > 1 and all(known):  # no header: the first line is a pair
        return {
            f"column {place}": pa.concat_arrays([pa.array([value], TEXT), values])
            for place, (value, values) in enumerate(zip(header, columns.values(), strict=True), 1)
        }
    return {
        fold(column).replace(" ", "_"): values
        for column, values in columns.items()
        if not len(values) or pc.max(pc.binary_length(values)).as_py() or LABEL_NAMES[1].fullmatch(fold(column))
    }


def grades_in(columns: dict[str, pa.Array], column: str, name: str) -> Array:
    grades = grades_of(columns[column])
    if grades is None:
        odd = [value for value in pc.unique(columns[column]) if grades_of(pa.array([value.as_py()], TEXT)) is None]
        raise ScblockError(
            f"{name}: the column {column!r} holds {quoted(odd)}. Use 1 and 0, true and false, or yes and no."
        )
    return grades


def label_column(columns: dict[str, pa.Array]) -> str | None:
    """By its name. In scblock's own files, which have ranks, the score is no label."""
    names = [*LABEL_NAMES, COUNT_NAMES, *[SCORE_NAMES] * ("rank" not in columns)]
    return next((column for name in names for column in columns if name.fullmatch(column)), None)


def _numbers_rows(column: str, columns: dict[str, pa.Array]) -> bool:
    """A first column that alone has no name is an exported index."""
    return bool(PAIR_NUMBER_NAMES.fullmatch(column)) or (column == "column_1" and "column_2" not in columns)


def _id_columns(columns: dict[str, pa.Array], label: str | None, tables: list[Table]) -> list[str]:
    sided = [[c for c in columns if side.search(c) and "cluster" not in c] for side in SIDE_NAMES]
    if all(sided):
        return [sided[0][0], sided[1][0]]
    ids = [column for column in columns if column != label]
    # Prefer ids to a pair's own number, an exported index, answers and notes, while two columns remain.
    for keep in (
        lambda c: not _numbers_rows(c, columns),
        lambda c: label or not _is_yes_or_no(columns[c]),
        lambda c: holds_ids(columns[c], tables),
        lambda c: c != "id",
        lambda c: ID_LIKE.search(c),
    ):
        ids = kept if len(kept := list(filter(keep, ids))) >= 2 else ids
    return ids[:2]


def _unnamed_label(columns: dict[str, pa.Array], others: list[str], name: str) -> str | None:
    """An answer in words that we do not know must not pass for a list of matches."""
    others = [
        c for c in others if not (_numbers_rows(c, columns) or ASIDE_NAMES.fullmatch(c) or SCORE_NAMES.fullmatch(c))
    ]
    answers = [c for c in others if _is_yes_or_no(columns[c])] or [
        c for c in others if 1 < pc.count_distinct(columns[c]).as_py() <= min(3, len(columns[c]) - 1)
    ]
    if len(answers) > 1:
        raise ScblockError(f"{name}: any of {quoted(answers)} could say which pairs match. Name that one 'label'.")
    return next(iter(answers), None)


def _sources_in(columns: dict[str, pa.Array], tables: list[Table]) -> tuple[pa.Array, pa.Array] | None:
    """Unless tables were stacked, `left_source` is a record's own column."""
    names = [("source_dataset_l", "source_dataset_r"), *[SOURCE_COLUMNS] * (not tables or bool(tables[0].origins))]
    return next(((columns[a], columns[b]) for a, b in names if a in columns and b in columns), None)


def _drawn(columns: dict[str, pa.Array], name: str) -> IdPairs:
    chances = grades_in(columns, CHANCE, name)
    if ((chances <= 0) | (chances > 1)).any():
        raise ScblockError(f"{name}: the column {CHANCE!r} must hold chances above 0 and up to 1, or nothing.")
    return IdPairs(columns["left_id"], columns["right_id"], grades_in(columns, "label", name), chances=chances)


def id_pairs(columns: dict[str, pa.Array], tables: list[Table], name: str) -> IdPairs:
    if set(DRAWN_HEADER) <= set(columns):
        return _drawn(columns, name)
    label = label_column(columns) if len(columns) > 2 else None
    ids = _id_columns(columns, label, tables)
    if len(ids) < 2:
        raise ScblockError(f"{name} has the column(s) {quoted(columns, 30)}. It needs two columns of ids.")
    others = [column for column in columns if column not in ids]
    if label is None or SCORE_NAMES.fullmatch(label):
        label = _unnamed_label(columns, others, name) or label
    if others and not (others == [label] and label == list(columns)[-1]):
        verdict = f"the label from {label!r}" if label else "every row as a match"
        note(f"{name}: the ids were taken from {quoted(ids)}, and {verdict}.")
    grades = grades_in(columns, label, name) if label else np.ones(len(columns[ids[0]]), np.float32)
    if label and not GRADE_NAMES.fullmatch(label) and pc.any(pc.match_substring_regex(columns[label], r"\d")).as_py():
        chances = np.where(grades == 0.5, np.nan, np.round(grades))
        grades = grades if (grades > 1).any() else chances
    return IdPairs(columns[ids[0]], columns[ids[1]], grades, (ids[0], ids[1]), _sources_in(columns, tables))
