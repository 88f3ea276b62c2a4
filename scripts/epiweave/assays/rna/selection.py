"""Gene filtering and selection of highly variable genes."""

import numpy as np
from anndata import AnnData
from scipy.sparse import csr_matrix

from epiweave.assays.rna.controls import ControlPatterns, match_control_sets
from epiweave.assays.values import has_counts
from epiweave.numerics.sparse import compute_marginal_sums, log_normalise, take_columns
from epiweave.numerics.trends import compute_excess_variance, select_top_indices
from epiweave.qc.features.feature_lists import take_shared_columns

VARIABLE_GENE_COUNT = 2_000


def filter_genes(
    data: AnnData, controls: ControlPatterns, min_cells: float, drop_controls: bool
) -> tuple[AnnData, dict[str, int]]:
    """Return the filtered matrix, and the number of genes or cells removed per reason.

    A `min_cells` below 1 is a fraction of the cells.
    """
    n_cells = compute_marginal_sums(data.X, 0)[1].astype(np.int32)
    is_control = match_control_sets(data.var, controls).any(axis=1).to_numpy()
    is_rare = n_cells < min_cells * (data.n_obs if min_cells < 1 else 1)
    is_dropped_control = is_control & ~is_rare & drop_controls
    columns = np.flatnonzero(~is_rare & ~is_dropped_control)
    matrix = take_columns(data.X, columns)
    shared_counts = take_shared_columns(matrix, data.var.iloc[columns])
    n_features = shared_counts.getnnz(axis=1)
    # For normalised values, the number of detected genes is the proxy for sequencing depth.
    depth = (
        compute_marginal_sums(shared_counts)[0].astype(np.int64) if has_counts(data) else n_features
    )
    filtered = AnnData(
        matrix,
        obs=data.obs.assign(depth=depth, n_features=n_features),
        var=data.var.assign(n_cells=n_cells, is_control=is_control).iloc[columns],
        uns={**data.uns, "feature_coverage": np.bincount(n_cells)},
    )
    if is_dropped_control.any():
        filtered.uns["dropped_controls"] = data.var_names[is_dropped_control].to_numpy(object)
    removed = {
        "genes detected in too few cells": is_rare.sum(),
        "control genes": is_dropped_control.sum(),
        "cells with too few features": (n_features == 0).sum(),
    }
    return (filtered if n_features.all() else filtered[n_features > 0].copy()), removed


def select_variable_counts(counts: csr_matrix) -> csr_matrix:
    """Return the counts of the most variable genes, for use before size factors exist."""
    variances = compute_excess_variance(log_normalise(counts))
    return take_columns(counts, select_top_indices(variances, VARIABLE_GENE_COUNT))
