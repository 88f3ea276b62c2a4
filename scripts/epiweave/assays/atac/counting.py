"""Fragment counts in arbitrary intervals or in fixed-size windows."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from epiweave.assays.atac.fragments.store import FragmentStore
from epiweave.genome.contigs import Contigs
from epiweave.genome.intervals import IntervalIndex, compute_window_offsets, index_intervals
from epiweave.io.fragments.records import LENGTH_BITS, MAX_FRAGMENT_LENGTH
from epiweave.numerics.kernels import compile_kernel
from epiweave.numerics.parallel import map_ordered
from epiweave.numerics.row_blocks import RowBlocks, stack_rows
from epiweave.numerics.sparse import cast_counts

COUNTING_RULES = ["fragment", "insertion", "paired_insertion"]
_FRAGMENT, _INSERTION, _PAIRED_INSERTION = range(3)
_LOOKAHEAD = 256


def count_features(
    stores: Sequence[FragmentStore], features: pd.DataFrame, rule: str
) -> tuple[csr_matrix, np.ndarray]:
    """Return cells-by-features counts and each cell's number of overlapping fragments."""
    block_overlap_counts = []

    def iterate_count_blocks() -> Iterator[csr_matrix]:
        for store in stores:
            index = index_intervals(features, store.contigs)
            count_block = partial(
                _count_interval_block, index, len(features), COUNTING_RULES.index(rule)
            )
            for block, overlap_counts in map_ordered(count_block, store.iterate_blocks()):
                block_overlap_counts.append(overlap_counts)
                yield block

    return stack_rows(iterate_count_blocks()), np.concatenate(block_overlap_counts)


def build_window_blocks(
    stores: Sequence[FragmentStore], contigs: Contigs, window_size: int, rule: str
) -> RowBlocks:
    """Return lazy cells-by-windows count blocks, which are recomputed on each pass.

    The columns are the `window_size` tiles of `contigs`.
    """
    window_offsets, block_loaders = compute_window_offsets(contigs, window_size), []
    for store in stores:
        store_window_offsets = window_offsets[contigs.find_indices(store.contigs.names)]
        count_block = partial(
            _count_window_block,
            store_window_offsets,
            int(window_offsets[-1]),
            window_size,
            COUNTING_RULES.index(rule),
        )
        block_loaders += [
            (len(block.cells), partial(count_block, block)) for block in store.iterate_blocks()
        ]
    return RowBlocks(block_loaders, int(window_offsets[-1]))


def _count_window_block(
    window_offsets: np.ndarray, window_count: int, window_size: int, rule: int, store: FragmentStore
) -> csr_matrix:
    arrays = _count_windows(*store.read(), store.contigs.offsets, window_offsets, window_size, rule)
    return cast_counts(csr_matrix(arrays, shape=(len(store.cells), window_count)))


def _count_interval_block(
    index: IntervalIndex, feature_count: int, rule: int, store: FragmentStore
) -> tuple[csr_matrix, np.ndarray]:
    fragments, bounds = store.read()
    row_bounds, overlap_counts = (
        np.zeros(len(bounds), np.int64),
        np.zeros(len(bounds) - 1, np.int64),
    )
    capacity, has_capacity = len(fragments) + 1, False
    while not has_capacity:  # features may overlap, so a fragment can count any number of times
        capacity *= 2
        columns, values = np.empty(capacity, np.int32), np.empty(capacity, np.uint32)
        has_capacity = _count_intervals(
            fragments, bounds, index, rule, columns, values, row_bounds, overlap_counts
        )
    filled_slice = slice(row_bounds[-1])
    arrays = (values[filled_slice], index.rows[columns[filled_slice]].astype(np.int32), row_bounds)
    block = csr_matrix(arrays, shape=(len(overlap_counts), feature_count))
    block.sort_indices()
    return cast_counts(block), overlap_counts


@compile_kernel
def _count_intervals(
    fragments: np.ndarray,
    bounds: np.ndarray,
    index: IntervalIndex,
    rule: int,
    columns: np.ndarray,
    values: np.ndarray,
    row_bounds: np.ndarray,
    overlap_counts: np.ndarray,
) -> bool:
    """Fill the last four arrays; return False if `columns` and `values` are too short."""
    starts, ends = index.starts, index.ends
    first_intervals = np.empty(_LOOKAHEAD, np.int64)
    entry_count = 0
    for cell in range(len(overlap_counts)):
        overlap_counts[cell] = 0
        for fragment_index in range(bounds[cell], bounds[cell + 1]):
            if fragment_index % _LOOKAHEAD == 0:
                _find_first_intervals(
                    fragments[fragment_index : fragment_index + _LOOKAHEAD], index, first_intervals
                )
            start, length = (
                fragments[fragment_index] >> LENGTH_BITS,
                fragments[fragment_index] & MAX_FRAGMENT_LENGTH,
            )
            last_base, row, has_overlap = (
                start + max(length - 1, 0),
                first_intervals[fragment_index % _LOOKAHEAD],
                False,
            )
            while starts[row] <= last_base:
                if ends[row] > start:
                    has_overlap = True
                    insertion_count = np.int64(start >= starts[row]) + (
                        (last_base < ends[row]) & (length > 0)
                    )
                    if entry_count == len(columns):
                        return False
                    weight = _compute_weight(rule, insertion_count)
                    if weight:
                        entry_count = _add_sorted_entry(
                            columns, values, row_bounds[cell], entry_count, row, weight
                        )
                row += 1
            overlap_counts[cell] += has_overlap
        row_bounds[cell + 1] = entry_count
    return True


@compile_kernel
def _count_windows(
    fragments: np.ndarray,
    bounds: np.ndarray,
    offsets: np.ndarray,
    window_offsets: np.ndarray,
    window_size: int,
    rule: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Count fragments per window, and return the CSR arrays.

    Integer division locates a window: an index of millions of intervals would cause a cache miss
    per lookup.
    """
    max_entry_count = 2 * len(fragments) + (fragments & MAX_FRAGMENT_LENGTH).sum() // window_size
    columns, values = np.empty(max_entry_count, np.int32), np.empty(max_entry_count, np.uint32)
    row_bounds, entry_count, contig = np.zeros(len(bounds), np.int64), 0, 0
    for cell in range(len(bounds) - 1):
        for fragment_index in range(bounds[cell], bounds[cell + 1]):
            start, length = (
                fragments[fragment_index] >> LENGTH_BITS,
                fragments[fragment_index] & MAX_FRAGMENT_LENGTH,
            )
            if not offsets[contig] <= start < offsets[contig + 1]:
                contig = int(np.searchsorted(offsets, start, side="right")) - 1
            start -= offsets[contig]
            first_window = window_offsets[contig] + start // window_size
            last_window = window_offsets[contig] + (start + max(length - 1, 0)) // window_size
            for window in range(first_window, last_window + 1):
                insertion_count = np.int64(window == first_window) + (
                    (window == last_window) & (length > 0)
                )
                weight = _compute_weight(rule, insertion_count)
                if weight:
                    entry_count = _add_sorted_entry(
                        columns, values, row_bounds[cell], entry_count, window, weight
                    )
        row_bounds[cell + 1] = entry_count
    return values[:entry_count], columns[:entry_count], row_bounds


@compile_kernel
def _compute_weight(rule: int, insertion_count: int) -> int:
    """Return a fragment's count in a feature that contains `insertion_count` of its ends."""
    return (
        1
        if rule == _FRAGMENT
        else insertion_count
        if rule == _INSERTION
        else min(insertion_count, 1)
    )


@compile_kernel
def _find_first_intervals(
    fragments: np.ndarray, index: IntervalIndex, first_intervals: np.ndarray
) -> None:
    """Write each fragment's first candidate interval to `first_intervals`.

    The loops are kept simple so that their cache misses overlap.
    """
    starts, ends, _, first_by_bin, shift = index
    for fragment_index in range(len(fragments)):
        first_intervals[fragment_index] = first_by_bin[
            fragments[fragment_index] >> LENGTH_BITS >> shift
        ]
    for fragment_index in range(len(fragments)):
        start, row = fragments[fragment_index] >> LENGTH_BITS, first_intervals[fragment_index]
        first_intervals[fragment_index] += (starts[row] < start) & (ends[row] <= start)


@compile_kernel
def _add_sorted_entry(
    columns: np.ndarray,
    values: np.ndarray,
    row_start: int,
    entry_count: int,
    column: int,
    weight: int,
) -> int:
    """Add `weight` at `column` in a sorted CSR row, and return the new entry count.

    Fragments are sorted, so the insertion index is near the end of the row.
    """
    insert_index = entry_count
    while insert_index > row_start and columns[insert_index - 1] > column:
        insert_index -= 1
    if insert_index > row_start and columns[insert_index - 1] == column:
        values[insert_index - 1] += weight
        return entry_count
    for index in range(entry_count, insert_index, -1):
        columns[index], values[index] = columns[index - 1], values[index - 1]
    columns[insert_index], values[insert_index] = column, weight
    return entry_count + 1
