"""What a released version saved still opens, whole, and gives nearly the same pairs."""

import json
import tarfile

import pytest
from conftest import ROOT, pair_set, read

import scblock

ARCHIVES = sorted((ROOT / "tests" / "fixtures").glob("format-*.tar.xz"))
MODELS = {
    "auto": "offers",
    "auto-encoder": "jargon",
    "auto-unlabelled": "offers",
    "auto-rules": "offers",
    "scblock-ngram": "jargon",
    "bm25": "offers",
}


@pytest.fixture(scope="module", params=ARCHIVES, ids=lambda path: path.name)
def saved(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    with tarfile.open(request.param) as archive:
        archive.extractall(folder, filter="data")
    return folder


def assert_as_good(pairs, then, matches):
    assert len(pairs & matches) >= len(then & matches) - 0.005 * len(matches)
    assert len(pairs) <= 1.25 * len(then)


@pytest.mark.parametrize(("name", "data"), MODELS.items())
def test_a_model(saved, name, data, tmp_path):
    tables = (saved / data / "tableA.csv", saved / data / "tableB.csv")
    pairs = scblock.block(*tables, model=saved / name)
    assert_as_good(set(pairs), pair_set(read(saved / f"{name}.csv")), pair_set(read(saved / data / "matches.csv")))
    assert bool(pairs.summary["encoder"]) == (data == "jargon")

    scblock.Blocker.load(saved / name).save(tmp_path)
    assert scblock.block(*tables, model=tmp_path).to_pandas().equals(pairs.to_pandas())
    before, after = (json.loads((own / "settings.json").read_text())["settings"] for own in (saved / name, tmp_path))
    assert before.items() <= after.items()


@pytest.mark.parametrize("name", ["auto", "auto-rules"])
def test_a_model_keeps_every_known_match(saved, name):
    known = pair_set(read(saved / "offers" / "train.csv"))
    pairs = scblock.block(
        saved / "offers" / "tableA.csv", saved / "offers" / "tableB.csv", model=saved / name, budget=1
    )
    assert known <= set(pairs) and len(pairs) <= len(known) + 5


@pytest.mark.parametrize("name", ["index", "index-rules"])
def test_an_index(saved, name):
    index, held = scblock.Index.open(saved / name), read(saved / "offers" / "tableB.csv")
    held = held.drop(held.index[5:15])
    pairs = set(index.search(saved / "offers" / "tableA.csv"))
    assert_as_good(pairs, pair_set(read(saved / f"{name}.csv")), pair_set(read(saved / "offers" / "matches.csv")))
    found = index.search(held, k=10).to_pandas(with_records=True).query("left_id == right_id")
    assert len(index) == len(found) == len(held)
    assert all(found[f"left_{column}"].equals(found[f"right_{column}"]) for column in held)
    index.add(held.head(1).assign(id="one more"))
    assert len(scblock.Index.open(saved / name)) == len(held) + 1


def test_a_label_file(saved, run):
    tables, before = (saved / "offers" / "tableA.csv", saved / "offers" / "tableB.csv"), read(saved / "labels.csv")
    run("label", *tables, "-o", saved / "labels.csv", typed="u\nq\n")
    after = read(saved / "labels.csv")
    assert len(after) > len(before) and after.iloc[: len(before), :3].equals(before.iloc[:, :3])
    assert pair_set(before.query("label == '1'")) <= set(scblock.block(*tables, saved / "labels.csv", budget=2))


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The released format 2, whose archive also has label files, their models, and an index with no model."""
    directory = tmp_path_factory.mktemp("released")
    with tarfile.open(ROOT / "tests" / "fixtures" / "format-2-released.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    return directory


@pytest.mark.parametrize("name", ["labels", "labels-plain"])
def test_label_files_with_and_without_chances_and_their_models(released, name):
    tables = (released / "offers" / "tableA.csv", released / "offers" / "tableB.csv")
    matches = pair_set(read(released / "offers" / "matches.csv"))
    pairs = scblock.block(*tables, released / f"{name}.csv")
    assert_as_good(set(pairs), pair_set(read(released / f"{name}-pairs.csv")), matches)
    pairs = scblock.block(*tables, model=released / f"auto-{name}")
    assert_as_good(set(pairs), pair_set(read(released / f"auto-{name}.csv")), matches)


def test_an_index_with_no_model(released):
    pairs = scblock.Index.open(released / "index-unlabelled").search(released / "offers" / "tableA.csv")
    matches = pair_set(read(released / "offers" / "matches.csv"))
    assert_as_good(set(pairs), pair_set(read(released / "index-unlabelled.csv")), matches)
