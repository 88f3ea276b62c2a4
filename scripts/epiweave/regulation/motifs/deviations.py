"""chromVAR deviations (Schep 2017), with analytic background moments.

chromVAR samples each peak's background from nearby bins on a grid of GC content and accessibility.
The mean and variance of a motif's background therefore follow from a cell's sums per bin, and no
sampling is needed.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix
from scipy.spatial.distance import cdist

from epiweave.numerics.kernels import compile_kernel
from epiweave.numerics.parallel import map_ordered, split_into_blocks
from epiweave.numerics.row_blocks import RowBlocks
from epiweave.numerics.sparse import compute_marginal_sums, compute_reciprocal

GRID_SIZE = 50
BANDWIDTH = 0.1
CELL_BLOCK_SIZE = 256
_MIN_WEIGHT = 1e-7


class Deviations(NamedTuple):
    """Cells x motifs arrays, NaN where the expected count is below 1."""

    deviation: np.ndarray
    z: np.ndarray


def compute_deviations(
    counts: csr_matrix | RowBlocks, hits: csr_matrix, gc: np.ndarray
) -> Iterator[Deviations]:
    """Yield deviations in blocks of cells. Peaks with no counts or NaN `gc` are excluded."""
    background = _Background(hits, np.where(np.isnan(gc), 0, compute_marginal_sums(counts)[1]), gc)
    cell_blocks = (
        block[rows]
        for block in RowBlocks.from_matrix(counts)
        for rows in split_into_blocks(block.shape[0], CELL_BLOCK_SIZE)
    )
    return map_ordered(background.compute_block_deviations, cell_blocks)


def compute_variability(z: Iterable[np.ndarray]) -> np.ndarray:
    """Compute each motif's standard deviation of non-NaN z-scores, from blocks of cells."""
    by_block = [
        [np.nansum(term, axis=0, dtype=float) for term in (~np.isnan(block), block, block**2)]
        for block in z
    ]
    count, total, squares = np.sum(by_block, axis=0)
    variance = (squares - total**2 * compute_reciprocal(count)) * compute_reciprocal(count - 1)
    return np.where(count > 1, np.sqrt(np.abs(variance)), np.nan)


def assign_background_bins(totals: np.ndarray, gc: np.ndarray) -> tuple[np.ndarray, csr_matrix]:
    """Return each peak's bin, and the bin-to-bin background sampling probabilities."""
    covariates = np.array([np.log10(totals), gc])
    # The ridge term allows a constant covariate.
    cholesky = np.linalg.cholesky(np.cov(covariates, bias=True) + 1e-12 * np.eye(2))
    whitened = np.linalg.solve(cholesky, covariates - covariates.mean(axis=1, keepdims=True)).T
    step = np.ptp(whitened, axis=0) / (GRID_SIZE - 1)
    grid_indices = np.rint((whitened - whitened.min(axis=0)) * compute_reciprocal(step))
    occupied, bins = np.unique(grid_indices, axis=0, return_inverse=True)
    weights = np.exp(-cdist(occupied * step, occupied * step, "sqeuclidean") / (2 * BANDWIDTH**2))
    weights[weights < _MIN_WEIGHT] = 0
    return bins.ravel(), csr_matrix(weights / weights.sum(axis=1, keepdims=True))


class _Background:
    """Mean and variance of the deviation of a sampled background peak set.

    A background set has X counts in a cell and a fraction Q of all counts. Its deviation is X /
    (depth Q) - 1, whose mean and variance are approximated to first order, as Q is a sum over many
    peaks.
    """

    def __init__(self, hits: csr_matrix, totals: np.ndarray, gc: np.ndarray) -> None:
        used = np.flatnonzero(totals)
        bins, probabilities = assign_background_bins(totals[used], gc[used])
        self.bins = np.full(len(totals), -1, np.int32)
        self.bins[used] = bins
        self.peak_fractions = totals / totals.sum()
        self.indptr = hits.indptr
        self.motifs = hits.indices.astype(np.min_scalar_type(hits.shape[1]))
        self.motif_fraction = hits.T @ self.peak_fractions

        membership = csr_matrix(
            (np.ones(len(used)), (bins, used)), (probabilities.shape[0], len(totals))
        )
        self.sampling_weights = csr_matrix(probabilities.multiply(1 / np.bincount(bins)))
        self.hits_per_bin = (membership @ hits).T.toarray().astype(np.float32)
        self.bin_fraction, second_moment = (
            self.sampling_weights @ (membership @ self.peak_fractions**power) for power in (1, 2)
        )
        self.background_fraction = self.hits_per_bin @ self.bin_fraction
        self.fraction_variance = self.hits_per_bin @ (second_moment - self.bin_fraction**2)

    def compute_block_deviations(self, counts: csr_matrix) -> Deviations:
        observed = np.zeros((counts.shape[0], len(self.background_fraction)), np.float32)
        by_bin = np.zeros((3, counts.shape[0], len(self.bin_fraction)))
        csr_arrays = counts.data, counts.indices, counts.indptr
        _accumulate_counts(
            *csr_arrays, self.bins, self.peak_fractions, self.indptr, self.motifs, observed, by_bin
        )
        depth = by_bin[0].sum(axis=1, keepdims=True)
        mean, second_moment, cross_moment = (sums @ self.sampling_weights.T for sums in by_bin)
        background_mean, variance, covariance = (
            moment.astype(np.float32) @ self.hits_per_bin.T
            for moment in (mean, second_moment - mean**2, cross_moment - mean * self.bin_fraction)
        )
        rate = background_mean * compute_reciprocal(self.background_fraction)
        variance = variance - 2 * rate * covariance + rate**2 * self.fraction_variance
        excess = observed * compute_reciprocal(self.motif_fraction) - rate
        excess[depth * self.motif_fraction < 1] = np.nan
        inverse_sd = self.background_fraction * compute_reciprocal(np.sqrt(np.maximum(variance, 0)))
        return Deviations(excess * compute_reciprocal(depth), excess * inverse_sd)


@compile_kernel
def _accumulate_counts(
    values: np.ndarray,
    peaks: np.ndarray,
    cell_indptr: np.ndarray,
    bins: np.ndarray,
    peak_fractions: np.ndarray,
    peak_indptr: np.ndarray,
    motifs: np.ndarray,
    by_motif: np.ndarray,
    by_bin: np.ndarray,
) -> None:
    for cell in range(len(by_motif)):
        sums = by_motif[cell]
        for entry in range(cell_indptr[cell], cell_indptr[cell + 1]):
            peak, count = peaks[entry], np.float32(values[entry])
            if bins[peak] >= 0:
                by_bin[0, cell, bins[peak]] += count
                by_bin[1, cell, bins[peak]] += count * count
                by_bin[2, cell, bins[peak]] += count * peak_fractions[peak]
                for motif in motifs[peak_indptr[peak] : peak_indptr[peak + 1]]:
                    sums[motif] += count
