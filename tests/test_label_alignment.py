"""Labels that name the wrong rows are repaired or refused. Labels that are merely hard are accepted."""

import random

import pandas as pd
import pytest

import scblock
from scblock import ScblockError
from scblock.labels.known import read_labels
from scblock.runtime import running
from scblock.settings import Reading
from scblock.tables.table import read_tables

ROW_COUNT = 300


def generate_words(rng, count):
    return ["".join(rng.choices("abcdefghiklmnoprstuvz", k=6)) for _ in range(count)]


def link_tables(left_names, right_names):
    """Return two tables whose ids are their row numbers, and 100 of their matches."""
    rng = random.Random(1)
    order = rng.sample(range(len(left_names)), len(left_names))
    tables = [pd.DataFrame({"name": names}) for names in (left_names, [right_names[row] for row in order])]
    return *tables, [(order[row], row) for row in rng.sample(range(len(order)), 100)]


@pytest.fixture(scope="module")
def linked():
    rng = random.Random(0)
    names = sorted(" ".join(generate_words(rng, 3)) for _ in range(ROW_COUNT))
    return link_tables(names, [name[:-1] for name in names])


def read_matches(left, right, labels):
    with running() as run:
        matches = read_labels(labels, read_tables(left, right, Reading())).matches
    return set(zip(matches.left.tolist(), matches.right.tolist(), strict=True)), " ".join(run.notes)


@pytest.mark.parametrize("header", [["id1", "id2"], ["left_id", "right_id"], ["right_id", "left_id"]])
@pytest.mark.parametrize("is_reversed", [False, True])
def test_swapped_columns_are_restored_and_reported(linked, header, is_reversed):
    left, right, labels = linked
    frame = pd.DataFrame([pair[::-1] if is_reversed else pair for pair in labels], columns=header)
    matches, notes = read_matches(left, right, frame)
    assert matches == set(labels)
    assert ("were swapped" in notes) == (is_reversed != (header[0] == "right_id"))


@pytest.mark.parametrize("match_count", [3, 6])
def test_a_few_swapped_or_shifted_matches_are_reported(linked, match_count):
    left, right, labels = linked
    labels = labels[:match_count]
    assert read_matches(left, right, labels) == (set(labels), "")
    for wrong_labels, expected in (
        ([(b, a) for a, b in labels], "id columns exchanged"),
        ([(a + 1, b + 1) for a, b in labels], "shifted by one row"),
    ):
        matches, notes = read_matches(left, right, wrong_labels)
        assert matches == set(wrong_labels) and expected in notes


def test_swapped_columns_force_no_false_matches(linked):
    left, right, labels = linked
    matches = scblock.match(left, right, train=[pair[::-1] for pair in labels])
    assert set(labels) <= set(matches) and all(left.name[a][:-1] == right.name[b] for a, b in matches)


@pytest.mark.parametrize(
    ("left_step", "right_step", "cause"),
    [(1, 1, "both records are the rows before"), (-1, 0, "left record is the row after"), (0, 1, "right record")],
)
def test_ids_that_are_off_by_one_are_refused(linked, left_step, right_step, cause):
    left, right, labels = linked
    with pytest.raises(ScblockError, match=f"shifted by one row.*{cause}"):
        read_matches(left, right, [(a + left_step, b + right_step) for a, b in labels])


@pytest.mark.parametrize("table_count", [1, 2])
@pytest.mark.parametrize(("line_count", "cause"), [(1, "Realign the two id columns"), (7, "name the wrong rows")])
def test_a_shifted_id_column_is_refused(linked, table_count, line_count, cause):
    left, right, labels = linked
    shifted = [(a, b) for (a, _), (_, b) in zip(labels, labels[line_count:], strict=False)]
    if table_count == 1:
        left, right, shifted = (
            pd.concat([left, right], ignore_index=True),
            None,
            [(a, b + ROW_COUNT) for a, b in shifted],
        )
    with pytest.raises(ScblockError, match=cause):
        read_matches(left, right, shifted)


def test_shuffled_labels_of_large_entities_are_refused():
    rng = random.Random(0)
    entities = [" ".join(generate_words(rng, 12)) for _ in range(20)]
    table = pd.DataFrame({"name": [f"{entity} {word}" for entity in entities for word in generate_words(rng, 20)]})
    left_rows, right_rows = range(0, len(table), 2), range(1, len(table), 2)
    labels = list(zip(left_rows, right_rows, strict=True))
    assert read_matches(table, None, labels) == (set(labels), "")
    with pytest.raises(ScblockError, match="name the wrong rows"):
        read_matches(table, None, list(zip(left_rows, rng.sample(right_rows, len(right_rows)), strict=True)))


def test_synonyms_of_repeated_values_are_accepted():
    table = pd.DataFrame({"name": generate_words(random.Random(0), 80) * 15})
    labels = [(row, row + 40) for row in range(40)]
    assert read_matches(table, None, labels) == (set(labels), "")


def test_a_handful_of_dissimilar_matches_is_accepted(linked):
    left, right, _ = linked
    labels = [(row, row + 10) for row in range(8)]
    assert read_matches(left, right, labels) == (set(labels), "")


@pytest.mark.parametrize("table_count", [1, 2])
@pytest.mark.parametrize("synonym_share", [0.6, 0.9, 1.0])
def test_synonyms_are_accepted(table_count, synonym_share):
    rng = random.Random(0)
    vocabularies = generate_words(rng, 30), generate_words(rng, 30)
    entities = [rng.sample(range(30), 5) for _ in range(ROW_COUNT)]
    left, right, labels = link_tables(
        *(
            [" ".join(vocabularies[rng.random() < share][word] for word in entity) for entity in entities]
            for share in (0, synonym_share)
        )
    )
    if table_count == 1:
        left, right, labels = pd.concat([left, right], ignore_index=True), None, [(a, b + ROW_COUNT) for a, b in labels]
    assert read_matches(left, right, labels) == (set(labels), "")


def test_hard_matches_between_sorted_tables_are_accepted():
    rng = random.Random(0)
    names = [f"{topic} {word}" for topic in generate_words(rng, 10) for word in generate_words(rng, 30)]
    labels = [(row, row) for row in range(1, ROW_COUNT - 1, 3)]
    renamed = [generate_words(rng, 1)[0] if row % 3 == 1 else name for row, name in enumerate(names)]
    left, right = (pd.DataFrame({"name": values}) for values in (names, renamed))
    assert read_matches(left, right, labels) == (set(labels), "")


def test_image_file_names_are_no_evidence():
    paths = [f"photos/{word}.jpg" for word in generate_words(random.Random(0), ROW_COUNT)]
    table, labels = pd.DataFrame({"image": paths}), [(row, row + 1) for row in range(100)]
    assert read_matches(table, table, labels) == (set(labels), "")
