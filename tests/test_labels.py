import json
import re

import pandas as pd
import pytest
from conftest import pair_set

import scblock
from scblock import ScblockError
from scblock.labels.known import read_labels
from scblock.runtime import running
from scblock.settings import Reading
from scblock.tables.table import read_tables

LEFT = pd.DataFrame({"id": ["1", "2", "3"], "name": ["ant", "bee", "cat"]})
RIGHT = pd.DataFrame({"id": ["1", "2", "3", "4"], "name": ["cats", "ants", "bees", "dogs"]})
DEDUPE_JSON = {
    "match": [{"__class__": "tuple", "__value__": [{"name": a}, {"name": f"{a}s"}]} for a in ("ant", "bee")],
    "distinct": [[{"name": "cat"}, {"name": "dogs"}]],
}
FORMS = {
    "plain.csv": "ltable_id,rtable_id,label\n1,2,1\n2,3,1\n3,4,0\n",
    "unlabelled.csv": "shop,supplier\n1,2\n2,3\n1,2\n",
    "headless.csv": "1,2\n2,3\n",
    "words.csv": "a;b;Same?\n1;2;YES\n2;3;yes\n3;4;no\n3;1;unsure\n",
    "booleans.csv": "verdict,x,y\nTrue,1,2\nTRUE,2,3\nfalse,3,4\n",
    "turned.csv": "right_id,left_id\n2,1\n3,2\n",
    "clusters.csv": "id,cluster,source\n1,p,left\n2,p,right\n2,q,left\n3,q,right\n3,r,left\n",
    "splink.csv": "source_dataset_l,unique_id_l,source_dataset_r,unique_id_r,clerical_match_score\n"
    "left,1,right,2,1\nright,3,left,2,0.9\nleft,3,right,4,0.1\n",
    "zingg.csv": "z_cluster,z_isMatch,z_zsource,id,name\nk,1,left,1,ant\nk,1,right,2,ants\nl,1,right,3,bees\n"
    "l,1,left,2,bee\nm,2,left,3,cat\nm,2,right,1,cats\n",
    "floats.csv": "left_id,right_id\n1.0,2.0\n2.0,3.0\n",
    "graph.csv": "source,target\n1,2\n2,3\n",
    "chances.csv": "id,match_id,confidence\n1,2,1\n2,3,0.9\n3,4,0.1\n",
    "two-labels.csv": "left_id,right_id,left_label,predicted_label,true_label\n1,2,a,0,1\n2,3,b,1,1\n3,4,c,1,0\n",
    "indexed.csv": ",0,1\n0,1,2\n1,2,3\n",
    "numbered.csv": "nr,shop,supplier,reviewer\n1,1,2,x\n2,2,3,z\n3,2,3,z\n",
    "numbers.csv": "id,cluster_no,source\n1,0,left\n2,0,right\n2,1,left\n3,1,right\n3,-1.0,left\n4,-1.0,right\n",
    "dedupe.json": json.dumps(DEDUPE_JSON),
}


def matches_in(source, right=RIGHT):
    tables = read_tables(LEFT, right, Reading())
    rows = read_labels(source, tables).matches
    return {(tables[0].ids[a].as_py(), tables[-1].ids[b].as_py()) for a, b, _ in zip(*rows, strict=True)}


@pytest.mark.parametrize("name", FORMS)
def test_form(name, tmp_path):
    (tmp_path / name).write_text(FORMS[name])
    assert matches_in(tmp_path / name) == {("1", "2"), ("2", "3")}


def test_reversed_self_and_conflicting_pairs():
    with running() as run:
        found = matches_in([("2", "1", 1), ("1", "2", 1), ("3", "3", 1), ("1", "3", 1), ("3", "1", 0)], None)
    assert found == {("1", "2")}
    assert "itself" in run.notes[0] and "both match and non-match" in run.notes[1]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([("1", "2"), ("01", "3"), ("02", "3")], "not in the left table: '01'"),
        (
            [{"left_id": n, "right_id": 2, "rank": 1, "status": "rejected" if n > 1 else "ok"} for n in (1, 2, 3)],
            "'ok'",
        ),
        ([{"left_id": "1", "right_id": "2", "label": "0"}], "no matches"),
        ([{"left_id": "1", "right_id": "2", "label": "perhaps"}], "'perhaps'"),
    ],
)
def test_refusals(labels, message):
    with pytest.raises(ScblockError, match=message):
        matches_in(labels)


def test_a_label_column_never_enters_the_text():
    table = pd.DataFrame({"name": ["ant", "ants", "bee", "wasp"], "species": ["x", "x", "y", "y"]})
    pairs = scblock.block(table, label_column="species")
    assert pairs.summary["tables"][0]["columns"] == ["name"] and {(0, 1), (2, 3)} <= set(pairs)


def test_a_label_that_names_a_deleted_row_is_passed_over_and_counted(small):
    gone = set(small.train.rtable_id[:3])
    pairs = scblock.block(small.left, small.right[~small.right.id.isin(gone)], small.train)
    assert pairs.summary["judging_matches"] == (~small.train.rtable_id.isin(gone)).sum()
    assert re.search(
        r"names \d+ id\(s\) that are not in the right table.*passed over", " ".join(pairs.summary["notes"])
    )


@pytest.mark.parametrize("turned", [False, True])
def test_the_records_show_which_way_round_shared_ids_stand(small, turned):
    left, right = (own.assign(id=own.id.str[1:]) for own in (small.left, small.right))
    labels = [(a[1:], b[1:]) for a, b in pair_set(small.train) if int(b[1:]) < 100]
    written = [pair[::-1] for pair in labels] if turned else labels
    pairs = scblock.block(left[left.id != labels[0][0]], right[right.id != labels[0][0]], written, budget=1)
    assert set(pairs) == {(a, b) for a, b in labels if labels[0][0] not in (a, b)}


def test_evaluating_without_the_tables(tmp_path):
    (tmp_path / "pairs.csv").write_text("a1,b1\na2,b1\n")
    (tmp_path / "truth.csv").write_text("a1,b1\na3,b2\n")
    clusters = [{"id": own, "cluster": 0, "source": "left" if "a" in own else "right"} for own in ("a1", "a2", "b1")]
    results = [scblock.evaluate(tmp_path / "pairs.csv", truth) for truth in (tmp_path / "truth.csv", clusters)]
    assert [(own.pairs, own.found, own.matches) for own in results] == [(2, 1, 2), (2, 2, 2)]
