"""A t test of levels from 0 to 1 that uses only the cells in which a feature is observed."""

import numpy as np
from anndata import AnnData
from scipy.special import logit, stdtr

from epiweave.differential.statistics import DifferentialResult
from epiweave.numerics.grouped_sums import sum_by_group
from epiweave.numerics.sparse import compute_reciprocal

MIN_OBSERVED_CELLS = 3


def run_observed_t_test(data: AnnData, groups: np.ndarray, n_groups: int) -> DifferentialResult:
    """Test the stored (observed) entries. The effect is the log2 odds ratio of mean levels.

    The standard error is the larger of Welch's and the permutation standard error. Low-coverage
    levels are mostly 0 or 1, and each estimate alone is too small for some such features. The
    effect is NaN where a side has fewer than `MIN_OBSERVED_CELLS` observed cells.
    """
    group_sums = np.array([sum_by_group(data.X, groups, n_groups, power) for power in range(3)])
    total_sums = group_sums.sum(axis=1, keepdims=True)
    (n, mean, variance), (n_in, mean_in, variance_in), (n_out, mean_out, variance_out) = (
        _compute_moments(*sums) for sums in (total_sums, group_sums, total_sums - group_sums)
    )
    welch = variance_in * compute_reciprocal(n_in) + variance_out * compute_reciprocal(n_out)
    standard_error = np.sqrt(
        np.maximum(welch, variance * (compute_reciprocal(n_in) + compute_reciprocal(n_out)))
    )
    is_covered = np.minimum(n_in, n_out) >= MIN_OBSERVED_CELLS
    testable = is_covered & (variance > 1e-12)
    score = (mean_in - mean_out) * compute_reciprocal(standard_error) * testable
    effect = (
        _compute_log2_odds(mean_in, n_in, mean) - _compute_log2_odds(mean_out, n_out, mean)
    ) * testable
    effect[~is_covered] = np.nan
    p = 2 * stdtr(np.maximum(n - 2, 1), -np.abs(score))
    return DifferentialResult(effect.astype(np.float32), score.astype(np.float32), p)


def _compute_moments(
    n: np.ndarray, total: np.ndarray, squares: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    mean = total * compute_reciprocal(n)
    return n, mean, np.maximum(squares - total * mean, 0) / np.maximum(n - 1, 1)


def _compute_log2_odds(mean: np.ndarray, n: np.ndarray, overall_mean: np.ndarray) -> np.ndarray:
    """Return log2 odds, kept finite by one pseudo-observation at `overall_mean`."""
    return logit(np.clip((n * mean + overall_mean) / (n + 1), 1e-9, 1 - 1e-9)) / np.log(2)
