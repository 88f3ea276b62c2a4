"""Zero-based group labels, and per-group sums and means."""

import numpy as np
from scipy.sparse import csr_matrix

from epiweave.numerics.kernels import compile_kernel
from epiweave.numerics.parallel import map_ordered, split_into_blocks

_BLOCK_ENTRIES = 1 << 22


def renumber_labels(labels: np.ndarray) -> np.ndarray:
    return np.unique(labels, return_inverse=True)[1]


def subsample_rows(rows: np.ndarray, max_count: int) -> np.ndarray:
    """Select at most `max_count` of a group's `rows`, at a constant stride."""
    return rows[:: -(-len(rows) // max_count)]


def build_indicator_matrix(labels: np.ndarray) -> csr_matrix:
    """Build the cells x groups one-hot matrix of `labels`."""
    return csr_matrix((np.ones(len(labels)), labels, np.arange(len(labels) + 1)))


def compute_centroids(coordinates: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return build_indicator_matrix(labels).T @ coordinates / np.bincount(labels)[:, None]


def sum_by_group(
    matrix: csr_matrix,
    groups: np.ndarray,
    n_groups: int,
    power: int = 1,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """Return groups x features sums of the stored values raised to `power` (0, 1 or 2).

    Each cell's values are multiplied by its entry in `weights`. Cells in group -1 are excluded.
    """
    sums = np.zeros((n_groups, matrix.shape[1]))
    weights = np.ones(len(groups)) if weights is None else weights.astype(float)
    order = np.argsort(groups, kind="stable")
    starts = np.searchsorted(groups[order], np.arange(n_groups + 1))
    arrays = matrix.data, matrix.indices, matrix.indptr

    def add_block(span: slice) -> None:
        _add_rows(*arrays, order, starts[span.start : span.stop + 1], weights, power, sums[span])

    groups_per_block = max(n_groups * _BLOCK_ENTRIES // (matrix.nnz + 1), 1)
    list(map_ordered(add_block, split_into_blocks(n_groups, groups_per_block)))
    return sums


@compile_kernel
def _add_rows(
    values: np.ndarray,
    columns: np.ndarray,
    indptr: np.ndarray,
    order: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    power: int,
    sums: np.ndarray,
) -> None:
    """Accumulate one group at a time, so that its row of `sums` stays in the CPU cache."""
    for group in range(len(sums)):
        for row in order[starts[group] : starts[group + 1]]:
            for entry in range(indptr[row], indptr[row + 1]):
                value: float = np.float64(values[entry])
                value = 1.0 if power == 0 else value if power == 1 else value * value
                sums[group, np.uint32(columns[entry])] += value * weights[row]
