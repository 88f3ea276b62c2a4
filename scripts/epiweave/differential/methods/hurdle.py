"""The hurdle likelihood-ratio test of detection and level (McDavid 2013), on log values."""

import numpy as np
from anndata import AnnData
from scipy.sparse import csr_matrix
from scipy.special import chdtrc, gammaincc, ndtri, xlogy

from epiweave.assays.values import compute_linear_values, compute_log_values
from epiweave.differential.methods.measurements import assign_depth_strata, compute_log_fold_changes
from epiweave.differential.statistics import DifferentialResult
from epiweave.numerics.kernels import compile_kernel
from epiweave.numerics.parallel import map_ordered
from epiweave.numerics.sparse import compute_marginal_sums

# With fewer values the variance is often near 0, and the chi-squared approximation fails.
MIN_DETECTIONS = 5
N_PERMUTATIONS = 100


def run_hurdle_test(data: AnnData, groups: np.ndarray, n_groups: int) -> DifferentialResult:
    """Run the hurdle test; only detection is tested if a side has too few or constant values."""
    ratio, degrees_of_freedom = _compute_likelihood_ratios(
        compute_log_values(data), groups, n_groups
    )
    effect = compute_log_fold_changes(data, groups, n_groups)
    score = (np.sign(effect) * np.sqrt(ratio)).astype(np.float32)
    return DifferentialResult(effect, score, chdtrc(degrees_of_freedom, ratio))


def run_permuted_hurdle_test(
    data: AnnData, groups: np.ndarray, n_groups: int
) -> DifferentialResult:
    """Run the hurdle test against a null of labels permuted within depth strata.

    The null is a moment-matched gamma distribution, so p can be below 1 / `N_PERMUTATIONS`.
    """
    values, rng = compute_log_values(data), np.random.default_rng(0)
    strata = assign_depth_strata(compute_marginal_sums(compute_linear_values(data))[0])
    stratum_order = np.argsort(strata, kind="stable")
    permutations = np.empty((N_PERMUTATIONS, data.n_obs), groups.dtype)
    for permuted in permutations:
        permuted[stratum_order] = groups[np.lexsort((rng.random(data.n_obs), strata))]
    mean, mean_square = np.zeros((2, n_groups, data.n_vars))
    for ratio in map_ordered(
        lambda permuted: _compute_likelihood_ratios(values, permuted, n_groups)[0], permutations
    ):
        mean += ratio / N_PERMUTATIONS
        mean_square += ratio**2 / N_PERMUTATIONS
    # If the permutation variance is small, use the more conservative chi-squared variance.
    mean = np.maximum(mean, 1)
    scale = np.maximum(mean_square / mean - mean, 2)
    p = gammaincc(mean / scale, _compute_likelihood_ratios(values, groups, n_groups)[0] / scale)
    effect = compute_log_fold_changes(data, groups, n_groups)
    score = -np.sign(effect) * ndtri(np.maximum(p, np.finfo(float).tiny) / 2)
    return DifferentialResult(effect, score.astype(np.float32), p)


def _compute_likelihood_ratios(
    values: csr_matrix, groups: np.ndarray, n_groups: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return groups x features: twice the log-likelihood ratio, and its degrees of freedom."""
    moments = _accumulate_moments(
        values.data, values.indices, values.indptr, groups, n_groups, values.shape[1]
    )
    numbers = np.arange(len(groups) + 1)
    sizes = np.bincount(groups, minlength=n_groups)
    return _compare_likelihoods(moments, moments.sum(axis=0), sizes, xlogy(numbers, numbers))


@compile_kernel
def _accumulate_moments(
    values: np.ndarray,
    columns: np.ndarray,
    indptr: np.ndarray,
    groups: np.ndarray,
    n_groups: int,
    width: int,
) -> np.ndarray:
    """Return groups x features x (count, sum, sum of squares) of the non-zero values."""
    moments = np.zeros((n_groups, width, 3))
    for row in np.argsort(groups, kind="mergesort"):
        group_moments = moments[groups[row]]
        for entry in range(indptr[row], indptr[row + 1]):
            value, column = np.float64(values[entry]), columns[entry]
            group_moments[column, 0] += value != 0
            group_moments[column, 1] += value
            group_moments[column, 2] += value * value
    return moments


@compile_kernel
def _compare_likelihoods(
    moments: np.ndarray, overall: np.ndarray, sizes: np.ndarray, n_log_n: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    ratio, degrees_of_freedom = np.empty(moments.shape[:2]), np.empty(moments.shape[:2], np.int8)
    n_cells = len(n_log_n) - 1
    for feature in range(len(overall)):
        n, total, squares = overall[feature, 0], overall[feature, 1], overall[feature, 2]
        pooled = _compute_log_likelihoods(n_cells, n, total, squares, n_log_n)
        for group, size in enumerate(sizes):
            k, group_total, group_squares = (
                moments[group, feature, 0],
                moments[group, feature, 1],
                moments[group, feature, 2],
            )
            in_group = _compute_log_likelihoods(size, k, group_total, group_squares, n_log_n)
            rest = _compute_log_likelihoods(
                n_cells - size, n - k, total - group_total, squares - group_squares, n_log_n
            )
            detection, level = in_group[0] + rest[0] - pooled[0], in_group[1] + rest[1] - pooled[1]
            ratio[group, feature] = 2 * max(detection + (0 if np.isnan(level) else level), 0)
            degrees_of_freedom[group, feature] = 1 if np.isnan(level) else 3
    return ratio, degrees_of_freedom


@compile_kernel
def _compute_log_likelihoods(
    size: int, detected: float, total: float, squares: float, n_log_n: np.ndarray
) -> tuple[float, float]:
    """Return the log-likelihoods of detection and of the detected values, up to constants.

    The second is NaN if there are too few detected values or they are constant.
    """
    detection = n_log_n[int(detected)] + n_log_n[size - int(detected)] - n_log_n[size]
    deviations = squares - total**2 / max(detected, 1)
    if detected < MIN_DETECTIONS or deviations <= 1e-9 * squares:
        return detection, np.nan
    return detection, -detected / 2 * np.log(deviations / detected)
