"""Report sections on paired assays: barcode overlap and the joint embedding."""

from collections.abc import Iterator, Mapping

import pandas as pd
from anndata import AnnData

from epiweave.io.results.provenance import parse_step_settings
from epiweave.report.formatting import format_count, format_list
from epiweave.report.methods.text import describe_clustering
from epiweave.report.page.elements import Element, Plot, Section, Table, Text
from epiweave.report.plots import panels as plots
from epiweave.report.summary.overview import build_cluster_overview_table

PAIRED_TITLE = "Paired assays"
MIN_PAIRED_FRACTION = 0.5


def build_joint_overview(joint: AnnData) -> Section:
    cells = format_count(joint.n_obs, "cell")
    clusters = format_count(joint.obs["cluster"].nunique(), "cluster")
    text = (
        f"{cells} with {format_list(list(joint.uns['weights'].index))} form {clusters} in the "
        "joint analysis."
    )
    return Section(PAIRED_TITLE, [Text(text), build_cluster_overview_table(joint)])


def generate_pairing_warnings(joint: AnnData) -> Iterator[str]:
    overlap = joint.uns["overlap"]
    min_cell_counts = overlap.drop(columns="shared").min(axis=1)
    for sample in overlap.index[overlap["shared"] < MIN_PAIRED_FRACTION * min_cell_counts]:
        yield (
            f"The assays of {sample} have only {overlap['shared'][sample]:,} of at least "
            f"{min_cell_counts[sample]:,} cells in common. Check its barcode_translation, and "
            "that its sample sheet rows are from the same experiment."
        )


def build_pairing_section(joint: AnnData, assays: Mapping[str, AnnData]) -> Section:
    """Build the section. `assays` maps each modality to its AnnData of paired cells."""
    overlap = joint.uns["overlap"].rename(columns=lambda assay: f"Kept in {assay}")
    overlap = overlap.rename(columns={"Kept in shared": "Paired"}).rename_axis("Sample")
    cells = Table(overlap.reset_index(), "A cell is paired if it passed QC in every assay.")
    elements: list[Element] = [
        cells,
        _plot_umaps(joint, assays),
        _plot_cluster_agreement(joint, assays),
    ]
    return Section("Pairing", elements, methods=_describe_methods(joint))


def _plot_umaps(joint: AnnData, assays: Mapping[str, AnnData]) -> Plot:
    weights = joint.uns["weights"]["weight"]
    views = {f"{assay} alone (weight {weights[assay]:.2f})": data for assay, data in assays.items()}
    figure, panels = plots.create_panels(len(views) + 1, len(views) + 1, 3.4)
    for (title, data), axes in zip({"Joint": joint, **views}.items(), panels, strict=True):
        plots.scatter_cells(
            axes, data.obsm["X_umap"], joint.obs["cluster"], title, label_groups=True
        )
    caption = (
        "Joint clusters on each UMAP. An assay's weight is its fraction of the joint embedding's "
        "variance, and is higher for an assay with more structure."
    )
    return Plot(figure, caption)


def _plot_cluster_agreement(joint: AnnData, assays: Mapping[str, AnnData]) -> Plot:
    clusters = joint.obs["cluster"]
    figure, panels = plots.create_panels(len(assays), len(assays), 1.4 + 0.2 * clusters.nunique())
    for (assay, data), axes in zip(assays.items(), panels, strict=True):
        fractions = pd.crosstab(clusters, data.obs["cluster"], normalize="index")
        plots.draw_heatmap(axes, fractions, "Fraction of joint cluster", "Blues", (0, 1))
        axes.set(xlabel=f"{assay} cluster", ylabel="Joint cluster")
    return Plot(
        figure, "Distribution of each joint cluster's cells over the single-assay clusters."
    )


def _describe_methods(joint: AnnData) -> str:
    weights = [f"{assay} {weight:.2f}" for assay, weight in joint.uns["weights"]["weight"].items()]
    return (
        f"{joint.n_obs:,} cells passing QC in every assay were paired by barcode. The assays' "
        "components were concatenated, each weighted by how well a cell's neighbours in the other "
        f"components predict it (total weights: {format_list(weights)}). "
        + describe_clustering(joint, parse_step_settings(joint.uns)["cluster"])
    )
