"""Counts of a block of genes: summed per pool for fitting, and per cell for evaluation."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix

from epiweave.differential.methods.poisson import compute_extra_poisson_variance
from epiweave.numerics.grouped_sums import sum_by_group
from epiweave.numerics.sparse import compute_reciprocal
from epiweave.regulation.potential.fitting import PoolSums, compute_nb_log_likelihood
from epiweave.regulation.potential.pools import N_FOLDS, Pools

DISPERSION_RANGE = (0.01, 20)
# Allows for model misspecification, which an abundant gene's decays would otherwise overfit.
POOL_DISPERSION = 0.02


@dataclass(frozen=True)
class Expression:
    """`counts` and `expected` are genes x cells; `expected` models only size and batch.

    In `sums`, each fit but the last omits one fold of the cells, and the last uses all cells.
    """

    pools: Pools
    counts: np.ndarray
    expected: np.ndarray
    dispersions: np.ndarray
    sums: PoolSums

    @classmethod
    def from_counts(cls, counts: csr_matrix, sizes: np.ndarray, pools: Pools) -> Expression:
        factors = pools.estimate_batch_factors(counts, sizes)
        by_fold_and_pool = sum_by_group(counts, pools.fold_pool_indices, N_FOLDS * len(pools))
        observed = sum_training_folds(by_fold_and_pool.reshape(N_FOLDS, len(pools), -1))
        exposure = sum_training_folds(pools.sum_sizes_by_batch(sizes) @ factors)
        rates = observed[:, -1].sum(axis=1) / exposure[:, -1].sum(axis=1)
        dispersions = _estimate_dispersions(counts, sizes, pools, observed[:, -1].T)
        size_sums, squared_size_sums = (
            sum_training_folds(pools.sum_sizes_by_batch(sizes**n)).sum(axis=0) for n in (1, 2)
        )
        shapes = 1 / (
            dispersions[:, None, None] * squared_size_sums * compute_reciprocal(size_sums**2)
            + POOL_DISPERSION
        )
        expected = (factors * rates).T[:, pools.batches] * sizes
        sums = PoolSums(observed, exposure * rates[:, None, None], shapes)
        return cls(pools, counts.T.toarray("C"), expected, dispersions, sums)

    @property
    def null_log_rates(self) -> np.ndarray:
        """Log rates of the intercept-only model."""
        counts, expected = (array.sum(axis=2, keepdims=True) + 0.5 for array in self.sums[:2])
        return np.broadcast_to(np.log(counts / expected), self.sums.counts.shape)

    def compute_held_out_likelihood(self, log_rates: np.ndarray) -> np.ndarray:
        """Compute each count's log-likelihood under the fit that omits it, as genes x cells."""
        rates = np.exp(log_rates).reshape(len(log_rates), -1)[:, self.pools.fold_pool_indices]
        return compute_nb_log_likelihood(
            self.counts, self.expected * rates, 1 / self.dispersions[:, None]
        )


def sum_training_folds(by_fold: np.ndarray) -> np.ndarray:
    """Convert folds x pools x genes to genes x fits x pools: each fold omitted, then none."""
    total = by_fold.sum(axis=0, keepdims=True)
    return np.ascontiguousarray(np.concatenate([total - by_fold, total]).transpose(2, 0, 1))


def _estimate_dispersions(
    counts: csr_matrix, sizes: np.ndarray, pools: Pools, observed: np.ndarray
) -> np.ndarray:
    """Estimate dispersions within pools, so that all models are evaluated with the same values."""
    size_sums, squared_size_sums = (np.bincount(pools.labels, sizes**n) for n in (1, 2))
    squared_means = (
        squared_size_sums * compute_reciprocal(size_sums**2) @ (observed * (observed - 1))
    )
    excess = compute_extra_poisson_variance(counts, pools.labels, sizes, observed)
    return (excess * compute_reciprocal(squared_means)).clip(*DISPERSION_RANGE)
