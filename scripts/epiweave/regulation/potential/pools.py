"""Pseudobulk pools of cells with similar accessibility.

Models are fitted to pool sums, so the size of a fit does not depend on the cell count.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix

from epiweave.numerics.grouped_sums import sum_by_group
from epiweave.numerics.neighbours import compute_coarse_partition
from epiweave.numerics.sparse import compute_reciprocal

CELLS_PER_POOL = 20
MAX_POOLS = 250
N_FOLDS = 5
BATCH_ITERATIONS = 8
# Added to each batch, to shrink the factor of a low-count feature towards 1.
BATCH_PSEUDOCOUNT = 5


@dataclass(frozen=True)
class Pools:
    """Each cell's pool, batch and cross-validation fold."""

    labels: np.ndarray
    batches: np.ndarray
    folds: np.ndarray

    @classmethod
    def from_embedding(
        cls, embedding: np.ndarray, batches: np.ndarray, rng: np.random.Generator
    ) -> Pools:
        n_cells = len(embedding)
        labels = compute_coarse_partition(embedding, min(n_cells // CELLS_PER_POOL, MAX_POOLS), rng)
        ranks = np.argsort(np.lexsort((rng.random(n_cells), labels)))
        return cls(labels, batches, ranks % N_FOLDS)

    def __len__(self) -> int:
        return int(self.labels.max()) + 1

    @property
    def n_cells(self) -> np.ndarray:
        return np.bincount(self.labels)

    @property
    def fold_pool_indices(self) -> np.ndarray:
        """Each cell's index in a flattened folds x pools array."""
        return self.folds * len(self) + self.labels

    def sum_counts(self, counts: csr_matrix) -> np.ndarray:
        return sum_by_group(counts, self.labels, len(self))

    def sum_rows(self, values: np.ndarray) -> np.ndarray:
        """Sum a dense rows x cells array to rows x pools."""
        return np.array([np.bincount(self.labels, row) for row in values])

    def sum_sizes_by_batch(self, sizes: np.ndarray) -> np.ndarray:
        """Sum the cells' `sizes` into a folds x pools x batches array."""
        summed = np.zeros((N_FOLDS, len(self), self.batches.max() + 1))
        np.add.at(summed, (self.folds, self.labels, self.batches), sizes)
        return summed

    def estimate_batch_factors(self, counts: csr_matrix, sizes: np.ndarray) -> np.ndarray:
        """Estimate batches x features factors within pools, to keep batch-specific cell types."""
        exposure = self.sum_sizes_by_batch(sizes).sum(axis=0)
        factors = np.ones((exposure.shape[1], counts.shape[1]))
        if len(factors) > 1:
            by_pool, by_batch = (
                self.sum_counts(counts),
                sum_by_group(counts, self.batches, len(factors)),
            )
            for _ in range(BATCH_ITERATIONS):
                rates = by_pool * compute_reciprocal(exposure @ factors)
                factors = (by_batch + BATCH_PSEUDOCOUNT) / (exposure.T @ rates + BATCH_PSEUDOCOUNT)
        return factors
