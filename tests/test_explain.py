import json

import pandas as pd
import pytest
from people import as_two_tables, people

import scblock


@pytest.fixture(scope="module")
def linked():
    return as_two_tables(*people([2] * 300))


def effects(why, kind):
    return {part.name: part.effect for part in why.parts if part.kind == kind}


@pytest.mark.parametrize("labelled", [False, True])
def test_columns_that_agree_add_more_than_when_they_do_not(linked, labelled):
    (left, right, matches), (a, b) = linked, linked[2].iloc[-1]
    train = matches[:200] if labelled else None
    moved = right.assign(address=right.address.where(right.id != b, "77 qqqxw lane"))
    same, other = (scblock.block(left, own, train) for own in (right, moved))
    why = same.explain(a, b)
    assert why.kept and why.score == pytest.approx(same.to_pandas().query("left_id == @a").score.max(), abs=1e-3)
    assert effects(why, "column")["address"] > effects(other.explain(a, b), "column")["address"] + 0.5


def test_a_rival_is_named_and_takes_from_the_score(linked):
    (left, right, _), (a, b) = linked, linked[2].iloc[0]
    rival = left[left.id == a].assign(id="twin")
    alone, crowded = (scblock.block(left, own).explain(a, b) for own in (right, pd.concat([right, rival])))
    taken = effects(crowded, "rival")["rival twin for the left"]
    assert crowded.score < alone.score and taken < sum(effects(alone, "rival").values()) - 0.5


def test_why_a_pair_is_not_there(linked):
    (left, right, matches), (a, b) = linked, linked[2].iloc[0]
    pairs = scblock.block(left, right)
    dropped = pairs.cut(budget=10**6).to_pandas().nsmallest(1, "score").iloc[0]
    assert "under the cut" in pairs.explain(dropped.left_id, dropped.right_id).reason
    assert (
        "among each other's 20 nearest"
        in pairs.explain(
            a, (set(right.id) - {b} - set(pairs.cut(budget=10**6).to_pandas().query("left_id == @a").right_id)).pop()
        ).reason
    )
    parted = scblock.block(
        left.assign(land="a"), right.assign(land=(right.id == b).map({True: "b", False: "a"})), within="land"
    )
    assert "--within forbids" in parted.explain(a, b).reason
    assert "known match" in scblock.block(left, right, matches[:5]).explain(b, a).reason
    assert scblock.block(left, right, method="bm25").explain(a, b).parts[0].effect is None


def test_the_command(run, small):
    a, b, *_ = small.matches.iloc[0]
    assert "title" in run("explain", *small.files, "--pair", a, b).stdout
    why = json.loads(run("explain", *small.files, "--pair", a, b, "--k", 1, "--json").stdout)
    assert why["cut"] == "k = 1" and why["left_id"] == a
    assert "has no id 'gone'" in run("explain", *small.files, "--pair", a, "gone", status=2).stderr
