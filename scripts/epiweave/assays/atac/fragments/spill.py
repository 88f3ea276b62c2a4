"""Grouping of fragments by barcode via a temporary file, to bound memory use."""

import os
from typing import IO

import numpy as np

from epiweave.io.fragments.records import LENGTH_BITS, FragmentBatch
from epiweave.numerics.kernels import compile_kernel

N_BUCKETS = 128
START_BITS = 31
_RECORD_BYTES = 16


class SpillFile:
    """Bucketed records of two int64 values: (contig, start, length) and (barcode, copies)."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._bounds: list[np.ndarray] = []
        self.n_records = 0

    def write_batch(self, batch: FragmentBatch) -> None:
        records, bounds = _group_by_bucket(*batch)
        self._file.write(records.data)
        self._file.flush()
        self._bounds.append(bounds + self.n_records)
        self.n_records += len(records)

    def read_bucket(self, bucket: int) -> np.ndarray:
        """Read the records of the barcodes whose index modulo `N_BUCKETS` is `bucket`."""
        spans = [bounds[bucket : bucket + 2].tolist() for bounds in self._bounds]
        buffers = [
            os.pread(self._file.fileno(), (end - start) * _RECORD_BYTES, start * _RECORD_BYTES)
            for start, end in spans
            if end > start
        ]
        return np.frombuffer(b"".join(buffers), np.int64).reshape(-1, 2)


@compile_kernel
def _group_by_bucket(
    contig: np.ndarray, start: np.ndarray, end: np.ndarray, barcode: np.ndarray, copies: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    bounds = np.zeros(N_BUCKETS + 1, np.int64)
    for barcode_index in barcode:
        bounds[barcode_index % N_BUCKETS + 1] += 1
    bounds = np.cumsum(bounds)
    cursor, records = bounds.copy(), np.empty((len(barcode), 2), np.int64)
    for row in range(len(barcode)):
        output_row = cursor[barcode[row] % N_BUCKETS]
        cursor[barcode[row] % N_BUCKETS] += 1
        locus = np.int64(contig[row]) << START_BITS | start[row]
        records[output_row, 0] = locus << LENGTH_BITS | (end[row] - start[row])
        records[output_row, 1] = np.int64(barcode[row]) << 32 | copies[row]
    return records, bounds
