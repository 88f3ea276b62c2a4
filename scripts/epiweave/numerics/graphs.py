"""Nearest-neighbour graphs."""

import random
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from anndata import AnnData
from scipy.sparse import csr_matrix

from epiweave.numerics.kernels import compile_kernel, limit_numba_threads
from epiweave.numerics.neighbours import Neighbours, find_cell_neighbours


class NeighbourGraphs(NamedTuple):
    """Directed distances and UMAP's fuzzy graph. `neighbour_count` includes the cell itself."""

    distances: csr_matrix
    connectivities: csr_matrix
    neighbour_count: int


GraphBuilder = Callable[[np.ndarray, int], NeighbourGraphs]


def build_jaccard_graph(coordinates: np.ndarray, k: int) -> csr_matrix:
    return build_shared_neighbour_graph(find_cell_neighbours(coordinates, k).indices)


def build_shared_neighbour_graph(indices: np.ndarray) -> csr_matrix:
    """Weight each edge by the Jaccard index of its two cells' neighbourhoods."""
    directed = build_adjacency_matrix(indices, _compute_jaccard_weights(indices))
    return (directed + directed.T) / 2


def build_fuzzy_graph(neighbours: Neighbours) -> csr_matrix:
    """Build UMAP's fuzzy graph (McInnes 2018): each cell's weights sum to log2(k)."""
    from umap.umap_ import fuzzy_simplicial_set

    n_cells, k = neighbours.indices.shape
    with limit_numba_threads():
        return fuzzy_simplicial_set(
            np.empty((n_cells, 0)),
            k + 1,
            random_state=None,
            metric=None,
            # umap-learn expects each cell as its own first neighbour.
            knn_indices=np.column_stack([np.arange(n_cells), neighbours.indices]),
            knn_dists=np.pad(neighbours.distances, ((0, 0), (1, 0))),
        )[0].tocsr()


def build_knn_graphs(coordinates: np.ndarray, k: int) -> NeighbourGraphs:
    """Build the graphs of `k` nearest neighbours, including the cell itself."""
    neighbours = find_cell_neighbours(coordinates, k - 1)
    return NeighbourGraphs(
        build_adjacency_matrix(*neighbours),
        build_fuzzy_graph(neighbours),
        neighbours.indices.shape[1] + 1,
    )


def build_neighbour_graphs(
    coordinates: np.ndarray, k: int, builder: GraphBuilder = build_knn_graphs
) -> tuple[dict[str, csr_matrix], dict[str, Any]]:
    """Build `obsp` and `uns["neighbors"]` in scanpy's format. `k` includes the cell itself."""
    distances, connectivities, k = builder(coordinates, k)
    graphs = {"distances": distances, "connectivities": connectivities}
    params = {"n_neighbors": k, "method": "umap", "metric": "euclidean", "use_rep": "X_embedding"}
    return graphs, {f"{name}_key": name for name in graphs} | {"params": params}


def wrap_graph(graph: csr_matrix, key: str) -> AnnData:
    """Return an AnnData in which scanpy finds `graph` as the `distances` or `connectivities`."""
    return AnnData(
        shape=(graph.shape[0], 0), obsp={key: graph}, uns={"neighbors": {f"{key}_key": key}}
    )


def seed_igraph(rng: np.random.Generator) -> None:
    import igraph

    igraph.set_random_number_generator(random.Random(int(rng.integers(2**32))))


def build_adjacency_matrix(indices: np.ndarray, weights: np.ndarray) -> csr_matrix:
    """Convert cells x neighbours arrays to a sparse cells x cells matrix."""
    n_cells, k = indices.shape
    arrays = (weights.ravel().copy(), indices.ravel().copy(), np.arange(n_cells + 1) * k)
    return csr_matrix(arrays, shape=(n_cells, n_cells))


@compile_kernel
def _compute_jaccard_weights(indices: np.ndarray) -> np.ndarray:
    """Return the Jaccard index of each edge. A neighbourhood includes the cell itself."""
    n_cells, k = indices.shape
    weights, marked_by = np.empty((n_cells, k), np.float32), np.full(n_cells, -1, np.int32)
    for cell in range(n_cells):
        marked_by[cell] = cell
        for neighbour in indices[cell]:
            marked_by[neighbour] = cell
        for rank in range(k):
            shared_count = 1
            for second_rank in range(k):
                shared_count += marked_by[indices[indices[cell, rank], second_rank]] == cell
            weights[cell, rank] = shared_count / (2 * (k + 1) - shared_count)
    return weights
