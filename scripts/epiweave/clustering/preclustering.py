"""Fast preliminary clustering, for steps that run before the embedding."""

import numpy as np
from scipy.sparse import csr_matrix

from epiweave.numerics.decomposition import decompose_matrix
from epiweave.numerics.grouped_sums import compute_centroids
from epiweave.numerics.neighbours import compute_coarse_partition, find_nearest_points

MAX_GROUPS = 20
N_COMPONENTS = 20


def compute_preliminary_clusters(
    min_size: int, matrix: csr_matrix, rng: np.random.Generator
) -> np.ndarray:
    """Run k-means on principal components, giving groups of at least `min_size` cells.

    Cells of smaller groups are assigned to the nearest sufficiently large group.
    """
    count = min(matrix.shape[0] // (2 * min_size), MAX_GROUPS)
    if count < 2:
        return np.zeros(matrix.shape[0], int)
    vectors, eigenvalues, _ = decompose_matrix(matrix, "pca", N_COMPONENTS, rng)
    scores = vectors * np.sqrt(eigenvalues)
    groups = compute_coarse_partition(scores, count, rng)
    large_groups = np.flatnonzero(np.bincount(groups) >= min_size)
    nearest_large = large_groups[
        find_nearest_points(scores, compute_centroids(scores, groups)[large_groups], 1).indices[
            :, 0
        ]
    ]
    return np.where(np.isin(groups, large_groups), groups, nearest_large)
