"""Report section on motif enrichment and chromVAR deviations."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.figure import Figure

from epiweave.io.motifs import JASPAR_RELEASE
from epiweave.io.results.provenance import parse_step_settings
from epiweave.regulation.motifs.enrichment import MAX_ADJUSTED_P, select_top_motifs
from epiweave.regulation.motifs.topics import TOP_PEAK_FRACTION
from epiweave.report.formatting import format_list
from epiweave.report.page.elements import Element, Plot, Section, Table, Text
from epiweave.report.plots import panels as plots
from epiweave.report.plots.logos import draw_logo

MAX_MOTIFS_PER_GROUP = 5
MAX_VARIABLE_MOTIFS = 20
MAX_HEATMAP_MOTIFS = 48
PANELS_PER_ROW = 4
HEADINGS = {
    "cluster": "Cluster",
    "topic": "Topic",
    "factor": "Factor",
    "motif": "Motif",
    "fold_enrichment": "Fold enrichment",
    "adjusted_p": "Adjusted p",
    "with_motif": "Peaks with motif",
    "expected": "Expected",
    "variability": "Variability",
    "alike": "Similar enriched motifs",
}


def build_motifs_section(summary: AnnData) -> Section:
    tables = summary.uns["tables"]
    if tables["variability"].empty:
        return Section(
            "Motifs", [Text("Motif analysis was skipped: the peaks have no coordinates.")]
        )
    elements: list[Element] = [Text(" ".join(_describe_motif_scan(summary)))]
    if summary.n_vars:
        elements.append(_plot_top_motifs(summary))
    elements += _build_enrichment_elements(tables, "cluster_enrichment", "each cluster's markers")
    variable_motifs = _apply_headings(
        tables["variability"].drop_duplicates("family").head(MAX_VARIABLE_MOTIFS)
    )
    caption = (
        "Variability is the standard deviation of chromVAR z-scores, about 1 under the null. Full "
        "table: variability.tsv."
    )
    elements.append(
        Section("Most variable motifs", [Table(variable_motifs, caption)], collapsed=True)
    )
    if "topic_enrichment" in tables:
        peaks = f"each topic's top {TOP_PEAK_FRACTION:.0%} of peaks"
        topic_elements = _build_enrichment_elements(tables, "topic_enrichment", peaks)
        elements.append(
            Section(
                "Motif enrichment by topic",
                [*topic_elements, *_generate_topic_comparison_elements(tables)],
            )
        )
    return Section("Motifs", elements, methods=" ".join(_generate_methods_sentences(summary)))


def select_cluster_motifs(summary: AnnData) -> pd.DataFrame:
    table = summary.uns["tables"]["cluster_enrichment"]
    return select_top_motifs(table, len(table))


def _describe_motif_scan(summary: AnnData) -> Iterator[str]:
    settings, peaks = parse_step_settings(summary.uns)["scan_motifs"], summary.uns["peaks"]
    sources = {
        f"{JASPAR_RELEASE} CORE {settings['jaspar']}": settings["jaspar"],
        "motifs.files": settings["files"],
        "motifs.chip": settings["chip"],
    }
    source_text = " and ".join(source for source, setting in sources.items() if setting)
    n_motifs = len(summary.uns["tables"]["variability"])
    yield f"{peaks['matched']:,} peaks were scanned for {n_motifs:,} motifs from {source_text}."
    if settings["only_expressed"]:
        yield "Only expressed transcription factors are included."
    if unmatched_count := peaks["n"] - peaks["matched"]:
        yield f"Another {unmatched_count:,} have no sequence in genome.fasta, and were excluded."
    if not peaks["has_gc"]:
        yield (
            "Without genome.fasta, sequence motifs were not scanned and GC content was not matched."
        )
    yield (
        "Transcription factors of one family have similar motifs, so only the top one is shown. "
        "Full results: atac/motifs/."
    )


def _generate_methods_sentences(summary: AnnData) -> Iterator[str]:
    settings, tables = parse_step_settings(summary.uns)["scan_motifs"], summary.uns["tables"]
    jaspar = f"the {JASPAR_RELEASE} CORE {settings['jaspar']} (Rauluseviciute et al. 2024)"
    files = [Path(path).name for path in settings["files"]]
    if sources := [jaspar] * bool(settings["jaspar"]) + files:
        yield (
            f"Peaks were scanned at p = {settings['p']:g} for the motifs of {format_list(sources)}."
        )
    if settings["chip"]:
        yield f"ChIP peaks were used as binding sites of {format_list(settings['chip'])}."
    if settings["only_expressed"]:
        percentage = f"{100 * settings['min_expressing']:g}%"
        yield f"Only factors detected in {percentage} of an expression cluster's cells were kept."
    matched = "GC content and width" if summary.uns["peaks"]["has_gc"] else "width"
    peak_sets = "markers and each topic's top peaks" if "topic_enrichment" in tables else "markers"
    yield (
        f"Motifs were tested for enrichment in each cluster's {peak_sets} against background "
        f"peaks matched for {matched}, and scored per cell as chromVAR deviations (Schep et al. "
        "2017), with background moments computed analytically instead of by sampling."
    )


def _plot_top_motifs(summary: AnnData) -> Plot:
    names = list(summary.var_names)
    n_rows = -(-len(names) // PANELS_PER_ROW)
    figure = Figure((plots.FIGURE_WIDTH, 2.9 * n_rows), layout="constrained")
    grid = figure.add_gridspec(2 * n_rows, PANELS_PER_ROW, height_ratios=[1, 4] * n_rows)
    for index, name in enumerate(names):
        row, column = divmod(index, PANELS_PER_ROW)
        logo_axes, umap_axes = (
            figure.add_subplot(grid[2 * row + offset, column]) for offset in (0, 1)
        )
        matrix = summary.varm["probabilities"][index]
        draw_logo(logo_axes, matrix[matrix.any(axis=1)])
        logo_axes.set_title(plots.truncate_labels([summary.var["factor"][name]])[0])
        z_scores = pd.Series(summary.X[:, index])
        plots.scatter_cells(umap_axes, summary.obsm["X_umap"], z_scores, "")
    return Plot(
        figure,
        "Top motifs of the clusters, then the most variable motifs. Colour is the chromVAR "
        "z-score: a cell's accessibility at peaks with the motif, relative to matched background "
        "peaks.",
    )


def _build_enrichment_elements(
    tables: dict[str, pd.DataFrame], name: str, peaks: str
) -> list[Element]:
    table = tables[name]
    if (top_motifs := select_top_motifs(table, MAX_MOTIFS_PER_GROUP)).empty:
        return [Text(f"No motif is enriched in {peaks}, at an adjusted p below {MAX_ADJUSTED_P}.")]
    column = table.columns[0]
    groups = list(table[column].unique())
    plotted_motifs = select_top_motifs(
        table, int(np.clip(MAX_HEATMAP_MOTIFS // len(groups), 1, MAX_MOTIFS_PER_GROUP))
    )
    plotted_motifs = plotted_motifs.drop_duplicates("family")
    fold_enrichments = table.pivot(index=column, columns="motif", values="fold_enrichment")
    log_enrichments = np.log2(
        fold_enrichments.loc[groups, plotted_motifs["motif"]].clip(lower=1 / 64)
    )
    figure, (axes,) = plots.create_panels(1, 1, 1.7 + 0.2 * len(groups))
    limit = float(log_enrichments.max(axis=None))
    by_factor = log_enrichments.set_axis(list(plotted_motifs["factor"]), axis=1)
    plots.draw_heatmap(axes, by_factor, "log2 fold enrichment", "RdBu_r", (-limit, limit))
    axes.set_ylabel(HEADINGS[column])
    return [
        Plot(figure, f"Top enriched motifs in {peaks}, against matched background peaks."),
        Table(_apply_headings(top_motifs), f"Top motifs from {name}.tsv."),
    ]


def _generate_topic_comparison_elements(tables: dict[str, pd.DataFrame]) -> Iterator[Element]:
    table = tables["topic_comparison"]
    if len(table):
        pair = " and ".join(table["topic"].unique())
        if (top_motifs := select_top_motifs(table, MAX_MOTIFS_PER_GROUP)).empty:
            yield Text(f"No motif is differentially enriched between {pair}.")
        else:
            yield Table(
                _apply_headings(top_motifs),
                f"Motifs differentially enriched between {pair}, from topic_comparison.tsv.",
            )


def _apply_headings(table: pd.DataFrame) -> pd.DataFrame:
    return table.filter(list(HEADINGS)).rename(columns=HEADINGS)
