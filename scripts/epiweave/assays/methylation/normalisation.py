"""Weighted residuals of methylation levels, given feature means and global levels."""

import numpy as np
from anndata import AnnData
from scipy.sparse import csr_matrix

from epiweave.assays.methylation.contexts import format_level_column
from epiweave.numerics.sparse import compute_marginal_sums, compute_reciprocal, replace_values
from epiweave.settings import MethylationNormalisationSettings

MAX_SHRINKAGE = 10_000


def centre_and_impute(levels: csr_matrix) -> csr_matrix:
    """Centre each feature, so that a missing entry equals the feature's observed mean."""
    return replace_values(
        levels, levels.data - _expand_to_entries(_compute_column_means(levels), levels)
    )


def compute_weighted_residuals(data: AnnData, global_levels: np.ndarray | None) -> csr_matrix:
    """Return centred shrunken residuals, from the `residual` layer or else from the levels."""
    levels, sites = data.X, data.layers["sites"].data.astype(np.float32)
    means = _expand_to_entries(_compute_column_means(levels), levels)
    if "residual" in data.layers:
        values, weights = data.layers["residual"].data, sites / (sites + 1)
    else:
        values = levels.data - means
        weights = sites / (sites + _estimate_shrinkage(values, sites))
        values *= weights
    if global_levels is not None:
        values = _regress_out_global_level(values, weights, means, global_levels, levels.indptr)
    centre = compute_marginal_sums(replace_values(levels, values))[1]
    centre *= compute_reciprocal(compute_marginal_sums(replace_values(levels, weights))[1])
    return replace_values(levels, values - weights * _expand_to_entries(centre, levels))


def _estimate_shrinkage(deviations: np.ndarray, sites: np.ndarray) -> float:
    """Return the site count at which sampling variance equals between-cell variance."""
    counts = np.bincount(sites.astype(np.intp))
    site_counts = np.flatnonzero(counts)
    if len(site_counts) < 3:
        return 1.0
    variance = np.bincount(sites.astype(np.intp), deviations**2)[site_counts] / counts[site_counts]
    sampling_variance, between_variance = np.polyfit(
        1 / site_counts, variance, 1, w=np.sqrt(counts[site_counts])
    )
    return float(np.clip(sampling_variance / max(between_variance, 1e-12), 1, MAX_SHRINKAGE))


def _regress_out_global_level(
    values: np.ndarray,
    weights: np.ndarray,
    means: np.ndarray,
    global_levels: np.ndarray,
    bounds: np.ndarray,
) -> np.ndarray:
    """Remove the effect of each cell's global methylation level.

    The effect is proportional either to the methylated or to the unmethylated sites, and only the
    mixture weight of the two is fitted. A free slope would also remove cell types that differ in
    global level.
    """
    mean_level = np.clip(np.nanmean(global_levels), 1e-4, 1 - 1e-4).item()
    excess = np.nan_to_num(global_levels - mean_level).astype(np.float32)
    shift = weights * np.repeat(excess, np.diff(bounds))
    residuals = values - shift * (1 - means) / (1 - mean_level)
    loss_direction = shift * (means / mean_level - (1 - means) / (1 - mean_level))
    loss_weight = (residuals * loss_direction).sum() / max(np.square(loss_direction).sum(), 1e-12)
    return residuals - float(np.clip(loss_weight, 0, 1)) * loss_direction


def _compute_column_means(matrix: csr_matrix) -> np.ndarray:
    return compute_marginal_sums(matrix)[1] * compute_reciprocal(
        compute_marginal_sums(matrix, 0)[1]
    )


def _expand_to_entries(column_values: np.ndarray, matrix: csr_matrix) -> np.ndarray:
    return column_values.astype(np.float32)[matrix.indices]


def compute_hypomethylation(levels: csr_matrix) -> csr_matrix:
    """Compute gene mean minus level for the observed entries, centred within each cell."""
    n_genes_per_cell, n_cells_per_gene = compute_marginal_sums(levels, 0)
    hypomethylation = (compute_marginal_sums(levels)[1] * compute_reciprocal(n_cells_per_gene))[
        levels.indices
    ] - levels.data
    cell_means = compute_marginal_sums(replace_values(levels, hypomethylation))[
        0
    ] * compute_reciprocal(n_genes_per_cell)
    hypomethylation -= np.repeat(cell_means, np.diff(levels.indptr))
    return replace_values(levels, hypomethylation.astype(np.float32))


def normalise_levels(
    data: AnnData, context: str, settings: MethylationNormalisationSettings
) -> AnnData:
    """Return the matrix to embed. `uns["missing_values"]` is true if absent means missing."""
    skips_missing, levels = settings["missing"] == "skip", data.obs[format_level_column(context)]
    if skips_missing:
        global_levels = levels.to_numpy() if settings["remove_global_level"] else None
        values = compute_weighted_residuals(data, global_levels)
    else:
        values = centre_and_impute(data.X)
    return AnnData(values, data.obs, data.var, data.uns | {"missing_values": skips_missing})
