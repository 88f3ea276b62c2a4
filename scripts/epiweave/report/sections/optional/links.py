"""Report section on co-accessible peaks and peak-gene links."""

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from epiweave.io.results.provenance import parse_step_settings
from epiweave.report.formatting import format_column_name, format_count
from epiweave.report.page.elements import Element, Plot, Section, Table, Text
from epiweave.report.plots import panels as plots

MAX_TABLE_ROWS = 50
MAX_LOCI = 6
COLUMNS = ["gene", "peak", "other_peak", "distance", "correlation", "adjusted_p", "chance"]
METHODS = (
    "{pairs} within {max_distance:,} bp were correlated across {n_cells:,} cells, adjusting for "
    "sequencing depth{batch}. Links had a false discovery rate (Benjamini and Hochberg 1995) of "
    "at most {max_adjusted_p:g} within their distance bin, and exceeded a threshold that distant, "
    "accessibility-matched decoy peaks passed at most {max_chance:g} times as often."
)


def build_links_section(summary: AnnData) -> Section:
    distance_bins, top_links = summary.uns["bands"], summary.uns["strongest"]
    title, pairs, directory = (
        ("Peak-gene links", "Peaks and genes", "multiome")
        if "gene" in top_links
        else ("Co-accessibility", "Pairs of peaks", "atac")
    )
    elements: list[Element] = [Text(_summarise_link_counts(distance_bins))]
    elements += [_plot_links_by_distance(distance_bins)] if len(distance_bins) else []
    if len(top_links):
        elements += [_plot_gene_loci(top_links)] if "gene" in top_links else []
        table = top_links[:MAX_TABLE_ROWS].filter(COLUMNS).rename(columns=format_column_name)
        caption = (
            f"Top links from {directory}/links.tsv.gz. Correlations are across single cells and "
            "are therefore small. Chance is the fraction of links this strong that is expected "
            "from distant decoy peaks."
        )
        elements.append(Table(table, caption))
    settings = parse_step_settings(summary.uns)["links"]
    batch, n_cells = " and batch" * ("integration" in settings), summary.uns["n_cells"]
    methods = METHODS.format(pairs=pairs, batch=batch, n_cells=n_cells, **settings)
    return Section(title, elements, methods=methods)


def _summarise_link_counts(distance_bins: pd.DataFrame) -> str:
    pairs, correlated, links = (
        int(distance_bins[name].sum()) for name in ("pairs", "correlated", "links")
    )
    return (
        f"Of {format_count(pairs, 'nearby pair')}, {correlated:,} are significantly correlated, "
        f"and {links:,} of those exceed the background from distant decoy peaks and are reported "
        "as links."
    ) + " Raise links.max_chance to list the others." * (correlated > links == 0)


def _plot_links_by_distance(distance_bins: pd.DataFrame) -> Plot:
    figure, (rate_axes, count_axes) = plots.create_panels(2, 2, 2.8)
    bounds = zip(distance_bins["start"] / 1000, distance_bins["end"] / 1000, strict=True)
    names = [f"{start:g} to {end:g}" for start, end in bounds]
    rate_axes.plot(
        names,
        distance_bins["correlated"] / distance_bins["pairs"],
        "o-",
        c=plots.BLUE,
        label="Nearby",
    )
    rate_axes.plot(
        names,
        distance_bins["correlated_decoys"] / distance_bins["pairs"],
        "o--",
        c="#777",
        label="Decoy",
    )
    rate_axes.set(xlabel="Distance (kb)", ylabel="Correlated pairs", ylim=(0, None))
    rate_axes.yaxis.set_major_formatter(PercentFormatter(1))
    rate_axes.legend()
    count_axes.bar(names, distance_bins["links"], color=plots.BLUE)
    count_axes.set(xlabel="Distance (kb)", ylabel="Links", ylim=(0, None))
    caption = (
        "Features specific to one cell type correlate at any distance, as distant decoy pairs "
        "show (grey). The excess among nearby pairs (blue) is the local signal."
    )
    return Plot(figure, caption)


def _plot_gene_loci(links: pd.DataFrame) -> Plot:
    total_scores = links.groupby("gene", observed=True)["score"].sum()
    genes = total_scores.nlargest(MAX_LOCI).index
    figure, panels = plots.create_panels(len(genes), 3, 2.1)
    for gene, axes in zip(genes, panels, strict=True):
        _draw_arcs(axes, links[links["gene"] == gene])
        axes.set(
            title=plots.truncate_labels([gene])[0],
            xlabel="Distance from TSS (kb)",
            ylabel="Correlation",
        )
    return Plot(figure, "Genes with the highest total link score. Upstream is to the left.")


def _draw_arcs(axes: Axes, links: pd.DataFrame) -> None:
    angles, distances_kb = np.linspace(0, np.pi, 40), links["distance"].to_numpy() / 1000
    x, y = (
        np.outer((1 - np.cos(angles)) / 2, distances_kb),
        np.outer(np.sin(angles), links["correlation"]),
    )
    axes.plot(x, y, c=plots.BLUE, lw=1)
    axes.scatter(distances_kb, 0 * distances_kb, s=14, c=plots.BLUE, clip_on=False, zorder=3)
    axes.scatter(0, 0, marker=">", c=plots.RED, clip_on=False, zorder=4)
    axes.set_ylim(0, None)
