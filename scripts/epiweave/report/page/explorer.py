"""The explorer: an interactive cell scatter plot with a panel of cluster markers."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from epiweave.report.page.cell_sampling import subsample_cells
from epiweave.report.page.cluster_details import ClusterEvidence, MarkerSet
from epiweave.report.page.colourings import (
    Colouring,
    build_colour_ramps,
    collect_cell_values,
    encode_cell_colourings,
    pack_integers,
)
from epiweave.report.page.elements import Explorer, Section
from epiweave.report.sections.optional.annotation import format_cluster_titles

MAX_CELLS = 100_000
# Total for all explorers of a report. Figures and tables add a few megabytes.
EXPLORER_BYTE_BUDGET = 14_000_000
GRID_SIZE = 4_095
LAYOUTS = {"X_umap": "UMAP", "X_tsne": "t-SNE", "X_mds": "MDS", "X_draw_graph_fa": "Force-directed"}


def build_explorer_section(
    data: AnnData, evidence: Sequence[ClusterEvidence], n_explorers: int = 1
) -> Section:
    byte_budget, values = EXPLORER_BYTE_BUDGET // n_explorers, collect_cell_values(data)
    coordinates = {name: data.obsm[key] for key, name in LAYOUTS.items() if key in data.obsm}
    # A value takes about 1 byte and a coordinate pair 4. Half the budget is reserved for markers.
    rows = _sample_rows(
        data.obs["cluster"], byte_budget // 2 // (len(values) + 4 * len(coordinates))
    )
    layouts = [_encode_layout(name, entry[rows]) for name, entry in coordinates.items()]
    colourings = encode_cell_colourings(values, rows)
    byte_budget -= len(str([layouts, colourings]))

    marker_sets = [(markers, entry.cells) for entry in evidence for markers in entry.markers]
    colouring_indices = {}
    for markers, cells in marker_sets:
        sampled_cells = cells.loc[data.obs_names[rows]]
        for feature, colouring in _select_colourings_within_budget(
            markers, sampled_cells, byte_budget // len(marker_sets)
        ):
            colouring_indices[markers.title, feature] = len(colourings)
            colourings.append(colouring)
    content = {
        "layouts": layouts,
        "colourings": colourings,
        "ramps": build_colour_ramps(),
        "clusters": list(_generate_cluster_panels(data, evidence, colouring_indices)),
    }
    return Section("Explorer", [Explorer(content, _format_caption(len(rows), data.n_obs))])


def _sample_rows(clusters: pd.Series, max_cell_count: int) -> np.ndarray:
    codes = clusters.cat.codes.to_numpy()
    rows = subsample_cells(codes, min(MAX_CELLS, max_cell_count))
    return rows[np.argsort(codes[rows], kind="stable")]  # cluster order compresses better


def _encode_layout(name: str, coordinates: np.ndarray) -> dict[str, Any]:
    """Quantise `coordinates` to a square grid from 1; 0 encodes a missing coordinate."""
    coordinates = coordinates[:, :2] - np.nanmin(coordinates[:, :2], axis=0)
    grid_points = np.nan_to_num(
        1 + np.rint(coordinates * (GRID_SIZE - 1) / (np.nanmax(coordinates) or 1))
    ).astype(int)
    return {
        "name": name,
        "x": pack_integers(grid_points[:, 0]),
        "y": pack_integers(grid_points[:, 1]),
    }


def _select_colourings_within_budget(
    markers: MarkerSet, cells: pd.DataFrame, byte_budget: int
) -> Iterator[tuple[str, Colouring]]:
    for feature, colouring in markers.generate_colourings(cells):
        if (byte_budget := byte_budget - len(colouring["codes"]["bytes"])) < 0:
            return
        yield feature, colouring


def _generate_cluster_panels(
    data: AnnData,
    evidence: Sequence[ClusterEvidence],
    colouring_indices: dict[tuple[str, str], int],
) -> Iterator[dict[str, Any]]:
    titles, clusters = format_cluster_titles(data), data.obs["cluster"]
    assay_clusters = [
        assay_evidence.cells["cluster"].reindex(clusters.index) for assay_evidence in evidence
    ]
    for name, confidence in data.obs["cluster_confidence"].groupby(clusters, observed=False):
        in_cluster = (clusters == name).to_numpy()
        assay_panels = []
        for assay_evidence, labels in zip(evidence, assay_clusters, strict=True):
            closest_cluster, fraction = next(
                labels[in_cluster].value_counts(normalize=True).items()
            )
            note = (
                f"{assay_evidence.title}: {fraction:.0%} of these cells are in this assay's "
                f"cluster {closest_cluster}. Any motifs and coverage shown are for that cluster."
            )
            assay_panels.append(
                {
                    "note": note * (len(evidence) > 1),
                    **assay_evidence.build_panel_data(
                        str(name), closest_cluster, colouring_indices
                    ),
                }
            )
        description = (
            f"{len(confidence):,} cells, with a median confidence of {confidence.median():.2f}."
        )
        yield {"title": titles[name], "description": description, "evidence": assay_panels}


def _format_caption(n_plotted: int, n_cells: int) -> str:
    sampling_note = (
        f"{n_plotted:,} of the {n_cells:,} cells are plotted, sampled at random with rare "
        "clusters oversampled. "
    )
    return sampling_note * (n_plotted < n_cells) + (
        "Click a cluster to list its markers, and a marker to colour cells by it. Double-click to "
        "zoom in, and drag to pan. Distances between clusters in these layouts are not "
        "quantitative."
    )
