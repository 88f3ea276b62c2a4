"""Report sections on cell type annotation and on markers shared across assays."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from anndata import AnnData

from epiweave.annotation.gene_signal import UNKNOWN
from epiweave.errors import format_examples
from epiweave.io.results.provenance import parse_step_settings
from epiweave.report.formatting import format_column_name
from epiweave.report.page.elements import Element, Plot, Section, Table, Text
from epiweave.report.plots import panels as plots

MAX_TABLE_ROWS = 20
_CONFIDENCE_COLUMNS = {
    "marker_label": "marker_confidence",
    "transferred_label": "transfer_confidence",
}
_METHODS = {
    "match_markers": "Clusters were annotated from marker gene lists, at a confidence of at "
    "least {min_confidence:g}.",
    "transfer_labels": "Labels ({reference[labels]}) were transferred from {reference[from]} by "
    "correlation with each label's mean profile, at a confidence of at least {min_confidence:g}.",
}


def format_cluster_titles(data: AnnData) -> dict[str, str]:
    """Map each cluster to its number, followed by its cell type name if it has one."""
    names = data.uns["annotation"]["names"]["name"] if "annotation" in data.uns else {}
    return {
        cluster: cluster
        if names.get(cluster, UNKNOWN) == UNKNOWN
        else f"{cluster} {names[cluster]}"
        for cluster in data.obs["cluster"].cat.categories
    }


def build_annotation_section(data: AnnData) -> Section:
    evidence = data.uns["annotation"]
    elements: list[Element] = [
        _plot_labels(data),
        _build_annotation_table(data.obs, evidence["names"]),
    ]
    if "markers" in evidence:
        elements += _generate_marker_score_elements(**evidence["markers"])
    if "reference" in evidence:
        elements.append(_plot_label_transfer(data.obs, evidence["reference"]))
    steps = parse_step_settings(data.uns)
    methods = [text.format_map(steps[step]) for step, text in _METHODS.items() if step in steps]
    return Section("Cell types", elements, methods=" ".join(methods))


def generate_annotation_warnings(assay: str, data: AnnData) -> Iterator[str]:
    if "transferred_label" in data.obs:
        unknown_fraction = (data.obs["transferred_label"] == UNKNOWN).mean()
        if unknown_fraction > 0.5:
            yield (
                f"Label transfer left {unknown_fraction:.0%} of the {assay} cells unassigned. "
                "Check that annotation.reference contains their cell types, or lower "
                "annotation.min_confidence."
            )


def build_shared_markers_section(table: pd.DataFrame) -> Section:
    title = "Markers across assays"
    if table.empty:
        return Section(title, [Text("No assay has a marker near a gene.")])
    table = table.astype({"group": str})
    counts = pd.crosstab(table["group"], table["differential_in"]).rename_axis("Group")
    caption = (
        "Gene counts from shared_markers.tsv, by the assays in which each is a marker of the "
        "group. A marker in only one assay may have too little coverage in the others."
    )
    elements: list[Element] = [Table(counts.reset_index(), caption)]
    multi_assay = table[table["differential_in"].str.contains("+", regex=False)]
    if len(multi_assay):
        top_genes = multi_assay.groupby("group", sort=False).head(
            max(MAX_TABLE_ROWS // len(counts), 1)
        )
        effects = top_genes.filter(regex="^group|^gene|_effect$")
        effects.columns = ["Group", "Gene", *effects.columns[2:].str.replace("_", " ")]
        elements.append(Table(effects, "Top genes that are markers of a group in several assays."))
    return Section(title, elements)


def _plot_labels(data: AnnData) -> Plot:
    columns = data.obs.filter(["cluster_name", "transferred_label"])
    figure, panels = plots.create_panels(columns.shape[1], 2, 3.8)
    for (column, labels), axes in zip(columns.items(), panels, strict=True):
        plots.scatter_cells(axes, data.obsm["X_umap"], labels, format_column_name(column))
    return Plot(figure, "Cell type labels on the UMAP. Unlabelled cells are grey.")


def _build_annotation_table(cells: pd.DataFrame, names: pd.DataFrame) -> Table:
    clusters = cells.groupby("cluster", observed=True)
    table = names.rename(columns=format_column_name).assign(Cells=clusters.size().array)
    for label, confidence in _CONFIDENCE_COLUMNS.items():
        if label in cells:
            table[format_column_name(label)] = [
                cluster_labels.mode().iloc[0] for _, cluster_labels in clusters[label]
            ]
            table[format_column_name(confidence)] = clusters[confidence].mean().round(2).array
    caption = (
        "Names come from, in order of priority: the supplied table, the marker gene lists, and "
        "the majority transferred label. Labels are the most frequent in each cluster; "
        "confidences are means, from 0 to 1."
    )
    return Table(table.rename_axis("Cluster").reset_index(), caption)


def _generate_marker_score_elements(scores: pd.DataFrame, genes: pd.DataFrame) -> Iterator[Element]:
    table = scores.astype({"cluster": str, "cell_type": str}).pivot_table(
        "score", "cell_type", "cluster", sort=False
    )
    limit = float(np.abs(table.to_numpy()).max()) or 1
    figure, (axes,) = plots.create_panels(1, 1, 1.3 + 0.2 * len(table))
    plots.draw_heatmap(axes, plots.sort_rows_diagonally(table), "Score", "RdBu_r", (-limit, limit))
    axes.set_xlabel("Cluster")
    yield Plot(
        figure,
        "Marker score of each cell type, in standard deviations above the mean across clusters.",
    )
    if len(unused := genes["gene"][~genes["used"]].unique()):
        yield Text(f"These marker genes are not in the data: {format_examples(unused, 50)}.")


def _plot_label_transfer(cells: pd.DataFrame, reference: Mapping[str, object]) -> Plot:
    fractions = pd.crosstab(cells["transferred_label"], cells["cluster"], normalize="columns")
    figure, (axes,) = plots.create_panels(1, 1, 1.3 + 0.2 * len(fractions))
    plots.draw_heatmap(
        axes, plots.sort_rows_diagonally(fractions), "Fraction of cluster", "Blues", (0, 1)
    )
    axes.set_xlabel("Cluster")
    caption = (
        f"Labels transferred from {reference['source']} ({reference['assay']}) using "
        f"{reference['n_genes']:,} genes, as a fraction of each cluster."
    )
    return Plot(figure, caption)
