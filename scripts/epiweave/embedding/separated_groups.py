"""Populations that are well separated before depth correction, independently of depth.

A depth slope fitted across two cell types of unequal depth would superimpose them.
"""

import numpy as np
from scipy.sparse.csgraph import connected_components

from epiweave.embedding.covariates import centre_within_groups, fit_within_group_slopes
from epiweave.numerics.cluster_gaps import merge_close_clusters
from epiweave.numerics.grouped_sums import compute_centroids
from epiweave.numerics.neighbours import compute_coarse_partition

MIN_GAP = 5
MIN_CELLS = 15
MIN_RESIDUAL_FRACTION = 0.3


def find_separated_populations(
    signal: np.ndarray, depth: np.ndarray, n_groups: int, rng: np.random.Generator
) -> np.ndarray:
    """Label each cell's population. Merge pairs that the within-group depth slopes explain."""
    if not (signal.size and depth.size):
        return np.zeros(len(signal), int)
    labels = merge_close_clusters(
        signal, compute_coarse_partition(signal, n_groups, rng), MIN_GAP, MIN_CELLS
    )
    centres = compute_centroids(signal, labels)
    expected = compute_centroids(depth, labels) @ fit_within_group_slopes(
        signal, depth, centre_within_groups(depth, labels)
    )
    differences, expected_differences = centres[:, None] - centres, expected[:, None] - expected
    squared_residuals = np.square(differences - expected_differences).sum(axis=2)
    is_explained = squared_residuals < MIN_RESIDUAL_FRACTION**2 * np.square(differences).sum(axis=2)
    return connected_components(is_explained)[1][labels]
