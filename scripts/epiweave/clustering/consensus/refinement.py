"""Reassignment of boundary cells by linear discriminant analysis (LDA)."""

import numpy as np

from epiweave.numerics.grouped_sums import compute_centroids, renumber_labels

ITERATION_COUNT = 5
DOMINANT_CLUSTER_FRACTION = 0.75


def refine_labels(coordinates: np.ndarray, signal: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Refit LDA and reassign the cells, `ITERATION_COUNT` times.

    Graph clustering assigns a boundary cell from a few noisy neighbours; LDA uses all cells.
    """
    # A dominant cluster lies at the origin, so L2 normalisation scatters it over the others.
    is_dominated = np.bincount(labels).max() > DOMINANT_CLUSTER_FRACTION * len(labels)
    points = np.hstack([coordinates, signal / signal.std()]) if is_dominated else coordinates
    for _ in range(ITERATION_COUNT):
        axes, offsets = fit_linear_discriminant(points, labels)
        labels = renumber_labels((points @ axes + offsets).argmax(axis=1))
    return labels


def fit_linear_discriminant(
    points: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fit LDA: `points @ axes + offsets` is each cluster's log posterior, up to a constant."""
    means = compute_centroids(points, labels)
    deviations = points - means[labels]
    covariance = deviations.T @ deviations / len(points)
    ridge = (covariance.trace() / len(points) + 1e-12) * np.eye(len(covariance))
    axes = np.linalg.solve(covariance + ridge, means.T)
    return axes, np.log(np.bincount(labels)) - (means.T * axes).sum(axis=0) / 2
