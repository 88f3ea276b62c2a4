"""Cluster separation along Fisher's linear discriminant.

The gap is the distance between two cluster means in standard deviations. Splitting a normal or a
uniform distribution at its median also gives a positive gap; those two values are the thresholds
that a split must exceed.
"""

import numpy as np

from epiweave.numerics.grouped_sums import compute_centroids, renumber_labels
from epiweave.numerics.partitions import cluster_kmeans

NORMAL_SPLIT_GAP = 2 * np.sqrt(2 / (np.pi - 2))
UNIFORM_SPLIT_GAP = np.sqrt(12)
MIN_DENSITY_Z_SCORE = 3
_RIDGE = 0.1


class ClusterMoments:
    """Size, mean and covariance of each cluster: the sufficient statistics for merging."""

    def __init__(self, points: np.ndarray, labels: np.ndarray) -> None:
        self.sizes, self.means = (
            np.bincount(labels).astype(float),
            compute_centroids(points, labels),
        )
        deviations = points - self.means[labels]
        cluster_deviations = np.split(
            deviations[np.argsort(labels)], np.bincount(labels).cumsum()[:-1]
        )
        self.covariances = np.array([block.T @ block / len(block) for block in cluster_deviations])

    def compute_discriminant_axes(self, cluster: int) -> np.ndarray:
        """Return Fisher's discriminant of `cluster` against each cluster.

        The ridge penalty increases for small clusters.
        """
        n_dimensions, totals = self.means.shape[1], self.sizes + self.sizes[cluster]
        scatter = self.covariances * self.sizes[:, None, None]
        pooled = (scatter + scatter[cluster]) / totals[:, None, None]
        ridge = (_RIDGE + n_dimensions / (n_dimensions + totals)) * np.einsum("kii->k", pooled)
        pooled += (ridge / n_dimensions + 1e-18)[:, None, None] * np.eye(n_dimensions)
        return np.linalg.solve(pooled, (self.means[cluster] - self.means)[..., None])[..., 0]

    def compute_gaps(self, cluster: int) -> np.ndarray:
        """Return the gap from `cluster` to each cluster, minus bias and two standard errors."""
        axes = self.compute_discriminant_axes(cluster)
        variance = np.einsum(
            "ki,kij,kj->k", axes, (self.covariances + self.covariances[cluster]) / 2, axes
        )
        gap = (axes * (self.means[cluster] - self.means)).sum(axis=1) / np.sqrt(variance + 1e-18)
        sampling_variance = 1 / self.sizes + 1 / self.sizes[cluster]
        gap = np.sqrt(np.maximum(gap**2 - axes.shape[1] * sampling_variance, 0))
        return gap - 2 * np.sqrt(
            sampling_variance + gap**2 / (2 * (self.sizes + self.sizes[cluster]))
        )

    def merge_clusters(self, target: int, source: int) -> None:
        total = self.sizes[target] + self.sizes[source]
        fraction, mean_difference = (
            self.sizes[source] / total,
            self.means[source] - self.means[target],
        )
        self.covariances[target] += fraction * (self.covariances[source] - self.covariances[target])
        self.covariances[target] += (
            fraction * (1 - fraction) * np.outer(mean_difference, mean_difference)
        )
        self.means[target] += fraction * mean_difference
        self.sizes[target] = total


def merge_close_clusters(
    points: np.ndarray,
    labels: np.ndarray,
    min_gap: float,
    min_size: int,
    min_cluster_count: int = 1,
) -> np.ndarray:
    """Merge the closest pairs until all gaps reach `min_gap` and all sizes reach `min_size`.

    Merging stops at `min_cluster_count` clusters.
    """
    labels = renumber_labels(labels)
    moments, merged_labels = ClusterMoments(points, labels), np.arange(labels.max() + 1)
    gaps = np.array([moments.compute_gaps(cluster) for cluster in merged_labels])
    np.fill_diagonal(gaps, np.inf)
    for _ in range(len(merged_labels) - min_cluster_count):
        is_active = merged_labels == np.arange(len(merged_labels))
        small_clusters = np.flatnonzero(is_active & (moments.sizes < min_size))
        if len(small_clusters):
            source = int(small_clusters[moments.sizes[small_clusters].argmin()])
            distances = np.linalg.norm(moments.means - moments.means[source], axis=1)
            target = int(np.where(np.isfinite(gaps[source]), distances, np.inf).argmin())
        elif gaps.min() < min_gap:
            target, source = divmod(int(gaps.argmin()), len(gaps))
        else:
            break
        moments.merge_clusters(target, source)
        merged_labels[merged_labels == source] = target
        gaps[source] = gaps[:, source] = np.inf
        gaps[target] = gaps[:, target] = np.where(
            np.isfinite(gaps[target]), moments.compute_gaps(target), np.inf
        )
    return renumber_labels(merged_labels[labels])


def merge_tail_clusters(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Merge a cluster into a larger one if it is significantly sparser than their boundary.

    Only the input clusters are tested; iterating would merge a whole continuum.
    """
    moments, z_scores = ClusterMoments(points, labels), {}
    for tail, size in enumerate(moments.sizes):
        axes, is_adjacent = (
            moments.compute_discriminant_axes(tail),
            moments.compute_gaps(tail) < UNIFORM_SPLIT_GAP,
        )
        for parent in np.flatnonzero(is_adjacent & (moments.sizes > size)):
            projections = _rescale_projections(
                *(points[labels == cluster] @ axes[parent] for cluster in (tail, parent))
            )
            boundary_count, tail_count = np.histogram(
                np.concatenate(projections), [0.25, 0.75, 1.25]
            )[0]
            z_scores[tail, parent] = (boundary_count - tail_count) / np.sqrt(
                boundary_count + tail_count + 1
            )
    merged_labels = np.arange(len(moments.sizes))
    for tail, parent in sorted(z_scores, key=z_scores.__getitem__, reverse=True):
        is_unmerged = merged_labels[tail] == tail and (merged_labels == tail).sum() == 1
        if (
            z_scores[tail, parent] > MIN_DENSITY_Z_SCORE
            and is_unmerged
            and merged_labels[parent] == parent
        ):
            merged_labels[tail] = parent
    return renumber_labels(merged_labels[labels])


def adjust_cluster_count(
    points: np.ndarray, labels: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Merge the closest clusters, or bisect the most dispersed, until there are `count`."""
    labels = merge_close_clusters(points, labels, np.inf, 0, count)
    for new_label in range(labels.max() + 1, count):
        squared_distances = np.square(points - compute_centroids(points, labels)[labels]).sum(
            axis=1
        )
        rows = np.flatnonzero(labels == np.bincount(labels, squared_distances).argmax())
        if not (halves := cluster_kmeans(points[rows], 2, rng)).any():
            break
        labels[rows[halves == 1]] = new_label
    return labels


def compute_assignment_confidence(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each cell's assignment confidence (0 to 1), minimised over cluster boundaries.

    It is at most 0.5 where the density at a boundary is as high as within the clusters.
    """
    moments, confidence = ClusterMoments(points, labels), np.ones(len(labels))
    points_by_cluster = [points[labels == cluster] for cluster in range(len(moments.sizes))]
    for label, cluster_points in enumerate(points_by_cluster):
        min_confidence = np.ones(len(cluster_points))
        for other_label, axis in enumerate(moments.compute_discriminant_axes(label)):
            if other_label != label:
                min_confidence = np.minimum(
                    min_confidence,
                    _compute_pair_confidence(
                        cluster_points @ axis, points_by_cluster[other_label] @ axis
                    ),
                )
        confidence[labels == label] = min_confidence
    return confidence


def _rescale_projections(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rescale projections so that the mean of `first` is 1 and that of `second` is 0."""
    mean_difference = first.mean() - second.mean() + 1e-18
    return (first - second.mean()) / mean_difference, (second - second.mean()) / mean_difference


def _compute_pair_confidence(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    first, second = _rescale_projections(first, second)
    # Student's t with four degrees of freedom, for robustness to outliers.
    first_density, second_density = (
        (1 + (first - centre) ** 2 / (4 * projections.var() + 1e-6)) ** -2.5
        / (projections.std() + 1e-3)
        for centre, projections in ((1, first), (0, second))
    )
    counts = np.histogram(np.concatenate([first, second]), np.arange(-0.25, 1.3, 0.1))[0]
    density = np.convolve(counts, [1, 2, 3, 2, 1], "valid") + 1.0
    dip = max(1 - density[1:-1].min() / min(density[0], density[-1]), 0)
    return first_density / (first_density + second_density) * (1 + dip) / 2
