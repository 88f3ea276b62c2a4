"""Report section with per-cluster coverage tracks at markers and at requested loci."""

from collections.abc import Sequence
from difflib import get_close_matches

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from epiweave.errors import format_examples
from epiweave.genome.intervals import COORDINATES, add_flanks
from epiweave.genome.loci import parse_locus
from epiweave.qc.features.gene_lookup import find_genes
from epiweave.report.page.elements import Element, Plot, Section, Text
from epiweave.report.plots import panels as plots
from epiweave.report.plots.tracks import CoverageTracks, format_track_scale

MAX_MARKER_LOCI = 9
GENE_ROW_POSITIONS = (-0.3, -1.2)


def build_coverage_section(
    tracks: CoverageTracks, markers: Sequence[pd.DataFrame], requested_loci: Sequence[str]
) -> Section:
    """Build the section from `markers`: the gene activity table, if any, then the features'."""
    genes = tracks.genes
    top_markers = (
        pd.concat(markers).drop_duplicates("cluster")["feature"].unique()[:MAX_MARKER_LOCI]
    )
    elements: list[Element] = [Text("atac/tracks/ has a bigWig for each cluster.")]
    loci = tracks.clip_to_contigs(_resolve_loci(requested_loci, genes))
    elements += [
        Text(_describe_unresolved_locus(name, genes))
        for name in requested_loci
        if name not in loci.index
    ]
    views = {
        "Requested loci": loci,
        "Top marker of each cluster": tracks.find_flanked_loci(top_markers),
    }
    for subject, plotted_loci in views.items():
        if len(plotted_loci):
            elements.append(_plot_loci(subject, plotted_loci, tracks))
    return Section("Coverage", elements)


def _resolve_loci(names: Sequence[str], genes: pd.DataFrame) -> pd.DataFrame:
    spans = {
        name: tuple(add_flanks(genes.iloc[[row]]).iloc[0]) if row >= 0 else parse_locus(name)
        for name, row in zip(names, find_genes(genes, names), strict=True)
    }
    resolved_spans = {name: span for name, span in spans.items() if span}
    return pd.DataFrame.from_dict(resolved_spans, "index", columns=COORDINATES)


def _describe_unresolved_locus(name: str, genes: pd.DataFrame) -> str:
    similar_names = get_close_matches(name, genes.index)
    hint = f" Similar gene names: {format_examples(similar_names)}." if similar_names else ""
    return f"{name!r} is not plotted: it is neither a gene nor a region of this genome.{hint}"


def _plot_loci(subject: str, loci: pd.DataFrame, tracks: CoverageTracks) -> Plot:
    titles = plots.truncate_labels(list(tracks.titles.values()))
    figure, panels = plots.create_panels(len(loci), 3, 1.1 + 0.2 * len(titles))
    for index, (name, chrom, start, end) in enumerate(loci.itertuples()):
        axes, values = panels[index], tracks.read_binned_coverage(tracks.titles, chrom, start, end)
        _draw_tracks(axes, np.linspace(start, end, values.shape[1] + 1), values)
        for gene in tracks.assign_gene_rows(chrom, start, end):
            gene_y = GENE_ROW_POSITIONS[gene.line]
            axes.hlines(gene_y, gene.start, gene.end, color="#444444", linewidth=1.5)
            axes.text(gene.middle, gene_y - 0.12, gene.label, ha="center", va="top", fontsize=7)
        axes.set(title=name, xlim=(start, end), ylim=(-2, len(titles)), xticks=[], yticks=[])
        axes.set_xlabel(format_track_scale(chrom, start, end, values), fontsize=8)
        axes.spines[:].set_visible(False)
        if index % 3 == 0:
            axes.set_yticks(np.arange(len(titles))[::-1] + 0.3, titles)
            axes.tick_params(length=0, labelsize=8)
    caption = (
        f"{subject}: insertions per million by cluster. Tracks in a panel have the same y-axis "
        "scale."
    )
    return Plot(figure, caption)


def _draw_tracks(axes: Axes, edges: np.ndarray, values: np.ndarray) -> None:
    heights = np.pad(np.repeat(0.92 * values / (values.max() or 1), 2, axis=1), [(0, 0), (1, 1)])
    outlines = [
        np.column_stack([np.repeat(edges, 2), baseline + track_heights])
        for baseline, track_heights in enumerate(heights[::-1])
    ]
    colours = [plots.get_palette_colour(index) for index in range(len(values))][::-1]
    axes.add_collection(PolyCollection(outlines, color=colours, linewidths=0.3, rasterized=True))
