"""CSR matrix operations that avoid SciPy's intermediate copies in wider dtypes."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.sparse import csr_matrix

from epiweave.numerics.kernels import compile_kernel
from epiweave.numerics.row_blocks import RowBlocks


def compute_marginal_sums(
    matrix: csr_matrix | RowBlocks, power: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Return row and column sums of the stored values raised to `power` (0, 1 or 2).

    `power=0` counts the stored values.
    """
    column_sums = np.zeros(matrix.shape[1])
    blocks = matrix if isinstance(matrix, RowBlocks) else [matrix]
    row_sums = [
        _sum_rows_and_columns(block.data, block.indices, block.indptr, power, column_sums)
        for block in blocks
    ]
    return np.concatenate(row_sums), column_sums


def scale_matrix(
    matrix: csr_matrix, row_factors: np.ndarray | None, column_factors: np.ndarray | None
) -> csr_matrix:
    """Multiply each value by its row factor and its column factor, in float32."""
    row_factors, column_factors = (
        np.ones(length, np.float32) if factors is None else factors.astype(np.float32)
        for factors, length in zip((row_factors, column_factors), matrix.shape, strict=True)
    )
    return replace_values(
        matrix,
        _scale_entries(matrix.data, matrix.indices, matrix.indptr, row_factors, column_factors),
    )


def replace_values(matrix: csr_matrix, values: np.ndarray) -> csr_matrix:
    return csr_matrix((values, matrix.indices, matrix.indptr), shape=matrix.shape)


def drop_nan_entries(matrix: csr_matrix) -> csr_matrix:
    """Drop stored NaN entries. Explicit zeros are observed values, and are kept."""
    is_nan = np.isnan(matrix.data)
    indptr = matrix.indptr - np.searchsorted(np.flatnonzero(is_nan), matrix.indptr)
    return csr_matrix((matrix.data[~is_nan], matrix.indices[~is_nan], indptr), matrix.shape)


def store_gaps_as_nan(matrix: csr_matrix, columns: np.ndarray) -> csr_matrix:
    """Store NaN at each entry of `columns` that `matrix` does not store."""
    is_stored = replace_values(matrix, np.ones(matrix.nnz, bool))[:, columns].toarray()
    gap_rows, gap_columns = np.nonzero(~is_stored)
    stored = matrix.tocoo()
    values = np.concatenate([stored.data, np.full(len(gap_rows), np.nan, matrix.dtype)])
    indices = np.append(stored.row, gap_rows), np.append(stored.col, columns[gap_columns])
    return csr_matrix((values, indices), matrix.shape)


def normalise_rows(matrix: csr_matrix) -> csr_matrix:
    """Scale each row to unit L2 norm."""
    return scale_matrix(matrix, compute_inverse_norms(matrix), None)


def compute_inverse_norms(matrix: csr_matrix) -> np.ndarray:
    return compute_reciprocal(np.sqrt(compute_marginal_sums(matrix, 2)[0]))


def log_normalise(counts: csr_matrix, total: float | None = None) -> csr_matrix:
    """Return log(1 + x) after scaling each cell to `total` (default: median library size)."""
    depth = compute_marginal_sums(counts)[0]
    values = scale_matrix(counts, (total or np.median(depth)) * compute_reciprocal(depth), None)
    np.log1p(values.data, out=values.data)
    return values


def compute_reciprocal(values: np.ndarray) -> np.ndarray:
    """Return 1 / `values`, with 0 mapped to 0 so that empty cells and features stay empty."""
    return np.divide(1, values, out=np.zeros(np.shape(values)), where=values != 0)


def cast_counts(counts: csr_matrix) -> csr_matrix:
    """Cast `counts` to the smallest sufficient unsigned dtype of at least 16 bits."""
    dtype = np.promote_types(np.uint16, np.min_scalar_type(int(counts.data.max(initial=0))))
    return replace_values(counts, counts.data.astype(dtype, copy=False))


def cast_to_compact_dtype(values: np.ndarray) -> np.ndarray:
    """Cast `values` to uint16 if that is lossless, and otherwise to float32."""
    with np.errstate(invalid="ignore", over="ignore"):
        counts = values.astype(np.uint16)
        return counts if np.array_equal(counts, values) else values.astype(np.float32)


def project_rows(matrix: csr_matrix, loadings: np.ndarray) -> np.ndarray:
    return matrix @ np.ascontiguousarray(loadings, np.float32)


def take_columns(matrix: csr_matrix, columns: np.ndarray) -> csr_matrix:
    """Select `columns`, which must be ascending."""
    return build_column_selector(columns, matrix.shape[1])(matrix)


def build_column_selector(columns: np.ndarray, width: int) -> Callable[[csr_matrix], csr_matrix]:
    column_map = np.full(width, -1, np.int32)
    column_map[columns] = np.arange(len(columns))
    return partial(_remap_columns, column_map, len(columns))


def _remap_columns(column_map: np.ndarray, width: int, matrix: csr_matrix) -> csr_matrix:
    # Unwritten pages use no physical memory, and the resize below releases them.
    values, indices = np.empty(matrix.nnz + 1, matrix.dtype), np.empty(matrix.nnz + 1, np.int32)
    indptr = _take_entries(matrix.data, matrix.indices, matrix.indptr, column_map, values, indices)
    for array in (values, indices):
        array.resize(indptr[-1], refcheck=False)
    return csr_matrix((values, indices, indptr), shape=(matrix.shape[0], width))


@compile_kernel
def _take_entries(
    values: np.ndarray,
    columns: np.ndarray,
    indptr: np.ndarray,
    column_map: np.ndarray,
    output_values: np.ndarray,
    output_columns: np.ndarray,
) -> np.ndarray:
    output_indptr, output_count = np.zeros(len(indptr), np.int64), 0
    for row in range(len(indptr) - 1):
        for entry in range(indptr[row], indptr[row + 1]):
            column = column_map[columns[entry]]
            output_values[output_count], output_columns[output_count] = values[entry], column
            output_count += column >= 0
        output_indptr[row + 1] = output_count
    return output_indptr


@compile_kernel
def _sum_rows_and_columns(
    values: np.ndarray, columns: np.ndarray, indptr: np.ndarray, power: int, column_sums: np.ndarray
) -> np.ndarray:
    row_sums = np.zeros(len(indptr) - 1)
    for row in range(len(row_sums)):
        total = 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            value = float(values[entry])
            value = 1.0 if power == 0 else value if power == 1 else value * value
            total += value
            column_sums[columns[entry]] += value
        row_sums[row] = total
    return row_sums


@compile_kernel
def _scale_entries(
    values: np.ndarray,
    columns: np.ndarray,
    indptr: np.ndarray,
    row_factors: np.ndarray,
    column_factors: np.ndarray,
) -> np.ndarray:
    result = np.empty(len(values), np.float32)
    for row in range(len(row_factors)):
        for entry in range(indptr[row], indptr[row + 1]):
            result[entry] = values[entry] * row_factors[row] * column_factors[columns[entry]]
    return result
