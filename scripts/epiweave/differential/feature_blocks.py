"""Test each feature only in the cells whose samples measured it."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from epiweave.assays.values import compute_size_factors
from epiweave.differential.statistics import DifferentialResult
from epiweave.qc.features.feature_lists import find_measured_features, find_shared_features

MAX_PATTERN_COUNT = 64
MAX_REFERENCE_FEATURES = 2_000
MIN_MEASURED_CELLS = 10


class FeatureBlock(NamedTuple):
    """`data` holds `rows` and `columns` of the full matrix, followed by shared features.

    The tests need the shared features to estimate depth, size factors and dispersion trends.
    """

    rows: np.ndarray
    columns: np.ndarray
    data: AnnData


def split_feature_blocks(data: AnnData) -> Iterator[FeatureBlock]:
    """Partition the features into blocks that have no unmeasured value."""
    shared = np.flatnonzero(find_shared_features(data.var))
    if len(shared) == data.n_vars:
        yield FeatureBlock(np.arange(data.n_obs), shared, data)
        return
    sample_codes, sample_names = pd.factorize(data.obs["sample"])
    cells, csc = data.obs.assign(size_factor=compute_size_factors(data)), data.X.tocsc()
    reference = shared[:: len(shared) // MAX_REFERENCE_FEATURES + 1]
    is_measured = find_measured_features(data.var, sample_names)
    for samples, columns in _assign_patterns(is_measured, np.bincount(sample_codes)):
        rows = np.flatnonzero(samples[sample_codes])
        padded = np.concatenate([columns, np.setdiff1d(reference, columns)])
        subset = AnnData(csc[:, padded].tocsr()[rows], cells.iloc[rows], uns=data.uns)
        yield FeatureBlock(rows, columns, subset)


def _assign_patterns(
    is_measured: np.ndarray, cell_counts: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield sample masks, each with the columns to test in those samples.

    The number of patterns grows exponentially with the sample count. A feature with a rare pattern
    is therefore tested in the largest frequent pattern, or single sample, that is a subset of its
    pattern.
    """
    patterns, feature_counts = np.unique(is_measured.T, axis=0, return_counts=True)
    frequent = patterns[np.argsort(-feature_counts, kind="stable")[:MAX_PATTERN_COUNT]]
    sample_count = len(cell_counts)
    candidates = np.vstack(
        [frequent, np.ones(sample_count, bool), np.eye(sample_count, dtype=bool)]
    )
    is_pending = np.ones(is_measured.shape[1], bool)
    for samples in candidates[np.argsort(-(candidates @ cell_counts), kind="stable")]:
        columns = np.flatnonzero(is_pending & is_measured[samples].all(axis=0))
        is_pending[columns] = False
        if len(columns) and samples.any():
            yield samples, columns


def compare_measured_cells(
    data: AnnData,
    groups: np.ndarray,
    compare: Callable[[FeatureBlock, np.ndarray], DifferentialResult],
) -> DifferentialResult:
    """Apply `compare` to each block and its groups, renumbered from 0.

    Where a group or the rest has too few measured cells, the effect is NaN, the score 0 and p 1.
    """
    if find_shared_features(data.var).all():
        return compare(next(split_feature_blocks(data)), groups)
    sizes = np.bincount(groups)
    shape = len(sizes), data.n_vars
    effect, score, p = (
        np.full(shape, np.nan, np.float32),
        np.zeros(shape, np.float32),
        np.ones(shape),
    )
    has_p = True
    for block in split_feature_blocks(data):
        present, labels, counts = np.unique(
            groups[block.rows], return_inverse=True, return_counts=True
        )
        is_tested = counts >= np.minimum(sizes[present], MIN_MEASURED_CELLS)
        is_tested &= len(labels) - counts >= np.minimum(
            len(groups) - sizes[present], MIN_MEASURED_CELLS
        )
        differences = compare(block, labels)
        has_p &= differences.p is not None
        for combined, block_values in zip((effect, score, p), differences, strict=True):
            if block_values is not None:
                combined[np.ix_(present[is_tested], block.columns)] = block_values[
                    is_tested, : len(block.columns)
                ]
    return DifferentialResult(effect, score, p if has_p else None)
