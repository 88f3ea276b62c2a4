"""Report section on cluster markers."""

import numpy as np
import pandas as pd
from anndata import AnnData

from epiweave.assays.protocol import Assay
from epiweave.io.results.provenance import parse_step_settings
from epiweave.report.formatting import format_column_name
from epiweave.report.page.elements import Element, Plot, Section, Table, Text
from epiweave.report.plots import panels as plots
from epiweave.report.plots.volcano_plots import plot_volcanoes

MAX_ROWS_PER_CLUSTER = 25
MAX_TABLE_ROWS = 600
MAX_HEATMAP_FEATURES = 60
TABLE_COLUMNS = ["cluster", "feature", "effect", "adjusted_p", "nearest_gene", "gene_distance"]


def build_markers_section(
    assay: Assay, title: str, markers: pd.DataFrame, file: str, data: AnnData
) -> Section:
    """Build the section. `data.uns` has the top markers' effects and the volcano points."""
    if markers.empty:
        return Section(title, [Text("No cluster has a significant marker.")])
    rows_per_cluster = int(
        np.clip(MAX_TABLE_ROWS // markers["cluster"].nunique(), 3, MAX_ROWS_PER_CLUSTER)
    )
    caption = (
        f"Top markers of the {len(markers):,} in {file}. The same cells were used for clustering "
        "and testing, so p-values are anti-conservative: use them for ranking only."
    )
    if markers["adjusted_p"].notna().any():  # logistic regression gives coefficients only
        caption += f" {assay.effect_description}"
    table = build_marker_table(markers, rows_per_cluster, caption)
    elements: list[Element] = [_plot_marker_effects(markers, data.uns["marker_effects"]), table]
    if len(points := data.uns["marker_volcanoes"]):
        by_cluster = {
            f"Cluster {name}": cluster_points
            for name, cluster_points in points.groupby("cluster", sort=False, observed=True)
        }
        plot = plot_volcanoes(
            by_cluster,
            parse_step_settings(data.uns)["markers"],
            "Each cluster against all other cells.",
        )
        elements.insert(1, Section("Volcano plots", [plot], collapsed=True))
    return Section(title, elements)


def build_marker_table(markers: pd.DataFrame, rows_per_cluster: int, caption: str) -> Table:
    """Build a table of the first `rows_per_cluster` markers of each cluster."""
    top_markers = (
        markers.groupby("cluster", sort=False).head(rows_per_cluster).filter(TABLE_COLUMNS)
    )
    if top_markers["feature"].equals(top_markers.get("nearest_gene")):
        top_markers = top_markers.drop(columns=["nearest_gene", "gene_distance"], errors="ignore")
    return Table(top_markers.dropna(axis=1, how="all").rename(columns=format_column_name), caption)


def _plot_marker_effects(markers: pd.DataFrame, effects: pd.DataFrame) -> Plot:
    rows_per_cluster = int(np.clip(MAX_HEATMAP_FEATURES // effects.shape[1], 1, 8))
    top_markers = (
        markers[markers["feature"].isin(effects.index)]
        .groupby("cluster", sort=False)
        .head(rows_per_cluster)
    )
    top_markers = top_markers.drop_duplicates("feature")
    table = effects.loc[top_markers["feature"]].T
    table.columns = pd.Index(top_markers["nearest_gene"].fillna(top_markers["feature"]))
    figure, (axes,) = plots.create_panels(1, 1, 1.7 + 0.2 * len(table))
    limit = float(np.nanquantile(np.abs(table), 0.98))
    plots.draw_heatmap(axes, table, "Effect", "RdBu_r", (-limit, limit))
    axes.set_ylabel("Cluster")
    caption = (
        "Effect sizes of each cluster's top markers against all other cells, labelled by nearest "
        "gene where available."
    )
    if table.isna().any(axis=None):
        caption += " Grey: not measured in enough cells."
    return Plot(figure, caption)
