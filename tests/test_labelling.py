"""`scblock label`, answered from the truth of generated tables."""

import os
import random
import subprocess
import sys

import pytest
from conftest import pair_set, read
from people import garbled, matches_of, people, recall_of

import scblock
from scblock.labelling.session import Answer, Labelling


def answer_screens(work, clusters, screens, slips=0.0):
    entity, rng = dict(zip(clusters.id, clusters.cluster, strict=True)), random.Random(0)
    for _ in range(screens):
        screen = work.screen()
        same = [entity[own] == entity[screen.record_id] for own, _ in screen.candidates]
        work.answer([at for at, own in enumerate(same) if own != (rng.random() < slips)])


@pytest.mark.parametrize("slips", [0, 0.02])
def test_two_hundred_screens_give_a_figure_that_holds(slips, tmp_path):
    table, clusters = people([14] * 100 + [3] * 300 + [1] * 300)
    table, path = garbled(table, 0.1), tmp_path / "labels.csv"
    answer_screens(work := Labelling(table, None, path), clusters, 200, slips)
    pairs = scblock.block(table, train=path)
    unseen = matches_of(clusters) - set(map(frozenset, pair_set(read(path).query("label == '1'"))))
    assert pairs.recall_interval[0] <= recall_of(pairs, unseen) <= pairs.recall_interval[1]
    assert recall_of(pairs, unseen) >= recall_of(scblock.block(table), unseen) - 0.01
    assert pairs.recall_interval[0] > 0.85 and "Recall" in work.progress()


def test_the_chances_add_up_to_the_matches(tmp_path):
    table, clusters = people([12] * 40 + [2] * 300 + [1] * 300)
    answer_screens(Labelling(table, None, tmp_path / "labels.csv"), clusters, 150)
    found = read(tmp_path / "labels.csv").query("label == '1'")
    assert (1 / found.chance.astype(float)).sum() / 2 == pytest.approx(len(matches_of(clusters)), rel=0.2)


def test_it_goes_deeper_while_the_answers_are_yes(tmp_path):
    table, clusters = people([25] * 20)
    answer_screens(Labelling(table, None, tmp_path / "labels.csv"), clusters, 30)
    assert read(tmp_path / "labels.csv").query("label == '1'").shown_for.value_counts().max() > 11


def test_the_prompt_saves_undoes_and_resumes(run, small):
    arguments = ("label", *small.files, "-o", "labels.csv", "--depth", 4)
    run(*arguments, typed="y\nn\nb\n9\nu\n")
    first = read("labels.csv")
    assert sorted(first.label) == ["0"] * 3 + ["1"] + ["unsure"] * 4
    small.right[small.right.id != first.right_id[1]].to_csv("fewer.csv", index=False)
    run("label", small.files[0], "fewer.csv", *arguments[3:], typed="n\nq\n")
    both = read("labels.csv")
    assert both.head(8).drop(columns="chance").equals(first.drop(columns="chance")) and both.shown_for.nunique() == 3


def test_a_yes_to_a_low_score_counts_once_it_is_confirmed(run, small):
    for typed, expected in (("4\n", "unsure"), ("4\ny\n", "1"), ("4\nn\n", "0")):
        run("label", *small.files, "-o", path := f"{expected}.csv", "--depth", 4, typed=typed)
        assert sorted(read(path).label) == sorted(["0"] * 3 + [expected])


@pytest.mark.parametrize(("score", "yeses"), [(0, 1), (-4, 2), (-7, 3), (float("-inf"), 3)])
def test_a_lower_score_takes_more_yeses(score, yeses):
    answer = Answer(("a", "b"), (0, 1), float("nan"), score=score)
    for _ in range(yeses):
        assert answer.grade != 1 and answer.answered(0).grade == 0
        answer = answer.answered(1)
    assert (answer.grade, answer.unconfirmed) == (1, 0)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_keys_typed_ahead_are_not_lost(small, tmp_path):
    keyboard, terminal = os.openpty()
    os.write(keyboard, b"ynu1\r-1nq")
    command = [sys.executable, "-m", "scblock", "label", *small.files, "-o", tmp_path / "labels.csv"]
    subprocess.run(command, stdin=terminal, stdout=subprocess.DEVNULL, check=True, timeout=120)
    shown = read(tmp_path / "labels.csv").groupby("shown_for", sort=False).label.max()
    assert list(shown)[:3] == ["1", "0", "unsure"] and len(shown) >= 4
