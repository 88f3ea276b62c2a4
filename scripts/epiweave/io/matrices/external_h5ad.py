"""Reading of h5ad files written by other programs."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix

from epiweave.errors import InputError
from epiweave.genome.feature_names import add_coordinates
from epiweave.genome.intervals import has_coordinates
from epiweave.io.matrices.hdf5 import find_layer, open_hdf5, read_h5ad_frame, read_h5ad_matrix
from epiweave.io.matrices.reader import require_value_range
from epiweave.numerics.sparse import drop_nan_entries

MAX_LOG_VALUE = 25


def read_external_annotations(path: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Read `obs` and `var`, without the matrix."""
    with open_hdf5(path, "an h5ad") as file:
        return read_h5ad_frame(file, "obs"), _normalise_coordinates(read_h5ad_frame(file, "var"))


def has_external_layer(path: Path, name: str) -> bool:
    with open_hdf5(path, "an h5ad") as file:
        return find_layer(file, name) is not None


def read_external_h5ad(path: Path, *, has_levels: bool = False) -> AnnData:
    """Read the `counts` layer if present, or else X, or `raw` if X is scaled.

    With `has_levels`, NaN is a missing value. `uns["values"]` is the scale of the values.
    """
    cells, features = read_external_annotations(path)
    with open_hdf5(path, "an h5ad") as file:
        name = (not has_levels and find_layer(file, "counts")) or "X"
        values = _read_float_matrix(file[name], (len(cells), len(features)), has_levels)
        if (values.data < 0).any() and "raw/X" in file:
            features = _normalise_coordinates(read_h5ad_frame(file, "raw/var"))
            values = _read_float_matrix(file["raw/X"], (len(cells), len(features)), has_levels)
    if not np.isfinite(values.data).all() or (values.data < 0).any():
        cause = "the matrix has negative (scaled) or non-finite values"
        raise InputError(path, cause, "Save counts or log values as X, raw or layers['counts']")
    require_value_range(values, path)
    scale = "levels" if has_levels else _infer_value_scale(values.data)
    return AnnData(values, cells, features, {"values": scale})


def are_regions(features: pd.DataFrame) -> bool:
    """Check whether feature names are genomic intervals. Genes also have coordinate columns."""
    return has_coordinates(add_coordinates(features.iloc[:1000, :0]))


def _normalise_coordinates(features: pd.DataFrame) -> pd.DataFrame:
    is_partial = has_coordinates(features) and features[["start", "end"]].isna().any(axis=None)
    return features.drop(columns=["start", "end"]) if is_partial else add_coordinates(features)


def _read_float_matrix(
    element: h5py.HLObject, shape: tuple[int, int], has_levels: bool
) -> csr_matrix:
    values = read_h5ad_matrix(element, shape, _sparsify_levels if has_levels else csr_matrix)
    values = csr_matrix(values, dtype=np.float32)
    return drop_nan_entries(values) if has_levels else values


def _sparsify_levels(levels: np.ndarray) -> csr_matrix:
    """Convert dense methylation levels to CSR, storing every value but NaN, including zeros."""
    observed = np.nonzero(~np.isnan(levels))
    return csr_matrix((levels[observed], observed), levels.shape)


def _infer_value_scale(values: np.ndarray) -> str:
    if (values == np.rint(values)).all():
        return "counts"
    return "log" if values.max() <= MAX_LOG_VALUE else "normalised"
