"""Correlations between the columns of a sparse matrix, computed in blocks of cells."""

import numpy as np
from scipy.sparse import csr_matrix

from epiweave.numerics.moments import compute_mean_and_variance
from epiweave.numerics.parallel import map_ordered, split_into_blocks
from epiweave.numerics.sparse import compute_marginal_sums, compute_reciprocal, replace_values

_BLOCK_VALUES = 1 << 24


def correlate_columns(matrix: csr_matrix, targets: np.ndarray) -> np.ndarray:
    """Correlate each column of `matrix` with each of `targets`. Constant columns give 0."""
    z_scores = (targets - targets.mean(axis=0)) * compute_reciprocal(targets.std(axis=0))
    products = matrix.T @ z_scores.astype(np.float32) / len(targets)
    return products * compute_reciprocal(np.sqrt(compute_mean_and_variance(matrix)[1]))[:, None]


def compute_gene_correlations(
    matrix: csr_matrix, neighbour_weights: csr_matrix | None = None
) -> np.ndarray:
    """Compute Pearson's r, or its expectation when values are resampled from neighbours.

    Each row of `neighbour_weights` holds sampling probabilities. Genes are resampled independently,
    so the expected covariance of two genes is exactly that of their neighbour means, and no
    sampling is needed.
    """
    probabilities = (
        np.ones(matrix.shape[0])
        if neighbour_weights is None
        else compute_marginal_sums(neighbour_weights)[1]
    )
    probabilities = (probabilities / probabilities.sum()).astype(np.float32)
    matrix = matrix.astype(np.float32, copy=False)
    mean = probabilities @ matrix
    variance = probabilities @ replace_values(matrix, np.square(matrix.data)) - mean**2
    scale = compute_reciprocal(np.sqrt(np.maximum(variance, 0))).astype(np.float32)

    def compute_gram_matrix(rows: slice) -> np.ndarray:
        block = (
            matrix[rows] if neighbour_weights is None else neighbour_weights[rows] @ matrix
        ).toarray()
        block = ((block - mean) * scale).astype(np.float32, copy=False)
        return block.T @ block

    n_cells, n_genes = (
        (matrix if neighbour_weights is None else neighbour_weights).shape[0],
        matrix.shape[1],
    )
    row_slices = split_into_blocks(n_cells, _BLOCK_VALUES // n_genes + 1)
    result = (
        sum(map_ordered(compute_gram_matrix, row_slices), np.zeros((n_genes, n_genes), np.float32))
        / n_cells
    )
    np.fill_diagonal(result, 1)
    return result


def rank_columns(counts: csr_matrix) -> csr_matrix:
    """Compute each column's average ranks over n, minus the rank of zero to stay sparse."""
    by_gene, n_cells = counts.tocsc(), counts.shape[0]
    ranked = np.empty(by_gene.nnz, np.float32)
    for gene in range(counts.shape[1]):
        span = slice(*by_gene.indptr[gene : gene + 2])
        values = by_gene.data[span]
        histogram = np.bincount(values, minlength=1)
        histogram[0] = n_cells - len(values)
        ranked[span] = (histogram.cumsum() - histogram / 2 - histogram[0] / 2)[values] / n_cells
    by_gene.data = ranked
    return by_gene.tocsr()


def cluster_by_correlation(
    correlations: np.ndarray, max_groups: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Return the leaf order of Ward's tree on 1 - r, and its groups.

    Groups are numbered from 1 by decreasing size.
    """
    from scipy.cluster import hierarchy

    if len(correlations) < 2:
        return np.arange(len(correlations)), np.ones(len(correlations), int)
    distances = np.maximum(1 - correlations[np.triu_indices(len(correlations), 1)], 0)
    tree = hierarchy.linkage(distances, "ward")
    groups = hierarchy.fcluster(tree, max_groups, "maxclust") - 1
    by_size = np.argsort(-np.bincount(groups), kind="stable")
    return hierarchy.leaves_list(tree), np.argsort(by_size)[groups] + 1
