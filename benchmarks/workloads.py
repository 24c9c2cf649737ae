"""The large inputs of the speed benchmarks, written once under out/."""

import runpy
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from benchmarks.common import OUT, ROOT, DataSet, folder_of, read

FOLDER = OUT / "workloads"
OFFERS = {"offers-5k": (1_200, 5_500), "offers-55k": (12_000, 55_000)}
OFFERS |= {"offers-200k": (10_000, 200_000), "offers-2m": (100_000, 2_000_000)}
SONGS = ("songs-116k", "songs-and-food-94k", "songs-and-food-935k")
GENERATED_SONGS = {
    "generated-songs-240k": 240_000,
    "generated-songs-1m": 10**6,
    "generated-songs-2.4m": 2_400_000,
    "generated-songs-10m": 10**7,
}


def _write_songs(name: str) -> None:
    """The peers do best on these three columns, so everyone gets only them."""
    source = folder_of("musicbrainz-116k")
    records = read(source / "table.csv")[["id", "title", "artist", "album"]].merge(read(source / "clusters.csv"))
    if "food" in name:
        food = read(folder_of("openfoodfacts-titles") / "table.csv").assign(id=lambda own: "food " + own.id)
        records = pd.concat([records, food.assign(cluster=food.id)]).fillna("")
    if name.endswith("94k"):
        records = records[records.cluster.factorize()[0] % 10 == 0]
    (FOLDER / name).mkdir(parents=True, exist_ok=True)
    records[["id", "cluster"]].to_csv(FOLDER / name / "clusters.csv", index=False)
    records.drop(columns="cluster").to_csv(FOLDER / name / "table.csv", index=False)


def _write_generated(name: str) -> None:
    """The real songs, among records that match nothing. Those take the songs' lengths, and words as often as the songs
    have them. Where a word stands once there, it is made anew, so that the vocabulary grows as a real one does.
    """
    songs, rng = workload("songs-116k"), np.random.default_rng(0)
    real, count = read(songs.tables[0]), GENERATED_SONGS[name] - len(read(songs.tables[0]))
    like, filler = (
        rng.integers(len(real), size=count),
        {"id": pc.binary_join_element_wise("made ", pa.array(np.arange(count)).cast(pa.string()), "")},
    )
    for column in ("title", "artist", "album"):
        lists = real[column].str.split()
        words, sizes = lists.explode().dropna(), lists.str.len().to_numpy()[like]
        is_rare, words = (words.map(words.value_counts()) == 1).to_numpy(), pa.array(words, pa.string())
        drawn = rng.integers(len(words), size=sizes.sum())
        ends = pc.utf8_slice_codeunits(words.filter(is_rare), 3).take(rng.integers(is_rare.sum(), size=len(drawn)))
        new = pc.binary_join_element_wise(pc.utf8_slice_codeunits(words, 0, 3).take(drawn), ends, "")
        made = pc.if_else(is_rare[drawn], new, words.take(drawn))
        filler[column] = pc.binary_join(pa.ListArray.from_arrays(np.append(0, np.cumsum(sizes)), made), " ")
    records = pa.concat_tables([pa.table({key: pa.array(real[key], pa.string()) for key in filler}), pa.table(filler)])
    (FOLDER / name).mkdir(parents=True, exist_ok=True)
    shutil.copy(songs.folder / "clusters.csv", FOLDER / name)
    pyarrow.csv.write_csv(records.take(rng.permutation(len(records))), FOLDER / name / "table.csv")


def generated_offers() -> DataSet:
    folder = runpy.run_path(str(ROOT / "datasets" / "generate.py"))["generate"](FOLDER / "offers", 3_000, 6_000, seed=7)
    return DataSet("generated offers", folder)


def workload(name: str) -> DataSet:
    if name in OFFERS and not (FOLDER / name / "valid.csv").exists():
        runpy.run_path(str(ROOT / "datasets" / "generate.py"))["generate"](FOLDER / name, *OFFERS[name])
    if name in SONGS and not (FOLDER / name / "table.csv").exists():
        _write_songs(name)
    if name in GENERATED_SONGS and not (FOLDER / name / "table.csv").exists():
        _write_generated(name)
    return DataSet(name, FOLDER / name if name in (*OFFERS, *SONGS, *GENERATED_SONGS) else None)
