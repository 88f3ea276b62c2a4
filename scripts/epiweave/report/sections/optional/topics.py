"""Report sections on topic models."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.ticker import MaxNLocator

from epiweave.embedding.topics.tables import tabulate_compositions
from epiweave.io.results.provenance import parse_step_settings
from epiweave.report.formatting import format_count, format_list
from epiweave.report.page.elements import Element, Plot, Section, Table, Text
from epiweave.report.plots import panels as plots
from epiweave.report.plots.stream_graphs import TreeLayout, draw_stream_graph

MAX_FEATURES_PER_TOPIC = 8
MAX_GENE_SETS_PER_TOPIC = 5
MAX_UMAP_PANELS = 40
MAX_ADJUSTED_P = 0.05
GENE_SET_HEADINGS = {
    "topic": "Topic",
    "gene_set": "Gene set",
    "overlap": "Overlap with top genes",
    "size": "Size",
    "fold_enrichment": "Fold enrichment",
    "adjusted_p": "Adjusted p",
}


def build_topics_section(
    assay: str, data: AnnData, features: pd.DataFrame | None, gene_sets: pd.DataFrame | None
) -> Section:
    if features is None:
        text = "No topics were fitted: the model requires counts, and these values are not counts."
        return Section("Topics", [Text(text)])
    proportions, elements = tabulate_compositions(data), list(_plot_topic_count_selection(data))
    if proportions.shape[1] == 1:
        text = "No mixture of topics predicts held-out counts better than one topic for all cells."
        return Section("Topics", [Text(text), *elements], methods=_describe_methods(data))
    elements = [
        _build_topic_table(assay, proportions, features),
        _plot_cluster_proportions(proportions, data.obs["cluster"]),
        *elements,
    ]
    if "trajectory" in data.uns:
        elements.append(_plot_topic_streams({"Topics": proportions}, data))
    if gene_sets is not None:
        elements.append(_build_gene_set_table(assay, gene_sets))
    umap_section = Section(
        "Topic proportions", [_plot_topic_umaps(proportions, data)], collapsed=True
    )
    return Section("Topics", [*elements, umap_section], methods=_describe_methods(data))


def build_paired_topics_section(
    joint: AnnData, assays: Mapping[str, AnnData], correlations: pd.DataFrame
) -> Section:
    """Build the section. `assays` maps titles to the RNA and ATAC data of `joint`'s cells."""
    if correlations.empty:
        return Section("Paired topics", [Text("An assay has only one topic.")])
    elements: list[Element] = [_plot_topic_correlations(correlations)]
    if "trajectory" in joint.uns:
        elements.append(
            _plot_topic_streams(
                {name: tabulate_compositions(data) for name, data in assays.items()}, joint
            )
        )
    return Section("Paired topics", elements)


def generate_topic_warnings(assay: str, data: AnnData) -> Iterator[str]:
    if "topics" in data.uns and len(candidate_counts := data.uns["topics"]["tried"]):
        max_topics = parse_step_settings(data.uns)["topics"]["max_topics"]
        if data.obsm["X_topics"].shape[1] == candidate_counts.max() == max_topics:
            yield (
                f"The {assay} topic model reached the maximum of {max_topics} topics. Raise "
                "topics.max_topics."
            )


def _describe_methods(data: AnnData) -> str:
    settings, topic_count = parse_step_settings(data.uns)["topics"], data.obsm["X_topics"].shape[1]
    details = [
        *["the number of topics selected on held-out counts"] * (settings["n_topics"] == "auto"),
        *["a bias term per feature and batch"] * ("integration" in settings),
        *["each cell's composition shrunk towards its neighbours'"] * settings["shrink"],
        "compositions embedded as isometric log-ratios (Lynch et al. 2022)",
    ]
    return (
        f"An additive model of {format_count(topic_count, 'topic')} was fitted to the counts by "
        f"expectation-maximisation, with {format_list(details)}."
    )


def _build_topic_table(assay: str, proportions: pd.DataFrame, features: pd.DataFrame) -> Table:
    names = features["nearest_gene"].fillna(features["feature"]).groupby(features["topic"])
    dominant_counts = proportions.idxmax(axis=1).value_counts()
    table = {
        "Mean proportion": proportions.mean(),
        "Cells where dominant": dominant_counts.reindex(proportions.columns, fill_value=0),
        "Top features": names.agg(
            lambda topic_features: ", ".join(topic_features.unique()[:MAX_FEATURES_PER_TOPIC])
        ),
    }
    caption = (
        "A topic is a distribution over co-occurring features, and each cell is a mixture of "
        "topics. Features are labelled by nearest gene where available. More features: "
        f"{assay}/topics/top_features.tsv."
    )
    return Table(pd.DataFrame(table, proportions.columns).reset_index(names="Topic"), caption)


def _plot_cluster_proportions(proportions: pd.DataFrame, clusters: pd.Series) -> Plot:
    means = _strip_topic_prefix(proportions.groupby(clusters, observed=True).mean())
    figure, (axes,) = plots.create_panels(1, 1, 1.2 + 0.2 * max(len(means), 4))
    plots.draw_heatmap(axes, means, "Mean proportion", "Blues", (0, means.max(axis=None)))
    axes.set(xlabel="Topic", ylabel="Cluster")
    return Plot(figure, "Mean topic proportions by cluster.")


def _plot_topic_count_selection(data: AnnData) -> Iterator[Element]:
    candidate_counts, gains = (data.uns["topics"][key] for key in ("tried", "gains"))
    if len(candidate_counts):
        figure, (axes,) = plots.create_panels(1, 2, 2.6)
        axes.plot(candidate_counts, gains, "o-", color=plots.BLUE, ms=4)
        axes.axvline(data.obsm["X_topics"].shape[1], color=plots.RED, lw=1)
        axes.set(xlabel="Topics", ylabel="Log-likelihood gain per count")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        caption = (
            "Held-out log-likelihood by number of topics. The line marks the selected number, "
            "beyond which each topic adds under 1%. Set topics.n_topics to override it."
        )
        yield Plot(figure, caption)


def _plot_topic_streams(assays: Mapping[str, pd.DataFrame], data: AnnData) -> Plot:
    tree_layout, max_topics = TreeLayout.from_anndata(data), len(plots.COLOURS)
    figure, panels = plots.create_panels(len(assays), 1, 2.6 + 0.45 * tree_layout.offsets.max())
    for (title, proportions), axes in zip(assays.items(), panels, strict=True):
        if proportions.shape[1] > max_topics:
            proportions = proportions.iloc[:, : max_topics - 1].assign(
                Others=lambda table: 1 - table.sum(axis=1)
            )
        draw_stream_graph(axes, tree_layout, proportions, title)
    return Plot(figure, "Topic proportions along the lineage tree.")


def _build_gene_set_table(assay: str, gene_sets: pd.DataFrame) -> Element:
    significant = (
        gene_sets[gene_sets["adjusted_p"] < MAX_ADJUSTED_P]
        .groupby("topic")
        .head(MAX_GENE_SETS_PER_TOPIC)
    )
    if significant.empty:
        return Text("No gene set is enriched among any topic's top genes.")
    caption = f"Gene sets enriched in each topic's top genes, from {assay}/topics/gene_sets.tsv."
    return Table(significant[list(GENE_SET_HEADINGS)].rename(columns=GENE_SET_HEADINGS), caption)


def _plot_topic_umaps(proportions: pd.DataFrame, data: AnnData) -> Plot:
    plotted_proportions = proportions.iloc[:, :MAX_UMAP_PANELS]
    figure, panels = plots.create_panels(plotted_proportions.shape[1], 5, 1.8)
    for (name, values), axes in zip(plotted_proportions.items(), panels, strict=True):
        plots.scatter_cells(axes, np.asarray(data.obsm["X_umap"]), values, str(name))
    return Plot(figure, "Topic proportions per cell on the UMAP.")


def _plot_topic_correlations(correlations: pd.DataFrame) -> Plot:
    table = correlations.pivot_table("r", "topic", "other_topic", sort=False)
    figure, (axes,) = plots.create_panels(1, 1, 1.2 + 0.2 * max(len(table), 4))
    plots.draw_heatmap(
        axes,
        _strip_topic_prefix(plots.sort_rows_diagonally(table)),
        "Correlation",
        "RdBu_r",
        (-1, 1),
    )
    first, second = (correlations[key].iloc[0].upper() for key in ("assay", "other_assay"))
    axes.set(ylabel=first, xlabel=f"{second} topic")
    caption = (
        "Correlation of the two assays' topics across paired cells, from "
        "multiome/topic_correlations.tsv."
    )
    return Plot(figure, caption)


def _strip_topic_prefix(by_topic: pd.DataFrame) -> pd.DataFrame:
    return by_topic.rename(columns=lambda name: name.removeprefix("Topic "))
