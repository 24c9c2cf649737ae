"""The correspondence graph: records are its nodes, known matches its edges, and entities its connected components."""

import numpy as np

from scblock.arrays import Array, distinct, pair_keys, split_keys


def sparsify_edges(edges: Array) -> Array:
    """Return edges with the same connected components, in which each fully labelled cluster is a star.

    Every node is joined to its hub, the lowest among itself and its neighbours. Each edge then joins two hubs.
    """
    nodes = np.arange(edges.max(initial=-1) + 1, dtype=edges.dtype)
    hubs = nodes.copy()
    np.minimum.at(hubs, np.maximum(*edges.T), np.minimum(*edges.T))
    left_hubs, right_hubs = hubs[edges.T]
    keys = np.append(pair_keys(hubs, nodes), pair_keys(left_hubs, right_hubs)[left_hubs != right_hubs])
    left, right = split_keys(distinct(keys))
    return np.column_stack([left, right])[left != right]


def label_components(edges: Array) -> Array:
    """Return each node's connected component. Components are numbered in the order of their lowest nodes."""
    import networkx

    components = np.empty(edges.max(initial=-1) + 1, np.int64)
    graph = networkx.empty_graph(len(components))
    graph.add_edges_from(sparsify_edges(edges).tolist())
    for number, nodes in enumerate(sorted(networkx.connected_components(graph), key=min)):
        components[list(nodes)] = number
    return components
