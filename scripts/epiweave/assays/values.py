"""Conversion of a matrix between raw, linear and log scales."""

import numpy as np
from anndata import AnnData
from scipy.sparse import csr_matrix

from epiweave.assays.protocol import ValueScale
from epiweave.numerics.sparse import (
    compute_marginal_sums,
    compute_reciprocal,
    drop_nan_entries,
    replace_values,
    scale_matrix,
)
from epiweave.qc.features.feature_lists import take_shared_columns


def get_value_scale(data: AnnData) -> ValueScale:
    """Return the scale of X, which the count rule records. It does not identify the assay."""
    return data.uns.get("values", "counts")


def has_counts(data: AnnData) -> bool:
    return get_value_scale(data) == "counts"


def compute_size_factors(data: AnnData) -> np.ndarray:
    """Return `obs.size_factor`, or else relative totals over the shared features.

    The factors are 1 if X does not contain counts.
    """
    if not has_counts(data):
        return np.ones(data.n_obs)
    if "size_factor" in data.obs:
        return data.obs["size_factor"].to_numpy(float)
    totals = compute_marginal_sums(take_shared_columns(data.X, data.var))[0]
    return totals / (totals.mean() or 1)


def get_raw_matrix(data: AnnData) -> csr_matrix:
    """Return a final AnnData's counts, or its levels without the explicit NaN entries."""
    if "counts" in data.layers:
        return data.layers["counts"]
    return drop_nan_entries(data.X)


def compute_log_values(data: AnnData) -> csr_matrix:
    """Return log(1 + x / size factor), or X if it is already log-transformed."""
    if get_value_scale(data) == "log":
        return data.X
    values = scale_matrix(data.X, compute_reciprocal(compute_size_factors(data)), None)
    np.log1p(values.data, out=values.data)
    return values


def compute_linear_values(data: AnnData) -> csr_matrix:
    return (
        replace_values(data.X, np.expm1(data.X.data)) if get_value_scale(data) == "log" else data.X
    )
