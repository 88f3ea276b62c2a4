"""Detection of outlying populations that are too small for graph clustering."""

import numpy as np
from scipy.special import chdtri, ndtri

from epiweave.numerics.cluster_gaps import ClusterMoments, merge_close_clusters
from epiweave.numerics.partitions import cluster_ward

OUTLIER_P_VALUE = 1e-3
# A group's gap must exceed that of an equally large tail of a normal distribution by this much.
MIN_GAP_EXCESS = 0.5
MAX_GROUPS = 30
ITERATION_COUNT = 3


def find_rare_groups(
    points: np.ndarray, labels: np.ndarray, min_size: int, rng: np.random.Generator
) -> np.ndarray:
    """Cluster the outliers, and keep the well-separated groups of at least `min_size` cells.

    Return each cell's zero-based group, or -1.
    """
    groups = np.full(len(labels), -1)
    outliers = np.flatnonzero(
        _compute_outlier_scores(points, labels) > chdtri(points.shape[1], OUTLIER_P_VALUE)
    )
    if len(outliers) < min_size:
        return groups
    outlier_labels = cluster_ward(
        points[outliers], min(len(outliers) // min_size + 1, MAX_GROUPS), rng
    )
    outlier_labels = merge_close_clusters(points[outliers], outlier_labels, 2, 0)
    for group in np.flatnonzero(np.bincount(outlier_labels) >= min_size):
        members = _grow_group(points, labels, outliers[outlier_labels == group])
        if len(members) >= min_size and (groups[members] < 0).all():
            groups[members] = groups.max() + 1
    return groups


def _compute_outlier_scores(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each cell's sum of squared robust z-scores (median and MAD) within its cluster."""
    scores = np.zeros(len(points))
    for cluster in range(labels.max() + 1):
        cluster_points = points[labels == cluster]
        distances = np.abs(cluster_points - np.median(cluster_points, axis=0))
        robust_deviations = 1.4826 * np.median(distances, axis=0) + 1e-12
        scores[labels == cluster] = np.square(distances / robust_deviations).sum(axis=1)
    return scores


def _grow_group(points: np.ndarray, labels: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Reassign the cells of the modal cluster of `members` by a linear discriminant.

    Return the group's rows, or none if its excess gap is below `MIN_GAP_EXCESS`.
    """
    rows = np.union1d(np.flatnonzero(labels == np.bincount(labels[members]).argmax()), members)
    is_member = np.isin(rows, members)
    for _ in range(ITERATION_COUNT):
        if not 0 < is_member.sum() < len(rows) / 2:
            return rows[:0]
        projections = (
            points[rows]
            @ ClusterMoments(points[rows], is_member.astype(int)).compute_discriminant_axes(1)[0]
        )
        background_mean, group_mean = projections[~is_member].mean(), projections[is_member].mean()
        is_member = projections > background_mean + 0.6 * (group_mean - background_mean)
    trial_labels = labels.copy()
    trial_labels[rows[is_member]] = new_label = labels.max() + 1
    if not np.bincount(trial_labels, minlength=new_label + 1).all():
        return rows[:0]
    moments = ClusterMoments(points, trial_labels)
    fractions = moments.sizes[new_label] / (moments.sizes[new_label] + moments.sizes[:new_label])
    excess = moments.compute_gaps(new_label)[:new_label] - compute_tail_gap(fractions)
    return rows[is_member] if excess.min() >= MIN_GAP_EXCESS else rows[:0]


def compute_tail_gap(fractions: np.ndarray) -> np.ndarray:
    """Return the gap between a normal distribution's tail of each fraction and the remainder.

    It rises from 2.65 for a half to 3.0 for 8% and 4.4 for 0.2%, so no single threshold fits.
    """
    cut = -ndtri(fractions)
    density = np.exp(-(cut**2) / 2) / np.sqrt(2 * np.pi)
    means = np.array([density / fractions, -density / (1 - fractions)])
    variances = 1 + cut * means - means**2
    return (means[0] - means[1]) / np.sqrt(variances.mean(axis=0))
