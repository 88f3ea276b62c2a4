"""Size factors deconvolved from pools of cells, as in scran (Lun 2016)."""

import numpy as np
from scipy.sparse import csr_matrix

from epiweave.numerics.kernels import compile_kernel
from epiweave.numerics.parallel import map_ordered
from epiweave.numerics.sparse import compute_marginal_sums, scale_matrix

POOL_SIZES = np.arange(21, 102, 5)
MAX_GROUP_SIZE = 3_000
# Weight of an extra equation per cell, for its library size, which makes the solution unique.
_LIBRARY_SIZE_WEIGHT = 1e-6


def compute_pooled_factors(counts: csr_matrix, groups: np.ndarray) -> np.ndarray:
    """Return size factors with mean 1, pooling within `groups` of similar cells."""
    totals = compute_marginal_sums(counts)[0]
    min_mean = 0.1 if np.median(totals) < 100_000 else 1.0  # UMI counts, or else reads
    subgroups = []
    for group in np.unique(groups):
        rows = np.flatnonzero(groups == group)
        subgroup_count = -(-len(rows) // MAX_GROUP_SIZE)
        subgroups += [rows[start::subgroup_count] for start in range(subgroup_count)]
    solutions = list(
        map_ordered(lambda rows: _compute_group_factors(counts[rows], min_mean), subgroups)
    )
    reference = max((profile for _, profile in solutions), key=np.count_nonzero)
    factors = np.empty(len(totals))
    for rows, (group_factors, profile) in zip(subgroups, solutions, strict=True):
        factors[rows] = group_factors * _compute_group_scale(profile, reference, min_mean)
    return factors / factors.mean()


def _compute_group_factors(counts: csr_matrix, min_mean: float) -> tuple[np.ndarray, np.ndarray]:
    """Return one group's size factors relative to its mean profile, and that profile."""
    totals = compute_marginal_sums(counts)[0]
    proportions = scale_matrix(counts, 1 / totals, None)
    reference = compute_marginal_sums(proportions)[1] / len(totals)
    profile, relative_sizes = reference * totals.mean(), totals / totals.mean()
    pool_sizes, is_expressed = POOL_SIZES[len(totals) >= POOL_SIZES], profile >= min_mean
    if not len(pool_sizes) or not is_expressed.any():
        return relative_sizes, profile
    depth_order = np.argsort(totals, kind="stable")
    ring = np.concatenate([depth_order[::2], depth_order[1::2][::-1]])
    ratios = scale_matrix(proportions[ring][:, is_expressed], None, 1 / reference[is_expressed])
    medians = _compute_pool_medians(
        ratios.data, ratios.indices, ratios.indptr, is_expressed.sum(), pool_sizes
    )
    factors = _deconvolve_pools(medians, pool_sizes)[np.argsort(ring)] * relative_sizes
    # A cell with few detected genes can get a negative factor; fall back to its library size.
    return np.where(factors > 0, factors, relative_sizes), profile


def _deconvolve_pools(medians: np.ndarray, pool_sizes: np.ndarray) -> np.ndarray:
    """Solve by least squares for the factors whose window sums on the ring are `medians`.

    A window sum is a circular convolution, so each Fourier frequency is solved independently.
    """
    n_cells = medians.shape[1]
    windows = np.fft.rfft(np.arange(n_cells) < pool_sizes[:, None])
    library_term = _LIBRARY_SIZE_WEIGHT * np.fft.rfft(np.ones(n_cells))
    numerator = (windows * np.fft.rfft(medians)).sum(axis=0) + library_term
    return np.fft.irfft(
        numerator / (np.square(np.abs(windows)).sum(axis=0) + _LIBRARY_SIZE_WEIGHT), n_cells
    )


def _compute_group_scale(profile: np.ndarray, reference: np.ndarray, min_mean: float) -> float:
    """Return the median ratio of two mean profiles, or their ratio of totals if it is invalid."""
    profile_total, reference_total = profile.sum(), reference.sum()
    is_expressed = (profile / profile_total + reference / reference_total) / 2 * (
        profile_total + reference_total
    ) / 2 >= min_mean
    with np.errstate(divide="ignore"):
        ratio = (
            np.median(profile[is_expressed] / reference[is_expressed]) if is_expressed.any() else 0
        )
    return float(ratio if 0 < ratio < np.inf else profile_total / reference_total)


@compile_kernel
def _compute_pool_medians(
    values: np.ndarray, genes: np.ndarray, bounds: np.ndarray, n_genes: int, pool_sizes: np.ndarray
) -> np.ndarray:
    """Return the median over genes of each pool's sum, as pool sizes by start cells."""
    n_cells = len(bounds) - 1
    medians = np.empty((len(pool_sizes), n_cells))
    for row in range(len(pool_sizes)):
        pool, size = np.zeros(n_genes), pool_sizes[row]
        for last in range(n_cells + size - 1):
            for entry in range(bounds[last % n_cells], bounds[last % n_cells + 1]):
                pool[genes[entry]] += values[entry]
            first = last - size + 1
            if first >= 0:
                medians[row, first] = np.median(pool)
                for entry in range(bounds[first], bounds[first + 1]):
                    pool[genes[entry]] -= values[entry]
    return medians
