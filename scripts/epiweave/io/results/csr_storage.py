"""Compressed CSR matrices in HDF5, written and read in blocks of rows.

The filters are HDF5's standard shuffle and deflate, which every reader supports. They are applied
here, per chunk, because HDF5 would run them on one thread with a zlib that is several times slower.
"""

from collections.abc import Callable
from functools import partial

import h5py
import numpy as np
from isal import isal_zlib
from scipy.sparse import csr_matrix

from epiweave.numerics.parallel import map_ordered, split_into_blocks
from epiweave.numerics.row_blocks import RowBlocks, split_row_spans

HDF5_CHUNK_SIZE = 1 << 17


def write_rows(parent: h5py.Group, key: str, matrix: csr_matrix | RowBlocks) -> None:
    group, rows = parent.create_group(key), RowBlocks.from_matrix(matrix)
    group.attrs.update({"encoding-type": "csr_matrix", "encoding-version": "0.1.0"})
    values, columns, lengths = (
        _ChunkedDatasetWriter(group, "data"),
        _ChunkedDatasetWriter(group, "indices"),
        [],
    )
    for block in rows:
        values.extend(block.data)
        columns.extend(block.indices.astype(np.int32, copy=False))
        lengths.append(np.diff(block.indptr))
    values.close()
    columns.close()
    indptr = np.concatenate([[0], *lengths]).cumsum()
    group["indptr"] = indptr.astype(np.int32 if indptr[-1] < 2**31 else np.int64)
    group.attrs["shape"] = (len(indptr) - 1, rows.shape[1])


def open_row_blocks(open_file: Callable[[], h5py.File], key: str) -> RowBlocks:
    with open_file() as file:
        indptr, n_columns = file[key]["indptr"][:], int(file[key].attrs["shape"][1])

    def read_block(rows: slice) -> csr_matrix:
        block_indptr = indptr[rows.start : rows.stop + 1]
        with open_file() as file:
            arrays = [
                _read_range(file[key][name], block_indptr[0], block_indptr[-1])
                for name in ("data", "indices")
            ]
        return csr_matrix(
            (*arrays, block_indptr - block_indptr[0]), (len(block_indptr) - 1, n_columns)
        )

    return RowBlocks(
        [(s.stop - s.start, partial(read_block, s)) for s in split_row_spans(indptr)], n_columns
    )


class _ChunkedDatasetWriter:
    """Appends to a dataset in complete chunks, promoting its dtype if later values require it."""

    def __init__(self, group: h5py.Group, name: str) -> None:
        self._group, self._name, self._pending = group, name, np.empty(0, bool)

    def extend(self, values: np.ndarray) -> None:
        pending = np.concatenate([self._pending, values])
        n_complete = len(pending) - len(pending) % HDF5_CHUNK_SIZE
        self._append(pending[:n_complete])
        self._pending = pending[n_complete:]

    def close(self) -> None:
        self._append(self._pending)

    def _append(self, values: np.ndarray) -> None:
        dataset = self._ensure_dataset(values.dtype)
        start = len(dataset)
        dataset.resize((start + len(values),))
        compressed_chunks = map_ordered(
            _compress_chunk,
            (values[span] for span in split_into_blocks(len(values), HDF5_CHUNK_SIZE)),
        )
        for chunk_index, chunk in enumerate(compressed_chunks):
            dataset.id.write_direct_chunk((start + chunk_index * HDF5_CHUNK_SIZE,), chunk)

    def _ensure_dataset(self, dtype: np.dtype) -> h5py.Dataset:
        existing = self._group.get(self._name)
        if existing is not None and existing.dtype == dtype:
            return existing
        self._group.pop(self._name, None)
        layout = {
            "chunks": (HDF5_CHUNK_SIZE,),
            "maxshape": (None,),
            "shuffle": True,
            "compression": "gzip",
        }
        dataset = self._group.create_dataset(self._name, (0,), dtype, **layout)
        for span in [] if existing is None else split_into_blocks(len(existing), HDF5_CHUNK_SIZE):
            self._append(_read_range(existing, span.start, span.stop).astype(dtype))
        return dataset


def _compress_chunk(values: np.ndarray) -> bytes:
    """Shuffle and deflate a chunk. Bit shifts are many times faster than a transposed copy."""
    planes, bits = (
        np.zeros((values.itemsize, HDF5_CHUNK_SIZE), np.uint8),
        values.view(f"<u{values.itemsize}"),
    )
    for byte, plane in enumerate(planes):
        plane[: len(values)] = bits >> 8 * byte
    return isal_zlib.compress(planes.data, 1)


def _read_range(dataset: h5py.Dataset, start: int, end: int) -> np.ndarray:
    if (dataset.chunks, dataset.shuffle, dataset.compression) != ((HDF5_CHUNK_SIZE,), True, "gzip"):
        return dataset[start:end]
    starts, size = (
        range(start - start % HDF5_CHUNK_SIZE, end, HDF5_CHUNK_SIZE),
        dataset.dtype.itemsize,
    )
    chunks = np.empty((len(starts), HDF5_CHUNK_SIZE), f"<u{size}")
    for chunk_start, bits in zip(starts, chunks, strict=True):
        compressed = dataset.id.read_direct_chunk((chunk_start,))[1]
        planes = np.frombuffer(
            isal_zlib.decompress(compressed, bufsize=HDF5_CHUNK_SIZE * size), np.uint8
        )
        bits[:], *lower_planes = planes.reshape(size, HDF5_CHUNK_SIZE)[::-1]
        for plane in lower_planes:
            bits <<= 8
            bits |= plane
    return chunks.ravel().view(dataset.dtype)[start - starts.start : end - starts.start]
