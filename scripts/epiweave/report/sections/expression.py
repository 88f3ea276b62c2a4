"""Report sections on RNA libraries, normalisation, and the genes in `report.genes`."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from epiweave.assays.values import has_counts
from epiweave.io.results.provenance import parse_step_settings
from epiweave.qc.metadata.columns import find_column
from epiweave.report.formatting import format_column_name
from epiweave.report.page.cell_sampling import subsample_cells
from epiweave.report.page.elements import Element, Plot, Section
from epiweave.report.plots import panels as plots
from epiweave.report.plots.box_plots import draw_box_plot

MIN_SIZE_FACTOR_SLOPE = 0.5


def build_expression_section(data: AnnData, summary: AnnData) -> Section:
    """Build the section from the final AnnData `data` and its `rna.summary` result."""
    settings = parse_step_settings(data.uns)["filter"]
    cells = data.obs.assign(**summary.obs)
    batch = find_column(settings["normalisation"]["batch"] or "sample", cells.columns, "batch")
    elements: list[Element] = [
        _plot_library_metrics(cells, batch, list(settings["controls"]), summary.uns["n_leading"]),
        _plot_gene_abundance(summary),
    ]
    if has_counts(data):
        elements.append(_plot_normalisation(cells, summary, settings["normalisation"]["method"]))
    return Section("Libraries and normalisation", elements)


def build_requested_genes_section(data: AnnData, summary: AnnData) -> Section:
    figure, panels = plots.create_panels(2 * summary.n_vars, 4, 2.4)
    for index, gene in enumerate(summary.var_names):
        values = pd.Series(summary.X[:, index], data.obs_names)
        plots.scatter_cells(panels[2 * index], data.obsm["X_umap"], values, gene)
        by_cluster = dict(list(values.groupby(data.obs["cluster"], observed=True)))
        draw_box_plot(panels[2 * index + 1], by_cluster, f"{gene} by cluster")
    caption = "Log expression, on the UMAP and by cluster."
    if np.isnan(summary.X).any():
        caption += " Grey cells and NA: the sample's matrix does not list the gene."
    return Section("Requested genes", [Plot(figure, caption)])


def generate_expression_warnings(data: AnnData, summary: AnnData) -> Iterator[str]:
    if missing := summary.uns["missing"]:
        yield f"These genes of report.genes are not in the matrix: {missing}."
    if "mito_fraction" not in data.obs:
        yield (
            "No gene matches rna.controls.mito, so cells were not filtered by mitochondrial "
            "fraction."
        )
    covariance = np.cov(np.log(summary.obs["total"]), np.log(data.obs["size_factor"]))
    if has_counts(data) and covariance[0, 1] < MIN_SIZE_FACTOR_SLOPE * covariance[0, 0] - 1e-3:
        yield (
            "Size factors depend only weakly on library size (log-log slope "
            f"{covariance[0, 1] / covariance[0, 0]:.2f}), so sequencing depth is not corrected. "
            "Choose another rna.normalisation.method."
        )


def _plot_library_metrics(
    cells: pd.DataFrame, batch: str, control_sets: list[str], top_gene_count: int
) -> Plot:
    metric_titles = {"total": "Library size", "n_features": "Genes detected"}
    metric_titles["leading_share"] = f"Fraction in top {top_gene_count} genes"
    metric_titles |= {
        f"{name}_fraction": format_column_name(f"{name}_fraction") for name in control_sets
    }
    columns = [column for column in metric_titles if column in cells]
    groups = cells.groupby(batch, observed=True)
    figure, panels = plots.create_panels(len(columns), 5 if groups.ngroups <= 4 else 2, 2.6)
    for column, axes in zip(columns, panels, strict=True):
        draw_box_plot(axes, dict(list(groups[column])), metric_titles[column])
    return Plot(figure, f"Cells passing QC, by {batch}. Whiskers: 5th to 95th percentile.")


def _plot_gene_abundance(summary: AnnData) -> Plot:
    figure, (top_axes, mean_axes, detection_axes) = plots.create_panels(3, 3, 3.6)
    percentages = dict(zip(summary.uns["listed"], 100 * summary.obsm["shares"].T, strict=True))
    draw_box_plot(top_axes, percentages, "Counts per cell (%)", horizontal=True)
    is_detected = summary.uns["gene_cells"] > 0
    log_means, n_cells = (
        np.log10(summary.uns["gene_means"][is_detected]),
        summary.uns["gene_cells"][is_detected],
    )
    plots.draw_histogram(mean_axes, log_means, np.empty(0), "Gene mean (log10)")
    mean_axes.set_ylabel("Genes")
    _draw_subsampled_scatter(
        detection_axes, log_means, n_cells, xlabel="Gene mean (log10)", ylabel="Cells expressing"
    )
    return Plot(
        figure,
        "The most highly expressed genes, the distribution of mean expression, and detection "
        "against mean expression.",
    )


def _plot_normalisation(cells: pd.DataFrame, summary: AnnData, method: str) -> Plot:
    totals, size_factors = cells["total"], cells["size_factor"]
    raw_counts = [("Total", totals), *summary.to_df("given").items()]
    quartile = pd.qcut(totals.rank(method="first"), 4, ["1", "2", "3", "4"])
    figure, (factor_axes, *panels) = plots.create_panels(1 + len(raw_counts), 4, 2.4)
    _draw_subsampled_scatter(
        factor_axes, totals, size_factors, xlabel="Library size", ylabel="Size factor"
    )
    for (name, counts), axes in zip(raw_counts, panels, strict=True):
        before_and_after = pd.DataFrame({"Before": counts, "After": counts / size_factors})
        means = before_and_after.groupby(quartile, observed=True).mean()
        for label, colour in (("Before", "0.6"), ("After", plots.BLUE)):
            axes.plot(list(means.index), means[label], "o-", color=colour, label=label)
        axes.set(title=name, xlabel="Quartile of library size", ylabel="Mean")
        axes.set_ylim(bottom=0)
    panels[0].legend()
    return Plot(figure, f"Size factors ({method}), and counts before and after dividing by them.")


def _draw_subsampled_scatter(axes: Axes, x: ArrayLike, y: ArrayLike, **labels: str) -> None:
    rows = subsample_cells(np.zeros(np.size(x)), plots.MAX_SCATTER_POINTS)
    axes.scatter(
        np.asarray(x)[rows],
        np.asarray(y)[rows],
        s=4,
        linewidths=0,
        color=plots.BLUE,
        rasterized=True,
    )
    axes.set(**labels)
