"""Local maxima of pseudotime on the cell graph, and the saddle points between them."""

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree


def build_maximin_tree(graph: csr_matrix, pseudotime: np.ndarray) -> csr_matrix:
    """Build the spanning tree that maximises the minimum pseudotime on every path."""
    edges = graph.tocoo()
    edges.data = 1 + pseudotime.max() - np.minimum(pseudotime[edges.row], pseudotime[edges.col])
    return minimum_spanning_tree(edges)


def find_pseudotime_maxima(
    maximin_tree: csr_matrix, pseudotime: np.ndarray, min_prominence: float, min_cells: int
) -> list[int]:
    """Return the cells at local maxima of pseudotime, latest first.

    A maximum must exceed its saddle to a later maximum by `min_prominence`, with at least
    `min_cells` cells above that saddle.
    """
    edges = maximin_tree.tocoo()
    edge_times = np.minimum(pseudotime[edges.row], pseudotime[edges.col])
    subsets, subset_maxima, maxima = (
        DisjointSet(range(len(pseudotime))),
        list(range(len(pseudotime))),
        [],
    )
    for edge in np.argsort(-edge_times, kind="stable"):
        a, b = int(edges.row[edge]), int(edges.col[edge])
        lower, higher = sorted(
            (subset_maxima[subsets[a]], subset_maxima[subsets[b]]), key=pseudotime.__getitem__
        )
        if (
            pseudotime[lower] - edge_times[edge] >= min_prominence
            and subsets.subset_size(lower) >= min_cells
        ):
            maxima.append(lower)
        subsets.merge(a, b)
        subset_maxima[subsets[a]] = higher
    return sorted([higher, *maxima], key=pseudotime.__getitem__, reverse=True)


def compute_saddle_times(
    maximin_tree: csr_matrix, pseudotime: np.ndarray, cells: list[int]
) -> np.ndarray:
    """Return, for each pair of `cells`, the pseudotime above which they are disconnected."""

    def compute_path_minimum(cell: int, predecessors: np.ndarray) -> float:
        path = [cell]
        while predecessors[path[-1]] >= 0:
            path.append(predecessors[path[-1]])
        return float(pseudotime[path].min())

    search_trees = (breadth_first_order(maximin_tree, cell, directed=False)[1] for cell in cells)
    return np.array(
        [
            [compute_path_minimum(cell, predecessors) for cell in cells]
            for predecessors in search_trees
        ]
    )
