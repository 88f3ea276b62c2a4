"""The moderated t test of limma (Smyth 2004), on log values."""

import numpy as np
from anndata import AnnData
from scipy.special import digamma, polygamma, stdtr

from epiweave.assays.values import compute_log_values
from epiweave.differential.methods.measurements import compute_log_fold_changes
from epiweave.differential.statistics import DifferentialResult, sum_squared_deviations
from epiweave.numerics.grouped_sums import sum_by_group
from epiweave.numerics.sparse import compute_reciprocal


def run_moderated_t_test(data: AnnData, groups: np.ndarray, n_groups: int) -> DifferentialResult:
    """Fit a separate two-group model for each group against the rest."""
    values = compute_log_values(data)
    sums, squares = (sum_by_group(values, groups, n_groups, power) for power in (1, 2))
    all_sums, all_squares = sums.sum(axis=0), squares.sum(axis=0)
    residual_df = max(data.n_obs - 2, 1)
    score, p = np.empty(sums.shape, np.float32), np.empty(sums.shape)
    for group, size in enumerate(np.bincount(groups).tolist()):
        rest_size, rest_sums = data.n_obs - size, all_sums - sums[group]
        within = sum_squared_deviations(size, sums[group], squares[group])
        within += sum_squared_deviations(rest_size, rest_sums, all_squares - squares[group])
        variance, total_df = shrink_variances(within / residual_df, residual_df)
        standard_error = np.sqrt(variance * (1 / size + 1 / rest_size))
        score[group] = t = (sums[group] / size - rest_sums / rest_size) * compute_reciprocal(
            standard_error
        )
        p[group] = 2 * stdtr(total_df, -np.abs(t))
    return DifferentialResult(compute_log_fold_changes(data, groups, n_groups), score, p)


def shrink_variances(variances: np.ndarray, residual_df: int) -> tuple[np.ndarray, float]:
    """Return empirical Bayes posterior variances, and their degrees of freedom.

    The prior is fitted to the positive `variances`.
    """
    positive = variances[variances > 0]
    if len(positive) < 2:
        return variances, residual_df
    log_variances = np.log(np.maximum(positive, 1e-5 * np.median(positive)))
    excess_variance = log_variances.var(ddof=1) - polygamma(1, residual_df / 2)
    pooled_df = residual_df * len(positive)
    if excess_variance <= 0:
        return np.full(len(variances), positive.mean()), pooled_df
    prior_df = 2 * _invert_trigamma(excess_variance)
    prior = np.exp(
        log_variances.mean() - _compute_log_bias(residual_df) + _compute_log_bias(prior_df)
    )
    total_df = prior_df + residual_df
    return (prior_df * prior + residual_df * variances) / total_df, min(total_df, pooled_df)


def _compute_log_bias(degrees_of_freedom: float) -> float:
    return digamma(degrees_of_freedom / 2) - np.log(degrees_of_freedom / 2)


def _invert_trigamma(value: float) -> float:
    from scipy.optimize import brentq

    return np.exp(brentq(lambda log: polygamma(1, np.exp(log)) - value, -20, 50))
