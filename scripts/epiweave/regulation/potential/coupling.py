"""Within-pool association between peak accessibility and gene expression.

Between pools, the peaks of one programme are collinear. Within pools they can be distinguished.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_matrix

from epiweave.numerics.kernels import compile_kernel
from epiweave.numerics.sparse import compute_reciprocal
from epiweave.regulation.potential.expression import Expression, sum_training_folds
from epiweave.regulation.potential.loci import Loci
from epiweave.regulation.potential.pools import N_FOLDS


class Coupling(NamedTuple):
    """Slope of log expression on a peak's binary accessibility, as genes x fits x peaks.

    `scores` is its z-score, and `precisions` the inverse of its standard error.
    """

    scores: np.ndarray
    precisions: np.ndarray


def measure_coupling(
    expression: Expression, loci: Loci, peak_counts: csc_matrix, depths: np.ndarray
) -> Coupling:
    """Compute score tests of the within-pool slopes. `peak_counts` is cells x peaks."""
    pools, sums = expression.pools, expression.sums
    rates = sums.counts[:, -1] * compute_reciprocal(sums.expected[:, -1])
    means = expression.expected * rates[:, pools.labels]
    weights = 1 / (1 + expression.dispersions[:, None] * means)
    residuals, variances = weights * (expression.counts - means), weights * means
    # Regress out depth within each pool, which removes between-pool accessibility differences.
    weighted = variances * depths
    trend = pools.sum_rows(residuals * depths) * compute_reciprocal(
        pools.sum_rows(weighted * depths)
    )
    residuals -= trend[:, pools.labels] * weighted
    by_fold = _sum_over_accessible_cells(
        peak_counts.indices,
        peak_counts.indptr,
        loci.peaks,
        pools.folds,
        N_FOLDS,
        residuals,
        variances,
    )
    scores, information = map(sum_training_folds, by_fold)
    precisions = np.sqrt(np.maximum(information, 0))
    return Coupling(scores * compute_reciprocal(precisions), precisions)


@compile_kernel
def _sum_over_accessible_cells(
    cells: np.ndarray,
    indptr: np.ndarray,
    peaks: np.ndarray,
    folds: np.ndarray,
    n_folds: int,
    residuals: np.ndarray,
    variances: np.ndarray,
) -> np.ndarray:
    sums = np.zeros((2, n_folds, peaks.shape[1], len(peaks)))
    for gene in range(len(peaks)):
        for slot, peak in enumerate(peaks[gene]):
            if peak >= 0:
                for cell in cells[indptr[peak] : indptr[peak + 1]]:
                    sums[0, folds[cell], slot, gene] += residuals[gene, cell]
                    sums[1, folds[cell], slot, gene] += variances[gene, cell]
    return sums
