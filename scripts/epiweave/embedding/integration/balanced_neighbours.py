"""Batch-balanced neighbour graphs, by bbknn (Polanski 2020)."""

import numpy as np
from scipy.sparse import block_diag

from epiweave.numerics.graphs import NeighbourGraphs
from epiweave.numerics.kernels import limit_numba_threads
from epiweave.numerics.neighbours import find_nearest_points
from epiweave.qc.metadata.batches import group_rows_by_batch

# bbknn counts the cell itself, so this leaves three neighbours in its own batch.
MIN_NEIGHBOURS_PER_BATCH = 4
# The few cells of a smaller batch would become hubs that connect all other cells.
MIN_BATCH_SIZE = 10
# The exact search takes quadratic time, and the approximate one two minutes to compile.
MAX_KD_TREE_CELLS = 50_000
MIN_PYNNDESCENT_BATCH_SIZE = 11


def build_balanced_graphs(coordinates: np.ndarray, k: int, batches: np.ndarray) -> NeighbourGraphs:
    """Divide `k` neighbours, including the cell itself, equally among the batches."""
    from bbknn.matrix import bbknn

    # bbknn's other searches, annoy and cKDTree, start a thread on every core.
    computation, min_batch_size = (
        ("KDTree", MIN_BATCH_SIZE)
        if len(coordinates) <= MAX_KD_TREE_CELLS
        else ("pynndescent", MIN_PYNNDESCENT_BATCH_SIZE)
    )
    batches = _merge_small_batches(coordinates, batches, min_batch_size)
    sizes = np.unique_counts(batches).counts
    with limit_numba_threads():
        distances, connectivities, parameters = bbknn(
            coordinates,
            batches,
            neighbors_within_batch=min(max(k // len(sizes), MIN_NEIGHBOURS_PER_BATCH), sizes.min()),
            n_pcs=coordinates.shape[1],
            trim=0,
            computation=computation,
        )
    return NeighbourGraphs(distances, connectivities, parameters["n_neighbors"])


def build_balanced_graphs_by_group(
    coordinates: np.ndarray, k: int, batches: np.ndarray, groups: np.ndarray
) -> NeighbourGraphs:
    """Build the graphs within each of the `groups` of batches, with no edge between groups."""
    group_rows = group_rows_by_batch(groups)
    distances, connectivities, neighbour_counts = zip(
        *(build_balanced_graphs(coordinates[rows], k, batches[rows]) for rows in group_rows),
        strict=True,
    )
    order = np.argsort(np.concatenate(group_rows))
    return NeighbourGraphs(
        block_diag(distances, "csr", np.float32)[order][:, order],
        block_diag(connectivities, "csr")[order][:, order],
        min(neighbour_counts),
    )


def _merge_small_batches(coordinates: np.ndarray, batches: np.ndarray, min_size: int) -> np.ndarray:
    """Assign each cell of a batch below `min_size` to its nearest larger batch."""
    is_small = np.bincount(batches)[batches] < min_size
    if is_small.all():
        return np.zeros_like(batches)
    merged = batches.copy()
    if is_small.any():
        nearest = find_nearest_points(coordinates[is_small], coordinates[~is_small], 1)
        merged[is_small] = batches[~is_small][nearest.indices[:, 0]]
    return merged
