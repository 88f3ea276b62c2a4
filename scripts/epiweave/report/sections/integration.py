"""Report section on batch integration, and warnings about batch effects."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from anndata import AnnData

from epiweave.differential.batches import MIN_TESTED_BATCH_SIZE
from epiweave.embedding.integration.mixing import (
    NEIGHBOUR_COUNT,
    compute_batch_mixing,
    compute_neighbour_preservation,
    compute_neighbour_purity,
)
from epiweave.embedding.umap import compute_umap
from epiweave.errors import format_examples
from epiweave.io.results.provenance import parse_step_settings
from epiweave.numerics.graphs import build_fuzzy_graph
from epiweave.numerics.neighbours import find_cell_neighbours
from epiweave.qc.metadata.batches import (
    UNLABELLED,
    get_batch_group_codes,
    get_batch_labels,
    group_rows_by_batch,
)
from epiweave.report.formatting import format_list
from epiweave.report.page.cell_sampling import subsample_cells
from epiweave.report.page.elements import Plot, Section, Table, Text
from epiweave.report.plots import panels as plots

MAX_PLOTTED_CELLS = 5_000
MAX_SCORED_CELLS = 20_000
MAX_PLOTTED_BATCHES = 40
MIN_COMPARED_BATCH_SIZE = 20
MIN_COMPOSITION_OVERLAP = 0.25


def build_integration_section(data: AnnData) -> Section:
    settings = parse_step_settings(data.uns)["embed"]["integration"]
    batches = get_batch_labels(data.obs, settings["batch"])
    text = (
        f"The {batches.nunique()} batches of {settings['batch']} were integrated by "
        f"{settings['method']}. Clustering and marker tests account for batch."
    )
    if len(groups := _get_batch_groups(data)) > 1:
        text = (
            f"{_describe_batch_groups(groups)} Batches within a group, if any, were integrated by "
            f"{settings['method']}."
        )
    composition_plots = (
        [_plot_batch_composition(data, batches)] if batches.nunique() <= MAX_PLOTTED_BATCHES else []
    )
    colour_groups = data.obs["sample"] if settings["batch"] == "sample" else batches
    return Section(
        "Integration",
        [
            Text(text),
            _plot_layouts(data, colour_groups),
            _build_score_table(data, batches),
            *composition_plots,
        ],
    )


def generate_batch_warnings(assay: str, data: AnnData) -> Iterator[str]:
    settings = parse_step_settings(data.uns)["embed"].get("integration")
    batches = get_batch_labels(data.obs, settings["batch"]) if settings else data.obs["sample"]
    groups = _get_batch_groups(data)
    if len(groups) > 1:
        yield (
            f"{_describe_batch_groups(groups)} Differences between their {assay} clusters include "
            "any batch effect. If they do share a cell type, set integration.require_shared_types "
            "to false."
        )
    group_rows = group_rows_by_batch(get_batch_group_codes(batches, groups))
    pairs = (
        _find_dissimilar_batch_pair(data.obs["cluster"].iloc[rows], batches.iloc[rows])
        for rows in group_rows
    )
    if pair := next(filter(None, pairs), None):
        overlap_text = f"{pair[0]} and {pair[1]} have little overlap in cluster composition"
        if settings:
            yield (
                f"The {assay} clusters still separate by batch after integration: {overlap_text}. "
                "If these batches contain the same cell types, try another integration.method."
            )
        else:
            yield (
                f"The {assay} clusters separate by sample: {overlap_text}. If these samples "
                "contain the same cell types, set integration.batch to sample."
            )
    if settings:
        yield from _generate_batch_size_warnings(assay, batches.value_counts(), settings["batch"])


def _get_batch_groups(data: AnnData) -> list[list[str]]:
    return parse_step_settings(data.uns)["embed"].get("batch_groups", [])


def _describe_batch_groups(groups: list[list[str]]) -> str:
    names = format_list([f"({format_examples(group)})" for group in groups])
    return f"The batch groups {names} have no cell type in common, and were kept separate."


def _generate_batch_size_warnings(assay: str, sizes: pd.Series, column: str) -> Iterator[str]:
    if len(sizes) == 1:
        yield (
            f"The {assay} cells were not integrated, because all have the same {column}. Choose "
            "another integration.batch."
        )
        return
    if UNLABELLED in sizes:
        yield (
            f"{sizes[UNLABELLED]:,} {assay} cells have no {column} value, and are treated as an "
            "additional batch of integration.batch."
        )
    if len(small_batches := sizes.index[sizes < MIN_TESTED_BATCH_SIZE]):
        yield (
            f"These {assay} batches have under {MIN_TESTED_BATCH_SIZE} cells, too few to "
            f"distinguish batch effects from cell types: {format_examples(small_batches)}. Merge "
            "them in the column named by integration.batch."
        )


def _find_dissimilar_batch_pair(clusters: pd.Series, batches: pd.Series) -> tuple[str, str] | None:
    """Return the batch pair whose cluster compositions overlap least.

    Return None if all overlaps are at least `MIN_COMPOSITION_OVERLAP`.
    """
    counts = pd.crosstab(batches, clusters)
    counts = counts[counts.sum(axis=1) >= MIN_COMPARED_BATCH_SIZE]
    fractions = counts.div(counts.sum(axis=1), axis=0).to_numpy()
    overlaps = np.array(
        [np.minimum(batch_fractions, fractions).sum(axis=1) for batch_fractions in fractions]
    )
    if overlaps.min(initial=1) >= MIN_COMPOSITION_OVERLAP:
        return None
    first_index, second_index = divmod(int(overlaps.argmin()), len(fractions))
    return str(counts.index[first_index]), str(counts.index[second_index])


def _plot_layouts(data: AnnData, batches: pd.Series) -> Plot:
    rows = subsample_cells(data.obs["cluster"].cat.codes.to_numpy(), MAX_PLOTTED_CELLS)
    unintegrated = data.obsm["X_unintegrated"][rows]
    graph = build_fuzzy_graph(find_cell_neighbours(unintegrated, NEIGHBOUR_COUNT))
    layouts = {
        "Before": compute_umap(graph, unintegrated, np.random.default_rng(0)),
        "After": data.obsm["X_umap"][rows],
    }
    figure, panels = plots.create_panels(4, 2, 3.6)
    for column, (stage, layout) in enumerate(layouts.items()):
        plots.scatter_cells(panels[column], layout, batches.iloc[rows], f"{stage}: batches")
        clusters = data.obs["cluster"].iloc[rows]
        plots.scatter_cells(
            panels[2 + column], layout, clusters, f"{stage}: clusters", label_groups=True
        )
    caption = (
        f"UMAPs of {len(rows):,} cells before and after integration, both with the final "
        "clusters. After integration, batches should mix within shared cell types and clusters "
        "should remain separate."
    )
    return Plot(figure, caption)


def _build_score_table(data: AnnData, batches: pd.Series) -> Table:
    rows = subsample_cells(np.zeros(data.n_obs), MAX_SCORED_CELLS)
    codes = batches.cat.codes.to_numpy()[rows]
    embeddings = [data.obsm[name][rows] for name in ("X_unintegrated", "X_embedding")]
    scores = {
        "Mixing": [compute_batch_mixing(points, codes) for points in embeddings],
        "Neighbour preservation": [
            compute_neighbour_preservation(embeddings[0], points, codes) for points in embeddings
        ],
    }
    caption = (
        "All scores are fractions of a cell's nearest neighbours. Mixing: neighbours from other "
        "batches, scaled so that random mixing gives 1; batch-specific cell types lower it. "
        "Neighbour preservation: within-batch neighbours that remain close after integration."
    )
    if column := data.uns.get("labels", {}).get("column"):
        labels = pd.factorize(data.obs[column])[0][rows]
        if (is_labelled := labels >= 0).sum() > NEIGHBOUR_COUNT:
            scores[f"Same {column}"] = [
                compute_neighbour_purity(points[is_labelled], labels[is_labelled])
                for points in embeddings
            ]
            caption += f" Same {column}: neighbours with the same label, which should not decrease."
    table = pd.DataFrame(scores, ["Before", "After"]).round(2).rename_axis("Integration")
    return Table(table.dropna(axis=1).reset_index(), caption)


def _plot_batch_composition(data: AnnData, batches: pd.Series) -> Plot:
    percentages = 100 * pd.crosstab(batches, data.obs["cluster"], normalize="index")
    figure, (axes,) = plots.create_panels(1, 1, 1.2 + 0.2 * len(percentages))
    plots.draw_heatmap(axes, percentages, "% of batch", "Blues", (0, percentages.to_numpy().max()))
    axes.set(xlabel="Cluster", ylabel="Batch")
    caption = (
        "Cluster composition of each batch. A batch-specific cluster is either a cell type unique "
        "to that batch or a residual batch effect."
    )
    return Plot(figure, caption)
