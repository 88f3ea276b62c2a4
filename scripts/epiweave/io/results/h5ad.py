"""Reading and writing of the workflow's h5ad results."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import anndata
import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix

from epiweave.errors import InputError
from epiweave.io.results.csr_storage import open_row_blocks, write_rows
from epiweave.numerics.parallel import split_into_blocks
from epiweave.numerics.row_blocks import RowBlocks, select_rows

FORMAT_VERSION = 1


def read_result(
    path: Path, *, matrix: bool = True, cells: pd.Index | None = None, group: str = ""
) -> AnnData:
    """Read a result. With `cells`, load only those rows, in that order."""
    data, matrices = read_lazy_result(path, matrix=matrix, cells=cells, group=group)
    for key, stored in matrices.items():
        values = stored.load() if isinstance(stored, RowBlocks) else stored
        if key == "X":
            data.X = values
        else:
            data.layers[key.removeprefix("layers/")] = values
    return data


def read_lazy_result(
    path: Path, *, matrix: bool = True, cells: pd.Index | None = None, group: str = ""
) -> tuple[AnnData, dict[str, Any]]:
    """Return the annotations, and separately `X` and `layers/NAME`. Sparse ones stay on disk."""
    with open_result(path) as file:
        root = file[group or "/"]
        matrix_keys = ["X"] * ("X" in root) + [f"layers/{name}" for name in root.get("layers", [])]
        sparse_keys = [
            key for key in matrix_keys if root[key].attrs["encoding-type"] == "csr_matrix"
        ]
        dense_matrices = {
            k: anndata.io.read_elem(root[k]) for k in matrix_keys if matrix and k not in sparse_keys
        }
        keys = [key for key in root if key not in ("X", "layers")]
        data = AnnData(**{key: anndata.io.read_elem(root[key]) for key in keys})
    rows = np.arange(data.n_obs) if cells is None else data.obs_names.get_indexer_for(cells)
    if not np.array_equal(rows, np.arange(data.n_obs)):
        data = data[cells].copy()
    lazy_matrices = {
        key: select_rows(read_rows(path, f"{group}/{key}"), rows) for key in sparse_keys if matrix
    }
    return data, lazy_matrices | {
        key: dense_matrix[rows] for key, dense_matrix in dense_matrices.items()
    }


def read_rows(path: Path, key: str = "X") -> RowBlocks:
    return open_row_blocks(partial(open_result, path), key)


def read_columns(path: Path, cells: pd.Index, features: pd.Index, group: str = "") -> csr_matrix:
    """Read `features` of `X` for `cells`, without loading the full matrix."""
    with open_result(path) as file:
        axes = (file[f"{group}/{axis}"] for axis in ("obs", "var"))
        all_cells, all_features = (
            pd.Index(frame[frame.attrs["_index"]].asstr()[:]) for frame in axes
        )
    columns = all_features.get_indexer_for(features)
    selected_columns = read_rows(path, f"{group}/X").map(
        lambda block: block[:, columns], len(columns)
    )
    return select_rows(selected_columns, all_cells.get_indexer_for(cells)).load()


def read_annotation(path: Path, group: str = "/") -> AnnData:
    """Read a result without `X`, `layers` and `obsp`."""
    with open_result(path) as file:
        keys = [key for key in file[group] if key not in ("X", "layers", "obsp")]
        return AnnData(**{key: anndata.io.read_elem(file[group][key]) for key in keys})


def count_entries(path: Path) -> int:
    with open_result(path) as file:
        return len(file["X/data"])


def read_without_feature_names(path: Path) -> dict[str, Any]:
    """Read `obs`, `uns` and `var` without its index, which is slow for millions of windows."""
    with open_result(path) as file:
        elements = {key: anndata.io.read_elem(file[key]) for key in ("obs", "uns")}
        columns = {
            key: anndata.io.read_elem(file["var"][key]) for key in file["var"].attrs["column-order"]
        }
        return elements | {"var": pd.DataFrame(columns, range(file["X"].attrs["shape"][1]))}


def read_feature_names(path: Path, rows: np.ndarray) -> pd.Index:
    with open_result(path) as file:
        names = file["var"][file["var"].attrs["_index"]]
        is_selected = np.zeros(len(names), bool)
        is_selected[rows] = True
        return pd.Index(names.asstr()[is_selected], dtype=object)


def write_result(data: AnnData, path: Path) -> None:
    write_elements(path, **extract_anndata_elements(data))


def extract_anndata_elements(data: AnnData) -> dict[str, Any]:
    elements = {key: dict(getattr(data, key)) for key in ("layers", "obsm", "obsp", "varm")}
    elements["layers"].pop(None, None)  # anndata stores X as the layer None
    return {"X": data.X, "obs": data.obs, "var": data.var, "uns": data.uns, **elements}


def write_elements(path: Path, *, uns: Mapping[str, Any], **elements: Any) -> None:
    """Write an h5ad file with the format version, in encodings that every anndata reads."""
    elements = {"obs": pd.DataFrame(), "var": pd.DataFrame()} | elements  # the format requires both
    with h5py.File(path, "w", locking=False) as file:
        file.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
        for key, value in {**elements, "uns": {**uns, "format_version": FORMAT_VERSION}}.items():
            if key == "var":
                _write_features(file, value)
            elif key == "layers":
                anndata.io.write_elem(file, key, {})
                for name, layer in value.items():
                    _write_element(file[key], name, layer)
            elif value is not None:
                _write_element(file, key, value)


def _write_element(group: h5py.Group, key: str, value: Any) -> None:
    if isinstance(value, csr_matrix | RowBlocks):
        write_rows(group, key, value)
    else:
        anndata.io.write_elem(group, key, to_storable(value))


def _write_features(file: h5py.Group, features: pd.DataFrame) -> None:
    """Write `var`, with names in blocks: millions of Python strings outsize the matrix."""
    anndata.io.write_elem(file, "var", to_storable(features.iloc[:0]))
    group, encoding = file["var"], dict(file["var/_index"].attrs)
    del group["_index"]
    names = group.create_dataset("_index", (len(features),), h5py.string_dtype())
    names.attrs.update(encoding)
    for rows in split_into_blocks(len(features), 1 << 18):
        names[rows] = features.index[rows].to_numpy(object)
    for name, column in features.items():
        anndata.io.write_elem(group, name, to_storable(column))


def open_result(path: Path) -> h5py.File:
    # Results are immutable once written, and many network file systems do not support locks.
    file = h5py.File(path, "r", locking=False)
    if file["uns/format_version"][()] > FORMAT_VERSION:
        raise InputError(
            path, "the file was written by a later release of epiweave", "Upgrade epiweave"
        )
    return file


def to_storable(value: Any) -> Any:
    """Convert text columns to categoricals, which every anndata reads, with missing values."""
    if isinstance(value, dict):
        return {key: to_storable(item) for key, item in value.items()}
    if isinstance(value, pd.DataFrame):
        columns = {name: to_storable(column) for name, column in value.items()}
        return pd.DataFrame(columns, _to_object_index(value.index))
    if not isinstance(value, pd.Series):
        return value
    if value.dtype == object or isinstance(value.dtype, pd.StringDtype | pd.CategoricalDtype):
        text = pd.Categorical(value.array)
        return pd.Categorical.from_codes(
            text.codes, _to_object_index(text.categories), text.ordered
        )
    return value.to_numpy() if isinstance(value.dtype, np.dtype) else value.array


def _to_object_index(names: pd.Index) -> pd.Index:
    return pd.Index(names.astype(str), dtype=object).rename(None)
