"""The Wilcoxon rank-sum test with ties, optionally depth-stratified (van Elteren 1960)."""

import numpy as np
from anndata import AnnData
from scipy.sparse import csr_matrix

from epiweave.assays.values import compute_linear_values, compute_size_factors
from epiweave.differential.methods.measurements import assign_depth_strata, compute_log_fold_changes
from epiweave.differential.statistics import (
    DifferentialResult,
    compute_normal_p_values,
    select_conservative_score,
    sum_squared_deviations,
)
from epiweave.numerics.grouped_sums import sum_by_group
from epiweave.numerics.kernels import compile_kernel
from epiweave.numerics.parallel import split_into_blocks
from epiweave.numerics.sparse import compute_reciprocal, scale_matrix

_BLOCK_ENTRIES = 1 << 24
# A sort key packs the column (16 bits), the value (32 bits) and the group (16 bits).
_UINT16_RANGE = 1 << 16
_VALUE_OFFSET = 1 << 31


def run_wilcoxon_test(data: AnnData, groups: np.ndarray, n_groups: int) -> DifferentialResult:
    score = compute_rank_z_scores(data, groups, n_groups, np.zeros(data.n_obs, int))
    return DifferentialResult(
        compute_log_fold_changes(data, groups, n_groups), score, compute_normal_p_values(score)
    )


def run_stratified_wilcoxon_test(
    data: AnnData, groups: np.ndarray, n_groups: int
) -> DifferentialResult:
    """Stratify by the number of detected features, which normalisation preserves.

    The linear-scale means must also differ, because a stratum can pair different cell types from
    samples of different depth.
    """
    rank_scores = compute_rank_z_scores(
        data, groups, n_groups, assign_depth_strata(np.diff(data.X.indptr))
    )
    score = select_conservative_score(rank_scores, _compute_mean_z_scores(data, groups, n_groups))
    return DifferentialResult(
        compute_log_fold_changes(data, groups, n_groups), score, compute_normal_p_values(score)
    )


def _compute_mean_z_scores(data: AnnData, groups: np.ndarray, n_groups: int) -> np.ndarray:
    values, scale = compute_linear_values(data), compute_reciprocal(compute_size_factors(data))
    sums, squares = (
        sum_by_group(values, groups, n_groups, power, scale**power) for power in (1, 2)
    )
    total, fractions = sums.sum(axis=0), np.bincount(groups)[:, None] / data.n_obs
    total_squares = sum_squared_deviations(data.n_obs, total, squares.sum(axis=0))
    standard_error = np.sqrt(fractions * (1 - fractions) * total_squares)
    return ((sums - fractions * total) * compute_reciprocal(standard_error)).astype(np.float32)


def compute_rank_z_scores(
    data: AnnData, groups: np.ndarray, n_groups: int, strata: np.ndarray
) -> np.ndarray:
    centred_sums, variance = np.zeros((2, n_groups, data.n_vars), np.float32)
    scale = compute_reciprocal(compute_size_factors(data))
    for stratum in np.unique(strata):
        rows = np.flatnonzero(strata == stratum)
        matrix, n = data.X[rows] if len(rows) < data.n_obs else data.X, len(rows)
        fractions = np.bincount(groups[rows], minlength=n_groups)[:, None] / n
        width = np.clip(_BLOCK_ENTRIES * data.n_vars // (matrix.nnz + 1), 1, _UINT16_RANGE // 2)
        for span in split_into_blocks(data.n_vars, int(width)):
            sums, squares = _compute_rank_sums(
                scale_matrix(matrix[:, span], scale[rows], None), groups[rows], n_groups
            )
            total = sums.sum(axis=0)
            centred_sums[:, span] += sums - fractions * total
            variance[:, span] += (
                fractions * (1 - fractions) * ((n * squares - total**2) / max(n - 1, 1))
            )
    return (centred_sums * compute_reciprocal(np.sqrt(np.maximum(variance, 0)))).astype(np.float32)


def _compute_rank_sums(
    values: csr_matrix, groups: np.ndarray, n_groups: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return per-group rank sums, and the total sum of squared ranks.

    Ranks are divided by n + 1 and offset so that a value of zero has rank 0.
    """
    keys = _build_sort_keys(
        values.data.view(np.int32), values.indices, values.indptr, groups.astype(np.int64)
    )
    keys.sort()  # NumPy's vectorised sort is several times faster than a kernel's
    bounds = np.searchsorted(keys, np.arange(values.shape[1]) << 48)
    return _add_ranks(keys, np.append(bounds, len(keys)), len(groups), n_groups)


@compile_kernel
def _build_sort_keys(
    bits: np.ndarray, columns: np.ndarray, indptr: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    keys, key_count = np.empty(len(bits), np.int64), 0
    for row in range(len(groups)):
        for entry in range(indptr[row], indptr[row + 1]):
            # Without the sign bit, a float's bit pattern sorts in the order of its magnitude.
            magnitude = np.int64(bits[entry]) & (_VALUE_OFFSET - 1)
            if magnitude > 0:
                value = _VALUE_OFFSET + (magnitude if bits[entry] > 0 else -magnitude)
                keys[key_count] = np.int64(columns[entry]) << 48 | value << 16 | groups[row]
                key_count += 1
    return keys[:key_count]


@compile_kernel
def _add_ranks(
    keys: np.ndarray, bounds: np.ndarray, n_cells: int, n_groups: int
) -> tuple[np.ndarray, np.ndarray]:
    sums, squares = np.zeros((len(bounds) - 1, n_groups)), np.zeros(len(bounds) - 1)
    for column in range(len(squares)):
        column_keys = keys[bounds[column] : bounds[column + 1]]
        negative_count = np.searchsorted(column_keys, column << 48 | _VALUE_OFFSET << 16)
        half_zeros, start = (n_cells - len(column_keys)) / 2, 0
        for end in range(1, len(column_keys) + 1):
            if end == len(column_keys) or column_keys[end] >> 16 != column_keys[start] >> 16:
                midrank = (start + end) / 2 - negative_count
                rank = (midrank + (half_zeros if midrank > 0 else -half_zeros)) / (n_cells + 1)
                for tied in range(start, end):
                    sums[column, column_keys[tied] & (_UINT16_RANGE - 1)] += rank
                squares[column] += (end - start) * rank**2
                start = end
    return sums.T, squares
