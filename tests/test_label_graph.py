"""Entities are the connected components of a networkx graph, which only runs with labels load."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scblock.groups import components, pairs_within
from scblock.labels.graph import label_components, sparsify_edges
from scblock.labels.known import Labels
from scblock.scored import Scored


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), max_size=40))
def test_components_equal_those_of_union_find(edge_list):
    edges = np.array(edge_list, np.int32).reshape(-1, 2)
    roots = components(Scored.of(*edges.T, 1.0), edges.max(initial=-1) + 1)
    assert label_components(edges).tolist() == np.unique(roots, return_inverse=True)[1].tolist()


@pytest.mark.parametrize("table_count", [1, 2])
def test_a_labelled_cluster_becomes_a_star(table_count):
    labels = Labels(pairs_within([np.arange(600) % 2] * table_count, 1.0), table_count == 1)
    assert len(sparsify_edges(labels.links)) == 600 * table_count - 2
    assert len(set(zip(labels.entities, labels.matches.left % 2, strict=True))) == len(set(labels.entities)) == 2


def test_networkx_is_imported_only_with_labels():
    script = (
        "import sys, scblock\n"
        "table = [{'name': name} for name in ('red fan', 'red fans', 'oak lamp')]\n"
        "scblock.block(table), scblock.match(table)\n"
        "print('networkx' in sys.modules)\n"
        "scblock.block(table, train=[(0, 1)])\n"
        "print('networkx' in sys.modules)\n"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert result.stdout.split() == ["False", "True"]
