"""Size factors by the configured method, and the matrix of variable genes to embed."""

from collections.abc import Callable, Mapping, Sequence
from typing import ReadOnly, TypedDict

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix

from epiweave.assays.rna.pooling import POOL_SIZES, compute_pooled_factors
from epiweave.assays.rna.selection import filter_genes, select_variable_counts
from epiweave.assays.rna.size_factors import (
    compute_batch_factors,
    compute_library_size_factors,
    compute_rle_factors,
)
from epiweave.assays.rna.thresholds import is_called_cell
from epiweave.assays.values import has_counts
from epiweave.numerics.sparse import log_normalise
from epiweave.numerics.trends import compute_excess_variance, select_top_indices
from epiweave.qc.features.batch_selection import BatchFeatureScorer
from epiweave.qc.features.feature_lists import select_shared_features, take_shared_columns
from epiweave.qc.metadata.columns import find_column
from epiweave.settings import IntegrationSettings, RnaFilterSettings, RnaNormalisationSettings

# Clusters log values into groups of a minimum size. It is passed in: assays import no analysis.
type Preclusterer = Callable[[int, csr_matrix, np.random.Generator], np.ndarray]


class RnaFilterStepSettings(TypedDict):
    filter: ReadOnly[RnaFilterSettings]
    controls: ReadOnly[Mapping[str, Sequence[str]]]
    normalisation: ReadOnly[RnaNormalisationSettings]
    seed: ReadOnly[int]


def compute_factors_by_batch(batch: str, barcodes: pd.DataFrame) -> pd.Series:
    called = barcodes[is_called_cell(barcodes)]
    column = find_column(batch, called.columns, "rna.normalisation.batch")
    return compute_batch_factors(called["n_counts"], called[column])


def add_size_factors(
    filtered: AnnData,
    unfiltered: AnnData,
    barcodes: pd.DataFrame,
    precluster: Preclusterer,
    settings: RnaFilterStepSettings,
) -> None:
    """Store `size_factor` and any `batch_factor` in `filtered.obs`. `barcodes` is the QC table."""
    filtered.obs["size_factor"] = 1.0
    if has_counts(filtered):
        if batch := settings["normalisation"]["batch"]:
            filtered.obs["batch_factor"] = compute_factors_by_batch(batch, barcodes)
        filtered.obs["size_factor"] = _estimate_size_factors(
            select_shared_features(filtered), unfiltered, precluster, settings
        )


def select_variable_genes(
    log_values: csr_matrix,
    cells: pd.DataFrame,
    genes: pd.DataFrame,
    gene_count: int,
    integration: IntegrationSettings | None,
) -> AnnData:
    """Return the `gene_count` columns of `log_values` with the highest excess variance."""
    scorer = BatchFeatureScorer.from_cells(cells, integration)
    genes = genes.assign(excess_variance=scorer.score(log_values, compute_excess_variance))
    columns = select_top_indices(genes["excess_variance"].to_numpy(), gene_count)
    return AnnData(log_values[:, columns], cells, genes.iloc[columns])


def _estimate_size_factors(
    filtered: AnnData,
    unfiltered: AnnData,
    precluster: Preclusterer,
    settings: RnaFilterStepSettings,
) -> np.ndarray:
    method = settings["normalisation"]["method"]
    if method == "library_size":
        return compute_library_size_factors(filtered.X)
    if method == "pooled":
        rng = np.random.default_rng(settings["seed"])
        groups = precluster(POOL_SIZES[-1], log_normalise(select_variable_counts(filtered.X)), rng)
        return compute_pooled_factors(filtered.X, groups)
    # RLE includes the control genes, as in ascend.
    with_controls, _ = filter_genes(unfiltered, {}, settings["filter"]["min_cells"], False)
    with_controls = with_controls[filtered.obs_names]
    by_batch = np.broadcast_to(filtered.obs.get("batch_factor", 1.0), filtered.n_obs)
    return compute_rle_factors(take_shared_columns(with_controls.X, with_controls.var), by_batch)
