"""Cluster names from the names table, marker lists or a reference, in that order."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from anndata import AnnData

from epiweave.annotation.gene_signal import UNKNOWN
from epiweave.errors import InputError, format_examples
from epiweave.io.results.provenance import append_provenance

_SOURCE_BY_COLUMN = {"marker_label": "markers", "transferred_label": "reference"}


def add_cluster_names(
    data: AnnData, labels: Sequence[AnnData], user_names: Mapping[str, str]
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Return `obs` and `uns` with the results in `labels` and a `cluster_name` column."""
    if not (labels or user_names):
        return data.obs, data.uns
    cells, uns = data.obs.copy(), data.uns
    evidence: dict[str, Any] = {}
    for annotation in labels:
        cells = cells.join(annotation.obs)
        evidence |= annotation.uns["annotation"]
        uns = append_provenance(uns, annotation.uns)
    evidence["names"] = table = assign_cluster_names(cells, user_names)
    names = table["name"].reindex(cells["cluster"]).to_numpy()
    cells["cluster_name"] = pd.Categorical(names, table["name"].unique())
    return cells, {**uns, "annotation": evidence}


def assign_cluster_names(cells: pd.DataFrame, user_names: Mapping[str, str]) -> pd.DataFrame:
    """Name each cluster from `user_names`, marker labels or the majority transferred label.

    The sources take precedence in that order.
    """
    clusters = cells["cluster"].cat.categories
    if unknown_clusters := [cluster for cluster in user_names if cluster not in clusters]:
        hint = (
            f"Use only {format_examples(clusters, 40)}; cluster numbers change with the clustering"
        )
        raise InputError(
            "Setting annotation.names",
            f"there is no cluster {format_examples(unknown_clusters)}",
            hint,
        )
    rows = {
        cluster: (user_names[cluster], "table")
        if cluster in user_names
        else _infer_cluster_name(cluster_cells)
        for cluster, cluster_cells in cells.groupby("cluster", observed=True)
    }
    return pd.DataFrame.from_dict(rows, "index", columns=["name", "source"])


def _infer_cluster_name(cells: pd.DataFrame) -> tuple[str, str]:
    for column, values in cells.filter(list(_SOURCE_BY_COLUMN)).items():
        fractions = values.value_counts(normalize=True)
        if fractions.iloc[0] > 0.5 and fractions.index[0] != UNKNOWN:
            return fractions.index[0], _SOURCE_BY_COLUMN[column]
    return UNKNOWN, ""
