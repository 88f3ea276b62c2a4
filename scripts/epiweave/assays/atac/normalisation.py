"""Sparsity-preserving normalisation methods for accessibility matrices."""

from functools import partial

import numpy as np
from scipy.sparse import csr_matrix

from epiweave.genome.feature_space import FeatureSpace
from epiweave.numerics.row_blocks import RowBlocks
from epiweave.numerics.sparse import (
    compute_marginal_sums,
    compute_reciprocal,
    log_normalise,
    normalise_rows,
    replace_values,
    scale_matrix,
)

# Nearly all windows larger than this contain a peak.
MAX_BACKGROUND_WINDOW_SIZE = 5_000
MIN_FEATURE_WEIGHT = 0.05


def normalise_accessibility_blocks(
    counts: RowBlocks, *, method: str, binarise: bool, background: float = 0
) -> RowBlocks:
    """Normalise `counts` lazily by `method`.

    `background` is the expected number of cells in which a feature is accessible by chance.
    """
    values = counts.map(_binarise_counts) if binarise else counts
    depths, totals = compute_marginal_sums(values)
    if method == "library_size":
        return values.map(partial(log_normalise, total=np.median(depths)))
    if method == "tfidf":
        return values.map(partial(_apply_tfidf, len(depths) * compute_reciprocal(totals)))
    n_accessible = totals if binarise else compute_marginal_sums(values, 0)[1]
    weights = (
        _compute_idf(n_accessible, len(depths))
        if method == "idf"
        else _compute_balanced_weights(totals, n_accessible, background)
    )
    return values.map(lambda block: normalise_rows(scale_matrix(block, None, weights)))


def estimate_background_cell_count(coverage: np.ndarray, space: FeatureSpace) -> float:
    """Estimate the Poisson mean of the background from the mode of `coverage`.

    `coverage[n]` is the number of windows accessible in n cells.
    """
    if (
        space["kind"] != "windows"
        or space["size"] > MAX_BACKGROUND_WINDOW_SIZE
        or len(coverage) < 2
    ):
        return 0
    mode = int(coverage[1:].argmax()) + 1
    return (mode + 1) * np.append(coverage, 0)[mode + 1] / coverage[mode]


def _binarise_counts(counts: csr_matrix) -> csr_matrix:
    return replace_values(counts, np.ones_like(counts.data))


def _compute_balanced_weights(
    totals: np.ndarray, n_accessible: np.ndarray, background: float
) -> np.ndarray:
    """Equalise the features' sampling variance, and downweight background-level features."""
    signal_fraction = np.maximum(
        1 - background * compute_reciprocal(n_accessible), MIN_FEATURE_WEIGHT
    )
    return signal_fraction * (totals + totals.mean() / 10) ** -0.5


def _apply_tfidf(idf: np.ndarray, counts: csr_matrix) -> csr_matrix:
    """Compute log(1 + 10^4 TF IDF), as in Signac (Stuart 2021)."""
    values = scale_matrix(counts, 1e4 * compute_reciprocal(compute_marginal_sums(counts)[0]), idf)
    np.log1p(values.data, out=values.data)
    return values


def _compute_idf(n_accessible: np.ndarray, n_cells: int) -> np.ndarray:
    """Compute the inverse document frequency, as in SnapATAC2 (Zhang 2024)."""
    return np.log(n_cells / np.clip(n_accessible, 1, max(n_cells - 1, 1)))
