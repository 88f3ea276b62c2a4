"""Label propagation from landmark cells to all other cells."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_matrix

from epiweave.clustering.consensus.refinement import fit_linear_discriminant
from epiweave.clustering.partition import Partition
from epiweave.embedding.landmarks import select_non_landmark_rows
from epiweave.numerics.grouped_sums import subsample_rows, sum_by_group
from epiweave.numerics.neighbours import find_nearest_points
from epiweave.numerics.row_blocks import RowBlocks
from epiweave.numerics.sparse import compute_marginal_sums, compute_reciprocal, project_rows

MAX_PROXIES_PER_CLUSTER = 300


def propagate_labels(
    partition: Partition,
    landmarks: np.ndarray,
    assays: Sequence[tuple[csr_matrix, RowBlocks]],
    coordinates: np.ndarray,
    initial_labels: np.ndarray | None = None,
) -> Partition:
    """Label the other cells by linear discriminant analysis, within their `initial_labels`.

    The embedding may not resolve a split from deep in the recursion, so each cell's similarity to
    each cluster's mean profile is also a predictor. `assays` holds, per assay, the landmark matrix
    and the full matrix.
    """
    query_rows, is_assigned = (
        select_non_landmark_rows(landmarks, len(coordinates)),
        partition.labels >= 0,
    )
    if not len(query_rows):
        return partition
    similarities = [
        _compute_centroid_similarities(partition.labels, landmark_matrix, full_matrix[query_rows])
        for landmark_matrix, full_matrix in assays
    ]
    landmark_scores, query_scores = map(np.hstack, zip(*similarities, strict=True))
    training_points = np.hstack([coordinates[landmarks], landmark_scores])[is_assigned]
    axes, offsets = fit_linear_discriminant(training_points, partition.labels[is_assigned])
    scores = np.hstack([coordinates[query_rows], query_scores]) @ axes + offsets
    if initial_labels is not None:
        parents = initial_labels[landmarks][np.unique(partition.labels, return_index=True)[1]]
        scores[initial_labels[query_rows, None] != parents] -= 2 * np.ptp(scores)
    labels = scores.argmax(axis=1)
    rows = np.empty(len(coordinates), int)
    rows[landmarks] = np.arange(len(landmarks))
    rows[query_rows] = _find_proxy_landmarks(
        coordinates[query_rows], labels, coordinates[landmarks], partition.labels
    )
    confidence = np.asarray(partition.confidence)[rows]
    confidence[query_rows] = _reorder_confidence_by_margin(confidence[query_rows], scores, labels)
    return replace(
        partition,
        labels=partition.labels[rows],
        confidence=confidence,
        runs=None if partition.runs is None else partition.runs[:, rows],
        resolutions=None if partition.resolutions is None else partition.resolutions[rows],
    )


def _compute_centroid_similarities(
    labels: np.ndarray, landmark_matrix: csr_matrix, query_matrix: RowBlocks
) -> tuple[np.ndarray, np.ndarray]:
    """Return whitened dot products with each cluster mean, leave-one-out for landmarks."""
    assigned_rows = np.flatnonzero(labels >= 0)
    sizes = np.bincount(labels[assigned_rows])
    means = (sum_by_group(landmark_matrix, labels, len(sizes)) / sizes[:, None]).T
    landmark_scores, assigned_entries = (
        project_rows(landmark_matrix, means),
        (assigned_rows, labels[assigned_rows]),
    )
    size, squared_norms = (
        sizes[labels[assigned_rows]],
        compute_marginal_sums(landmark_matrix, 2)[0][assigned_rows],
    )
    landmark_scores[assigned_entries] = (
        size * landmark_scores[assigned_entries] - squared_norms
    ) * compute_reciprocal(size - 1)
    query_scores = np.concatenate(
        list(query_matrix.iterate_results(lambda block: project_rows(block, means)))
    )
    # The products are nearly collinear; whitening gives them the same weight as the coordinates.
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(landmark_scores.T)))
    whitening = axes / np.sqrt(variances.clip(1e-9 * variances.max() + 1e-30))
    return landmark_scores @ whitening, query_scores @ whitening


def _find_proxy_landmarks(
    points: np.ndarray, labels: np.ndarray, landmark_points: np.ndarray, landmark_labels: np.ndarray
) -> np.ndarray:
    """Return, for each point, a nearby landmark of the same cluster."""
    proxies = np.empty(len(points), int)
    for cluster in np.unique(labels):
        members = np.flatnonzero(landmark_labels == cluster)
        members, rows = subsample_rows(members, MAX_PROXIES_PER_CLUSTER), labels == cluster
        proxies[rows] = members[
            find_nearest_points(points[rows], landmark_points[members], 1).indices[:, 0]
        ]
    return proxies


def _reorder_confidence_by_margin(
    confidence: np.ndarray, scores: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """Permute `confidence` within each cluster so that it increases with the score margin."""
    top_scores = np.sort(scores, axis=1)[:, -2:]
    ranked, order = np.empty_like(confidence), np.lexsort((np.ptp(top_scores, axis=1), labels))
    ranked[order] = confidence[np.lexsort((confidence, labels))]
    return ranked
