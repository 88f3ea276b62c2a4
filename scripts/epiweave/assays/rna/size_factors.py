"""Size factors for scaling normalisation."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from epiweave.numerics.kernels import compile_kernel
from epiweave.numerics.sparse import compute_marginal_sums, compute_reciprocal, replace_values


def compute_batch_factors(totals: pd.Series, batches: pd.Series) -> pd.Series:
    """Return each cell's batch median library size, divided by the median over batches."""
    by_batch = totals.groupby(batches, observed=True, dropna=False)
    return by_batch.transform("median") / by_batch.median().median()


def compute_library_size_factors(counts: csr_matrix) -> np.ndarray:
    totals = compute_marginal_sums(counts)[0]
    return totals / totals.mean()


def compute_rle_factors(counts: csr_matrix, batch_scales: np.ndarray) -> np.ndarray:
    """Compute relative log expression over positive counts, as in ascend (Senabouth 2019).

    Counts are first divided by the per-cell `batch_scales`, which the result includes.
    """
    log_counts = np.log(counts.data, dtype=float)
    log_counts -= np.repeat(np.log(batch_scales), np.diff(counts.indptr))
    gene_log_means = compute_marginal_sums(replace_values(counts, log_counts))[
        1
    ] * compute_reciprocal(compute_marginal_sums(counts, 0)[1])
    return batch_scales * _compute_median_ratios(
        log_counts, counts.indices, counts.indptr, gene_log_means
    )


@compile_kernel
def _compute_median_ratios(
    log_counts: np.ndarray, genes: np.ndarray, bounds: np.ndarray, gene_log_means: np.ndarray
) -> np.ndarray:
    medians = np.empty(len(bounds) - 1)
    for cell in range(len(medians)):
        start, end = bounds[cell], bounds[cell + 1]
        medians[cell] = np.median(np.exp(log_counts[start:end] - gene_log_means[genes[start:end]]))
    return medians
