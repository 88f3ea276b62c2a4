"""Downsampling to equal depth, so that library size does not induce gene correlations."""

from itertools import pairwise

import numpy as np
from scipy.sparse import csr_matrix

from epiweave.numerics.parallel import map_ordered, split_into_blocks
from epiweave.numerics.row_blocks import stack_rows
from epiweave.numerics.sparse import compute_marginal_sums, replace_values

_CELL_BLOCK_SIZE = 1_000


def choose_target_depth(totals: np.ndarray) -> int:
    """Return the 5th percentile of `totals`, raised to 750 but capped at the median."""
    fifth_percentile, median = np.quantile(totals, [0.05, 0.5]).round()
    return int(max(min(median, max(750, fifth_percentile)), 1))


def downsample_counts(counts: csr_matrix, depth: int, rng: np.random.Generator) -> csr_matrix:
    """Sample `depth` molecules per cell without replacement. Shallower cells are unchanged."""

    def downsample_block(task: tuple[slice, np.random.Generator]) -> csr_matrix:
        block, block_rng = counts[task[0]], task[1]
        for start, end in pairwise(block.indptr):
            molecules = block.data[start:end].astype(np.int64)
            if (total := molecules.sum()) > depth:
                block.data[start:end] = block_rng.multivariate_hypergeometric(
                    molecules, depth, method="count" if total < 10 * (end - start) else "marginals"
                )
        block.eliminate_zeros()
        return block

    row_slices = split_into_blocks(counts.shape[0], _CELL_BLOCK_SIZE)
    return stack_rows(
        map_ordered(downsample_block, zip(row_slices, rng.spawn(len(row_slices)), strict=True))
    )


def downsample_to_equal_depth(
    counts: csr_matrix, depth: int, rng: np.random.Generator
) -> tuple[csr_matrix, np.ndarray]:
    """Return the cells with at least `depth` molecules, downsampled, and their row indices."""
    rows = np.flatnonzero(compute_marginal_sums(counts)[0] >= depth)
    return downsample_counts(counts, depth, rng)[rows], rows


def compute_feature_values(counts: csr_matrix, rng: np.random.Generator) -> csr_matrix:
    """Compute log2(1 + 7u) of a programme's counts u, downsampled to their target depth."""
    downsampled = downsample_counts(
        counts, choose_target_depth(compute_marginal_sums(counts)[0]), rng
    )
    return replace_values(downsampled, np.log2(1 + 7 * downsampled.data.astype(np.float32)))
