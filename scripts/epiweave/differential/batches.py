"""Differential tests stratified by batch."""

import numpy as np
from anndata import AnnData
from scipy.special import ndtri

from epiweave.assays.values import get_value_scale
from epiweave.differential.comparison import compare_groups
from epiweave.differential.feature_blocks import compare_measured_cells
from epiweave.differential.statistics import DifferentialResult, compute_normal_p_values
from epiweave.numerics.grouped_sums import renumber_labels
from epiweave.numerics.sparse import compute_reciprocal
from epiweave.qc.metadata.batches import (
    are_comparable_within_batches,
    compute_batch_precisions,
    count_groups_by_batch,
    group_rows_by_batch,
)

MIN_TESTED_BATCH_SIZE = 10


def compare_within_batches(
    data: AnnData, groups: np.ndarray, batches: np.ndarray, test: str
) -> DifferentialResult:
    """Run `test` in each batch, and combine the results by Stouffer's weighted z-score.

    A group that is confounded with batch is tested against all other cells instead. Cells whose
    sample did not measure a feature are excluded from its test.
    """
    return compare_measured_cells(
        data,
        groups,
        lambda block, labels: _compare_block(block.data, labels, batches[block.rows], test),
    )


def _compare_block(
    data: AnnData, groups: np.ndarray, batches: np.ndarray, test: str
) -> DifferentialResult:
    batches = renumber_labels(batches)
    counts = count_groups_by_batch(groups, batches)
    tested = counts.sum(axis=0) >= MIN_TESTED_BATCH_SIZE
    comparable = are_comparable_within_batches(counts * tested)
    if tested.sum() < 2 or not comparable.any():
        return compare_groups(data, groups, test)
    batch_rows = [
        rows for rows in group_rows_by_batch(batches) if len(rows) >= MIN_TESTED_BATCH_SIZE
    ]
    stratified = _combine_batch_tests(
        data, groups, batch_rows, compute_batch_precisions(counts)[:, tested], test
    )
    if not comparable.all():
        for array, pooled in zip(stratified, compare_groups(data, groups, test), strict=True):
            if array is not None and pooled is not None:
                array[~comparable] = pooled[~comparable]
    return stratified


def _combine_batch_tests(
    data: AnnData, groups: np.ndarray, batch_rows: list[np.ndarray], weights: np.ndarray, test: str
) -> DifferentialResult:
    effect, score, total = np.zeros((3, len(weights), data.n_vars), np.float32)
    has_p = True
    for rows, group_weights in zip(batch_rows, weights.T, strict=True):
        present, local_groups = np.unique(groups[rows], return_inverse=True)
        result = compare_groups(
            AnnData(data.X[rows], data.obs.iloc[rows], uns=data.uns), local_groups, test
        )
        if len(present) == 1:
            continue
        has_p &= result.p is not None
        weight = group_weights[present, None]
        if get_value_scale(data) == "levels":  # zero weight for features unobserved in the batch
            weight = weight * np.isfinite(result.effect)
        effect[present] += weight * np.nan_to_num(result.effect)
        score[present] += np.sqrt(weight) * _to_z_scores(result)
        total[present] += weight
    effect *= np.where(total > 0, compute_reciprocal(total), np.nan)
    score *= compute_reciprocal(np.sqrt(total))
    return DifferentialResult(effect, score, compute_normal_p_values(score) if has_p else None)


def _to_z_scores(result: DifferentialResult) -> np.ndarray:
    """Convert p-values to signed z-scores, falling back to the score where p underflows."""
    if result.p is None:
        return result.score
    z_scores = -np.sign(result.score) * ndtri(np.clip(result.p, 1e-300, 1) / 2)
    return np.where(result.p > 1e-300, z_scores, result.score)
