"""Report section on the clusters."""

import pandas as pd
from anndata import AnnData

from epiweave.report.formatting import format_column_name
from epiweave.report.page.elements import Element, Plot, Section, Table
from epiweave.report.plots import panels as plots
from epiweave.report.plots.palette import assign_group_colours
from epiweave.report.sections.cluster_relations import (
    generate_model_selection_elements,
    plot_cluster_similarity,
    plot_label_agreement,
)


def build_clusters_section(data: AnnData) -> Section:
    label_column = data.uns.get("labels", {}).get("column")
    elements: list[Element] = [
        _plot_layouts(data, label_column),
        _build_cluster_table(data, label_column),
    ]
    elements += plot_cluster_similarity(data.uns["clusters"], data.obs["cluster"].cat.categories)
    elements += generate_model_selection_elements(data.uns["clusters"])
    if "ari" in data.uns.get("labels", {}):
        elements.append(plot_label_agreement(data))
    return Section("Clusters", elements)


def _plot_layouts(data: AnnData, label_column: str | None) -> Plot:
    views = [("X_umap", "cluster", "UMAP: clusters")]
    views += [("X_tsne", "cluster", "t-SNE: clusters")] * ("X_tsne" in data.obsm)
    views += [("X_mds", "cluster", "MDS: clusters")] * ("X_mds" in data.obsm)
    views += [("X_umap", label_column, f"UMAP: {label_column}")] if label_column else []
    views += [("X_umap", "sample", "UMAP: samples")] * (data.obs["sample"].nunique() > 1)
    views += [("X_umap", "cluster_confidence", "UMAP: confidence")] * (len(views) % 2)
    figure, panels = plots.create_panels(len(views), 2, 4.2)
    for (layout, column, title), axes in zip(views, panels, strict=True):
        values = data.obs[column].astype(float if column == "cluster_confidence" else "category")
        label_groups = column == "cluster"
        plots.scatter_cells(
            axes, data.obsm[layout], values, title, label_groups=label_groups, limits=(0, 1)
        )
    return Plot(
        figure,
        "Each point is a cell. Distances between clusters in these layouts are not quantitative.",
    )


def _build_cluster_table(data: AnnData, label_column: str | None) -> Table:
    cells = data.obs
    clusters = cells.groupby("cluster", observed=True)
    summary = data.uns["clusters"]["summary"].loc[cells["cluster"].cat.categories]
    table = summary[["confidence", "cohesion", "confusion", "silhouette"]].round(2)
    if len(table) == 1:  # undefined without a second cluster
        table["silhouette"] = float("nan")
    table = table.rename(columns=format_column_name).assign(Depth=clusters["depth"].median().array)
    table.insert(0, "Cells", summary["n_cells"])
    table.insert(0, "Coarse", clusters["cluster_coarse"].first().array)
    for column in ["sample"] * (cells["sample"].nunique() > 1) + (
        [label_column] if label_column else []
    ):
        table[f"Most frequent {column}"] = [
            _format_modal_value(values) for _, values in clusters[column]
        ]
    if (summary["flag"] != "").any():
        table["Flag"] = summary["flag"]
    caption = (
        "Scores and sequencing depth are medians. Coarse groups merge similar clusters. Cohesion "
        "is a cell's co-clustering frequency with its assigned cluster; confusion is the "
        "frequency for the second-best cluster, divided by cohesion. Each assay's "
        "pair_markers.tsv has all pairwise cluster comparisons."
    )
    return Table(
        table.rename_axis("Cluster").reset_index(), caption, assign_group_colours(table.index)
    )


def _format_modal_value(values: pd.Series) -> str:
    fractions = values.dropna().astype(object).value_counts(normalize=True)
    return f"{fractions.index[0]} ({fractions.iloc[0]:.0%})" if len(fractions) else ""
