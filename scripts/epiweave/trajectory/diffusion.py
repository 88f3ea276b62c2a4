"""Affinity graphs and diffusion maps (Coifman 2005, Haghverdi 2016)."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix, diags
from scipy.sparse.csgraph import minimum_spanning_tree

from epiweave.numerics.decomposition import normalise_signs
from epiweave.numerics.graphs import build_adjacency_matrix, wrap_graph
from epiweave.numerics.neighbours import find_cell_neighbours

# Without a floor, a small tight group would be nearly disconnected and dominate pseudotime.
MIN_EDGE_WEIGHT = 0.05


class DiffusionMap(NamedTuple):
    """Leading eigenpairs of the transition matrix, the stationary one first, as in scanpy."""

    vectors: np.ndarray
    eigenvalues: np.ndarray

    @property
    def multiscale_coordinates(self) -> np.ndarray:
        """Coordinates whose distances sum the diffusion over all time scales."""
        eigenvalues = self.eigenvalues[1:]
        return self.vectors[:, 1:] * eigenvalues / (1 - eigenvalues)


def build_affinity_graph(coordinates: np.ndarray, k: int) -> csr_matrix:
    """Build a symmetric Gaussian kernel on `k` neighbours, with adaptive bandwidth.

    A cell's bandwidth is the distance to its neighbour of rank `k // 3`.
    """
    indices, distances = find_cell_neighbours(coordinates, k)
    bandwidth = distances[:, k // 3].astype(float) + 1e-12
    weights = np.exp(-np.square(distances) / (2 * bandwidth[:, None] * bandwidth[indices]))
    directed = build_adjacency_matrix(indices, np.maximum(weights, MIN_EDGE_WEIGHT))
    return directed + directed.T


def build_symmetric_transitions(graph: csr_matrix) -> tuple[csr_matrix, np.ndarray]:
    """Return the symmetrised transition matrix, and the factors that rescale its eigenvectors."""
    scale = graph.sum(axis=1).A1 ** -0.5
    return diags(scale) @ graph @ diags(scale), scale


def compute_diffusion_map(graph: csr_matrix, count: int, rng: np.random.Generator) -> DiffusionMap:
    """Compute `count` diffusion components of `graph`, which must be connected.

    Each component has a mean square of 1 under the stationary distribution.
    """
    import scanpy

    transitions, scale = build_symmetric_transitions(graph)
    # scanpy selects eigenvalues by magnitude. Self-loops make them all non-negative, and change
    # neither their order nor the eigenvectors.
    neighbours = scanpy.Neighbors(wrap_graph(graph + diags(scale**-2), "connectivities"))
    neighbours.compute_transitions(density_normalize=False)
    with np.printoptions():  # compute_eigen() changes them
        neighbours.compute_eigen(n_comps=min(count + 1, len(scale) - 2), rng=rng)
    vectors = neighbours.eigen_basis.astype(float)
    # Rayleigh quotients: scanpy's float32 eigenvalues are too coarse for 1 / (1 - eigenvalue).
    eigenvalues = (vectors * (transitions @ vectors)).sum(axis=0) / np.square(vectors).sum(axis=0)
    vectors *= scale[:, None] * np.sqrt(graph.sum())
    return DiffusionMap(normalise_signs(vectors), eigenvalues)


def build_denoised_graph(graph: csr_matrix, points: np.ndarray, k: int) -> csr_matrix:
    """Build the affinity graph of `points`, connected by a minimum spanning tree of `graph`."""
    spanning_tree = minimum_spanning_tree(compute_edge_lengths(graph, points))
    spanning_tree.data[:] = MIN_EDGE_WEIGHT
    return build_affinity_graph(points, k).maximum(spanning_tree + spanning_tree.T)


def compute_edge_lengths(graph: csr_matrix, points: np.ndarray) -> csr_matrix:
    """Return Euclidean edge lengths, kept positive because SciPy treats 0 as no edge."""
    edges = graph.tocoo()
    squared_lengths = sum(np.square(axis[edges.row] - axis[edges.col]) for axis in points.T.copy())
    return csr_matrix((np.sqrt(squared_lengths) + 1e-12, (edges.row, edges.col)), graph.shape)
