"""Report section on the trajectory."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from epiweave.io.results.provenance import parse_step_settings
from epiweave.report.formatting import format_column_name
from epiweave.report.page.elements import Element, Plot, Section, Table, Text
from epiweave.report.plots import panels as plots
from epiweave.report.plots.palette import assign_group_colours
from epiweave.report.plots.stream_graphs import (
    TreeLayout,
    compute_running_means,
    draw_stream_graph,
    draw_swarm_plot,
)
from epiweave.report.summary.skipped_analyses import describe_skipped_trajectory
from epiweave.trajectory.trends import iterate_paths

LAYOUT = "X_draw_graph_fa"
TABLE_COLUMNS = ["feature", "pattern", "effect", "adjusted_p", "nearest_gene", "gene_distance"]
MAX_PLOTTED_FATES = 11
MAX_STREAMS = 10
HEATMAP_COLUMN_COUNT = 100
METHODS = (
    "Pseudotime and fate probabilities were computed from {n_components} diffusion components of "
    "a {n_neighbours}-nearest-neighbour graph (following Setty et al. 2019). The lineage tree was "
    "inferred from the fate probabilities (following Lynch et al. 2022), and group connectivity "
    "by PAGA (Wolf et al. 2019). The diffusion map and PAGA used scanpy (Wolf et al. 2018)."
)


def build_trajectory_section(assay: str, data: AnnData, changes: AnnData) -> Section:
    if "trajectory" not in data.uns:
        return Section("Trajectory", [Text(describe_skipped_trajectory(assay))])
    tree_layout = TreeLayout.from_anndata(data)
    elements: list[Element] = [
        _plot_layouts(data),
        _plot_fate_probabilities(data),
        _plot_lineage_tree(data, tree_layout),
        _build_branch_table(data),
    ]
    methods = METHODS.format_map(parse_step_settings(data.uns)["trajectory"])
    return Section(
        "Trajectory",
        [*elements, *_generate_dynamic_feature_elements(assay, data, changes, tree_layout)],
        methods=methods,
    )


def generate_trajectory_warnings(assay: str, data: AnnData) -> Iterator[str]:
    if disconnected_count := data.uns.get("trajectory", {}).get("n_cut_off"):
        yield (
            f"{disconnected_count:,} {assay} cells are disconnected from the root in the "
            "neighbour graph, so they have no pseudotime. To include them, raise "
            "trajectory.n_neighbours."
        )


def _plot_layouts(data: AnnData) -> Plot:
    figure, (paga_axes, time_axes, branch_axes, diffusion_axes) = plots.create_panels(4, 2, 3.8)
    layout, summary = data.obsm[LAYOUT], data.uns["trajectory"]
    _draw_paga(paga_axes, data)
    plots.scatter_cells(branch_axes, layout, data.obs["branch"], "Branch")
    plots.scatter_cells(time_axes, layout, data.obs["pseudotime"], "Pseudotime")
    labelled_cells = [("Root", summary["root"]), *summary["terminals"]["cell"].items()]
    for name, cell in labelled_cells:
        x, y = layout[data.obs_names.get_loc(cell)]
        time_axes.scatter(x, y, s=40, c="white", edgecolors="black")
        (text,) = plots.truncate_labels([name])
        time_axes.annotate(text, (x, y), (5, 5), textcoords="offset points", bbox=plots.LABEL_BOX)
    diffusion = data.obsm["X_diffmap"][:, 1:3]
    plots.scatter_cells(
        diffusion_axes, diffusion, data.obs["branch"], "Diffusion components 1 and 2"
    )
    caption = (
        "The first three panels use a force-directed layout initialised from the PAGA graph. Edge "
        "width shows PAGA connectivity. Pseudotime is an ordering of cells, not elapsed time."
    )
    return Plot(figure, caption)


def _draw_paga(axes: Axes, data: AnnData) -> None:
    from epiweave.trajectory.paga import prune_paga_edges  # deferred: imports igraph

    positions, sizes = data.uns["paga"]["pos"], data.uns["paga_group_sizes"]
    connectivities = np.triu(prune_paga_edges(data.uns["paga"]["connectivities"].toarray()))
    lines = list(positions[np.argwhere(connectivities)])
    widths = 0.4 + 4 * connectivities[connectivities > 0]
    axes.add_collection(LineCollection(lines, linewidths=widths, colors="#5d6b7a", zorder=0))
    colours = list(map(plots.get_palette_colour, range(len(sizes))))
    axes.scatter(positions[:, 0], positions[:, 1], s=500 * np.sqrt(sizes / sizes.max()), c=colours)
    names = plots.truncate_labels(data.obs["paga_group"].cat.categories)
    for name, (x, y) in zip(names, positions, strict=True):
        axes.text(x, y, name, ha="center", va="center", size=7, bbox=plots.LABEL_BOX)
    axes.margins(0.1)
    plots.draw_frame(axes, "PAGA")


def _plot_fate_probabilities(data: AnnData) -> Plot | Text:
    fates = data.obsm["fate_probabilities"].iloc[:, :MAX_PLOTTED_FATES]
    if fates.shape[1] == 1:
        return Text("There is one terminal state, so the path does not branch.")
    panel_values = [*fates.items(), ("Entropy", data.obs["fate_entropy"])]
    figure, panels = plots.create_panels(len(panel_values), 4, 2.3)
    for (name, values), axes in zip(panel_values, panels, strict=True):
        plots.scatter_cells(axes, data.obsm[LAYOUT], values, *plots.truncate_labels([name]))
    return Plot(figure, "Fate probabilities of each cell, and their entropy.")


def _plot_lineage_tree(data: AnnData, tree_layout: TreeLayout) -> Plot:
    column = data.uns.get("labels", {}).get("column", "cluster")
    groups = data.obs[column].astype("category")
    group_sizes = groups[tree_layout.branches >= 0].value_counts().head(plots.MAX_LEGEND_ENTRIES)
    is_plotted = groups.cat.categories.isin(group_sizes.index[group_sizes > 0])
    colours = list(np.array(assign_group_colours(groups.cat.categories))[is_plotted])
    groups = groups.where(groups.isin(groups.cat.categories[is_plotted]))
    figure, (swarm_axes, stream_axes) = plots.create_panels(2, 1, _compute_tree_height(tree_layout))
    draw_swarm_plot(swarm_axes, tree_layout, groups, f"Cells by {column}")
    draw_stream_graph(
        stream_axes,
        tree_layout,
        pd.get_dummies(groups).loc[:, is_plotted],
        "Group proportions",
        colours,
    )
    return Plot(figure, "Lineage tree inferred from fate probabilities, with the root on the left.")


def _build_branch_table(data: AnnData) -> Table:
    tree = data.uns["trajectory"]["branches"]
    table = {
        "Branch": tree.index,
        "Parent": ["", *tree.index[tree["parent"][1:]]],
        "Start pseudotime": tree["start"].array,
        "Cells": data.obs["branch"].value_counts()[tree.index].array,
    }
    return Table(
        pd.DataFrame(table),
        "Pseudotime at which each branch diverges from its parent, and its cell count.",
    )


def _generate_dynamic_feature_elements(
    assay: str, data: AnnData, changes: AnnData, tree_layout: TreeLayout
) -> Iterator[Element]:
    if not changes.n_vars:
        yield Text("No feature changes along a path.")
        return
    values, top_features = changes.to_df(), changes.uns["leading"]
    genes = top_features["nearest_gene"].astype(object).replace("", None)
    top_features = top_features.assign(
        nearest_gene=genes, name=genes.fillna(top_features["feature"].astype(object))
    )
    caption = (
        f"Features that change along each path; full table: {assay}/trajectory/changes.tsv. "
        "Pseudotime was inferred from the same cells, so p-values are anti-conservative: use them "
        "for ranking only."
    )
    counts = changes.uns["counts"].rename(columns=format_column_name)
    yield Table(counts.rename_axis("Path to").reset_index(), caption)
    yield _plot_feature_streams(values, top_features, tree_layout)
    for fate, rows in iterate_paths(data):
        if len(path_features := top_features[top_features["path"] == fate]):
            table = (
                path_features.filter(TABLE_COLUMNS)
                .dropna(axis=1, how="all")
                .rename(columns=format_column_name)
            )
            elements: list[Element] = [
                _plot_path_heatmap(values.iloc[rows], path_features),
                Table(table),
            ]
            yield Section(f"Along the path to {fate}", elements, collapsed=True)


def _plot_feature_streams(
    values: pd.DataFrame, top_features: pd.DataFrame, tree_layout: TreeLayout
) -> Plot:
    rank = top_features.groupby(["path", top_features["score"] > 0], observed=True).cumcount()
    selected = top_features.iloc[np.argsort(rank, kind="stable")].drop_duplicates("feature")[
        :MAX_STREAMS
    ]
    stream_values = values[selected["feature"]].set_axis(selected["name"], axis=1)
    stream_values -= stream_values.min()
    figure, (axes,) = plots.create_panels(1, 1, _compute_tree_height(tree_layout))
    draw_stream_graph(axes, tree_layout, stream_values / stream_values.std(), "Top features")
    return Plot(figure, "Top pseudotime-dependent features, each scaled by its standard deviation.")


def _plot_path_heatmap(values: pd.DataFrame, top_features: pd.DataFrame) -> Plot:
    """Plot smoothed `values`, whose rows are the path's cells in pseudotime order."""
    positions = np.linspace(0, len(values) - 1, HEATMAP_COLUMN_COUNT).astype(int)
    means = pd.DataFrame(
        compute_running_means(values[top_features["feature"]].to_numpy(float))[positions]
    )
    scaled = ((means - means.min()) / (means.max() - means.min())).set_axis(
        top_features["name"], axis=1
    )
    centres = np.nansum(scaled.to_numpy().T ** 2 * positions, axis=1) / (scaled**2).sum().to_numpy()
    figure, (axes,) = plots.create_panels(1, 1, 1 + 0.14 * len(top_features))
    plots.draw_heatmap(
        axes, scaled.T.iloc[np.argsort(centres)], "Min-max scaled value", "viridis", (0, 1)
    )
    axes.tick_params("y", labelsize=7)
    axes.set_xlabel("Pseudotime rank along the path (%)")
    return Plot(
        figure, "Running means of the top features, labelled by nearest gene where available."
    )


def _compute_tree_height(tree_layout: TreeLayout) -> float:
    return 2 + 0.45 * (tree_layout.offsets.max() + 1)
