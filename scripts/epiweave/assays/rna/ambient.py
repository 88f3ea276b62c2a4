"""Test of low-depth barcodes against the ambient RNA profile.

The null is the Dirichlet-multinomial of emptyDrops (Lun 2019). The statistic is a likelihood ratio,
which has more power at a few hundred counts than the null likelihood, and requires no simulation.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.sparse import csr_matrix
from scipy.special import gammaln, logsumexp

from epiweave.numerics.grouped_sums import renumber_labels, sum_by_group
from epiweave.numerics.parallel import map_ordered
from epiweave.numerics.sparse import compute_marginal_sums
from epiweave.qc.depth_model import fit_depth_model

MAX_AMBIENT_FDR = 0.001
MIN_TESTED_DEPTH = 100
# Barcode errors copy a cell's profile at up to about this fraction of its depth.
BARCODE_ERROR_FRACTION = 0.02
MAX_FITTED_BARCODES = 2_000
PSEUDOCOUNT_TOTAL = 10_000
PROFILE_COUNT = 16
PROFILE_ITERATIONS = 3
# Alternatives for cell types with no high-depth cell: diffuse priors around the ambient profile.
UNKNOWN_TYPE_CONCENTRATIONS = (100, 1_000)


class AmbientTest(NamedTuple):
    """`fdr` is NaN for barcodes below `min_depth`, and for those called on depth alone."""

    min_depth: float
    fdr: np.ndarray


def compare_with_ambient(counts: csr_matrix, rows: np.ndarray) -> AmbientTest | None:
    """Test the barcodes in `rows`. Return None if they include no background."""
    depths = compute_marginal_sums(counts)[0][rows]
    model = fit_depth_model(depths)
    if not model.has_background:
        return None
    # The lowest-depth barcodes are mostly barcode errors, so the ambient pool extends at least to
    # the background's read-weighted median depth.
    background = np.sort(depths[depths < model.threshold])
    pool_depth = background[np.searchsorted(background.cumsum(), background.sum() / 2)]
    error_depth = round(BARCODE_ERROR_FRACTION * model.typical_depth)
    min_depth = min(max(pool_depth + 1, MIN_TESTED_DEPTH, error_depth), model.threshold)
    # Cells of the type that released the ambient RNA match its profile, so deep ones are exempt.
    max_depth = min(2 * model.threshold if model.is_separated else np.inf, model.typical_depth / 2)
    max_depth = max(max_depth, model.threshold)
    is_tested = (depths >= min_depth) & (depths < max_depth)
    fdr = np.full(len(rows), np.nan, np.float32)
    if is_tested.any():
        from scipy.stats import false_discovery_control  # takes 0.5 s to import

        cell_rows = np.random.default_rng(0).permutation(rows[depths >= max_depth])
        ambient, cells = counts[rows[depths < min_depth]], counts[cell_rows[:MAX_FITTED_BARCODES]]
        fdr[is_tested] = false_discovery_control(
            compute_ambient_p_values(counts[rows[is_tested]], ambient, cells)
        )
    return AmbientTest(float(min_depth), fdr)


def compute_ambient_p_values(
    counts: csr_matrix, ambient: csr_matrix, cells: csr_matrix
) -> np.ndarray:
    """Return the inverse likelihood ratio, which bounds the p-value by Markov's inequality.

    The alternative is an equal mixture of the profiles of groups of `cells`, and of unknown types.
    """
    cell_totals = compute_marginal_sums(cells)[1] + 0.01
    profile = _smooth_profiles(compute_marginal_sums(ambient)[1], cell_totals / cell_totals.sum())
    concentration = _fit_concentration(ambient, profile)
    alternatives = [
        *(concentration * _fit_cell_profiles(cells, profile)),
        *np.outer(UNKNOWN_TYPE_CONCENTRATIONS, profile),
    ]
    null_scores = compute_log_likelihoods(counts, concentration * profile)
    compute_scores = partial(compute_log_likelihoods, counts)
    scores = list(map_ordered(compute_scores, alternatives))
    p_values = _compute_p_value_bounds(scores, null_scores)
    # Profiles fitted to the significant barcodes add power for other cells of an unknown type.
    if len(significant := np.flatnonzero(p_values < MAX_AMBIENT_FDR / len(p_values))):
        profiles = _fit_cell_profiles(counts[significant], profile)
        scores += map_ordered(compute_scores, concentration * profiles)
    return _compute_p_value_bounds(scores, null_scores)


def _compute_p_value_bounds(scores: list[np.ndarray], null_scores: np.ndarray) -> np.ndarray:
    log_ratios = logsumexp(scores, axis=0) - np.log(len(scores)) - null_scores
    return np.exp(-np.maximum(log_ratios, 0))


def compute_log_likelihoods(counts: csr_matrix, alphas: np.ndarray) -> np.ndarray:
    """Return each non-empty row's Dirichlet-multinomial term, less the multinomial coefficient."""
    terms = np.log(alphas)[counts.indices]
    repeated = np.flatnonzero(counts.data > 1)
    repeated_alphas = alphas[counts.indices[repeated]]
    terms[repeated] = gammaln(counts.data[repeated] + repeated_alphas) - gammaln(repeated_alphas)
    normalisers = gammaln(alphas.sum()) - gammaln(compute_marginal_sums(counts)[0] + alphas.sum())
    return np.add.reduceat(terms, counts.indptr[:-1]) + normalisers


def _smooth_profiles(totals: np.ndarray, prior: np.ndarray) -> np.ndarray:
    smoothed = totals + PSEUDOCOUNT_TOTAL * prior
    return smoothed / smoothed.sum(axis=-1, keepdims=True)


def _fit_concentration(ambient: csr_matrix, profile: np.ndarray) -> float:
    """Return the maximum-likelihood sum of the Dirichlet parameters, from the deepest barcodes."""
    counts = ambient[
        np.argsort(-compute_marginal_sums(ambient)[0], kind="stable")[:MAX_FITTED_BARCODES]
    ]

    def compute_loss(log_concentration: float) -> float:
        return -compute_log_likelihoods(counts, np.exp(log_concentration) * profile).sum()

    return float(np.exp(minimize_scalar(compute_loss, bounds=(0, 16), method="bounded").x))


def _fit_cell_profiles(cells: csr_matrix, prior: np.ndarray) -> np.ndarray:
    """Fit a multinomial mixture by hard EM, starting from the first cells."""
    profiles = _smooth_profiles(cells[:PROFILE_COUNT].toarray(), prior)
    for _ in range(PROFILE_ITERATIONS):
        labels = renumber_labels((cells @ np.log(profiles).T).argmax(axis=1))
        profiles = _smooth_profiles(sum_by_group(cells, labels, labels.max() + 1), prior)
    return profiles
