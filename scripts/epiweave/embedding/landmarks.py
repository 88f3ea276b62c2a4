"""Landmarks for large data sets: fit components on a subsample, and project other cells."""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.sparse import csr_matrix

from epiweave.embedding.profiles import Profiles
from epiweave.numerics.decomposition import Components
from epiweave.numerics.row_blocks import RowBlocks
from epiweave.numerics.sparse import (
    compute_inverse_norms,
    compute_reciprocal,
    project_rows,
)

# Clustering uses about 26 bytes of memory per stored value of the landmarks.
MAX_LANDMARK_ENTRIES = 160_000_000
MIN_LANDMARKS, MAX_LANDMARKS = 10_000, 100_000
# Projected cells are rescaled by their covariance, so there must be enough to estimate it.
MIN_CELL_TO_LANDMARK_RATIO = 1.25


def compute_landmark_count(n_cells: int, n_entries: int) -> int:
    return int(np.clip(MAX_LANDMARK_ENTRIES * n_cells / n_entries, MIN_LANDMARKS, MAX_LANDMARKS))


def choose_landmarks(n_cells: int, count: int, seed: int) -> np.ndarray:
    """Sample `count` rows, in ascending order.

    Return all rows if `n_cells` is at most `MIN_CELL_TO_LANDMARK_RATIO * count`.
    """
    if n_cells <= MIN_CELL_TO_LANDMARK_RATIO * count:
        return np.arange(n_cells)
    return np.sort(np.random.default_rng(seed).permutation(n_cells)[:count])


def select_non_landmark_rows(landmarks: np.ndarray, n_cells: int) -> np.ndarray:
    return np.delete(np.arange(n_cells), landmarks)


def project_non_landmarks(
    decomposition: Components, landmark_profiles: Profiles, matrix: RowBlocks, landmarks: np.ndarray
) -> Components:
    """Extend the `decomposition` of the `landmarks` to all rows of `matrix`.

    Out-of-sample scores shrink towards the origin (Lee 2010). They are rescaled to the landmarks'
    covariance; otherwise landmarks and projected cells would cluster separately.
    """
    n_cells, query_rows = matrix.shape[0], select_non_landmark_rows(landmarks, matrix.shape[0])
    if not len(query_rows):
        return decomposition
    scores = _compute_projected_scores(decomposition.vectors, landmark_profiles, matrix[query_rows])
    if landmark_profiles.missing_values or landmark_profiles.method == "pca":
        scores -= scores.mean(axis=0)
    vectors = np.empty((n_cells, scores.shape[1]), np.float32)
    vectors[landmarks] = decomposition.vectors * np.sqrt(len(landmarks) / n_cells)
    vectors[query_rows] = _orthonormalise_columns(scores) * np.sqrt(len(query_rows) / n_cells)
    return decomposition._replace(vectors=vectors)


def _compute_projected_scores(
    vectors: np.ndarray, landmark_profiles: Profiles, matrix: RowBlocks
) -> np.ndarray:
    is_spectral = landmark_profiles.method == "spectral" and not landmark_profiles.missing_values
    pooled = (
        landmark_profiles.matrix.T @ _compute_inverse_norms(landmark_profiles.matrix)
        if is_spectral
        else None
    )

    def compute_weights(block: csr_matrix) -> np.ndarray:
        """Return the per-cell scale factor that the decomposition applies."""
        inverse_norms = _compute_inverse_norms(block)
        if pooled is not None:
            return inverse_norms * compute_reciprocal(
                np.sqrt(np.maximum(inverse_norms * (block @ pooled), 0))
            )
        if landmark_profiles.missing_values:
            return inverse_norms**2
        return inverse_norms if landmark_profiles.log_expression else np.ones(len(inverse_norms))

    # With missing values, `vectors` already include that factor.
    weighted_vectors = (
        vectors
        if landmark_profiles.missing_values
        else vectors * compute_weights(landmark_profiles.matrix)[:, None]
    )
    loadings = landmark_profiles.matrix.T @ weighted_vectors.astype(np.float32)
    block_scores = matrix.iterate_results(
        lambda block: project_rows(block, loadings) * compute_weights(block)[:, None]
    )
    return np.concatenate(list(block_scores), dtype=float)


def _compute_inverse_norms(matrix: csr_matrix) -> np.ndarray:
    return compute_inverse_norms(matrix).astype(np.float32)


def _orthonormalise_columns(scores: np.ndarray) -> np.ndarray:
    """Apply Gram-Schmidt in component order, preserving each component's direction and sign."""
    products = scores.T @ scores
    ridge = np.diag(1e-9 * products.diagonal() + 1e-30)
    return solve_triangular(np.linalg.cholesky(products + ridge), scores.T, lower=True).T
