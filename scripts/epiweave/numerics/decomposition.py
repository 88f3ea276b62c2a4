"""Truncated decomposition of a sparse matrix, with implicit centring and Gram products."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix

from epiweave.numerics.kernels import compile_float_kernel
from epiweave.numerics.parallel import map_ordered
from epiweave.numerics.sparse import compute_marginal_sums, compute_reciprocal

Operator = Callable[[np.ndarray], np.ndarray]

KRYLOV_STEPS = 7
_CHUNK_ENTRY_COUNT = 1 << 22
_MAX_CHUNKS = 16


class Components(NamedTuple):
    """Orthonormal cell vectors, their descending eigenvalues, and the total of all eigenvalues."""

    vectors: np.ndarray
    eigenvalues: np.ndarray
    total: float


def decompose_matrix(
    matrix: csr_matrix, method: str, count: int, rng: np.random.Generator
) -> Components:
    """Compute `count` leading components.

    `method` is `pca` (centred), `lsi` (uncentred) or `spectral` (normalised cosine-similarity
    graph).
    """
    gram, squared_norms = build_gram_operator(matrix), compute_marginal_sums(matrix, 2)[0]
    n_cells = matrix.shape[0]
    count = min(count, n_cells - 1, matrix.shape[1])
    if method == "lsi":
        return Components(
            *compute_leading_eigenpairs(gram, n_cells, count, rng), squared_norms.sum()
        )
    if method == "spectral":
        vectors, values = compute_leading_eigenpairs(
            _build_random_walk_operator(gram, squared_norms), n_cells, count + 1, rng
        )
        values = np.maximum(values[1:], 0)  # the first eigenvector encodes only the degree
        return Components(vectors[:, 1:], values, values.sum())
    total = squared_norms.sum() - np.square(compute_marginal_sums(matrix)[1]).sum() / n_cells
    pairs = compute_leading_eigenpairs(
        lambda block: _centre_columns(gram(_centre_columns(block))), n_cells, count, rng
    )
    return Components(*pairs, total)


def build_gram_operator(matrix: csr_matrix) -> Operator:
    """Return an operator that multiplies by X Xᵀ in one pass, with no per-feature intermediate."""
    csc = matrix.astype(np.float32, copy=False).tocsc()
    n_chunks = min(-(-csc.nnz // _CHUNK_ENTRY_COUNT), _MAX_CHUNKS) or 1
    boundaries = np.searchsorted(csc.indptr, np.linspace(0, csc.nnz, n_chunks + 1))
    chunks = [csc.indptr[start : end + 1] for start, end in pairwise(boundaries)]

    def multiply_block(block: np.ndarray) -> np.ndarray:
        block = np.ascontiguousarray(block, np.float32)
        products = map_ordered(
            lambda indptr: _multiply_gram(csc.data, csc.indices, indptr, block), chunks
        )
        return sum(products, np.zeros(block.shape))

    return multiply_block


def compute_leading_eigenpairs(
    operator: Operator, size: int, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Compute `count` eigenpairs by block Krylov iteration (Musco and Musco 2015).

    It makes few passes over the matrix, each with many vectors.
    """
    width = -(-(count + 8) // 16) * 16
    if size <= 2 * width * KRYLOV_STEPS:
        basis = np.eye(size)
        projected = operator(basis)
    else:
        basis, projected = _build_krylov_basis(operator, rng.standard_normal((size, width)))
    values, rotation = np.linalg.eigh(projected, UPLO="U")
    vectors = basis @ rotation[:, ::-1][:, :count].astype(basis.dtype)
    return normalise_signs(vectors).astype(np.float32), np.maximum(values[::-1][:count], 0)


def compute_principal_axes(points: np.ndarray) -> np.ndarray:
    """Return the principal axes of centred `points`, as columns by descending variance."""
    return np.linalg.eigh(points.T @ points)[1][:, ::-1]


def normalise_signs(vectors: np.ndarray) -> np.ndarray:
    """Fix the arbitrary sign of each column, so that its third moment is non-negative."""
    return vectors * np.where((vectors**3).sum(axis=0) < 0, -1, 1)


def estimate_noise_edge(eigenvalues: np.ndarray) -> float:
    """Estimate the largest noise eigenvalue by extrapolation from the smaller half.

    Near the edge, noise eigenvalues decrease as rank^(2/3) (Onatski 2010).
    """
    tail = np.arange(len(eigenvalues) // 2, len(eigenvalues) * 4 // 5)
    if len(tail) < 3:
        return 0.0
    return float(np.polyfit(tail ** (2 / 3), eigenvalues[tail], 1)[1])


def _build_krylov_basis(operator: Operator, block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return an orthonormal basis, and the upper triangle of `operator` projected onto it."""
    width = block.shape[1]
    basis = np.empty((len(block), width * KRYLOV_STEPS), np.float32, order="F")
    projected = np.zeros((basis.shape[1],) * 2)
    for start in range(0, basis.shape[1], width):
        previous_basis, block = basis[:, :start], block.astype(np.float32)
        for _ in range(2):  # after one pass, rounding errors swamp the weak directions
            block = np.linalg.qr(block - previous_basis @ (previous_basis.T @ block))[0]
        basis[:, start : start + width] = block
        block = operator(block).astype(np.float32)
        projected[: start + width, start : start + width] = basis[:, : start + width].T @ block
    return basis, projected


def _centre_columns(block: np.ndarray) -> np.ndarray:
    return block - block.mean(axis=0)


def _build_random_walk_operator(gram: Operator, squared_norms: np.ndarray) -> Operator:
    inverse_norms = compute_reciprocal(np.sqrt(squared_norms))[:, None]

    def apply_similarity(block: np.ndarray) -> np.ndarray:
        return inverse_norms * gram(inverse_norms * block) - block * (inverse_norms > 0)

    degree = apply_similarity(np.ones_like(inverse_norms))
    # Floor the degree, or a nearly isolated cell would dominate a component.
    scale = np.maximum(degree, max(np.median(degree), 1e-6) / 100) ** -0.5
    return lambda block: scale * apply_similarity(scale * block)


@compile_float_kernel
def _multiply_gram(
    values: np.ndarray, cells: np.ndarray, indptr: np.ndarray, block: np.ndarray
) -> np.ndarray:
    result, loading = np.zeros_like(block), np.empty(block.shape[1], np.float32)
    for feature in range(len(indptr) - 1):
        loading[:] = 0
        for entry in range(indptr[feature], indptr[feature + 1]):
            cell, value = np.uint64(cells[entry]), values[entry]
            for column in range(block.shape[1]):
                loading[column] += value * block[cell, column]
        for entry in range(indptr[feature], indptr[feature + 1]):
            cell, value = np.uint64(cells[entry]), values[entry]
            for column in range(block.shape[1]):
                result[cell, column] += value * loading[column]
    return result
