"""Per-batch feature selection, which avoids selecting features for batch effects."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from epiweave.numerics.row_blocks import RowBlocks
from epiweave.numerics.sparse import compute_marginal_sums, compute_reciprocal
from epiweave.qc.metadata.batches import encode_batches, group_rows_by_batch
from epiweave.settings import IntegrationSettings

MIN_BATCH_CELLS = 30
# Scores of small batches are noisy, so each is shrunk to the overall mean with this prior weight.
PRIOR_CELLS = 100


class BatchFeatureScorer(NamedTuple):
    """Scores features per batch. If `batch_rows` is empty, all cells are scored together."""

    batch_rows: list[np.ndarray]
    is_intersection: bool

    @classmethod
    def from_cells(
        cls, cells: pd.DataFrame, integration: IntegrationSettings | None
    ) -> BatchFeatureScorer:
        all_batches = group_rows_by_batch(encode_batches(cells, integration))
        large_batches = [rows for rows in all_batches if len(rows) >= MIN_BATCH_CELLS]
        if not integration or len(large_batches) < 2:
            return cls([], False)
        return cls(large_batches, integration["features"] == "intersection")

    def score[Matrix: (csr_matrix, RowBlocks)](
        self, matrix: Matrix, compute_scores: Callable[[Matrix], np.ndarray]
    ) -> np.ndarray:
        """Return each feature's maximum score over batches, or its minimum if `is_intersection`.

        Any threshold then selects the union, or the intersection, of the per-batch selections.
        """
        if not self.batch_rows:
            return compute_scores(matrix)
        sizes = np.array([len(rows) for rows in self.batch_rows], np.float32)
        scores = np.array(
            [compute_scores(matrix[rows]).astype(np.float32) for rows in self.batch_rows]
        )
        # Rescale: deeply sequenced batches score higher overall, and would dominate the selection.
        scales = np.array([np.abs(batch_scores).mean() for batch_scores in scores])
        scores *= (np.average(scales, weights=sizes) * compute_reciprocal(scales))[:, None]
        prior = PRIOR_CELLS * (sizes @ scores) / sizes.sum()
        for batch_scores, size in zip(scores, sizes, strict=True):
            batch_scores[:] = (size * batch_scores + prior) / (size + PRIOR_CELLS)
        return scores.min(axis=0) if self.is_intersection else scores.max(axis=0)

    def score_detection_rates(self, matrix: csr_matrix | RowBlocks) -> np.ndarray | None:
        """Score features by the fraction of cells that detect them, or None without batches."""
        if not self.batch_rows:
            return None
        return self.score(matrix, lambda batch: compute_marginal_sums(batch, 0)[1] / batch.shape[0])

    def compute_min_coverage(
        self, matrix: csr_matrix | RowBlocks, total_coverage: np.ndarray
    ) -> np.ndarray:
        """Return the per-feature cell count that `min_cells` is compared with."""
        min_coverage = total_coverage
        for rows in self.batch_rows if self.is_intersection else []:
            min_coverage = np.minimum(min_coverage, compute_marginal_sums(matrix[rows], 0)[1])
        return min_coverage
