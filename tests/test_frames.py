"""Tables from other libraries. CI also runs this file with the oldest and the newest of them."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import scblock

SOURCES = {
    "a DuckDB relation": lambda frame: duckdb.connect().from_df(frame),
    "a record batch reader": lambda frame: pa.Table.from_pandas(frame).to_reader(max_chunksize=30),
    "a lazy Polars frame": lambda frame: pl.from_pandas(frame).lazy(),
    "a concatenated frame": lambda frame: pd.concat([frame[:40], frame[40:]]).set_index("id"),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_it_gives_what_the_file_gives(kind, small):
    pairs = scblock.block(*map(SOURCES[kind], (small.left, small.right)))
    assert list(pairs) == list(scblock.block(*small.files))
    assert duckdb.sql("select count(*) from pairs").fetchall() == [(len(pairs),)]


def test_a_stream_is_read_once(small):
    truth = pa.Table.from_pandas(small.matches).to_reader()
    assert scblock.evaluate(small.matches.iloc[:, :2], truth).recall == 1


@pytest.mark.parametrize(
    "table",
    [
        pa.table({"name": ["red fan", "oak lamp", "red fan"], "size": pa.array(np.float16([1.5, 2, 1.5]))}),
        pl.DataFrame(
            {"name": ["red fan", "oak lamp", "red fan"], "code": pl.Series([2**100, 5, 2**100], dtype=pl.Int128)}
        ),
        pa.table(
            {
                "id": pa.array(["0", "1", "2", ""], pa.string_view()),
                "name": pa.array(["red fan", "oak", "red fan", ""], pa.string_view()),
            }
        ),
        [{"name": "red fan \ud83d"}, {"name": "oak lamp", "\udc00": ""}, {"name": "red fan \ud83d"}],
    ],
    ids=["float16", "Int128", "string_view with a blank row", "lone surrogates"],
)
def test_rare_types(table):
    assert [tuple(map(int, pair)) for pair in scblock.block(table, budget=1)] == [(0, 2)]


def test_lone_surrogates_in_json(tmp_path):
    (tmp_path / "t.jsonl").write_text('{"name": "red fan \\ud83d"}\n{"name": "oak"}\n{"name": "red fan"}\n')
    assert list(scblock.block(tmp_path / "t.jsonl", budget=1)) == [(0, 2)]


def test_an_index_takes_a_concatenated_frame_with_a_text_index(small, tmp_path):
    held = small.right.set_index("id")
    index = scblock.Index.build(held[:100], tmp_path)
    assert index.add(pd.concat([held[100:103], held[103:105]])) == 5 and len(index) == 105


def test_a_batch_is_also_paired_with_itself(small, tmp_path):
    index, batch = scblock.Index.build(small.right[:75], tmp_path), pd.concat([small.left, small.right[75:]])
    found = index.search(batch, among_new=True).to_pandas()
    assert set(zip(found.left_id, found.right_id, strict=True)) >= set(index.search(batch))
    assert small.recall(zip(found.left_id, found.right_id, strict=True)) > 0.9
    assert list(found.right_source == "new") == list(found.right_id.isin(batch.id))
