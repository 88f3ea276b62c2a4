"""Sorting and deduplication of one bucket of spilled fragment records, by barcode."""

from itertools import pairwise

import numpy as np

from epiweave.assays.atac.fragments.contig_mapping import (
    CONTIG_END_TOLERANCE,
    MITOCHONDRIAL,
    UNKNOWN,
    ContigOffsets,
)
from epiweave.assays.atac.fragments.spill import N_BUCKETS, START_BITS
from epiweave.io.fragments.records import LENGTH_BITS, MAX_FRAGMENT_LENGTH
from epiweave.numerics.kernels import compile_kernel

# This offset exceeds any genome length, so mitochondrial fragments sort last in each cell.
_MITOCHONDRIAL_OFFSET = 1 << 48


def deduplicate_fragments(
    records: np.ndarray, n_barcodes: int, contig_offsets: ContigOffsets
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the unique nuclear fragments, their per-barcode bounds, and two count arrays.

    The first has each barcode's read and mitochondrial fragment counts. The second has the count of
    each of `POSITION_ANOMALIES`.
    """
    fragments, bounds, read_counts, anomaly_counts = _map_records_to_axis(
        records, n_barcodes, contig_offsets
    )
    for start, end in pairwise(bounds.tolist()):
        fragments[start:end].sort()
    bounds, n_mito = _drop_duplicates(fragments, bounds)
    return fragments[: bounds[-1]], bounds, np.column_stack([read_counts, n_mito]), anomaly_counts


@compile_kernel
def _map_records_to_axis(
    records: np.ndarray, n_barcodes: int, contig_offsets: ContigOffsets
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Group records by barcode, in genome axis coordinates. Unmappable records become -1."""
    offsets, lengths = contig_offsets
    bounds = np.zeros(n_barcodes + 1, np.int64)
    for row in range(len(records)):
        bounds[(records[row, 1] >> 32) // N_BUCKETS + 1] += 1
    bounds = np.cumsum(bounds)
    cursor, fragments = bounds.copy(), np.empty(len(records), np.int64)
    read_counts, anomaly_counts = np.zeros(n_barcodes, np.int64), np.zeros(4, np.int64)
    for row in range(len(records)):
        barcode, locus = (records[row, 1] >> 32) // N_BUCKETS, records[row, 0] >> LENGTH_BITS
        contig, start = locus >> START_BITS, locus & ((1 << START_BITS) - 1)
        length, remaining_bases = records[row, 0] & MAX_FRAGMENT_LENGTH, lengths[contig] - start
        fragment = -1
        if offsets[contig] == MITOCHONDRIAL:
            fragment = (_MITOCHONDRIAL_OFFSET + start) << LENGTH_BITS | length
        elif offsets[contig] == UNKNOWN:
            anomaly_counts[0] += 1
        elif remaining_bases <= 0:
            anomaly_counts[1 + (remaining_bases < -CONTIG_END_TOLERANCE)] += 1
        else:
            anomaly_counts[3] += length > remaining_bases
            fragment = (offsets[contig] + start) << LENGTH_BITS | min(length, remaining_bases)
        read_counts[barcode] += (records[row, 1] & 0xFFFFFFFF) * (fragment >= 0)
        fragments[cursor[barcode]] = fragment
        cursor[barcode] += 1
    return fragments, bounds, read_counts, anomaly_counts


@compile_kernel
def _drop_duplicates(fragments: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Move the unique nuclear fragments to the front, and count the mitochondrial ones."""
    kept_bounds, n_mito = np.zeros(len(bounds), np.int64), np.zeros(len(bounds) - 1, np.int64)
    kept_count = 0
    for barcode in range(len(n_mito)):
        previous = -1
        for fragment_index in range(bounds[barcode], bounds[barcode + 1]):
            if fragments[fragment_index] != previous:
                previous = fragments[fragment_index]
                if previous >> LENGTH_BITS >= _MITOCHONDRIAL_OFFSET:
                    n_mito[barcode] += 1
                else:
                    fragments[kept_count] = previous
                    kept_count += 1
        kept_bounds[barcode + 1] = kept_count
    return kept_bounds, n_mito
