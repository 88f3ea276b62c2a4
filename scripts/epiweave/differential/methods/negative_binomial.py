"""The exact negative-binomial test of DESeq (Anders and Huber 2010), on raw counts."""

import numpy as np
from anndata import AnnData
from scipy.special import ndtri_exp

from epiweave.assays.values import compute_size_factors
from epiweave.differential.methods.measurements import compute_log_fold_changes
from epiweave.differential.methods.poisson import compute_extra_poisson_variance
from epiweave.differential.statistics import DifferentialResult
from epiweave.numerics.grouped_sums import sum_by_group
from epiweave.numerics.kernels import compile_kernel
from epiweave.numerics.sparse import compute_reciprocal

TREND_BINS = 20


def run_negative_binomial_test(
    data: AnnData, groups: np.ndarray, n_groups: int
) -> DifferentialResult:
    sizes = compute_size_factors(data)
    observed = sum_by_group(data.X, groups, n_groups)
    total = observed.sum(axis=0)
    rate = total / (sizes.sum() or 1)
    excess = compute_extra_poisson_variance(data.X, groups, sizes, observed)
    dispersion = _clamp_to_trend(excess * compute_reciprocal(rate**2 * (sizes @ sizes)), rate)
    score, p = np.empty(observed.shape, np.float32), np.empty(observed.shape)
    for group, group_sums in enumerate(observed):
        sides = sizes[groups == group], sizes[groups != group]
        means = np.outer(rate, [side.sum() for side in sides])
        overdispersion = np.outer(dispersion * rate, [s @ s / (s.sum() or 1) for s in sides])
        log_p = _compute_log_p_values(np.rint(group_sums), np.rint(total), means, overdispersion)
        score[group] = np.sign(means[:, 0] - group_sums) * ndtri_exp(log_p - np.log(2))
        p[group] = np.exp(log_p)
    return DifferentialResult(compute_log_fold_changes(data, groups, n_groups), score, p)


def _clamp_to_trend(dispersion: np.ndarray, rate: np.ndarray) -> np.ndarray:
    """Raise `dispersion` to at least its trend: the median in bins of `rate`."""
    bins = np.array_split(np.argsort(rate), min(TREND_BINS, len(rate)))
    knots = np.array(
        [(np.median(rate[indices]), np.median(dispersion[indices])) for indices in bins]
    )
    return np.maximum(dispersion, np.interp(rate, knots[:, 0], knots[:, 1]))


@compile_kernel
def _compute_log_p_values(
    observed: np.ndarray, total: np.ndarray, means: np.ndarray, overdispersion: np.ndarray
) -> np.ndarray:
    """Return the log of twice the tail probability of one side's sum, given `total`.

    A side's sum has variance mean x (1 + `overdispersion`).
    """
    log_p = np.zeros(len(total))
    for feature in range(len(total)):
        high_side = 0 if observed[feature] > means[feature, 0] else 1
        count = observed[feature] if high_side == 0 else total[feature] - observed[feature]
        high = count, means[feature, high_side], overdispersion[feature, high_side]
        low = (
            total[feature] - count,
            means[feature, 1 - high_side],
            overdispersion[feature, 1 - high_side],
        )
        tail = np.logaddexp(0, _compute_log_tail_mass(high, low))
        log_p[feature] = min(
            np.log(2) + tail - np.logaddexp(tail, _compute_log_tail_mass(low, high)), 0
        )
    return log_p


@compile_kernel
def _compute_log_tail_mass(
    increasing: tuple[float, float, float], decreasing: tuple[float, float, float]
) -> float:
    """Return the log probability of all splits with a higher count on the `increasing` side.

    It is relative to the probability of the observed split.
    """
    (up, up_mean, up_overdispersion), (down, down_mean, down_overdispersion) = (
        increasing,
        decreasing,
    )
    odds = (1 + down_overdispersion) / (1 + up_overdispersion)
    term, mass, log_scale = 1.0, 0.0, 0.0
    while down > 0 and term > 1e-10 * mass:
        down -= 1
        numerator = odds * (up_mean + up * up_overdispersion) * (down + 1)
        term *= numerator / ((down_mean + down * down_overdispersion) * (up + 1))
        mass += term
        up += 1
        if mass > 1e200:
            term, mass, log_scale = term / mass, 1.0, log_scale + np.log(mass)
    return np.log(mass) + log_scale
