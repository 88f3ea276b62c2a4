"""A quasi-Poisson test of counts that is robust to differences in sequencing depth."""

import numpy as np
from anndata import AnnData
from scipy.sparse import csr_matrix
from scipy.special import rel_entr

from epiweave.assays.values import compute_size_factors
from epiweave.differential.methods.measurements import assign_depth_strata
from epiweave.differential.statistics import (
    DifferentialResult,
    compute_normal_p_values,
    select_conservative_score,
)
from epiweave.numerics.grouped_sums import sum_by_group
from epiweave.numerics.sparse import compute_marginal_sums, compute_reciprocal

# Half the usual correction, which approximates the mid-p value at low counts.
CONTINUITY_CORRECTION = 0.25


def run_poisson_test(data: AnnData, groups: np.ndarray, n_groups: int) -> DifferentialResult:
    """Require a difference both within depth strata and in the fraction of total counts.

    The first guards against peaks that saturate in deep cells. The second guards against strata
    that pair one cell type in a shallow sample with another type in a deep one.
    """
    sizes, observed = compute_size_factors(data), sum_by_group(data.X, groups, n_groups)
    excess = compute_extra_poisson_variance(data.X, groups, sizes, observed)
    (effect, stratified_score), (_, pooled_score) = (
        _compare_within_strata(data.X, groups, sizes, strata, observed, excess)
        for strata in (assign_depth_strata(sizes), np.zeros(data.n_obs, int))
    )
    score = select_conservative_score(stratified_score, pooled_score)
    return DifferentialResult(effect, score, compute_normal_p_values(score))


def _compare_within_strata(
    counts: csr_matrix,
    groups: np.ndarray,
    sizes: np.ndarray,
    strata: np.ndarray,
    observed: np.ndarray,
    excess: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the log2 rate ratio of Mantel and Haenszel (1959), and the deviance score.

    A group's expected counts follow from its fraction of each stratum's depth.
    """
    n_groups, n_strata = len(observed), strata.max() + 1
    exposure, squares = np.zeros((2, n_groups, n_strata))
    np.add.at(exposure, (groups, strata), sizes)
    np.add.at(squares, (groups, strata), sizes**2)
    fractions = exposure * compute_reciprocal(exposure.sum(axis=0))
    stratum_sums = sum_by_group(counts, strata, n_strata)
    total = stratum_sums.sum(axis=0)
    weighted_counts = sum_by_group(counts, groups, n_groups, weights=1 - fractions[groups, strata])
    # Extra-Poisson variance of a count per unit of squared depth.
    extra_variance = np.square(stratum_sums * compute_reciprocal(exposure.sum(axis=0))[:, None])
    extra_variance *= excess * compute_reciprocal(squares.sum(0) @ extra_variance)
    leverage = squares * (1 - fractions) ** 2 + (squares.sum(axis=0) - squares) * fractions**2

    effect, score = np.empty((2, *observed.shape), np.float32)
    for group, fraction in enumerate(fractions):
        expected = fraction @ stratum_sums
        variance = (fraction * (1 - fraction)) @ stratum_sums + leverage[group] @ extra_variance
        score[group] = _compute_deviance_score(observed[group], expected, total, variance)
        weighted_rest = weighted_counts[group] - observed[group] + expected
        effect[group] = np.log2((weighted_counts[group] + 0.5) / (weighted_rest + 0.5))
    return effect, score


def compute_extra_poisson_variance(
    counts: csr_matrix, groups: np.ndarray, sizes: np.ndarray, observed: np.ndarray
) -> np.ndarray:
    """Return each feature's within-group residual sum of squares, minus its Poisson part."""
    exposure, squared_sizes = (np.bincount(groups, sizes**power) for power in (1, 2))
    rate = observed * compute_reciprocal(exposure)[:, None]
    weighted = sum_by_group(counts, groups, len(observed), weights=sizes)
    residuals = (
        compute_marginal_sums(counts, 2)[1]
        - 2 * (rate * weighted).sum(axis=0)
        + squared_sizes @ rate**2
    )
    poisson = (1 - squared_sizes * compute_reciprocal(exposure**2)) @ observed
    return np.maximum(residuals - poisson, 0)


def _compute_deviance_score(
    observed: np.ndarray, expected: np.ndarray, total: np.ndarray, variance: np.ndarray
) -> np.ndarray:
    """Return the signed square root of the binomial deviance, rescaled to `variance`.

    A Pearson z-score would be far too heavy-tailed at low expected counts.
    """
    residual = observed - expected
    residual -= np.clip(residual, -CONTINUITY_CORRECTION, CONTINUITY_CORRECTION)
    expected_rest = np.maximum(total - expected, 0)
    deviance = 2 * (
        rel_entr(expected + residual, expected) + rel_entr(expected_rest - residual, expected_rest)
    )
    scale = expected * expected_rest * compute_reciprocal(total * variance)
    return np.sign(residual) * np.sqrt(np.maximum(deviance, 0) * scale)
