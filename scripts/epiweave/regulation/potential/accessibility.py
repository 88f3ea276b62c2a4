"""Denoised accessibility of each peak in each pool."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_matrix, csr_matrix
from scipy.special import softmax

from epiweave.numerics.parallel import map_ordered, split_into_blocks
from epiweave.numerics.sparse import compute_reciprocal
from epiweave.regulation.potential.pools import Pools

MAX_STATES = 40
MIN_RELATIVE_ACCESSIBILITY = 0.05
# Grid of peak variances relative to the average peak. Mixture weights are estimated by EM.
VARIANCE_SCALES = np.geomspace(0.01, 30, 8)
MIXTURE_ITERATIONS = 20
_PEAK_BLOCK_SIZE = 1 << 13


class Accessibility(NamedTuple):
    """Each peak's mean in counts per 10,000, and its relative change as `loadings @ states`.

    `states` is genome-wide accessibility components x pools. Their variances sum to 1.
    """

    means: np.ndarray
    loadings: np.ndarray
    states: np.ndarray

    def predict_peaks(self, peaks: np.ndarray) -> np.ndarray:
        """Return accessibility with the shape of `peaks` plus a last axis for pools."""
        changes = self.loadings[peaks] @ self.states
        return self.means[peaks, None] * np.maximum(1 + changes, MIN_RELATIVE_ACCESSIBILITY)


def denoise_accessibility(counts: csc_matrix, depths: np.ndarray, pools: Pools) -> Accessibility:
    column_slices = split_into_blocks(counts.shape[1], _PEAK_BLOCK_SIZE)
    block_results = list(
        map_ordered(
            lambda span: _compute_pearson_residuals(counts[:, span].tocsr(), depths, pools),
            column_slices,
        )
    )
    means = np.concatenate([block for block, _ in block_results])
    gram = sum((block @ block.T).astype(float) for _, block in block_results) / len(means)
    components, signal, noise = _select_signal_components(np.asarray(gram), len(means))
    scores = np.vstack([block.T @ components for _, block in block_results])
    signal_fractions = _estimate_signal_fractions(
        scores**2 / noise, np.outer(means / means.mean(), signal)
    )
    pool_fractions = np.bincount(pools.labels, depths) / depths.sum()
    state_sds = np.sqrt(signal / signal.sum())
    loadings = scores * signal_fractions / np.sqrt(means * depths.sum())[:, None] / state_sds
    states = state_sds[:, None] * components.T * compute_reciprocal(np.sqrt(pool_fractions))
    return Accessibility(1e4 * means, loadings.astype(np.float32), states)


def _compute_pearson_residuals(
    counts: csr_matrix, depths: np.ndarray, pools: Pools
) -> tuple[np.ndarray, np.ndarray]:
    """Return each peak's fraction of all counts, and pools x peaks Pearson residuals."""
    observed, factors = pools.sum_counts(counts), pools.estimate_batch_factors(counts, depths)
    exposure = pools.sum_sizes_by_batch(depths).sum(axis=0) @ factors
    means = (observed.sum(axis=0) + 0.5) / exposure.sum(axis=0)
    expected = exposure * means
    return means, ((observed - expected) * compute_reciprocal(np.sqrt(expected))).astype(np.float32)


def _select_signal_components(
    gram: np.ndarray, n_peaks: int
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return pools x components, their signal-to-noise ratios, and the noise variance.

    Under the spiked covariance model (Paul 2007), an eigenvalue is kept if it exceeds the noise
    bulk edge, and is discounted for the noise in its eigenvector.
    """
    eigenvalues, components = np.linalg.eigh(gram)
    rank = min(len(gram), n_peaks)
    eigenvalues, components, aspect_ratio = (
        eigenvalues[::-1][:rank],
        components[:, ::-1],
        len(gram) / n_peaks,
    )
    noise = float(np.median(eigenvalues)) / max(aspect_ratio, 1)
    excess = eigenvalues[:MAX_STATES] / noise - 1 - aspect_ratio
    excess = excess[excess > 2 * np.sqrt(aspect_ratio)]
    spikes = (excess + np.sqrt(excess**2 - 4 * aspect_ratio)) / 2
    return (
        components[:, : len(spikes)],
        spikes * (1 - aspect_ratio / spikes**2) / (1 + aspect_ratio / spikes),
        noise,
    )


def _estimate_signal_fractions(squared_scores: np.ndarray, ratios: np.ndarray) -> np.ndarray:
    """Estimate the signal fraction of each peaks x components score, by empirical Bayes.

    `ratios` is the signal-to-noise ratio that the average peak would have at each peak's mean.
    """
    variances = (1 + scale * ratios for scale in VARIANCE_SCALES)
    log_likelihoods = np.array(
        [-(np.log(variance) + squared_scores / variance).sum(axis=1) / 2 for variance in variances]
    )
    posteriors = softmax(log_likelihoods, axis=0)
    for _ in range(MIXTURE_ITERATIONS):
        posteriors = softmax(
            log_likelihoods + np.log(posteriors.mean(axis=1, keepdims=True) + 1e-12), axis=0
        )
    fractions = np.zeros(ratios.shape)
    for scale, posterior in zip(VARIANCE_SCALES, posteriors, strict=True):
        fractions += posterior[:, None] * (1 - 1 / (1 + scale * ratios))
    return fractions
