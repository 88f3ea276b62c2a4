"""Running-median trends, and selection of highly variable features."""

import numpy as np
from scipy.ndimage import median_filter
from scipy.sparse import csr_matrix

from epiweave.numerics.moments import compute_mean_and_variance
from epiweave.numerics.sparse import compute_reciprocal


def compute_running_median(
    values: np.ndarray, covariate: np.ndarray, window: int = 101
) -> np.ndarray:
    """Return the running median of `values`, ordered by `covariate`.

    Items within half a window of either end get the median of the outermost full window.
    """
    order, half_window = np.argsort(covariate, kind="stable"), (min(window, len(values)) - 1) // 2
    medians = median_filter(values[order], 2 * half_window + 1)
    trend = np.empty(len(values))
    trend[order] = medians[
        np.clip(np.arange(len(values)), half_window, len(values) - 1 - half_window)
    ]
    return trend


def compute_excess_variance(log_values: csr_matrix) -> np.ndarray:
    """Return each gene's variance above the mean-variance trend, as in scran (Lun 2016)."""
    mean, variance = compute_mean_and_variance(log_values)
    # The variance-to-mean ratio varies slowly, so its running median is valid at low means too.
    return variance - mean * compute_running_median(variance * compute_reciprocal(mean), mean)


def select_top_indices(scores: np.ndarray, count: int) -> np.ndarray:
    """Return the indices of the `count` highest scores, in ascending index order."""
    return np.sort(np.argsort(-scores, kind="stable")[:count])
