"""Validated reading of external HDF5 files, whose sizes and indices may be invalid."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
from scipy import sparse

from epiweave.errors import InputError
from epiweave.io.limits import MAX_MATRIX_COMPRESSION_RATIO, check_compression_ratio
from epiweave.numerics.parallel import split_into_blocks
from epiweave.numerics.row_blocks import BLOCK_ENTRIES, extend_array, stack_rows
from epiweave.numerics.sparse import cast_to_compact_dtype

ToSparse = Callable[[np.ndarray], sparse.csr_matrix]

_HDF5_READ_ERRORS = (OSError, LookupError, TypeError, ValueError, AttributeError, RuntimeError)


@contextmanager
def open_hdf5(path: Path, format_name: str) -> Iterator[h5py.File]:
    """Open an HDF5 file without locking, which network file systems may not support."""
    try:
        with h5py.File(path, "r", locking=False) as file:
            sizes: list[int] = []
            file.visititems(lambda _, item: sizes.append(_compute_uncompressed_size(item)))
            check_compression_ratio(
                sum(sizes), path.stat().st_size, MAX_MATRIX_COMPRESSION_RATIO, path
            )
            yield file
    except _HDF5_READ_ERRORS as error:
        cause = f"the file is truncated, or cannot be read as {format_name} ({error})"
        raise InputError(path, cause, "Provide the complete, unmodified file") from error


def _compute_uncompressed_size(item: h5py.HLObject) -> int:
    has_data = isinstance(item, h5py.Dataset) and item.shape is not None
    return int(np.prod(item.shape, dtype=object)) * item.dtype.itemsize if has_data else 0


def read_h5ad_frame(file: h5py.File, key: str) -> pd.DataFrame:
    """Read an h5ad data frame. Before anndata 0.7 it was an array with categories in `uns`."""
    if isinstance(file[key], h5py.Group):
        try:
            return anndata.io.read_elem(file[key])
        except Exception as error:  # anndata has no public error type for unknown encodings
            raise ValueError(error) from error
    table = pd.DataFrame(file[key][...]).map(lambda v: v.decode() if isinstance(v, bytes) else v)
    for name in table:
        if (names := file.get(f"uns/{name}_categories")) is not None:
            table[name] = pd.Categorical.from_codes(table[name], np.ravel(names.asstr()[...]))
    return table.set_index(table.columns[0]).rename_axis(None)


def find_layer(file: h5py.File, name: str) -> str | None:
    """Return a layer's HDF5 key, or None. Mapping encoding 0.2.0 stores items by index."""
    if "layers" in file and file["layers"].attrs.get("encoding-version") == "0.2.0":
        names = list(file["layers/keys"].asstr()[:])
        return f"layers/item_{names.index(name)}" if name in names else None
    return f"layers/{name}" if f"layers/{name}" in file else None


def read_h5ad_matrix(
    element: h5py.HLObject, shape: tuple[int, int], to_sparse: ToSparse = sparse.csr_matrix
) -> sparse.spmatrix:
    """Read an h5ad matrix, which must have `shape`. A dense one is sparsified block by block."""
    stored = anndata.io.sparse_dataset(element) if isinstance(element, h5py.Group) else element
    if stored.shape != shape:
        raise ValueError(f"matrix shape {stored.shape} does not match obs and var: {shape}")
    if isinstance(element, h5py.Group):
        return read_sparse_group(element, shape, stored.format)
    spans = split_into_blocks(max(shape[0], 1), BLOCK_ENTRIES // (shape[1] + 1) + 1)
    return stack_rows(to_sparse(_read_numeric_rows(element, rows)) for rows in spans)


def read_sparse_group(group: h5py.Group, shape: tuple[int, int], layout: str) -> sparse.spmatrix:
    """Read a `csr` or `csc` matrix, downcasting 64-bit arrays during reading."""
    values = np.empty(0, np.uint16)
    for span in split_into_blocks(len(group["data"]), BLOCK_ENTRIES):
        values = extend_array(values, _read_numeric_rows(group["data"], span))
    arrays = (values, group["indices"].astype(np.int32)[:], group["indptr"][:].astype(np.int64))
    if (np.diff(arrays[2]) < 0).any() or arrays[2][-1] != len(values):
        raise ValueError("indptr is decreasing, or does not end at the length of data")
    matrix = {"csr": sparse.csr_matrix, "csc": sparse.csc_matrix}[layout](arrays, shape)
    matrix.check_format(full_check=True)  # SciPy and the kernels do not check bounds later
    return matrix


def _read_numeric_rows(dataset: h5py.Dataset, rows: slice) -> np.ndarray:
    if dataset.dtype.kind not in "biuf":
        raise ValueError(f"expected a numeric dtype, got {dataset.dtype}")
    return cast_to_compact_dtype(dataset[rows])
