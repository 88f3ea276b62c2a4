"""Warnings about clusters that may be technical artefacts instead of cell types."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from anndata import AnnData

from epiweave.assays.protocol import Assay
from epiweave.clustering.flags import find_failing_metrics, list_flag_columns
from epiweave.io.results.provenance import parse_step_settings
from epiweave.qc.metadata.batches import get_batch_labels
from epiweave.report.formatting import format_column_name, format_list
from epiweave.report.summary.sample_warnings import get_threshold_setting

MIN_DEPTH_RATIO = 3
# A cluster is batch-specific if one batch supplies at least the first fraction of its cells, and at
# most the second fraction of all cells.
MIN_CLUSTER_BATCH_FRACTION, MAX_OVERALL_BATCH_FRACTION = 0.95, 0.7
# Upper bound on the probability of drawing that many cells from the batch at random.
MAX_BATCH_P_VALUE = 1e-3


def generate_cluster_warnings(assay: Assay, data: AnnData) -> Iterator[str]:
    flags = data.uns["clusters"]["summary"]["flag"][data.obs["cluster"].cat.categories]
    if doublets := list(flags.index[flags == "doublets"]):
        yield (
            f"{_format_cluster_names(assay, doublets)} may be doublets. Lower "
            f"{assay.name}.qc.max_doublet_score, or exclude them with clustering.drop."
        )
    for name in (low_quality := flags.index[flags == "poor cells"]):
        yield _describe_low_quality_cluster(assay, name, data.obs)
    yield from _generate_depth_warnings(assay, data, low_quality)
    yield from _generate_batch_specific_warnings(assay, data)
    if uncertain := list(flags.index[flags == "uncertain"]):
        yield (
            f"{_format_cluster_names(assay, uncertain)} may be part of a continuum: cluster "
            "confidence is low. Use the column cluster_coarse, set clustering.n_clusters, or add "
            "a trajectory section."
        )


def _format_cluster_names(assay: Assay, names: list[str]) -> str:
    return f"The {assay.name} cluster{'s' * (len(names) > 1)} {format_list(names)}"


def _describe_low_quality_cluster(assay: Assay, name: str, cells: pd.DataFrame) -> str:
    metrics, in_cluster = (
        cells.filter(list_flag_columns(assay.qc_metrics)).astype(float),
        cells["cluster"] == name,
    )
    # Dropping other clusters can shift the reference medians on which the flag was based.
    metric, *_ = find_failing_metrics(
        metrics[in_cluster].median(), metrics[~in_cluster].median(), assay.qc_metrics
    ) or ["depth"]
    return (
        f"{_format_cluster_names(assay, [name])} may be low-quality cells "
        f"({format_column_name(metric)} is much worse than in other clusters). Tighten "
        f"{get_threshold_setting(assay, metric)}, or exclude it with clustering.drop."
    )


def _generate_depth_warnings(
    assay: Assay, data: AnnData, excluded_clusters: pd.Index
) -> Iterator[str]:
    depths = data.obs.groupby("cluster", observed=True)["depth"].median().drop(excluded_clusters)
    if len(depths) < 2:
        return
    correlations = data.uns["clusters"]["correlations"].loc[depths.index, depths.index]
    nearest = correlations.mask(np.eye(len(correlations), dtype=bool)).fillna(-2).idxmax(axis=1)
    pairs = {
        tuple(depths[[cluster, neighbour]].sort_values().index)
        for cluster, neighbour in nearest.items()
    }
    comparisons = [
        f"cluster {deep} has {depths[deep] / depths[shallow]:.1f} times the median depth of "
        f"cluster {shallow}"
        for shallow, deep in sorted(pairs)
        if depths[deep] >= MIN_DEPTH_RATIO * depths[shallow] > 0
    ]
    if comparisons:
        is_removed = parse_step_settings(data.uns)["embed"]["remove_depth"]
        hint = (
            f"raise {get_threshold_setting(assay, 'depth')}"
            if is_removed
            else "set embedding.remove_depth"
        )
        yield (
            f"Sequencing depth may drive the separation of similar {assay.name} clusters: "
            f"{format_list(comparisons)}. Cell types can differ in depth, but if these "
            f"clusters have similar markers, {hint}."
        )


def _generate_batch_specific_warnings(assay: Assay, data: AnnData) -> Iterator[str]:
    integration = parse_step_settings(data.uns)["embed"].get("integration")
    column = integration["batch"] if integration else "sample"
    batches = get_batch_labels(data.obs, column)
    counts = batches.groupby(data.obs["cluster"], observed=True).value_counts().unstack()
    batch_fractions = counts.sum() / data.n_obs
    specific_clusters = [
        f"{name} (from {batch_counts.idxmax()})"
        for name, batch_counts in counts.iterrows()
        if batch_counts.max() >= MIN_CLUSTER_BATCH_FRACTION * batch_counts.sum()
        and batch_fractions[batch_counts.idxmax()] <= MAX_OVERALL_BATCH_FRACTION
        if batch_fractions[batch_counts.idxmax()] ** batch_counts.max() < MAX_BATCH_P_VALUE
    ]
    if specific_clusters:
        hint = "try another integration.method" if integration else "set integration.batch"
        yield (
            f"{_format_cluster_names(assay, specific_clusters)} came almost entirely from one "
            f"{column}. If this is a batch effect and not a biological difference, {hint}."
        )
