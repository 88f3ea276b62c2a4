"""Iterative consensus clustering, after scrattch.hicat (Tasic 2018).

Split the cells, keep the splits that held-out features confirm, then re-embed and split each
cluster recursively.
"""

import logging
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from epiweave.clustering.consensus.coclustering import CoClustering
from epiweave.clustering.consensus.eigengenes import compute_module_eigengenes
from epiweave.clustering.consensus.rare_types import find_rare_groups
from epiweave.clustering.consensus.refinement import refine_labels
from epiweave.clustering.consensus.separability import SeparabilityTest
from epiweave.clustering.consensus.splitting import cluster_subsamples
from epiweave.clustering.partition import Partition
from epiweave.embedding.embed import (
    COMPUTED_COMPONENT_COUNT,
    Embedding,
    compute_components,
    compute_embedding,
    remove_nuisance_effects,
)
from epiweave.embedding.profiles import Profiles
from epiweave.numerics.cluster_gaps import (
    NORMAL_SPLIT_GAP,
    UNIFORM_SPLIT_GAP,
    compute_assignment_confidence,
    merge_close_clusters,
    merge_tail_clusters,
)
from epiweave.numerics.grouped_sums import renumber_labels
from epiweave.numerics.sparse import compute_marginal_sums, take_columns
from epiweave.numerics.trends import compute_excess_variance, select_top_indices
from epiweave.settings import ClusteringSettings

log = logging.getLogger(__name__)

SUBCLUSTER_COMPONENT_COUNT = 24
SUBCLUSTER_GENE_COUNT = 1_000
MIN_CELLS_PER_FEATURE = 2
MIN_FEATURES = 5
CLIPPED_CELLS_PER_TAIL = 2
# Any large sample has small groups of similar outliers, such as doublets of the same two types.
MIN_RARE_FRACTION = 0.002
# Smaller groups rarely reach the aggregate score threshold, whatever their effect size.
MIN_RARE_CELLS = 8


class ConsensusClusters(NamedTuple):
    """`runs` is a runs x cells array of labels."""

    labels: np.ndarray
    confidence: np.ndarray
    runs: np.ndarray


def insert_subclusters(
    clusters: ConsensusClusters, rows: np.ndarray, subclusters: ConsensusClusters
) -> ConsensusClusters:
    """Replace the labels of `rows` with those of `subclusters`, offset to unused values."""
    labels, confidence, runs = (array.copy() for array in clusters)
    labels[rows] = subclusters.labels + labels.max() + 1
    confidence[rows] = np.minimum(confidence[rows], subclusters.confidence)
    runs[:, rows] += subclusters.runs * (runs.max() + 1)
    for run in runs:
        run[:] = renumber_labels(run)
    return ConsensusClusters(labels, confidence, runs)


@dataclass(frozen=True)
class RecursiveClusterer:
    """`profiles` exclude the held-out features of `test`.

    `coordinates` embed all cells on all features.
    """

    profiles: Profiles
    test: SeparabilityTest
    coordinates: np.ndarray
    settings: ClusteringSettings
    rng: np.random.Generator

    def cluster(self) -> Partition:
        rows = np.arange(len(self.coordinates))
        labels, confidence, runs = self._split(rows, is_top_level=True)
        return Partition(self.test.merge_inseparable_clusters(rows, labels), confidence, runs)

    def split_clusters(self, initial_labels: np.ndarray) -> Partition:
        """Split the clusters of `initial_labels` recursively, without merging any of them."""
        rows, initial_labels = np.arange(len(initial_labels)), renumber_labels(initial_labels)
        single_cluster = self._build_single_cluster(rows)
        return Partition(
            *self._split_each_cluster(
                rows,
                ConsensusClusters(
                    initial_labels, single_cluster.confidence, single_cluster.runs + initial_labels
                ),
            )
        )

    def _build_single_cluster(self, rows: np.ndarray) -> ConsensusClusters:
        runs = np.zeros((self.settings["n_runs"], len(rows)), np.int64)
        return ConsensusClusters(np.zeros(len(rows), np.int64), np.ones(len(rows)), runs)

    def _split(self, rows: np.ndarray, *, is_top_level: bool = False) -> ConsensusClusters:
        """Split `rows` recursively.

        The top level uses `NORMAL_SPLIT_GAP`, so it may cut a continuum at low density. Deeper
        levels use the stricter `UNIFORM_SPLIT_GAP`.
        """
        min_size = self.settings["min_size"]
        if (
            len(rows) < 2 * min_size
            or not (embedding := self._embed_rows(rows, is_top_level)).signal.size
        ):
            return self._build_single_cluster(rows)
        min_gap = NORMAL_SPLIT_GAP if is_top_level else UNIFORM_SPLIT_GAP
        coclustering = CoClustering(cluster_subsamples(embedding, min_gap, self.settings, self.rng))
        labels = merge_close_clusters(
            embedding.signal, coclustering.compute_consensus(), min_gap, min_size
        )
        labels = self.test.merge_inseparable_clusters(rows, labels)
        coordinates = self.coordinates if is_top_level else embedding.coordinates
        labels = refine_labels(coordinates, embedding.signal, labels)
        labels = merge_close_clusters(embedding.signal, labels, -np.inf, min_size)
        if self.profiles.log_expression:  # in sparse assays, noise masks density minima
            labels = merge_tail_clusters(embedding.signal, labels)
        labels, runs = self._add_rare_clusters(rows, embedding.signal, labels, coclustering.runs)
        log.info("%d cells, %d components: %s", *embedding.signal.shape, np.bincount(labels))
        if labels.max() == 0:
            return self._build_single_cluster(rows)
        confidence = CoClustering(runs).compute_coclustering_purity(
            labels
        ) * compute_assignment_confidence(embedding.signal, labels)
        return self._split_each_cluster(rows, ConsensusClusters(labels, confidence, runs))

    def _add_rare_clusters(
        self, rows: np.ndarray, signal: np.ndarray, labels: np.ndarray, runs: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        min_size = max(
            self.settings["min_size"],
            MIN_RARE_CELLS,
            round(MIN_RARE_FRACTION * len(self.coordinates)),
        )
        groups = find_rare_groups(signal, labels, min_size, self.rng)
        if groups.max() < 0:
            return labels, runs
        tested_labels = self.test.merge_inseparable_clusters(
            rows, renumber_labels(np.where(groups < 0, labels, -1 - groups))
        )
        is_confirmed = (np.bincount(tested_labels, groups >= 0) == np.bincount(tested_labels))[
            tested_labels
        ]
        labels = renumber_labels(np.where(is_confirmed, labels.max() + 1 + tested_labels, labels))
        return labels, np.where(is_confirmed, runs.max() + 1 + tested_labels, runs)

    def _split_each_cluster(self, rows: np.ndarray, parent: ConsensusClusters) -> ConsensusClusters:
        clusters = parent
        for cluster in range(parent.labels.max() + 1):
            members = np.flatnonzero(parent.labels == cluster)
            clusters = insert_subclusters(clusters, members, self._split(rows[members]))
        return clusters._replace(labels=renumber_labels(clusters.labels))

    def _embed_rows(self, rows: np.ndarray, is_top_level: bool) -> Embedding:
        profiles = (
            self.profiles
            if is_top_level
            else _select_subcluster_features(self.profiles.select_cells(rows))
        )
        empty = np.empty((len(rows), 0))
        if profiles.matrix.shape[1] < MIN_FEATURES:
            return Embedding(empty, empty)
        if self.settings["dimensions"] == "modules":
            scores = compute_module_eigengenes(profiles.matrix, self.rng)
            scores = (
                remove_nuisance_effects(scores, profiles, self.rng)[0] if scores.size else empty
            )
            return Embedding(scores, scores)
        computed_count = COMPUTED_COMPONENT_COUNT if is_top_level else SUBCLUSTER_COMPONENT_COUNT
        coordinates, signal = compute_embedding(
            compute_components(profiles, self.rng, computed_count=computed_count),
            profiles,
            self.rng,
            # The noise edge is imprecise for few cells. Held-out features test the split.
            min_signal_count=int(is_top_level),
        )
        return Embedding(coordinates, _clip_outliers(signal))


def _select_subcluster_features(profiles: Profiles) -> Profiles:
    """Keep features detected in enough cells and, for RNA, the most variable genes."""
    detected = np.flatnonzero(compute_marginal_sums(profiles.matrix, 0)[1] >= MIN_CELLS_PER_FEATURE)
    matrix = take_columns(profiles.matrix, detected)
    if profiles.log_expression and len(detected) > SUBCLUSTER_GENE_COUNT:
        matrix = take_columns(
            matrix, select_top_indices(compute_excess_variance(matrix), SUBCLUSTER_GENE_COUNT)
        )
    return replace(profiles, matrix=matrix)


def _clip_outliers(signal: np.ndarray) -> np.ndarray:
    """Winsorise each component: one outlier can inflate a variance enough to hide a gap."""
    ordered = np.sort(signal, axis=0)
    return np.clip(signal, ordered[CLIPPED_CELLS_PER_TAIL], ordered[-1 - CLIPPED_CELLS_PER_TAIL])
