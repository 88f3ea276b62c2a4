"""Assembly of an assay's final AnnData from the results of its steps."""

import numpy as np
import pandas as pd
from anndata import AnnData

from epiweave.assays.protocol import Assay
from epiweave.clustering.scores import compare_with_labels
from epiweave.genome.genes import find_nearest_genes
from epiweave.io.results.h5ad import extract_anndata_elements


def build_final_anndata(
    assay: Assay, counts: AnnData, markers: AnnData, cells: pd.DataFrame, genes: pd.DataFrame | None
) -> AnnData:
    """Combine `counts` with the embedding, clusters and `uns` of the `markers` result.

    X holds the assay's final values, and `layers["counts"]` the input values, unless X does.
    """
    marker_names = np.ravel(markers.uns["rank_genes_groups"].get("names", np.empty(0)).tolist())
    # `cells` has the size factors, which are computed after counting.
    annotated = AnnData(counts.X, cells, counts.var, counts.uns)
    values = assay.compute_final_values(
        annotated, np.flatnonzero(counts.var_names.isin(marker_names))
    )
    features = (
        counts.var if genes is None else counts.var.join(find_nearest_genes(counts.var, genes))
    )
    layers, uns = extract_anndata_elements(counts)["layers"], dict(markers.uns)
    if assay.has_levels:
        uns["missing_values"] = True
    else:
        layers["counts"], uns["log1p"] = counts.X, {}
    return AnnData(
        values,
        cells.drop(columns=["first_fragment", "status"], errors="ignore"),
        features,
        uns,
        obsm=dict(markers.obsm),
        obsp=dict(markers.obsp),
        layers=layers,
    )


def add_label_agreement(data: AnnData, labels: str | None) -> None:
    """Store the agreement of the clusters with the column `labels` in `data`."""
    if labels:
        data.obs["cluster_label"], data.uns["labels"] = compare_with_labels(data.obs, labels)


def add_analysis(data: AnnData, analysis: AnnData) -> None:
    """Merge the result of an optional analysis into `data`."""
    analysis = analysis[data.obs_names].copy()
    data.obs = data.obs.join(analysis.obs.drop(columns=["sample", "barcode"], errors="ignore"))
    data.obsm.update(analysis.obsm)
    data.varm.update(analysis.varm)
    data.uns |= analysis.uns | {"provenance": analysis.uns["provenance"] | data.uns["provenance"]}
