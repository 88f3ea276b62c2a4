"""Reading of cell-by-feature matrices: Matrix Market, 10x HDF5, h5ad and dense text."""

import csv
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from epiweave.errors import InputError, format_examples
from epiweave.genome.feature_names import are_positions, make_names_unique
from epiweave.genome.intervals import COORDINATES
from epiweave.io.input_formats import find_mtx_companions
from epiweave.io.limits import MAX_COUNT
from epiweave.io.matrices.dense import read_dense
from epiweave.io.matrices.hdf5 import (
    find_layer,
    open_hdf5,
    read_h5ad_frame,
    read_h5ad_matrix,
    read_sparse_group,
)
from epiweave.io.matrices.matrix_market import read_mtx, read_mtx_header
from epiweave.io.tables import normalise_column_name
from epiweave.io.text import build_truncation_error, open_text
from epiweave.numerics.parallel import split_into_blocks
from epiweave.numerics.row_blocks import BLOCK_ENTRIES
from epiweave.numerics.sparse import compute_marginal_sums

# Values, cells and features.
MatrixParts = tuple[sparse.spmatrix, pd.DataFrame, pd.DataFrame]

_HEADERS = {"barcode", "barcodes", "feature", "features", "peak", "peaks", "gene", "genes", "x"}
_BARCODE = re.compile(r"[ACGT]{8}")
_COMMON_GENE = re.compile(r"(?i)ENS[A-Z]*G\d{11}.*|ACTB|GAPDH|MALAT1|MT-CO\d|RP[SL]\d\d?")
# The row type that a table's top-left field implies: 1 for features, and -1 for cells.
_ORIENTATION_BY_CORNER = {
    **dict.fromkeys(["gene", "genes", "gene_id", "gene_name", "symbol", "feature", "peak"], 1),
    **dict.fromkeys(["cell", "cells", "cell_id", "barcode", "barcodes"], -1),
}


def read_matrix(path: Path, layout: str, *, prefer_counts: bool = True) -> AnnData:
    """Read cells by features as sorted CSR, with `feature_type` and coordinates if available.

    With `prefer_counts`, an h5ad's `counts` layer, if present, is read instead of X.
    """
    readers: dict[str, Callable[[Path], MatrixParts]] = {
        "mtx": _read_mtx_parts,
        "10x_h5": _read_10x_h5_parts,
        "h5ad": partial(_read_h5ad_parts, prefer_counts=prefer_counts),
    }
    try:
        values, cells, features = readers.get(layout, partial(_read_dense_parts, layout=layout))(
            path
        )
    except (OSError, LookupError, ValueError, TypeError, OverflowError, csv.Error) as error:
        raise build_truncation_error(path, f"cannot be read as {layout}: {error}") from error
    if cells.index.has_duplicates:
        cause = (
            f"duplicate barcodes, such as {format_examples(cells.index[cells.index.duplicated()])}"
        )
        raise InputError(
            path, cause, "Make barcodes unique, or use one sample sheet row per sample"
        )
    values = sparse.csr_matrix(values)
    if not np.isfinite([values.data.min(initial=0), values.data.max(initial=0)]).all():
        raise InputError(
            path, "some values are missing or infinite", "Replace them with finite numbers"
        )
    require_value_range(values, path)
    values.sort_indices()
    if not values.has_canonical_format:
        values.data = values.data.astype(np.float32)  # sums could overflow uint16
        values.sum_duplicates()
    values.eliminate_zeros()
    if values.nnz == 0:
        raise InputError(path, "the matrix is empty", "Check that this is the correct file")
    return AnnData(values, obs=cells, var=features.set_axis(make_names_unique(features.index)))


def require_value_range(values: sparse.csr_matrix, path: Path) -> None:
    if (maximum := float(values.data.max(initial=0))) > MAX_COUNT:
        cause = f"the value {maximum:g} is too large for a count; the maximum is {MAX_COUNT:,}"
        raise InputError(path, cause, "Correct it; it may be a placeholder for a missing value")


def require_counts(values: sparse.csr_matrix, path: Path, hint: str) -> None:
    for span in split_into_blocks(values.nnz if values.dtype.kind != "u" else 0, BLOCK_ENTRIES):
        data = values.data[span]
        if len(non_counts := data[(data < 0) | (data != np.rint(data))]):
            cause = f"expected integer counts, got {format_examples(non_counts[:4].round(3))}"
            raise InputError(path, cause, hint)
    if (total := compute_marginal_sums(values)[0].max(initial=0)) > MAX_COUNT:
        cause = f"a cell's counts sum to {total:g}; the maximum is {MAX_COUNT:,}"
        raise InputError(path, cause, hint)


def _build_frame(names: pd.Series | pd.Index | np.ndarray, **columns: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(columns, index=pd.Index(np.asarray(names, dtype=object)).astype(str))


def _read_mtx_parts(path: Path) -> MatrixParts:
    header = read_mtx_header(path)
    barcodes, rows = (_read_companion(file, header.shape) for file in find_mtx_companions(path))
    cells, features = _build_frame(barcodes[0]), _parse_features(rows)
    # Several feature columns mean the 10x layout, which is features by cells even when square.
    if len(cells) == len(features) and rows.shape[1] == 1:
        cause = f"the orientation is ambiguous: {len(cells)} cells and {len(features)} features"
        raise InputError(path, cause, "Save the matrix as an h5ad, with cells as rows")
    if header.shape == (len(features), len(cells)):
        return read_mtx(path, header, transposed=True), cells, features
    if header.shape == (len(cells), len(features)):
        return read_mtx(path, header, transposed=False), cells, features
    cause = (
        f"shape {header.shape} does not match {len(cells)} barcodes and {len(features)} features"
    )
    raise InputError(path, cause, "Use matrix, barcode and feature files from the same run")


def _read_companion(path: Path, shape: tuple[int, int]) -> pd.DataFrame:
    with open_text(path) as file:
        rows = [line.replace('"', "").rstrip().split("\t") for line in file if line.strip()]
    if not rows:
        raise InputError(
            path, "the list is empty", "Use matrix, barcode and feature files from the same run"
        )
    has_header = len(rows) - 1 in shape and rows[0][0].lower() in _HEADERS
    return pd.DataFrame(rows[has_header:]).fillna("")


def _parse_features(rows: pd.DataFrame) -> pd.DataFrame:
    if rows.shape[1] >= 3 and rows[1].str.isdigit().all() and rows[2].str.isdigit().all():
        return _build_frame(rows[0] + ":" + rows[1] + "-" + rows[2])
    columns = {"feature_id": rows[0].to_numpy()} if rows.shape[1] > 1 else {}
    if rows.shape[1] > 2:
        columns["feature_type"] = rows[2].to_numpy()
    return _build_frame(rows[min(1, rows.shape[1] - 1)], **columns)


def _read_10x_h5_parts(path: Path) -> MatrixParts:
    """Read the one group of Cell Ranger 3 and later, or earlier versions' group per genome."""
    with open_hdf5(path, "10x HDF5") as file:
        groups = [file["matrix"]] if "matrix" in file else list(file.values())
        group_matrices, tables = [], []
        for group in groups:
            keys = {"name": "gene_names", "feature_id": "genes"}
            if "features" in group:
                keys = {"name": "features/name", "feature_id": "features/id"}
                keys["feature_type"] = "features/feature_type"
            columns = {column: group[key].asstr()[:] for column, key in keys.items()}
            tables.append(_build_frame(columns.pop("name"), **columns))
            group_matrices.append(
                read_sparse_group(group, _read_10x_shape(group, len(tables[-1])), "csr")
            )
        barcodes = [group["barcodes"].asstr()[:] for group in groups]
    if any(not np.array_equal(barcodes[0], other_barcodes) for other_barcodes in barcodes[1:]):
        raise InputError(
            path,
            "the genome groups have different barcodes",
            "Provide one genome's matrix directory",
        )
    values = sparse.hstack(group_matrices, "csr") if group_matrices[1:] else group_matrices[0]
    return values, _build_frame(barcodes[0]), pd.concat(tables)


def _read_10x_shape(group: h5py.Group, n_features: int) -> tuple[int, int]:
    shape = (len(group["barcodes"]), n_features)
    if tuple(group["shape"][:][::-1]) != shape:
        raise ValueError(f"shape {group['shape'][:]} does not match barcodes and features: {shape}")
    return shape


def _read_h5ad_parts(path: Path, prefer_counts: bool) -> MatrixParts:
    """Read one matrix of an h5ad, without loading the other layers."""
    with open_hdf5(path, "an h5ad") as file:
        name = (prefer_counts and find_layer(file, "counts")) or "X"
        if name not in file:
            hint = "Put the counts in X or in layers['counts']"
            raise InputError(path, "the file contains no matrix", hint)
        obs, var = (read_h5ad_frame(file, key) for key in ("obs", "var"))
        values = read_h5ad_matrix(file[name], (len(obs), len(var)))
    obs, var = (table.set_axis(table.index.astype(str)) for table in (obs, var))
    if are_positions(obs.index) and not are_positions(var.index):
        return values.T, var, obs.filter(COORDINATES)
    features = var.rename(columns={"feature_types": "feature_type", "gene_ids": "feature_id"})
    return values, obs, features.filter([*COORDINATES, "feature_type", "feature_id"])


def _read_dense_parts(path: Path, layout: str) -> MatrixParts:
    values, corner, *names = read_dense(path)
    rows, columns = map(_build_frame, names)
    if layout == "dense":
        orientation = _score_feature_names(rows) - _score_feature_names(
            columns
        ) or _ORIENTATION_BY_CORNER.get(normalise_column_name(corner))
        if not orientation:
            cause = f"the orientation is ambiguous, with rows {format_examples(rows.index)}"
            hint = "Set `format` in the sample sheet to features_by_cells or cells_by_features"
            raise InputError(path, cause, hint)
        layout = "features_by_cells" if orientation > 0 else "cells_by_features"
    return (values.T, columns, rows) if layout == "features_by_cells" else (values, rows, columns)


def _score_feature_names(table: pd.DataFrame) -> int:
    """Return 1 if the index resembles peaks or genes, -1 if barcodes, and otherwise 0."""
    are_barcodes = all(map(_BARCODE.search, table.index[:1000]))
    are_features = are_positions(table.index) or any(map(_COMMON_GENE.fullmatch, table.index))
    return -1 if are_barcodes else int(are_features)
