"""Marker detection for per-assay clusters and for joint clusters of paired assays."""

from collections.abc import Sequence
from typing import Any, NotRequired, ReadOnly, TypedDict

import numpy as np
import pandas as pd
from anndata import AnnData

from epiweave.assays.protocol import Assay
from epiweave.assays.values import get_raw_matrix, get_value_scale
from epiweave.differential.batches import compare_within_batches
from epiweave.differential.comparison import resolve_test_name
from epiweave.differential.tables import build_marker_tables
from epiweave.qc.metadata.batches import (
    encode_batches,
    get_batch_group_codes,
    get_batch_labels,
    load_batch_groups,
)
from epiweave.settings import IntegrationSettings, MarkersSettings


class MarkerStepSettings(TypedDict):
    """`genes` is `report.genes`."""

    markers: ReadOnly[MarkersSettings]
    genes: ReadOnly[Sequence[str]]
    integration: NotRequired[ReadOnly[IntegrationSettings]]


def find_markers(
    counts: AnnData,
    assay: Assay,
    clustered: AnnData,
    genes: pd.DataFrame | None,
    settings: MarkerStepSettings,
) -> tuple[pd.DataFrame, dict[str, Any], dict[str, object]]:
    """Return the marker table, the entries for `uns`, and `markers` with the test resolved.

    `clustered` has `obs["cluster"]`, and any batch groups of the embedding in `uns`.
    """
    test = resolve_test_name(counts, assay, settings["markers"]["test"])
    clusters = clustered.obs["cluster"].cat
    batches = get_batch_strata(clustered, settings.get("integration"))
    table, rankings = build_marker_tables(
        compare_within_batches(counts, clusters.codes.to_numpy(), batches, test),
        clusters.categories,
        counts.var,
        genes,
        settings["markers"],
        test,
        two_sided=get_value_scale(counts) == "levels",
        highlighted_genes=settings["genes"],
    )
    return table, rankings, {**settings["markers"], "test": test}


def get_batch_strata(clustered: AnnData, integration: IntegrationSettings | None) -> np.ndarray:
    """Number the batches from 0 within each batch group.

    Groups have no cell type in common, so their clusters can only be compared across batches.
    """
    codes = encode_batches(clustered.obs, integration)
    if not integration:
        return codes
    groups = load_batch_groups(clustered.uns)
    group_codes = get_batch_group_codes(
        get_batch_labels(clustered.obs, integration["batch"]), groups
    )
    return pd.Series(codes).groupby(group_codes).rank(method="dense").to_numpy(np.intp) - 1


def extract_raw_values(final_data: AnnData) -> AnnData:
    """Return the counts or levels of a final AnnData, without the dropped control genes."""
    data = AnnData(get_raw_matrix(final_data), final_data.obs, final_data.var, final_data.uns)
    if "dropped_controls" in data.uns:
        return data[:, ~data.var_names.isin(data.uns["dropped_controls"])].copy()
    return data
