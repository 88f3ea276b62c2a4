"""Out-of-core clustering: cluster the landmarks, then split each cluster on all its cells."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from epiweave.clustering.consensus.iterative import ConsensusClusters, insert_subclusters
from epiweave.clustering.label_propagation import propagate_labels
from epiweave.clustering.methods import (
    ClusteringInput,
    build_recursive_clusterer,
    find_clusters,
)
from epiweave.clustering.partition import Partition
from epiweave.embedding.landmarks import choose_landmarks
from epiweave.embedding.profiles import Profiles
from epiweave.numerics.grouped_sums import renumber_labels, subsample_rows
from epiweave.numerics.row_blocks import RowBlocks
from epiweave.settings import ClusteringSettings

# Fraction of the landmark count: a single-cluster chunk is copied once more during embedding.
CHUNK_SIZE_FRACTION = 0.7
MIN_REPRESENTATIVE_CELLS = 200


class ClusteringResult(NamedTuple):
    """The `partition` of all cells, and the `profiles` of its representative `rows`."""

    partition: Partition
    rows: np.ndarray
    profiles: Profiles


@dataclass(frozen=True)
class OutOfCoreClusterer:
    """The profiles in `cells` have no matrix; rows are loaded on demand from `matrices`."""

    cells: ClusteringInput
    matrices: Sequence[RowBlocks]
    settings: ClusteringSettings
    rng: np.random.Generator

    def cluster(self, landmarks: np.ndarray) -> ClusteringResult:
        loaded, all_rows = self._load_cells(landmarks), np.arange(len(self.cells.obs))
        partition = find_clusters(loaded, self.settings, self.rng)
        if len(landmarks) == len(all_rows):
            return ClusteringResult(partition, landmarks, loaded.profiles)
        partition = self._propagate_labels(
            partition, loaded, all_rows, landmarks, self.cells.get_initial_labels(self.settings)
        )
        del loaded
        if self.settings["method"] == "consensus" and self.settings["n_clusters"] is None:
            partition = self._split_clusters(partition, int(CHUNK_SIZE_FRACTION * len(landmarks)))
        rows = select_representative_rows(landmarks, partition.labels)
        return ClusteringResult(
            partition, rows, self.cells.profiles.load_cells(self.matrices[0], rows)
        )

    def _split_clusters(self, partition: Partition, max_cell_count: int) -> Partition:
        """Split each cluster on all its cells, to detect types with too few landmarks."""
        clusters = _to_consensus_clusters(partition)
        for rows in _iterate_cluster_chunks(partition.labels, max_cell_count):
            clusters = insert_subclusters(
                clusters,
                rows,
                self._split_chunk(rows, renumber_labels(partition.labels[rows]), max_cell_count),
            )
        return Partition(renumber_labels(clusters.labels), clusters.confidence, clusters.runs)

    def _split_chunk(
        self, rows: np.ndarray, initial_labels: np.ndarray, max_cell_count: int
    ) -> ConsensusClusters:
        landmarks = choose_landmarks(len(rows), max_cell_count, int(self.rng.integers(2**31)))
        loaded = self._load_cells(rows[landmarks])
        partition = build_recursive_clusterer(loaded, self.settings, self.rng).split_clusters(
            initial_labels[landmarks]
        )
        return _to_consensus_clusters(
            self._propagate_labels(partition, loaded, rows, landmarks, initial_labels)
        )

    def _load_cells(self, rows: np.ndarray) -> ClusteringInput:
        primary, *paired = (
            assay.select_rows(rows, assay.profiles.load_cells(matrix, rows))
            for assay, matrix in zip(self.cells.assays, self.matrices, strict=True)
        )
        return primary._replace(paired=tuple(paired))

    def _propagate_labels(
        self,
        partition: Partition,
        loaded: ClusteringInput,
        rows: np.ndarray,
        landmarks: np.ndarray,
        initial_labels: np.ndarray | None,
    ) -> Partition:
        """Propagate labels from the `loaded` cells, which are `rows[landmarks]`, to all `rows`."""
        assays = [
            (assay.profiles.matrix, matrix[rows])
            for assay, matrix in zip(loaded.assays, self.matrices, strict=True)
        ]
        return propagate_labels(
            partition, landmarks, assays, self.cells.coordinates[rows], initial_labels
        )


def select_representative_rows(landmarks: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return `landmarks`, plus cells of clusters with under `MIN_REPRESENTATIVE_CELLS` of them."""
    counts = np.bincount(labels[landmarks] + 1, minlength=labels.max() + 2)[1:]
    members = (
        np.flatnonzero(labels == label)
        for label in np.flatnonzero(counts < MIN_REPRESENTATIVE_CELLS)
    )
    extra_rows = [subsample_rows(rows, MIN_REPRESENTATIVE_CELLS) for rows in members]
    return np.unique(np.concatenate([landmarks, *extra_rows]))


def _iterate_cluster_chunks(labels: np.ndarray, max_cell_count: int) -> Iterator[np.ndarray]:
    """Yield the rows of whole clusters in chunks of at most `max_cell_count` cells.

    A larger cluster forms a chunk by itself.
    """
    sizes = np.bincount(labels)
    chunk_labels: list[int] = []
    for cluster in np.argsort(sizes, kind="stable").tolist():
        if chunk_labels and sizes[[*chunk_labels, cluster]].sum() > max_cell_count:
            yield np.flatnonzero(np.isin(labels, chunk_labels))
            chunk_labels = []
        chunk_labels.append(cluster)
    yield np.flatnonzero(np.isin(labels, chunk_labels))


def _to_consensus_clusters(partition: Partition) -> ConsensusClusters:
    return ConsensusClusters(
        partition.labels, np.asarray(partition.confidence), np.asarray(partition.runs)
    )
