"""Simulation of count matrices with discrete cell types or a gradient, to test clustering."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_matrix

from epiweave.simulation.atac import simulate_peak_profiles
from epiweave.simulation.genome import simulate_genome

# With this log SD, 95% of cells are within a tenfold range of depths.
DEPTH_SIGMA = 0.59


def simulate_peak_fractions(
    lineages: list[int], n_peaks: int, seed: int, **differential_fractions: float
) -> np.ndarray:
    """Return types by peaks: the fragment fractions that `simulate_peak_profiles` gives."""
    genome = simulate_genome({"chr1": 10**9}, n_peaks // 8, seed)
    return simulate_peak_profiles(
        genome, lineages, n_peaks - n_peaks // 8, seed, **differential_fractions
    ).fractions


def build_one_hot_weights(sizes: Sequence[int]) -> np.ndarray:
    return np.repeat(np.eye(len(sizes)), sizes, axis=0)


def sample_mixture_counts(
    fractions: np.ndarray, weights: np.ndarray, depth: int, seed: int
) -> csr_matrix:
    """Sample each cell from the types' `fractions`, mixed by its row of `weights`."""
    rng = np.random.default_rng(seed)
    draws = rng.poisson(weights * rng.lognormal(np.log(depth), DEPTH_SIGMA, (len(weights), 1)))
    counts = csr_matrix((len(weights), fractions.shape[1]), dtype=np.uint16)
    for type_depths, type_fractions in zip(draws.T, fractions, strict=True):
        columns = np.repeat(
            np.arange(len(type_fractions)), rng.multinomial(type_depths.sum(), type_fractions)
        )
        rng.shuffle(columns)
        arrays = (
            np.ones(len(columns), np.uint16),
            columns,
            np.concatenate([[0], type_depths.cumsum()]),
        )
        counts += csr_matrix(arrays, counts.shape)
    counts.sum_duplicates()
    return counts
