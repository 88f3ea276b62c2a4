"""Markers, motifs and coverage that the explorer shows for the selected cluster."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from epiweave.io.results.h5ad import read_columns
from epiweave.qc.features.feature_lists import find_measured_features
from epiweave.report.page.colourings import (
    Colouring,
    encode_continuous_colouring,
    encode_log_count_colouring,
    pack_integers,
)
from epiweave.report.plots.palette import assign_group_colours
from epiweave.report.plots.tracks import CoverageTracks, format_track_scale

MAX_LISTED_MARKERS = 10
MAX_LISTED_MOTIFS = 6
MAX_TRACKS = 12
TRACK_HEIGHT_LEVELS = 50


@dataclass
class MarkerSet:
    """A marker table and the location of its features' values.

    `matrix_path` is the h5ad file with the values, and `value_type` is `logs`, `counts` or
    `levels`. `features` is its `var`, needed when some samples lack some features.
    """

    title: str
    table: pd.DataFrame
    matrix_path: Path
    value_type: str
    group: str = ""
    features: pd.DataFrame = field(default_factory=pd.DataFrame)

    def select_top_markers(self, cluster: str) -> pd.DataFrame:
        return self.top_markers[self.top_markers["cluster"] == cluster]

    @cached_property
    def top_markers(self) -> pd.DataFrame:
        """The top markers, interleaved by rank: every cluster's first, then its second, etc."""
        rank = self.table.groupby("cluster", sort=False).cumcount()
        return self.table.loc[rank[rank < MAX_LISTED_MARKERS].sort_values(kind="stable").index]

    def generate_colourings(self, cells: pd.DataFrame) -> Iterator[tuple[str, Colouring]]:
        """Yield each top marker's name and its colouring of `cells`."""
        depths = cells["depth"]
        top_markers = self.top_markers.drop_duplicates("feature").set_index("feature")
        if top_markers.empty:
            return
        matrix = read_columns(self.matrix_path, depths.index, top_markers.index, self.group).tocsc()
        scale_factors = (depths.median() / depths.clip(lower=1)).to_numpy(float)
        is_measured = find_measured_features(
            self.features.reindex(top_markers.index), cells["sample"]
        )
        for index, (feature, gene) in enumerate(top_markers["nearest_gene"].items()):
            sparse_column, values = matrix[:, [index]], np.full(len(depths), np.nan)
            values[sparse_column.indices] = sparse_column.data
            label = feature if pd.isna(gene) or gene == feature else f"{gene} ({feature})"
            if self.value_type == "levels":
                colouring = encode_continuous_colouring(f"{label}: level", values, "Not covered")
            else:
                logs = np.log1p(values * scale_factors) if self.value_type == "counts" else values
                colouring = _encode_marker_colouring(
                    f"{label}: log scale", logs, is_measured[:, index]
                )
            yield feature, colouring | {"label": label, "list": self.title}


def _encode_marker_colouring(name: str, logs: np.ndarray, is_measured: np.ndarray) -> Colouring:
    """Encode log values with grey for undetected, or for unmeasured if any cell is.

    In the second case, undetected cells take the value 0 on the colour ramp.
    """
    if is_measured.all():
        return encode_log_count_colouring(name, np.where(logs > 0, logs, np.nan))
    return encode_continuous_colouring(
        name, np.where(is_measured, np.nan_to_num(logs), np.nan), "Not measured"
    )


@dataclass
class ClusterEvidence:
    """One assay's results by cluster. `motifs` has the enriched motifs in rank order."""

    title: str
    cells: pd.DataFrame
    markers: list[MarkerSet] = field(default_factory=list)
    motifs: pd.DataFrame | None = None
    tracks: CoverageTracks | None = None

    def restrict_to_modality(
        self, path: Path, group: str, cells: pd.DataFrame, table: pd.DataFrame
    ) -> ClusterEvidence:
        """Return a copy for `cells` of a multiome.h5mu modality, with joint markers `table`."""
        markers = replace(self.markers[0], table=table, matrix_path=path, group=group)
        return replace(self, cells=cells, markers=[markers])

    def build_panel_data(
        self, cluster: str, closest_cluster: str, colouring_indices: Mapping[tuple[str, str], int]
    ) -> dict[str, Any]:
        """Build the explorer's panel content for `cluster`.

        `colouring_indices` maps (marker list title, feature) to a colouring's index. Motifs and
        coverage exist only for single-assay clusters, so they come from `closest_cluster`.
        """
        lists = [
            _build_marker_list(markers, cluster, colouring_indices) for markers in self.markers
        ]
        loci = list(self._generate_loci(cluster, closest_cluster))
        return {"lists": lists, "motifs": self._list_motifs(closest_cluster), "loci": loci}

    def _list_motifs(self, cluster: str) -> list[dict[str, str]] | None:
        if self.motifs is None:
            return None
        cluster_motifs = self.motifs[self.motifs["cluster"] == cluster].drop_duplicates("factor")
        return [
            {"name": str(row.factor), "fold": f"{row.fold_enrichment:.1f}", "motif": str(row.motif)}
            for row in cluster_motifs.head(MAX_LISTED_MOTIFS).itertuples()
        ]

    def _generate_loci(self, cluster: str, closest_cluster: str) -> Iterator[dict[str, Any]]:
        if self.tracks is not None:
            top_markers = pd.concat(
                markers.select_top_markers(cluster).head(1) for markers in self.markers
            )
            names = {
                row.feature: _format_marker_name(row, "near ") for row in top_markers.itertuples()
            }
            for feature, *locus in self.tracks.find_flanked_loci(list(names)).itertuples():
                yield {
                    "name": names[feature],
                    **_build_track_data(self.tracks, closest_cluster, *locus),
                }


def _format_marker_name(marker: Any, prefix: str = "") -> str:
    has_no_other_name = pd.isna(marker.nearest_gene) or marker.nearest_gene == marker.feature
    return marker.feature if has_no_other_name else prefix + marker.nearest_gene


def _build_marker_list(
    markers: MarkerSet, cluster: str, colouring_indices: Mapping[tuple[str, str], int]
) -> dict[str, Any]:
    top_markers = markers.select_top_markers(cluster)
    uses_nearest_gene = (
        top_markers["nearest_gene"].notna()
        & (top_markers["nearest_gene"] != top_markers["feature"])
    ).any()
    has_negative_effect = (top_markers["effect"] < 0).any()
    subtitles = ["by nearest gene"] * bool(uses_nearest_gene) + ["↓ negative effect"] * bool(
        has_negative_effect
    )
    entries = [
        {
            "name": _format_marker_name(row) + " ↓" * (row.effect < 0),
            "tooltip": f"{row.feature}: effect {row.effect:+.1f}",
            "colouring": colouring_indices.get((markers.title, row.feature)),
        }
        for row in top_markers.itertuples()
    ]
    return {
        "title": markers.title,
        "subtitle": ", ".join(subtitles or ["in rank order"]),
        "markers": entries,
    }


def _build_track_data(
    tracks: CoverageTracks, cluster: str, chrom: str, start: int, end: int
) -> dict[str, Any]:
    """Build tracks for `cluster` and the adjacently numbered, most similar, clusters."""
    names, titles = list(tracks.titles), list(tracks.titles.values())
    first = max(min(names.index(cluster) - MAX_TRACKS // 2, len(names) - MAX_TRACKS), 0)
    track_slice = slice(first, first + MAX_TRACKS)
    values = tracks.read_binned_coverage(names[track_slice], chrom, start, end)
    heights = np.rint(TRACK_HEIGHT_LEVELS * values / (values.max() or 1)).astype(int)
    return {
        "scale": format_track_scale(chrom, start, end, values),
        "span": [int(start), int(end)],
        "titles": titles[track_slice],
        "colours": assign_group_colours(names)[track_slice],
        "selectedRow": names.index(cluster) - first,
        "heights": pack_integers(heights.ravel()),
        "genes": [gene._asdict() for gene in tracks.assign_gene_rows(chrom, start, end)],
    }
