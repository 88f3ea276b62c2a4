"""Model predictions per gene, per cell and per group of cells."""

import numpy as np
import pandas as pd
from anndata import AnnData

from epiweave.numerics.grouped_sums import compute_centroids
from epiweave.numerics.neighbours import find_nearest_points


def average_pools_by_group(by_pool: np.ndarray, models: AnnData, groups: pd.Series) -> pd.DataFrame:
    """Convert rows x pools to rows x groups, weighting pools by their cells in each group."""
    fractions = pd.crosstab(models.obs["pool"], groups[models.obs_names].array, normalize="columns")
    return pd.DataFrame(by_pool[:, fractions.index] @ fractions.to_numpy(), columns=list(fractions))


def compute_chromatin_differential(models: AnnData, groups: pd.Series) -> pd.DataFrame:
    """Compute the genes x groups mean log2(LITE / NITE).

    A positive value means that accessibility precedes expression.
    """
    by_pool = (models.varm["lite"] - models.varm["nite"]) / np.log(2)
    return average_pools_by_group(by_pool, models, groups).set_axis(models.var_names)


def tabulate_cell_scores(models: AnnData, embedding: pd.DataFrame) -> pd.DataFrame:
    """List all cells. One outside the fitted sample gets the nearest pool and its mean score."""
    fitted = models.obs[["pool", "nite_score"]]
    centres = compute_centroids(embedding.loc[fitted.index].to_numpy(), fitted["pool"].to_numpy())
    unfitted = embedding.drop(fitted.index)
    pools = (
        find_nearest_points(unfitted.to_numpy(), centres, 1).indices[:, 0]
        if len(unfitted)
        else np.empty(0)
    )
    means = fitted.groupby("pool")["nite_score"].mean().loc[pools].reset_index()
    cells = [fitted.assign(fitted=True), means.set_axis(unfitted.index).assign(fitted=False)]
    return pd.concat(cells).loc[embedding.index]


def tabulate_gene_models(models: AnnData) -> pd.DataFrame:
    """List genes by decreasing NITE score, then the unmodelled genes with their `reason`."""
    not_modelled = models.uns["not_modelled"].assign(kind="not modelled")
    not_modelled = not_modelled.rename(columns={"not_modelled": "reason"})
    genes = pd.concat(
        [models.var.sort_values("nite_score", ascending=False, kind="stable"), not_modelled]
    )
    first_columns = ["gene", "kind", "reason"]
    genes = genes.rename_axis("gene").reset_index()
    return genes[[*first_columns, *genes.columns.drop(first_columns)]]
