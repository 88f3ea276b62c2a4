"""Dispatch to the clustering method that `clustering.method` selects."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from epiweave.assays.separability import SeparabilityCriteria
from epiweave.clustering.consensus.iterative import RecursiveClusterer
from epiweave.clustering.consensus.joint import combine_clusterers
from epiweave.clustering.consensus.separability import SeparabilityTest, split_held_out_features
from epiweave.clustering.core_resolutions import run_core_clustering
from epiweave.clustering.grid_search import search_parameter_grid
from epiweave.clustering.partition import Partition
from epiweave.embedding.embed import compute_components, compute_embedding
from epiweave.embedding.profiles import Profiles
from epiweave.numerics.cluster_gaps import adjust_cluster_count, compute_assignment_confidence
from epiweave.numerics.graphs import build_jaccard_graph
from epiweave.numerics.neighbours import find_nearest_points
from epiweave.numerics.partitions import (
    cluster_kmeans,
    cluster_ward,
    detect_communities,
    search_resolution,
)
from epiweave.qc.metadata.columns import find_column
from epiweave.settings import ClusteringSettings


class ClusteringInput(NamedTuple):
    """`paired` holds the same cells in other assays; `coordinates` are then the joint ones."""

    obs: pd.DataFrame
    coordinates: np.ndarray
    profiles: Profiles
    criteria: SeparabilityCriteria
    paired: tuple[ClusteringInput, ...] = ()

    def encode_column(self, name: str, setting: str) -> np.ndarray:
        """Return the zero-based codes of column `name`, with -1 for missing values."""
        return pd.factorize(self.obs[find_column(name, self.obs.columns, setting)])[0]

    def get_initial_labels(self, settings: ClusteringSettings) -> np.ndarray | None:
        name = settings["start_from"]
        return None if name is None else self.encode_column(name, "clustering.start_from")

    @property
    def assays(self) -> tuple[ClusteringInput, ...]:
        return (self, *self.paired)

    def select_rows(self, rows: np.ndarray, profiles: Profiles) -> ClusteringInput:
        """Select `rows` in this assay only, dropping `paired`."""
        return ClusteringInput(self.obs.iloc[rows], self.coordinates[rows], profiles, self.criteria)


def find_clusters(
    cells: ClusteringInput, settings: ClusteringSettings, rng: np.random.Generator
) -> Partition:
    partition = _METHODS[settings["method"]](cells, settings, rng)
    is_assigned, count = partition.labels >= 0, settings["n_clusters"]
    points, labels = cells.coordinates[is_assigned], partition.labels.copy()
    needs_adjustment = count is not None and count != labels.max() + 1
    if count is not None and needs_adjustment:
        labels[is_assigned] = adjust_cluster_count(points, labels[is_assigned], count, rng)
    if partition.confidence is not None and not needs_adjustment:
        return partition
    confidence = np.zeros(len(labels))
    confidence[is_assigned] = compute_assignment_confidence(points, labels[is_assigned])
    return replace(partition, labels=labels, confidence=confidence)


def build_recursive_clusterer(
    cells: ClusteringInput, settings: ClusteringSettings, rng: np.random.Generator
) -> RecursiveClusterer:
    def build_for_assay(assay: ClusteringInput) -> RecursiveClusterer:
        training, held_out = split_held_out_features(assay.profiles)
        return RecursiveClusterer(
            training, SeparabilityTest(held_out, assay.criteria), assay.coordinates, settings, rng
        )

    return combine_clusterers([build_for_assay(assay) for assay in cells.assays])


def _cluster_by_consensus(
    cells: ClusteringInput, settings: ClusteringSettings, rng: np.random.Generator
) -> Partition:
    clusterer, initial_labels = (
        build_recursive_clusterer(cells, settings, rng),
        cells.get_initial_labels(settings),
    )
    partition = (
        clusterer.cluster() if initial_labels is None else clusterer.split_clusters(initial_labels)
    )
    if partition.labels.max() > 0 or not any(
        assay.criteria.has_aggregate_fallback for assay in cells.assays
    ):
        return partition
    primary, *paired = (
        assay._replace(criteria=assay.criteria.to_aggregate_fallback()) for assay in cells.assays
    )
    return _cluster_by_consensus(primary._replace(paired=tuple(paired)), settings, rng)


def _cluster_by_core(
    cells: ClusteringInput, settings: ClusteringSettings, rng: np.random.Generator
) -> Partition:
    def embed_rows(rows: np.ndarray) -> np.ndarray:
        if cells.paired:
            return cells.coordinates[rows]
        profiles, count = cells.profiles.select_cells(rows), cells.coordinates.shape[1]
        return compute_embedding(
            compute_components(profiles, rng, count), profiles, rng, count
        ).coordinates

    result = run_core_clustering(cells.coordinates, rng, embed_rows=embed_rows, **settings["core"])
    table = result.table.assign(chosen=np.arange(len(result.table)) == result.chosen_index)
    labels, points = result.labels[:, result.chosen_index].copy(), cells.coordinates
    if result.outliers.any() and not settings["core"]["remove_outliers"]:
        closest = find_nearest_points(points[result.outliers], points[~result.outliers], 1).indices[
            :, 0
        ]
        labels[result.outliers] = labels[~result.outliers][closest]
    return Partition(labels, resolutions=result.labels, tables={"stability": table})


def _cluster_by_modularity(
    cells: ClusteringInput, settings: ClusteringSettings, rng: np.random.Generator
) -> Partition:
    if search := settings.get("search"):
        reference_labels = (
            cells.encode_column(search["labels"], "clustering.search.labels")
            if search["labels"]
            else None
        )
        return search_parameter_grid(
            cells.coordinates, settings["method"], search, reference_labels, rng
        )
    graph = build_jaccard_graph(cells.coordinates, settings["n_neighbours"])

    def cluster_at_resolution(resolution: float) -> np.ndarray:
        return detect_communities(graph, settings["method"], resolution, rng)

    count = settings["n_clusters"]
    return Partition(
        search_resolution(count, cluster_at_resolution)
        if count
        else cluster_at_resolution(settings["resolution"])
    )


def _cluster_with_fixed_count(
    cells: ClusteringInput, settings: ClusteringSettings, rng: np.random.Generator
) -> Partition:
    """Run k-means or Ward with `n_clusters`, which defaults to Leiden's cluster count."""
    count = settings["n_clusters"] or (
        _cluster_by_modularity(cells, {**settings, "method": "leiden"}, rng).labels.max() + 1
    )
    method = cluster_kmeans if settings["method"] == "kmeans" else cluster_ward
    return Partition(method(cells.coordinates, count, rng))


_METHODS: dict[
    str, Callable[[ClusteringInput, ClusteringSettings, np.random.Generator], Partition]
] = {
    "consensus": _cluster_by_consensus,
    "core": _cluster_by_core,
    "leiden": _cluster_by_modularity,
    "louvain": _cluster_by_modularity,
    "kmeans": _cluster_with_fixed_count,
    "ward": _cluster_with_fixed_count,
}
