"""Partial correlations across single cells, for selected pairs of sparse features."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import orth
from scipy.sparse import csr_matrix

from epiweave.numerics.kernels import compile_float_kernel
from epiweave.numerics.moments import compute_skewness
from epiweave.numerics.parallel import map_ordered, split_into_blocks
from epiweave.numerics.sparse import compute_marginal_sums, compute_reciprocal, scale_matrix

PAIR_BLOCK_SIZE = 1 << 16


class ResidualisedFeatures(NamedTuple):
    """`values` is features x cells; `nuisance_loadings` is its projection on the nuisance basis."""

    values: csr_matrix
    nuisance_loadings: np.ndarray
    inverse_norms: np.ndarray
    skewness: np.ndarray

    @classmethod
    def from_log_values(
        cls, log_values: csr_matrix, depth: np.ndarray, basis: np.ndarray
    ) -> ResidualisedFeatures:
        """Weight cells by the square root of their depth, since deeper cells are less noisy."""
        values = scale_matrix(log_values, _compute_depth_weights(depth), None)
        skews, values = compute_skewness(values), csr_matrix(values.T)
        nuisance_loadings = values @ basis.astype(np.float32)
        sum_squares = compute_marginal_sums(values, 2)[0]
        residual_squares = sum_squares - np.square(nuisance_loadings, dtype=float).sum(axis=1)
        norms = np.sqrt(np.where(residual_squares > 1e-4 * sum_squares, residual_squares, 0))
        return cls(values, nuisance_loadings, compute_reciprocal(norms), skews)

    @property
    def n_cells(self) -> np.ndarray:
        return np.diff(self.values.indptr)


def build_nuisance_basis(depths: Sequence[np.ndarray], batches: np.ndarray) -> np.ndarray:
    """Build an orthonormal basis for batch means and a quadratic in each assay's log depth."""
    log_depths = [np.log1p(depth) - np.log1p(depth).mean() for depth in depths]
    terms = np.column_stack(
        [np.eye(batches.max() + 1)[batches], *log_depths, *np.square(log_depths)]
    )
    return orth(
        np.hstack([_compute_depth_weights(depth)[:, None] * terms for depth in depths]), 1e-7
    )


def compute_partial_correlations(
    anchors: ResidualisedFeatures,
    targets: ResidualisedFeatures,
    rows: np.ndarray,
    partners: np.ndarray,
) -> np.ndarray:
    """Correlate each pair of `rows` and `partners`. Fastest if equal `rows` are contiguous."""
    anchor_arrays, target_arrays = (
        (m.data, m.indices, m.indptr) for m in (anchors.values, targets.values)
    )

    def correlate_block(block: slice) -> np.ndarray:
        anchor_rows, target_rows = rows[block], partners[block]
        products = _compute_dot_products(
            anchor_arrays, target_arrays, anchor_rows, target_rows, anchors.values.shape[1]
        )
        products -= np.einsum(
            "ij,ij->i",
            anchors.nuisance_loadings[anchor_rows],
            targets.nuisance_loadings[target_rows],
        )
        return products * anchors.inverse_norms[anchor_rows] * targets.inverse_norms[target_rows]

    return np.concatenate(
        [[], *map_ordered(correlate_block, split_into_blocks(len(rows), PAIR_BLOCK_SIZE))]
    )


def _compute_depth_weights(depth: np.ndarray) -> np.ndarray:
    return np.sqrt(depth / depth.mean())


@compile_float_kernel
def _compute_dot_products(
    anchor_arrays: tuple[np.ndarray, np.ndarray, np.ndarray],
    target_arrays: tuple[np.ndarray, np.ndarray, np.ndarray],
    rows: np.ndarray,
    partners: np.ndarray,
    n_cells: int,
) -> np.ndarray:
    (anchor_values, anchor_cells, anchor_indptr), (values, cells, indptr) = (
        anchor_arrays,
        target_arrays,
    )
    dense, products = np.zeros(n_cells, np.float32), np.empty(len(rows))
    for pair, row in enumerate(rows):
        if pair == 0 or row != rows[pair - 1]:
            dense[:] = 0
            for entry in range(anchor_indptr[row], anchor_indptr[row + 1]):
                dense[anchor_cells[entry]] = anchor_values[entry]
        total, partner = 0.0, partners[pair]
        for entry in range(np.uint64(indptr[partner]), np.uint64(indptr[partner + 1])):
            total += dense[np.uint32(cells[entry])] * values[entry]
        products[pair] = total
    return products
