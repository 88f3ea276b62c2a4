"""Co-expression modules and their eigengenes, as in WGCNA (Langfelder 2008)."""

import numpy as np
from scipy.cluster.hierarchy import average
from scipy.linalg import eigh
from scipy.sparse import csr_matrix
from scipy.spatial.distance import squareform

from epiweave.clustering.tree_cut import cut_tree_dynamically
from epiweave.numerics.sparse import compute_marginal_sums
from epiweave.numerics.trends import select_top_indices

MAX_CELLS = 4000
MAX_FEATURES = 3000
MAX_MODULES = 20
MIN_MODULE_SIZE = 10
MIN_DETECTIONS = 4
SOFT_POWER = 4


def compute_module_eigengenes(matrix: csr_matrix, rng: np.random.Generator) -> np.ndarray:
    """Return cells x modules eigengenes, largest module first; no columns without modules.

    Modules and loadings are fitted on a subsample of cells, and all cells are projected.
    """
    n_cells, n_features = matrix.shape
    sample = matrix[np.sort(rng.permutation(n_cells)[:MAX_CELLS])]
    features = _select_variable_features(sample)
    values = sample[:, features].toarray().astype(np.float32, copy=False)
    values -= values.mean(axis=0)
    modules = find_coexpression_modules(values)
    loadings = np.zeros((n_features, min(modules.max(initial=-1) + 1, MAX_MODULES)), np.float32)
    for module in range(loadings.shape[1]):
        loadings[features[modules == module], module] = _compute_first_loading(
            values[:, modules == module]
        )
    scores = matrix @ loadings
    return (scores - scores.mean(axis=0, dtype=float)).astype(np.float32)


def find_coexpression_modules(centred: np.ndarray) -> np.ndarray:
    """Return each column's module, or -1, from a topological-overlap dendrogram."""
    if centred.shape[1] < MIN_MODULE_SIZE:
        return np.full(centred.shape[1], -1)
    dissimilarity = 1 - compute_topological_overlap(centred)
    return cut_tree_dynamically(
        average(squareform(dissimilarity, checks=False)),
        lambda rows, columns: dissimilarity[np.ix_(rows, columns)],
        min_size=MIN_MODULE_SIZE,
        scatter=0.82,
        cut_height=0.99,
        assign_globally=True,
    )


def compute_topological_overlap(centred: np.ndarray) -> np.ndarray:
    """Return the topological overlap (0 to 1) between all pairs of columns."""
    unit = centred / np.linalg.norm(centred, axis=0)
    adjacency = np.minimum(np.abs(unit.T @ unit), 1) ** SOFT_POWER
    np.fill_diagonal(adjacency, 0)
    degree = adjacency.sum(axis=0)
    overlap = adjacency.T @ adjacency + adjacency
    overlap /= np.minimum.outer(degree, degree) + 1 - adjacency
    np.fill_diagonal(overlap, 1)
    return np.minimum(overlap, 1)


def _select_variable_features(sample: csr_matrix) -> np.ndarray:
    detections, sums, squares = (compute_marginal_sums(sample, power)[1] for power in range(3))
    deviation_squares = squares - sums**2 / sample.shape[0]
    varying = np.flatnonzero((detections >= MIN_DETECTIONS) & (deviation_squares > 1e-9 * squares))
    return varying[select_top_indices(deviation_squares[varying], MAX_FEATURES)]


def _compute_first_loading(centred: np.ndarray) -> np.ndarray:
    """Return the first principal axis, signed so that most loadings are positive."""
    last = centred.shape[1] - 1
    loading = eigh(centred.T @ centred, subset_by_index=[last, last])[1][:, 0]
    return loading if np.sign(loading).sum() >= 0 else -loading
