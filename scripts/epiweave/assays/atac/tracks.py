"""Coverage tracks of cell groups, in insertions per million."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from epiweave.assays.atac.fragments.store import FragmentStore
from epiweave.assays.atac.spaces import merge_store_contigs
from epiweave.genome.intervals import compute_window_offsets
from epiweave.io.bigwig import Track, build_track_path, write_bigwig
from epiweave.io.fragments.records import LENGTH_BITS, MAX_FRAGMENT_LENGTH
from epiweave.numerics.kernels import compile_kernel
from epiweave.numerics.parallel import map_forked
from epiweave.settings import TracksSettings

BACKGROUND_BASES = 10_000
BACKGROUND_FOLD = 4
_INSERTIONS_PER_FRAGMENT = 2


def write_tracks(
    clusters: Mapping[str, Sequence[FragmentStore]], directory: Path, settings: TracksSettings
) -> None:
    def write_track(name: str) -> None:
        stores = clusters[name]
        write_bigwig(
            compute_coverage_track(stores, settings["bin_size"], settings["max_exact_bins"]),
            merge_store_contigs(stores),
            build_track_path(directory, name),
        )

    map_forked(write_track, list(clusters))


def compute_coverage_track(
    stores: Sequence[FragmentStore], bin_size: int, max_exact_bins: int | None
) -> Track:
    """Compute binned coverage, in insertions per million.

    If more than `max_exact_bins` bins are non-empty, runs of background bins are replaced by their
    mean. Isolated fragments between peaks account for most of a deep track's intervals and cost.
    """
    contigs = merge_store_contigs(stores)
    first_bins = compute_window_offsets(contigs, bin_size)
    counts = np.zeros(first_bins[-1], np.uint32)
    for store in stores:
        store_first_bins = first_bins[contigs.find_indices(store.contigs.names)]
        for block in store.iterate_blocks():
            _count_bin_insertions(
                block.read()[0], store.contigs.offsets, store_first_bins, bin_size, counts
            )
    total, non_empty_count = int(counts.sum()), int(np.count_nonzero(counts))
    is_exact = max_exact_bins is None or non_empty_count <= max_exact_bins
    background = (
        0 if is_exact else max(BACKGROUND_FOLD * total // len(counts), _INSERTIONS_PER_FRAGMENT)
    )
    max_run_bins = 1 if is_exact else max(BACKGROUND_BASES // bin_size, 1)
    contig, first, last, sums = _merge_background_bins(
        counts, first_bins, background, max_run_bins, non_empty_count
    ).T
    end = np.minimum(last * bin_size, contigs.lengths[contig])
    per_million = sums / (last - first) * (1e6 / max(total, 1))
    return Track(contig, first * bin_size, end, per_million.astype(np.float32))


@compile_kernel
def _count_bin_insertions(
    fragments: np.ndarray,
    offsets: np.ndarray,
    first_bins: np.ndarray,
    bin_size: int,
    counts: np.ndarray,
) -> None:
    contig = 0
    for fragment in fragments:
        start, length = fragment >> LENGTH_BITS, fragment & MAX_FRAGMENT_LENGTH
        if not offsets[contig] <= start < offsets[contig + 1]:
            contig = int(np.searchsorted(offsets, start, side="right")) - 1
        start -= offsets[contig]
        counts[first_bins[contig] + start // bin_size] += 1
        if length:
            counts[first_bins[contig] + (start + length - 1) // bin_size] += 1


@compile_kernel
def _merge_background_bins(
    counts: np.ndarray, first_bins: np.ndarray, background: int, max_run_bins: int, capacity: int
) -> np.ndarray:
    """Return rows of (contig, first bin, end bin, sum).

    Each bin above `background` is one row. Runs of other bins are merged, up to `max_run_bins`
    bins.
    """
    rows, row_count = np.empty((capacity, 4), np.int64), 0
    for contig in range(len(first_bins) - 1):
        contig_counts, first = counts[first_bins[contig] : first_bins[contig + 1]], 0
        while first < len(contig_counts):
            last, total = first + 1, np.int64(contig_counts[first])
            max_end = min(first + max_run_bins, len(contig_counts)) if total <= background else last
            while last < max_end and contig_counts[last] <= background:
                total += contig_counts[last]
                last += 1
            if total:
                rows[row_count, 0], rows[row_count, 1] = contig, first
                rows[row_count, 2], rows[row_count, 3] = last, total
                row_count += 1
            first = last
    return rows[:row_count]
