import numpy as np
import pytest
from scipy.sparse import csr_matrix, hstack

from epiweave.assays.atac.normalisation import (
    estimate_background_cell_count,
    normalise_accessibility_blocks,
)
from epiweave.numerics.decomposition import decompose_matrix
from epiweave.numerics.row_blocks import RowBlocks
from epiweave.simulation.cell_types import (
    build_one_hot_weights,
    sample_mixture_counts,
    simulate_peak_fractions,
)

WINDOWS = {"kind": "windows", "size": 500}


@pytest.mark.parametrize("mean", [0.1, 1.5, 4, 30])
def test_background_estimate_is_robust_to_peaks(mean):
    rng = np.random.default_rng(0)
    n_accessible = np.concatenate([rng.poisson(mean, 200_000), rng.poisson(20 * mean + 20, 10_000)])
    assert estimate_background_cell_count(np.bincount(n_accessible), WINDOWS) == pytest.approx(
        mean, rel=0.1
    )
    assert estimate_background_cell_count(np.bincount(n_accessible), {"kind": "matrix"}) == 0


def test_background_weighting_improves_type_separation():
    weights = build_one_hot_weights([200, 200])
    peaks = sample_mixture_counts(
        simulate_peak_fractions([0, 0], 4_000, 0, type_fraction=0.04), weights, 600, 0
    )
    noise = sample_mixture_counts(np.full((2, 100_000), 1e-5), weights, 600, 0)
    counts = csr_matrix(hstack([peaks, noise]))

    def compute_separation(background):
        values = normalise_accessibility_blocks(
            RowBlocks.from_matrix(counts), method="balanced", binarise=True, background=background
        ).load()
        vectors = decompose_matrix(values, "pca", 4, np.random.default_rng(0)).vectors
        return np.square(vectors.T @ (weights @ [1, -1])).sum() / 400

    estimated_background = estimate_background_cell_count(
        np.bincount(counts.getnnz(axis=0)), WINDOWS
    )
    assert compute_separation(estimated_background) > max(0.7, compute_separation(0) + 0.1)
