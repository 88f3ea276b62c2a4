"""Partition-based graph abstraction (PAGA; Wolf 2019): connectivity between cell groups."""

import igraph
import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import minimum_spanning_tree

from epiweave.numerics.graphs import seed_igraph, wrap_graph
from epiweave.numerics.sparse import compute_reciprocal

MIN_PLOTTED_CONNECTIVITY = 0.1


def compute_paga_connectivities(neighbours: csr_matrix, groups: np.ndarray) -> np.ndarray:
    """Return scanpy's ratio of observed to expected edges between groups, capped at 1.

    `neighbours` is directed: each row has one entry per neighbour of that cell.
    """
    import scanpy

    if (groups[neighbours.indices] == groups.repeat(np.diff(neighbours.indptr))).all():
        # scanpy raises ValueError if there is no edge between groups.
        return np.zeros((groups.max() + 1,) * 2)
    data = wrap_graph(neighbours, "distances")
    data.obs["group"] = pd.Categorical(groups)
    return scanpy.tl.paga(data, "group", out=True)["connectivities"].toarray()


def prune_paga_edges(connectivity: np.ndarray) -> np.ndarray:
    """Keep edges of at least `MIN_PLOTTED_CONNECTIVITY`, and the maximum spanning tree."""
    is_tree_edge = minimum_spanning_tree(csr_matrix(compute_reciprocal(connectivity))).toarray() > 0
    return connectivity * (
        is_tree_edge | is_tree_edge.T | (connectivity >= MIN_PLOTTED_CONNECTIVITY)
    )


def compute_paga_positions(connectivity: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Compute a Fruchterman-Reingold layout, initialised by Kamada-Kawai for few crossings."""
    network = igraph.Graph.Weighted_Adjacency(
        np.sqrt(prune_paga_edges(connectivity)), mode="undirected"
    )
    seed_igraph(rng)
    weights = network.es["weight"] if network.ecount() else None
    initial_positions = network.layout_kamada_kawai().coords
    return np.array(network.layout_fruchterman_reingold(weights, seed=initial_positions).coords)
