"""The public sets, cut into other shapes: fewer duplicates, larger clusters, other sides, other columns, more noise."""

import random
import string
from typing import NamedTuple

import networkx
import numpy as np
import pandas as pd

from benchmarks.common import DataSet, read

ENTITY, SIDE = "scblock entity", "scblock side"
CYRILLIC = str.maketrans("abcdefghijklmnopqrstuvwxyz", "абкдефгхийклмнопкрстуввкиз")


class Shape(NamedTuple):
    name: str
    tables: list[pd.DataFrame]
    entities: list[np.ndarray]
    """Of each table's rows."""


def records_of(data: DataSet, with_test: bool = False) -> pd.DataFrame:
    """All tables as one, with each record's side and entity.

    Entities of a test split are left out, unless asked for. With no full match list, so are all that have no label.
    """
    tables = [read(path).assign(**{SIDE: side}) for side, path in enumerate(data.tables)]
    records, last = pd.concat(tables, ignore_index=True), len(tables) - 1
    if data.dedupe:
        clusters = read(data.folder / "clusters.csv").set_index("id").cluster
        return records.assign(**{ENTITY: clusters[records.id].factorize()[0]}).drop(columns="id")
    matches = data.known if data.all_matches is None else data.pair_set(data.all_matches)
    groups = sorted(map(sorted, networkx.connected_components(networkx.Graph(((0, a), (last, b)) for a, b in matches))))
    entity = {record: number for number, group in enumerate(groups) for record in group}
    records[ENTITY] = [
        entity.get(key, len(groups) + row) for row, key in enumerate(zip(records[SIDE], records.id, strict=True))
    ]
    if data.all_matches is None:
        records = records[records[ENTITY] < len(groups)]
    if (data.folder / "test.csv").exists() and not with_test:
        tested = {entity.get((0, a)) for a, _ in data.held_out(test_only=True)}
        records = records[~records[ENTITY].isin(tested)]
    return records.drop(columns="id")


def shape_of(name: str, records: pd.DataFrame) -> Shape:
    sides = [own.reset_index(drop=True) for _, own in records.groupby(SIDE)]
    tables = [own.drop(columns=[ENTITY, SIDE]).assign(id=own.index) for own in sides]
    return Shape(name, tables, [own[ENTITY].to_numpy() for own in sides])


def at_most(records: pd.DataFrame, size: int, rng: np.random.Generator) -> pd.DataFrame:
    """Whole entities."""
    return records[rng.random(records[ENTITY].max() + 1)[records[ENTITY]] < size / len(records)]


def _fewer_duplicates(records: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    keeps_all = rng.random(records[ENTITY].max() + 1)[records[ENTITY]] < rng.choice([0.01, 0.04, 0.15, 0.4])
    return records[keeps_all | ~records[ENTITY].duplicated()]


def _mistyped(text: str, rate: float, rng: random.Random) -> str:
    words = text.split()
    words = [word for word in words if rng.random() > 1.5 * rate] or words[:1]
    letters = list(" ".join(words))
    for place in range(len(letters)):
        if rng.random() < rate / 2:
            like = string.digits if letters[place].isdigit() else string.ascii_lowercase
            letters[place] = rng.choice(["", rng.choice(like), letters[place] + rng.choice(like)])
    return "".join(letters)


def _noisy(records: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    rate, typist, columns = rng.choice([0.02, 0.05, 0.1]), random.Random(int(rng.integers(1 << 30))), _columns(records)
    missing = float(rng.choice([0, 0.1, 0.25])) * (len(columns) > 2)
    noisy = records[columns].map(lambda text: _mistyped(text, rate, typist) * (typist.random() >= missing))
    return records.assign(**noisy.where(np.tile(rng.random((len(records), 1)) < 0.7, len(columns)), records[columns]))


def _larger_clusters(records: pd.DataFrame, size: int, rng: np.random.Generator) -> pd.DataFrame:
    """Generated: a few entities get many noisy copies of their records."""
    copies = np.minimum(rng.zipf(rng.choice([1.4, 1.8]), records[ENTITY].max() + 1), rng.choice([20, 100, 400]))
    grown = records.iloc[
        np.repeat(
            np.arange(len(records)),
            np.maximum(copies[records[ENTITY]] // records.groupby(ENTITY)[ENTITY].transform("size"), 1),
        )
    ]
    return _noisy(at_most(grown.reset_index(drop=True), min(size, 3_000), rng), rng)


def _columns(records: pd.DataFrame) -> list[str]:
    return [name for name in records if name not in (ENTITY, SIDE)]


def _other_columns(records: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Some columns dropped, or all joined into one."""
    columns = _columns(records)
    if rng.random() < 0.3:
        return records[[ENTITY, SIDE]].assign(text=records[columns].agg(" ".join, axis=1))
    telling = max(columns, key=lambda name: records[name].nunique() * records[name].str.len().clip(upper=30).mean())
    return records.drop(columns=[name for name in columns if name != telling and rng.random() < 0.5])


def _other_sides(records: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Two tables become one. One becomes two: at random, as a register and the rest, or with one record each."""
    if records[SIDE].nunique() == 2:
        return records.assign(**{SIDE: 0})
    place, kind = records.groupby(ENTITY).cumcount(), rng.integers(3)
    records = records.assign(**{SIDE: (rng.random(len(records)) < 0.5 if kind == 0 else place == 0).astype(int)})
    return records[place < 2] if kind == 2 else records


def _other_script(records: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Generated: the right table in Cyrillic letters, at times without vowels."""
    dropped, columns = str.maketrans("", "", "aeo" if rng.random() < 0.5 else ""), _columns(records)
    written = records[columns].map(lambda text: text.lower().translate(dropped).translate(CYRILLIC))
    return records.assign(**written.where(np.tile(records[[SIDE]] == 1, len(columns)), records[columns]))


def as_catalogue(name: str, records: pd.DataFrame) -> Shape:
    """Generated: each entity's first record, against its other records and many noisy copies of them."""
    rng = np.random.default_rng(list(name.encode()))
    records = at_most(records, int(rng.choice([100, 400, 1_500])), rng)
    is_first = ~records[ENTITY].duplicated()
    offers = _larger_clusters(records[~is_first], 3_000, rng)
    return shape_of(
        f"{name}, catalogue", pd.concat([records[is_first].assign(**{SIDE: 0}), offers.assign(**{SIDE: 1})])
    )


def reshaped(name: str, records: pd.DataFrame, seed: int) -> Shape:
    rng = np.random.default_rng([seed, *name.encode()])
    records, size = records.sample(frac=1, random_state=seed), int(rng.choice([40, 300, 2_000, 5_000, 5_000, 10_000]))
    steps = {
        "sides": (0.35, _other_sides),
        "fewer": (0.3, _fewer_duplicates),
        "size": (1, lambda own, rng: at_most(own, size, rng)),
        "thinned": (0.25, lambda own, rng: own[(own[SIDE] != rng.integers(2)) | (rng.random(len(own)) < 0.3)]),
        "columns": (0.35, _other_columns),
        "clusters": (0.12, lambda own, rng: _larger_clusters(own, size, rng)),
        "noise": (0.2, _noisy),
        "script": (0.1, _other_script),
    }
    for step, (chance, change) in steps.items():
        if rng.random() < chance and len(changed := change(records, rng)) >= 6:
            records, name = changed, f"{name}, {step}"
    return shape_of(f"{name} {seed}", records)


def tiny(name: str, records: pd.DataFrame, seed: int) -> Shape:
    """A few records, as in a first trial. Most have no match, and some have few columns."""
    rng = np.random.default_rng([seed, 1, *name.encode()])
    records = records.sample(frac=1, random_state=seed)
    records = records[records.groupby(ENTITY).cumcount() < 3]
    records = records[records[ENTITY].isin(rng.choice(records[ENTITY].unique(), (5, 12, 30, 100)[seed % 4]))]
    keeps_all = rng.random(records[ENTITY].max() + 1)[records[ENTITY]] < 0.3
    records = records[keeps_all | ~records[ENTITY].duplicated()]
    return shape_of(f"{name}, tiny {seed}", _other_columns(records, rng) if rng.random() < 0.4 else records)


def with_no_matches(name: str, records: pd.DataFrame) -> Shape:
    rng = np.random.default_rng([2, *name.encode()])
    records = records.sample(frac=1, random_state=0).drop_duplicates(ENTITY)
    return shape_of(f"{name}, no matches", at_most(records, int(rng.choice([300, 1_500])), rng))
