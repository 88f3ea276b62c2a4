"""Interval tables (`chrom`, `start`, `end`): windows, names, overlaps and an index for kernels."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from epiweave.genome.contigs import Contigs
from epiweave.numerics.parallel import split_into_blocks

if TYPE_CHECKING:
    from pyranges import PyRanges

COORDINATES = ["chrom", "start", "end"]
MIN_FLANK_LENGTH = 5_000
# Over twice the maximum contig length, so that positions on one contig are closer than any others.
CONTIG_STRIDE = 1 << 35
# pyranges copies its input several times, so millions of windows are queried in blocks.
QUERY_BLOCK_SIZE = 1 << 18


class IntervalIndex(NamedTuple):
    """Intervals on the genome axis, sorted by start and terminated by a sentinel.

    No interval before index `first[position >> shift]` extends to `position`.
    """

    starts: np.ndarray
    ends: np.ndarray
    rows: np.ndarray
    first: np.ndarray
    shift: int


def index_intervals(intervals: pd.DataFrame, contigs: Contigs) -> IntervalIndex:
    starts, ends = contigs.map_to_axis(intervals)
    rows = np.flatnonzero(ends > starts)
    rows = rows[np.argsort(starts[rows], kind="stable")]
    starts, ends = starts[rows], ends[rows]
    axis_length = int(contigs.offsets[-1])
    shift = (axis_length // max(len(rows), 100_000)).bit_length()
    bin_starts = np.arange((axis_length >> shift) + 1) << shift
    first = np.searchsorted(np.maximum.accumulate(ends), bin_starts, side="right")
    sentinel = np.iinfo(np.int64).max
    return IntervalIndex(
        np.append(starts, sentinel), np.append(ends, sentinel), rows, first.astype(np.int32), shift
    )


def has_coordinates(features: pd.DataFrame) -> bool:
    return set(COORDINATES) <= set(features.columns)


def name_by_position(intervals: pd.DataFrame) -> pd.DataFrame:
    """Return the table indexed by names of the form `chr1:0-500`."""
    import pyarrow as pa
    import pyarrow.compute as pc

    chrom, start, end = (pa.array(intervals[column]).cast(pa.string()) for column in COORDINATES)
    span = pc.binary_join_element_wise(start, end, "-")
    names = pc.binary_join_element_wise(chrom, span, ":")
    return intervals.set_axis(pd.Index(names.to_pandas()))


def add_flanks(features: pd.DataFrame) -> pd.DataFrame:
    flank = ((features["end"] - features["start"]) // 5).clip(lower=MIN_FLANK_LENGTH)
    return features[COORDINATES].assign(
        start=(features["start"] - flank).clip(lower=0), end=features["end"] + flank
    )


def map_to_sparse_axis(intervals: pd.DataFrame, contigs: Contigs) -> tuple[np.ndarray, np.ndarray]:
    """Return starts and ends on one axis with a contig every `CONTIG_STRIDE` bases.

    pyranges loops over contigs in Python, which is slow for an assembly of many scaffolds.
    Negative coordinates are clipped to 0: pyranges misses overlaps of negative intervals.
    """
    offsets = contigs.find_column_indices(intervals["chrom"]) * CONTIG_STRIDE
    starts, ends = (intervals[side].to_numpy(np.int64).clip(0) for side in ("start", "end"))
    return offsets + starts, offsets + ends


def build_ranges(starts: np.ndarray, ends: np.ndarray) -> PyRanges:
    """Return the non-empty intervals on one contig, with their indices in the column `row`."""
    from pyranges import PyRanges

    rows = np.flatnonzero(ends > starts)
    chrom = pd.Categorical.from_codes(np.zeros(len(rows), np.int8), ["axis"])
    columns = {"Chromosome": chrom, "Start": starts[rows], "End": ends[rows], "row": rows}
    return PyRanges({"axis": pd.DataFrame(columns, copy=False)})


def find_overlapping_pairs(
    left: pd.DataFrame, right: pd.DataFrame
) -> tuple[np.ndarray, np.ndarray]:
    """Return the row indices of all pairs that overlap by at least one base."""
    contigs = Contigs.from_intervals(left, right)
    left_ranges = build_ranges(*map_to_sparse_axis(left, contigs))
    right_ranges = build_ranges(*map_to_sparse_axis(right, contigs))
    pairs = left_ranges.join(right_ranges).df
    if pairs.empty:
        return np.empty(0, np.int64), np.empty(0, np.int64)
    return pairs["row"].to_numpy(), pairs["row_b"].to_numpy()


def mark_overlapping(intervals: pd.DataFrame, targets: pd.DataFrame) -> np.ndarray:
    contigs = Contigs.from_intervals(intervals, targets)
    starts, ends = map_to_sparse_axis(intervals, contigs)
    target_ranges = build_ranges(*map_to_sparse_axis(targets, contigs))
    is_overlapping = np.zeros(len(intervals), bool)
    for block in split_into_blocks(len(intervals), QUERY_BLOCK_SIZE):
        overlaps = build_ranges(starts[block], ends[block]).overlap(target_ranges).df
        is_overlapping[block][overlaps.get("row", [])] = True
    return is_overlapping


def merge_intervals(intervals: pd.DataFrame) -> pd.DataFrame:
    """Merge overlapping intervals. Book-ended intervals stay separate."""
    contigs = Contigs.from_intervals(intervals)
    merged = build_ranges(*map_to_sparse_axis(intervals, contigs)).merge(slack=-1).df
    starts, ends = merged.reindex(columns=["Start", "End"]).to_numpy(np.int64).T
    contig, start = np.divmod(starts, CONTIG_STRIDE)
    return contigs.build_intervals(contig, start, ends % CONTIG_STRIDE)


def label_overlap_clusters(intervals: pd.DataFrame, groups: np.ndarray) -> np.ndarray:
    """Return one label per chain of overlapping, non-empty intervals within each of `groups`."""
    starts, ends = (groups * CONTIG_STRIDE + intervals[key].to_numpy() for key in ("start", "end"))
    # PyRanges.cluster would overflow: unlike merge, it stores positions in 32 bits.
    merged = build_ranges(starts, ends).merge(slack=-1).df
    return np.searchsorted(merged.get("Start", []), starts, side="right")


def compute_window_offsets(contigs: Contigs, size: int) -> np.ndarray:
    """Return the index of each contig's first window, followed by the total window count."""
    return np.concatenate([[0], np.cumsum(-(-contigs.lengths // size))])


def tile_genome(contigs: Contigs, size: int) -> pd.DataFrame:
    """Return unnamed windows from each contig's start. The last is clipped at the contig's end."""
    window_offsets = compute_window_offsets(contigs, size)
    contig = np.repeat(np.arange(len(contigs.names), dtype=np.int32), np.diff(window_offsets))
    start = (np.arange(len(contig)) - window_offsets[contig]) * size
    return contigs.build_intervals(contig, start, np.minimum(start + size, contigs.lengths[contig]))
