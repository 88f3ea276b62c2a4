"""Consensus of many partitions of the same cells, without a cells x cells matrix."""

import numpy as np
from scipy.sparse import hstack

from epiweave.numerics.grouped_sums import build_indicator_matrix, renumber_labels

MIN_COCLUSTERING = 0.5
MAX_GROUPS = 300
MAX_ITERATIONS = 50
# Merge a cluster whose between- to within-cluster co-clustering ratio exceeds this value.
MAX_CONFUSION = 0.6


class CoClustering:
    """The co-clustering matrix M Mᵀ / n_runs, stored as the sparse membership matrix M."""

    def __init__(self, runs: np.ndarray) -> None:
        """`runs` is a runs x cells array of labels."""
        self.runs = runs
        self._membership = hstack(
            [build_indicator_matrix(renumber_labels(run)) for run in runs], "csr"
        )

    def compute_affinity(self, labels: np.ndarray) -> np.ndarray:
        """Return cells x clusters: each cell's mean co-clustering with the cluster's cells."""
        fractions = self._count_overlaps(labels) / np.bincount(labels)
        return self._membership @ fractions / len(self.runs)

    def compute_coclustering_purity(self, labels: np.ndarray) -> np.ndarray:
        """Return, per cell, the fraction of its co-clustered cells that have its label.

        The fraction is averaged over runs.
        """
        overlaps = self._count_overlaps(labels)
        fractions = overlaps / overlaps.sum(axis=1, keepdims=True)
        return fractions[self._membership.indices.reshape(len(labels), -1), labels[:, None]].mean(
            axis=1
        )

    def compute_cluster_coclustering(self, labels: np.ndarray) -> np.ndarray:
        fractions = self._count_overlaps(labels) / np.bincount(labels)
        return fractions.T @ fractions / len(self.runs)

    def compute_consensus(self) -> np.ndarray:
        """Merge by average linkage above `MIN_COCLUSTERING`, then reassign cells by affinity."""
        groups = self._intersect_runs()
        coclustering, sizes = (
            self.compute_cluster_coclustering(groups),
            np.bincount(groups).astype(float),
        )
        merged_labels = np.arange(len(sizes))
        np.fill_diagonal(coclustering, -np.inf)
        while coclustering.max() > MIN_COCLUSTERING:
            target, source = divmod(coclustering.argmax(), len(sizes))
            merged_row = np.average(
                coclustering[[target, source]], axis=0, weights=sizes[[target, source]]
            )
            coclustering[target], coclustering[:, target] = merged_row, merged_row
            coclustering[source] = coclustering[:, source] = -np.inf
            sizes[target] += sizes[source]
            merged_labels[merged_labels == source] = target
        return self._merge_confused_clusters(
            self._refine_labels(renumber_labels(merged_labels[groups]))
        )

    def _intersect_runs(self) -> np.ndarray:
        """Intersect the runs' partitions until there are over `MAX_GROUPS` groups."""
        groups = renumber_labels(self.runs[-1])
        for run in self.runs[-2::-1]:
            if groups.max() >= MAX_GROUPS:
                break
            groups = renumber_labels(groups * (run.max() + 1) + run)
        return groups

    def _merge_confused_clusters(self, labels: np.ndarray) -> np.ndarray:
        while labels.max() > 0:
            coclustering = self.compute_cluster_coclustering(labels)
            confusion = coclustering / coclustering.diagonal()[:, None] - np.eye(len(coclustering))
            if confusion.max() <= MAX_CONFUSION:
                break
            source, target = divmod(confusion.argmax(), len(confusion))
            labels = self._refine_labels(
                renumber_labels(np.where(labels == source, target, labels))
            )
        return labels

    def _count_overlaps(self, labels: np.ndarray) -> np.ndarray:
        return (self._membership.T @ build_indicator_matrix(labels)).toarray()

    def _refine_labels(self, labels: np.ndarray) -> np.ndarray:
        for _ in range(MAX_ITERATIONS):
            labels, previous_labels = (
                renumber_labels(self.compute_affinity(labels).argmax(axis=1)),
                labels,
            )
            if np.array_equal(labels, previous_labels):
                break
        return labels
