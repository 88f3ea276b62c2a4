"""Plots of cluster similarity, agreement with known labels, and model selection."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from epiweave.clustering.scores import compute_jaccard_table
from epiweave.io.results.provenance import parse_step_settings
from epiweave.qc.metadata.columns import to_string_labels
from epiweave.report.formatting import format_column_name
from epiweave.report.page.elements import Element, Plot, Table
from epiweave.report.plots import panels as plots
from epiweave.report.plots.palette import lookup_group_colours

MAX_LABELS = 60
Tables = Mapping[str, pd.DataFrame]


def plot_cluster_similarity(tables: Tables, kept_clusters: pd.Index) -> Iterator[Plot]:
    """Yield similarity plots. `tables` also has dropped clusters, absent from `kept_clusters`."""
    if "dendrogram" not in tables:
        return
    summary = tables["summary"]
    colours = lookup_group_colours(kept_clusters, summary.index)
    figure, (dendrogram_axes, silhouette_axes) = plots.create_panels(2, 2, 3)
    _draw_dendrogram(dendrogram_axes, tables["dendrogram"], summary.index)
    silhouette_axes.bar(summary.index, summary["silhouette"], color=colours)
    silhouette_axes.set(xlabel="Cluster", ylabel="Median silhouette")
    for axes in (dendrogram_axes, silhouette_axes):
        axes.tick_params("x", labelsize=min(9, 180 / len(summary)))
    caption = (
        "Left: the dendrogram that determines cluster numbering, with each node's support (%) "
        "over resampled feature sets. Right: median silhouette width of each cluster."
    )
    yield Plot(figure, caption)

    figure, (coclustering_axes, correlation_axes) = plots.create_panels(2, 2, 4)
    plots.draw_heatmap(coclustering_axes, tables["affinity"], "Co-clustering", "Blues", (0, 1))
    plots.draw_heatmap(correlation_axes, tables["correlations"], "Correlation", "RdBu_r", (-1, 1))
    for axes in (coclustering_axes, correlation_axes):
        axes.tick_params(labelsize=min(9, 170 / len(summary)))
        axes.set_xlabel("Cluster")
    caption = (
        "Left: co-clustering frequency between clusters across consensus runs or, for other "
        "methods, among nearest neighbours. Right: correlation of the mean-centred cluster "
        "profiles."
    )
    yield Plot(figure, caption)


def generate_model_selection_elements(tables: Tables) -> Iterator[Element]:
    if (cuts := tables.get("stability")) is not None:
        figure, (stability_axes, count_axes) = plots.create_panels(2, 2, 2.6)
        for column in ("stability", "rand_index", "consecutive_rand_index"):
            stability_axes.plot(cuts["height"], cuts[column], label=format_column_name(column))
        stability_axes.legend(fontsize=8)
        count_axes.step(cuts["height"], cuts["n_clusters"], where="mid", color=plots.BLUE)
        count_axes.set(ylabel="Clusters", ylim=(0, None))
        for axes in (stability_axes, count_axes):
            axes.axvline(cuts["height"][cuts["chosen"]].item(), color=plots.RED, lw=1.2)
            axes.set_xlabel("Cut height")
        yield Plot(
            figure,
            "Stability by dendrogram cut height. The most stable cut (red) defines the clusters.",
        )
    if (trials := tables.get("search")) is not None:
        ranked_trials = trials.sort_values("score", ascending=False, kind="stable").drop(
            columns="chosen"
        )
        ranked_trials.columns = pd.Index(
            ["Components", "Neighbours", "Resolution", "Clusters", "Score"]
        )
        yield Table(ranked_trials, "Parameter search results. The first row defines the clusters.")


def plot_label_agreement(data: AnnData) -> Plot:
    scores = data.uns["labels"]
    labelled = data.obs.dropna(subset=scores["column"])
    counts = pd.crosstab(to_string_labels(labelled[scores["column"]]), labelled["cluster"])
    label_order = plots.sort_rows_diagonally(
        counts.loc[counts.sum(axis=1).nlargest(MAX_LABELS).index]
    ).index
    jaccard, counts = (
        compute_jaccard_table(counts).loc[label_order].to_numpy(),
        counts.loc[label_order],
    )
    figure, (axes,) = plots.create_panels(
        1, 1 if counts.shape[1] > 12 else 2, 1.2 + 0.22 * len(counts)
    )
    rows, columns = np.nonzero(counts)
    sizes = 170 * np.sqrt(counts.to_numpy()[rows, columns] / counts.to_numpy().max())
    collection = axes.scatter(
        columns, rows, sizes, jaccard[rows, columns], cmap="viridis_r", vmin=0, vmax=1
    )
    axes.set_xticks(range(counts.shape[1]), counts.columns)
    axes.set_yticks(range(len(counts)), plots.truncate_labels(counts.index))
    axes.set(xlabel="Cluster", xlim=(-0.6, counts.shape[1] - 0.4), ylim=(len(counts) - 0.4, -0.6))
    plots.add_colour_bar(axes, collection, "Jaccard index", aspect=30, pad=0.02)
    caption = (
        f"Clusters against {scores['column']}; point size shows cell count. "
        f"ARI {scores['ari']:.2f}, AMI {scores['ami']:.2f}, "
        f"homogeneity {scores['homogeneity']:.2f}."
    )
    settings = parse_step_settings(data.uns)["cluster"]["clustering"]
    if supervising_column := settings.get("search", {}).get("labels") or settings["start_from"]:
        caption += (
            f" These scores are optimistic: {supervising_column} was an input to the clustering."
        )
    return Plot(figure, caption)


def _draw_dendrogram(axes: Axes, merges: pd.DataFrame, names: pd.Index) -> None:
    x, y = [float(leaf) for leaf in range(len(names))], [0.0] * len(names)
    for left, right, height, _, support in merges.to_numpy():
        nodes = int(left), int(left), int(right), int(right)
        axes.plot(
            [x[node] for node in nodes], [y[nodes[0]], height, height, y[nodes[-1]]], "#444", lw=1
        )
        x.append((x[nodes[0]] + x[nodes[-1]]) / 2)
        y.append(height)
        if len(x) < 2 * len(names) - 1:  # the root always has 100% support
            style: dict[str, Any] = {"textcoords": "offset points", "size": 7, "color": plots.BLUE}
            axes.annotate(f"{100 * support:.0f}", (x[-1], height), (2, 2), **style)
    axes.set_xticks(range(len(names)), names)
    axes.set(xlabel="Cluster", ylabel="Distance", ylim=(0, None), yticks=[])
