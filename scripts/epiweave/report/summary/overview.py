"""An assay's summary at the top of the report: cells passing QC, and clusters."""

import numpy as np
import pandas as pd
from anndata import AnnData

from epiweave.assays.protocol import Assay
from epiweave.qc.cell_calling import KEPT
from epiweave.report.formatting import format_count
from epiweave.report.page.elements import Element, Section, Table, Text
from epiweave.report.plots.palette import assign_group_colours, lookup_group_colours
from epiweave.report.sections.optional.annotation import format_cluster_titles
from epiweave.report.sections.quality import drop_background_statuses


def build_assay_overview(
    assay: Assay, data: AnnData, markers: pd.DataFrame, status_counts: pd.DataFrame
) -> Section:
    elements: list[Element] = [
        Text(summarise_assay(data, markers)),
        _build_sample_table(assay, data, status_counts),
    ]
    return Section(assay.title, [*elements, build_cluster_overview_table(data)])


def summarise_assay(data: AnnData, markers: pd.DataFrame) -> str:
    counts = (data.n_obs, data.obs["sample"].nunique(), data.obs["cluster"].nunique(), data.n_vars)
    nouns = ("cell", "sample", "cluster", "feature")
    cells, samples, clusters, features = map(format_count, counts, nouns, strict=True)
    marker_count = markers["feature"].nunique()
    return f"{cells} from {samples} form {clusters}; markers: {marker_count:,} of {features}."


def build_cluster_overview_table(data: AnnData) -> Table:
    clusters = data.obs.groupby("cluster", observed=False)["cluster_confidence"]
    titles = format_cluster_titles(data)
    table = pd.DataFrame({"Cells": clusters.size(), "Confidence": clusters.median().round(2)})
    flags = data.uns.get("clusters", {}).get("summary", {}).get("flag")
    if flags is not None and (flags[list(titles)] != "").any():
        table["Flag"] = flags[list(titles)].array
    table.insert(0, "Cluster", list(titles.values()))
    caption = "A cluster with confidence below 0.5 may be part of a continuum."
    return Table(table, caption, colours=assign_group_colours(titles), bars=["Confidence"])


def _build_sample_table(assay: Assay, data: AnnData, status_counts: pd.DataFrame) -> Table:
    cell_counts = drop_background_statuses(assay, data, status_counts)
    removed_counts = cell_counts.drop(columns=KEPT).assign(
        **{"": 0.5}
    )  # the maximum if none is removed
    table = pd.DataFrame(
        {
            "Sample": cell_counts.index,
            "Cells": cell_counts[KEPT],
            "Fraction passing QC": (
                cell_counts[KEPT] / cell_counts.sum(axis=1).replace(0, np.nan)
            ).round(2),
            "Top removal reason": removed_counts.idxmax(axis=1),
        }
    )
    return Table(
        table,
        "The fraction is relative to barcodes with enough sequencing depth to be called as cells.",
        colours=lookup_group_colours(data.obs["sample"].cat.categories, cell_counts.index),
        bars=["Fraction passing QC"],
    )
