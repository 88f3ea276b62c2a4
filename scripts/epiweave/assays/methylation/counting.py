"""Aggregation of methylation calls over features. Uncovered features have no entry."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix

from epiweave.assays.methylation.calls.store import Calls, CallStore
from epiweave.assays.methylation.regions.smoothing import read_residuals
from epiweave.numerics.kernels import compile_kernel
from epiweave.numerics.parallel import map_ordered
from epiweave.numerics.sparse import cast_counts
from epiweave.settings import MethylationCountingSettings

MAX_BLOCK_BASES = 1 << 24


class MatrixEntries(NamedTuple):
    """Matrix entries in coordinate format. `level` is the mean of the per-site levels.

    `residual` is the shrunken residual: the sum of the per-site residuals divided by `sites + 1`.
    """

    cell: np.ndarray
    feature: np.ndarray
    methylated: np.ndarray
    covered: np.ndarray
    sites: np.ndarray
    level: np.ndarray
    residual: np.ndarray


def aggregate_calls(
    store: CallStore,
    features: pd.DataFrame,
    settings: MethylationCountingSettings,
    *,
    residuals: bool,
) -> AnnData:
    """Return methylation levels in X, with the features sorted by position.

    X and all layers have the same sparsity pattern, which includes explicit zeros.
    """
    starts, ends = store.axis.map_to_axis(features)
    order = np.argsort(starts, kind="stable")
    blocks = (iterate_region_entries if residuals else _iterate_cell_entries)(
        store, starts[order], ends[order]
    )
    entries = _concatenate_by_cell([_filter_by_coverage(block, settings) for block in blocks])
    bounds = np.searchsorted(entries.cell, np.arange(store.n_cells + 1))
    columns = entries.feature.astype(np.int32)

    def build_matrix(values: np.ndarray) -> csr_matrix:
        return csr_matrix((values, columns, bounds), (store.n_cells, len(features)))

    counts = {"methylated": entries.methylated, "covered": entries.covered, "sites": entries.sites}
    layers = {name: cast_counts(build_matrix(values)) for name, values in counts.items()}
    layers |= {"residual": build_matrix(entries.residual)} if residuals else {}
    is_pooled = settings["level"] == "pooled"
    level = (
        np.divide(entries.methylated, entries.covered, dtype=np.float32)
        if is_pooled
        else entries.level
    )
    return AnnData(build_matrix(level), var=features.iloc[order], layers=layers)


def iterate_region_entries(
    store: CallStore, starts: np.ndarray, ends: np.ndarray
) -> Iterator[MatrixEntries]:
    """Yield entries with residuals by genome block, since residuals depend on all cells."""

    def aggregate_block(regions: slice) -> MatrixEntries:
        calls, residuals = read_residuals(
            store, int(starts[regions.start]), int(ends[regions].max())
        )
        entries = _compute_entries(calls, residuals, starts[regions], ends[regions])
        return entries._replace(feature=entries.feature + regions.start)

    bounds = np.searchsorted(starts, store.split_axis(MAX_BLOCK_BASES)).tolist()
    return map_ordered(
        aggregate_block, [slice(first, last) for first, last in bounds if first < last]
    )


def _iterate_cell_entries(
    store: CallStore, starts: np.ndarray, ends: np.ndarray
) -> Iterator[MatrixEntries]:
    def aggregate_block(cells: slice) -> MatrixEntries:
        entries = _compute_entries(store.read(cells=cells), np.empty(0, np.float32), starts, ends)
        return entries._replace(cell=entries.cell + cells.start)

    return map_ordered(aggregate_block, store.split_cells())


def _filter_by_coverage(
    entries: MatrixEntries, settings: MethylationCountingSettings
) -> MatrixEntries:
    """Drop entries below `min_sites` or `min_reads`.

    Integers are downcast because all entries stay in memory until the matrix is built.
    """
    is_covered = (entries.sites >= settings["min_sites"]) & (
        entries.covered >= settings["min_reads"]
    )
    return MatrixEntries(*(_cast_to_min_dtype(column[is_covered]) for column in entries))


def _cast_to_min_dtype(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "f":
        return values
    return values.astype(np.min_scalar_type(values.max(initial=0)))


def _concatenate_by_cell(blocks: list[MatrixEntries]) -> MatrixEntries:
    """Concatenate and sort by cell, one column at a time to limit peak memory."""
    columns = [list(column) for column in zip(*blocks, strict=True)]
    blocks.clear()
    cell = np.concatenate(columns[0])
    order = slice(None) if (cell[1:] >= cell[:-1]).all() else np.argsort(cell, kind="stable")
    return MatrixEntries(*(np.concatenate(columns.pop(0))[order] for _ in MatrixEntries._fields))


def _compute_entries(
    calls: Calls, residuals: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> MatrixEntries:
    cell, feature, first, last = _find_call_ranges(calls.position, calls.bounds, starts, ends).T
    counts, sums = _sum_calls(calls.methylated, calls.covered, residuals, first, last)
    sites = (last - first).astype(np.uint32)
    level, residual = (sums / [sites, sites + 1]).astype(np.float32)
    return MatrixEntries(cell, feature, counts[0], counts[1], sites, level, residual)


@compile_kernel
def _find_call_ranges(
    positions: np.ndarray, bounds: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> np.ndarray:
    """Return a row of (cell, feature, first call, end call) per covered cell and feature."""
    rows, n_rows = np.empty((len(starts), 4), np.int32), 0
    for cell in range(len(bounds) - 1):
        if n_rows + len(starts) > len(rows):
            rows = np.concatenate((rows, rows))
        first, end = bounds[cell], bounds[cell + 1]
        for feature in range(len(starts)):
            while first < end and positions[first] < starts[feature]:
                first += 1
            last = first
            while last < end and positions[last] < ends[feature]:
                last += 1
            if last > first:
                rows[n_rows, 0], rows[n_rows, 1] = cell, feature
                rows[n_rows, 2], rows[n_rows, 3] = first, last
                n_rows += 1
    return rows[:n_rows]


@compile_kernel
def _sum_calls(
    methylated: np.ndarray,
    covered: np.ndarray,
    residuals: np.ndarray,
    first: np.ndarray,
    last: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    counts, sums = np.zeros((2, len(first)), np.uint64), np.zeros((2, len(first)))
    for entry in range(len(first)):
        for call in range(first[entry], last[entry]):
            counts[0, entry] += methylated[call]
            counts[1, entry] += covered[call]
            sums[0, entry] += methylated[call] / covered[call]
            sums[1, entry] += residuals[call] if len(residuals) else 0
    return counts, sums
