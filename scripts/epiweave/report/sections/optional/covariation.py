"""Report section on a gene programme, its metacells, and residual gene correlation."""

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from epiweave.io.results.provenance import parse_step_settings
from epiweave.report.formatting import format_column_name
from epiweave.report.page.elements import Element, Plot, Section, Table, Text
from epiweave.report.plots import panels as plots
from epiweave.report.plots.box_plots import draw_box_plot

MAX_TABLE_ROWS = 15
MAX_GENE_NAMES = 12
MAX_BOXES = 60
MIN_LABELLED_MODULE_FRACTION = 0.02
MIN_RECOMMENDED_FEATURES = 30
INTRODUCTION = (
    "A dominant gene programme, such as the cell cycle, induces correlation among many genes. "
    "Shuffling counts among cells in the same programme state preserves that correlation. "
    "Correlation that the shuffling removes is residual: the programme does not explain it."
)
METHODS = (
    "Residual gene correlation given a known programme was estimated following MetaCell (Baran et "
    "al. 2019), by comparing observed correlations with those after shuffling counts among "
    "{n_shuffle_neighbours} neighbours."
)


def build_covariation_section(programme: AnnData, metacells: AnnData, shuffled: AnnData) -> Section:
    elements: list[Element] = [
        Text(INTRODUCTION),
        Section(
            "Gene programme", [_plot_modules(programme), _build_programme_table(programme.var)]
        ),
        Section(
            "Metacells",
            [_plot_metacell_projection(metacells, programme.var), _plot_library_sizes(metacells)],
        ),
        Section(
            "Residual gene correlation",
            [_plot_shuffled_correlations(shuffled), *_build_residual_tables(shuffled)],
        ),
    ]
    if (feature_count := programme.var["is_feature"].sum()) < MIN_RECOMMENDED_FEATURES:
        warning = (
            f"Cell similarity is based on only {feature_count} genes, so gene pairs within the "
            "programme may be reported as unexplained. Add anchors, lower "
            "covariation.min_correlation, or provide a gene list."
        )
        elements.insert(1, Text(warning))
    methods = METHODS.format_map(parse_step_settings(shuffled.uns)["shuffle"])
    return Section("Covariation", elements, methods=methods)


def _plot_modules(programme: AnnData) -> Plot:
    order = np.argsort(programme.var["leaf"].to_numpy())
    genes, correlations = programme.var.iloc[order], programme.varm["correlations"]
    figure, (axes,) = plots.create_panels(1, 2, 4.2)
    _draw_correlation_matrix(axes, correlations[np.ix_(order, order)])
    rows = pd.Series(np.arange(len(genes))).groupby(genes["module"].to_numpy())
    module_centres = rows.mean()[rows.size() >= MIN_LABELLED_MODULE_FRACTION * len(genes)]
    axes.set_yticks(module_centres, module_centres.index, fontsize=7)
    axes.set(xticks=[], ylabel="Module")
    caption = (
        f"Correlations of the {len(genes):,} programme genes, with the larger modules numbered. "
        f"Cell similarity uses the {genes['is_feature'].sum():,} variable genes in retained "
        "modules."
    )
    return Plot(figure, caption)


def _build_programme_table(genes: pd.DataFrame) -> Table:
    modules = genes.sort_values("excess_dispersion", ascending=False).groupby("module")
    table = pd.DataFrame(
        {
            "Genes": modules.size(),
            "Used": modules["is_feature"].sum(),
            "Correlation with library size": modules["size_correlation"].mean().round(2),
            "Most variable": [
                ", ".join(module_genes.index[:MAX_GENE_NAMES]) for _, module_genes in modules
            ],
        }
    )
    caption = (
        "Gene modules of the programme. Select them with covariation.keep_modules or drop_modules."
    )
    return Table(table.rename_axis("Module").reset_index(), caption)


def _plot_metacell_projection(metacells: AnnData, genes: pd.DataFrame) -> Plot:
    cells, centres = metacells.uns["cells"].query("metacell > 0"), metacells.obsm["X_layout"]
    # The anchor genes rank first, because each correlates perfectly with itself.
    ranked = genes.get("anchor_correlation", genes["excess_dispersion"]).sort_values()[::-1]
    plotted_genes = ranked.index[ranked.index.isin(metacells.var_names)][:3]
    figure, panels = plots.create_panels(len(plotted_genes), 3, 3.1)
    for gene, axes in zip(plotted_genes, panels, strict=True):
        log_fold_changes = np.log2(metacells.X[:, metacells.var_names.get_loc(gene)])
        cell_values = pd.Series(log_fold_changes[cells["metacell"] - 1])
        plots.scatter_cells(axes, cells[["x", "y"]].to_numpy(), cell_values, gene)
        edge_endpoints = centres[np.argwhere(np.triu(metacells.obsp["linked"].toarray()))]
        axes.plot(*edge_endpoints.T, color="0.2", lw=0.5)
        (x, y), size = centres.T, min(30, 1_000 / len(centres))
        axes.scatter(x, y, s=size, c="white", edgecolors="black", linewidths=0.6, zorder=3)
    caption = (
        f"{metacells.n_obs:,} metacells (white): groups of cells in the same programme state. "
        "Cells are coloured by their metacell's log2 fold change over the median metacell. "
        f"Unassigned cells: {len(metacells.uns['cells']) - len(cells):,}."
    )
    return Plot(figure, caption)


def _plot_library_sizes(metacells: AnnData) -> Plot:
    library_sizes = list(metacells.uns["cells"].query("metacell > 0").groupby("metacell")["total"])
    stride = -(-len(library_sizes) // MAX_BOXES)
    figure, (axes,) = plots.create_panels(1, 1, 2.3)
    draw_box_plot(axes, dict(library_sizes[::stride]), "Library size by metacell")
    caption = "Metacells are ordered by similarity. Whiskers: 5th to 95th percentile of cells."
    return Plot(figure, caption + f" One in {stride} is shown." * (stride > 1))


def _plot_shuffled_correlations(shuffled: AnnData) -> Plot:
    genes, split_correlations = shuffled.var, shuffled.uns["chimera"]
    figure, (scatter_axes, matrix_axes) = plots.create_panels(2, 2, 4.8)
    kinds = np.select([genes["is_feature"], genes["module"] > 0], [1, 2], 0)
    styles = [("Other", plots.GREY), ("Programme", plots.BLUE), ("Unexplained", plots.RED)]
    for kind, (label, colour) in enumerate(styles):
        x, y = genes.loc[kinds == kind, ["max_observed", "max_shuffled"]].to_numpy().T
        scatter_axes.scatter(x, y, s=8, linewidths=0, color=colour, label=label, rasterized=True)
    scatter_axes.axline((0, 0), slope=1, color="0.5", lw=0.6)
    scatter_axes.set(xlabel="Maximum observed correlation", ylabel="Maximum shuffled correlation")
    scatter_axes.set_title("Maximum correlation per gene")
    scatter_axes.legend(markerscale=2)
    _draw_correlation_matrix(matrix_axes, split_correlations.to_numpy())
    matrix_axes.set_yticks(
        range(len(split_correlations)), plots.truncate_labels(split_correlations.index), fontsize=5
    )
    matrix_axes.set(xticks=[], title="Observed above the diagonal, shuffled below")
    caption = (
        f"Spearman correlations of {len(genes):,} genes in {shuffled.uns['n_cells']:,} cells. "
        "Shuffling among neighbours preserves correlation due to the programme: "
        f"{shuffled.uns['retention']:.0%} of the correlation among programme genes is retained."
    )
    return Plot(figure, caption)


def _build_residual_tables(shuffled: AnnData) -> list[Element]:
    modules, pairs = (shuffled.uns[key].head(MAX_TABLE_ROWS) for key in ("modules", "pairs"))
    if pairs.empty:
        return [Text("No gene pair has residual correlation after accounting for the programme.")]
    top_genes = [", ".join(names.split(" ")[:MAX_GENE_NAMES]) for names in modules["genes"]]
    modules = modules.assign(genes=top_genes).rename(columns={"n_genes": "size"})
    captions = [
        "Gene modules with residual correlation, and their mean correlations. Full table: "
        "rna/covariation/modules.tsv.",
        "Top gene pairs from rna/covariation/pairs.tsv. Unexplained is the part of the observed "
        "correlation that shuffling removes.",
    ]
    return [
        Table(table.rename(columns=format_column_name), caption)
        for table, caption in zip(
            [modules, pairs.drop(columns="n_features")], captions, strict=True
        )
        if len(table)
    ]


def _draw_correlation_matrix(axes: Axes, correlations: np.ndarray) -> None:
    off_diagonal = np.where(np.eye(len(correlations)), np.nan, correlations)
    limit = np.nanquantile(np.abs(off_diagonal), 0.99)
    image = axes.imshow(off_diagonal, "RdBu_r", vmin=-limit, vmax=limit)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    plots.add_colour_bar(axes, image, "Correlation", shrink=0.6, aspect=25)
