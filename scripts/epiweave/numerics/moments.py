"""Column moments of a sparse matrix, and skewness-corrected z-scores of correlations."""

import numpy as np
from scipy.sparse import csr_matrix

from epiweave.numerics.sparse import compute_marginal_sums, compute_reciprocal, replace_values


def compute_mean_and_variance(matrix: csr_matrix) -> tuple[np.ndarray, np.ndarray]:
    mean, mean_square = (
        compute_marginal_sums(matrix, power)[1] / matrix.shape[0] for power in (1, 2)
    )
    return mean, np.maximum(mean_square - mean**2, 0)


def compute_skewness(matrix: csr_matrix) -> np.ndarray:
    mean, variance = compute_mean_and_variance(matrix)
    mean_cube = compute_marginal_sums(replace_values(matrix, matrix.data**3))[1] / matrix.shape[0]
    return (mean_cube - 3 * mean * variance - mean**3) * compute_reciprocal(variance**1.5)


def compute_correlation_z_scores(
    correlation: np.ndarray, skewness_products: np.ndarray, n_cells: int
) -> np.ndarray:
    """Transform correlations to z-scores that are standard normal for independent features.

    `skewness_products` is the product of the two features' skewness. Two sparse features are rarely
    detected in the same cell, so their null correlation has a heavy upper tail. A cube-root
    transform corrects it (Wilson and Hilferty 1931).
    """
    z, null_skewness = (
        correlation * np.sqrt(n_cells),
        np.maximum(skewness_products / np.sqrt(n_cells), 1e-6),
    )
    return 6 / null_skewness * (np.cbrt(1 + null_skewness * z / 2) - 1) + null_skewness / 6
