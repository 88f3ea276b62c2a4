"""Grouping of batches that share a cell type. Integration runs within each group.

Two clusters of different batches count as one type unless their difference is atypical of a batch
effect: it lies along an axis between two types of one batch (Haghverdi 2018), or exceeds that of
their constitutive features, which are negative controls as in RUV (Risso 2014).
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from epiweave.embedding.embed import Embedding
from epiweave.embedding.integration.divergence import (
    ClusterProfiles,
    compute_cluster_profiles,
    is_divergent,
)
from epiweave.embedding.profiles import Profiles
from epiweave.numerics.cluster_gaps import UNIFORM_SPLIT_GAP, merge_close_clusters
from epiweave.numerics.grouped_sums import compute_centroids
from epiweave.numerics.neighbours import compute_coarse_partition
from epiweave.numerics.sparse import compute_reciprocal, take_columns
from epiweave.qc.metadata.batches import group_rows_by_batch

MIN_CLUSTER_SIZE = 20
MAX_CLUSTER_COUNT = 15
MAX_FEATURE_COUNT = 40_000
MIN_CONTRAST_COSINE = 0.8
# Along the axis between two clusters: as a fraction of its length, and in standard deviations.
MIN_DISPLACEMENT_FRACTION, MIN_DISPLACEMENT_SD = 0.25, 2.5


class BatchClusters(NamedTuple):
    """One batch's cells in the unintegrated embedding, their clusters, and the clusters' means."""

    points: np.ndarray
    labels: np.ndarray
    profiles: ClusterProfiles


def find_batch_groups(
    profiles: Profiles, unintegrated: Embedding, batch_names: pd.Series
) -> list[list[str]]:
    """Return the batch names of each group, by descending cell count."""
    groups = _label_components(profiles, unintegrated, np.random.default_rng(0))
    members = sorted(group_rows_by_batch(groups[profiles.batches]), key=len, reverse=True)
    return [sorted(batch_names.iloc[rows].unique()) for rows in members]


def _label_components(
    profiles: Profiles, unintegrated: Embedding, rng: np.random.Generator
) -> np.ndarray:
    """Return each batch's connected component under the relation "has a cell type in common".

    Separation requires evidence, so batches under `MIN_CLUSTER_SIZE` cells join the largest group.
    """
    assert profiles.batches is not None
    groups = np.arange(profiles.n_batches)
    clusters = {
        batch: _cluster_batch(profiles, unintegrated, rows, rng)
        for batch, rows in enumerate(group_rows_by_batch(profiles.batches))
        if len(rows) >= MIN_CLUSTER_SIZE
    }
    if not clusters:
        return np.zeros_like(groups)
    for first, second in combinations(clusters, 2):
        if groups[first] != groups[second] and _has_common_type(clusters[first], clusters[second]):
            groups[groups == groups[second]] = groups[first]
    largest_group = np.bincount(groups[profiles.batches]).argmax()
    groups[~np.isin(np.arange(len(groups)), list(clusters))] = largest_group
    return groups


def _cluster_batch(
    profiles: Profiles, embedding: Embedding, rows: np.ndarray, rng: np.random.Generator
) -> BatchClusters:
    cluster_count = min(len(rows) // MIN_CLUSTER_SIZE, MAX_CLUSTER_COUNT)
    points = (embedding.signal if embedding.signal.size else embedding.coordinates)[rows]
    labels = compute_coarse_partition(embedding.coordinates[rows], cluster_count, rng)
    labels = merge_close_clusters(points, labels, UNIFORM_SPLIT_GAP, MIN_CLUSTER_SIZE)
    matrix = _subsample_features(profiles.matrix[rows])
    if profiles.missing_values:  # levels are not abundances: only the geometry is compared
        matrix = matrix[:, :0]
    means = compute_cluster_profiles(matrix, labels, profiles.log_expression)
    return BatchClusters(points, labels, means)


def _subsample_features(matrix: csr_matrix) -> csr_matrix:
    width = matrix.shape[1]
    return take_columns(matrix, np.arange(0, width, -(-width // MAX_FEATURE_COUNT)))


def _has_common_type(first: BatchClusters, second: BatchClusters) -> bool:
    if _has_common_contrast(first, second):
        return True
    is_displaced = _find_displaced_pairs(first, second) | _find_displaced_pairs(second, first).T
    return any(
        not is_divergent(first.profiles, second.profiles, *pair)
        for pair in np.argwhere(~is_displaced)
    )


def _has_common_contrast(first: BatchClusters, second: BatchClusters) -> bool:
    """Return whether the batches have parallel main contrasts, which batch shifts preserve."""
    cosines = _compute_main_contrasts(first) @ _compute_main_contrasts(second).T
    return bool(np.abs(cosines).max(initial=0) > MIN_CONTRAST_COSINE)


def _compute_main_contrasts(batch: BatchClusters) -> np.ndarray:
    """Return unit-length centroid differences that are at least half the maximum length."""
    centres = compute_centroids(batch.points, batch.labels)
    left, right = np.triu_indices(len(centres), 1)
    contrasts = centres[left] - centres[right]
    lengths = np.linalg.norm(contrasts, axis=1)
    return (contrasts * compute_reciprocal(lengths)[:, None])[lengths >= lengths.max(initial=0) / 2]


def _find_displaced_pairs(reference: BatchClusters, query: BatchClusters) -> np.ndarray:
    """Return a reference x query mask of query clusters nearing another reference cluster."""
    centres = compute_centroids(reference.points, reference.labels)
    is_displaced = []
    for centre in centres:
        axes = centres - centre
        positions = (
            (query.points - centre) @ axes.T * compute_reciprocal(np.square(axes).sum(axis=1))
        )
        means = compute_centroids(positions, query.labels)
        deviations = np.sqrt(
            compute_centroids((positions - means[query.labels]) ** 2, query.labels)
        )
        threshold = np.maximum(MIN_DISPLACEMENT_FRACTION, MIN_DISPLACEMENT_SD * deviations)
        is_displaced.append((means > threshold).any(axis=1))
    return np.array(is_displaced)
