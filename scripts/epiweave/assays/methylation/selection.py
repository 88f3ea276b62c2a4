"""Coverage filters for the features and cells of a methylation matrix."""

import numpy as np
import pandas as pd
from anndata import AnnData

from epiweave.assays.methylation.regions.variable import cap_min_cells
from epiweave.genome.contigs import normalise_contig_name
from epiweave.genome.intervals import mark_overlapping
from epiweave.numerics.sparse import compute_marginal_sums, replace_values, take_columns
from epiweave.qc.features.batch_selection import BatchFeatureScorer
from epiweave.settings import IntegrationSettings, MethylationFilterSettings


def filter_methylation_matrix(
    data: AnnData,
    blacklist: pd.DataFrame | None,
    settings: MethylationFilterSettings,
    filter_cells: bool,
    integration: IntegrationSettings | None = None,
) -> tuple[AnnData, dict[str, int]]:
    """Return the filtered matrix, and the number of features or cells removed per reason."""
    n_cells = compute_marginal_sums(data.X, 0)[1].astype(np.int32)
    coverage = BatchFeatureScorer.from_cells(data.obs, integration).compute_min_coverage(
        data.X, n_cells
    )
    reasons = _find_exclusion_reasons(data.var, coverage, data.n_obs, blacklist, settings)
    columns = np.flatnonzero(reasons == "")
    sites = take_columns(data.layers["sites"], columns)
    n_features = np.diff(sites.indptr)
    rows = np.flatnonzero(n_features >= settings["min_features"] * filter_cells)
    removed = pd.Series(reasons[reasons != ""]).value_counts().to_dict()
    cells = data.obs.assign(
        depth=compute_marginal_sums(sites)[0].astype(int), n_features=n_features
    )
    filtered = AnnData(
        take_columns(data.X, columns)[rows],
        cells.iloc[rows],
        data.var.assign(n_cells=n_cells).iloc[columns],
        {**data.uns, "feature_coverage": np.bincount(n_cells)},
    )
    for name in filter(None, data.layers):  # anndata lists X as the layer None
        values = take_columns(data.layers[name], columns)[rows].data
        filtered.layers[name] = replace_values(filtered.X, values)
    return filtered, removed | {"cells with too few features": data.n_obs - len(rows)}


def _find_exclusion_reasons(
    features: pd.DataFrame,
    coverage: np.ndarray,
    n_cells: int,
    blacklist: pd.DataFrame | None,
    settings: MethylationFilterSettings,
) -> np.ndarray:
    """Return each feature's first exclusion reason, or an empty string."""
    excluded_contigs = {normalise_contig_name(str(name)) for name in settings["exclude_contigs"]}
    min_cells = cap_min_cells(settings["min_cells"], n_cells)
    exclusions = {
        "features covered in too few cells": coverage < min_cells,
        "features on an excluded contig": features["chrom"]
        .map(normalise_contig_name)
        .isin(excluded_contigs),
    }
    if blacklist is not None and "strand" not in features and len(features):
        exclusions["features blacklisted"] = mark_overlapping(features, blacklist)
    return np.select([np.asarray(mask) for mask in exclusions.values()], list(exclusions), "")
