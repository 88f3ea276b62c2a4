"""Cluster quality metrics: silhouettes, and agreement with reference labels."""

from typing import Any

import numpy as np
import pandas as pd

from epiweave.numerics.grouped_sums import build_indicator_matrix
from epiweave.numerics.parallel import map_ordered, split_into_blocks
from epiweave.qc.metadata.columns import find_column, to_string_labels

SAMPLE_SIZE_PER_CLUSTER = 100


def compute_mean_cluster_distances(coordinates: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return cells x clusters: the mean distance to a subsample of each, excluding self."""
    shuffled = pd.Series(labels).sample(frac=1, random_state=0)
    sample = shuffled.groupby(shuffled).head(SAMPLE_SIZE_PER_CLUSTER).index.to_numpy()
    membership = build_indicator_matrix(labels[sample])
    points = (coordinates - coordinates.mean(axis=0)).astype(float)
    squared_norms = np.square(points).sum(axis=1)

    def sum_distances(rows: slice) -> np.ndarray:
        squares = (
            squared_norms[rows, None] + squared_norms[sample] - 2 * points[rows] @ points[sample].T
        )
        return np.sqrt(np.maximum(squares, 0)) @ membership

    block_sums = map_ordered(sum_distances, split_into_blocks(len(labels), 200))
    counts = np.tile(np.bincount(labels[sample]), (len(labels), 1))
    counts[sample, labels[sample]] -= 1
    return np.concatenate(list(block_sums)) / np.maximum(counts, 1)


def compute_silhouettes(distances: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each cell's silhouette (Rousseeuw 1987), from its mean cluster `distances`."""
    if labels.max() == 0:
        return np.zeros(len(labels))
    is_assigned_cluster = np.eye(distances.shape[1], dtype=bool)[labels]
    within, between = (
        distances[is_assigned_cluster],
        np.where(is_assigned_cluster, np.inf, distances).min(axis=1),
    )
    is_not_singleton = np.bincount(labels)[labels] > 1
    return is_not_singleton * (between - within) / np.maximum(within, between).clip(1e-12)


def compute_mean_silhouette(coordinates: np.ndarray, labels: np.ndarray) -> float:
    return float(
        compute_silhouettes(compute_mean_cluster_distances(coordinates, labels), labels).mean()
    )


def compute_agreement_scores(
    reference_labels: np.ndarray, clusters: np.ndarray
) -> dict[str, float]:
    from sklearn import metrics

    return {
        "ari": metrics.adjusted_rand_score(reference_labels, clusters),
        "ami": metrics.adjusted_mutual_info_score(reference_labels, clusters),
        "homogeneity": metrics.homogeneity_score(reference_labels, clusters),
    }


def compute_jaccard_table(counts: pd.DataFrame) -> pd.DataFrame:
    """Convert a contingency table of cell counts to Jaccard indices."""
    union_sizes = counts.sum(axis=1).to_numpy()[:, None] + counts.sum().to_numpy() - counts
    return counts / union_sizes


def compare_with_labels(cells: pd.DataFrame, labels: str) -> tuple[pd.Series, dict[str, Any]]:
    """Name each cluster after the reference label with the highest Jaccard index.

    Return each cell's cluster name, and the agreement scores.
    """
    column = find_column(labels, cells.columns, "labels")
    labelled = cells[cells[column].notna()]
    if labelled.empty:
        return pd.Series(None, cells.index, object), {"column": column}
    reference_labels = to_string_labels(labelled[column])
    names = compute_jaccard_table(pd.crosstab(labelled["cluster"], reference_labels)).idxmax(axis=1)
    suffixes = names.groupby(names).cumcount() + 1
    names = names.mask(names.duplicated(keep=False), names + " " + suffixes.astype(str))
    scores = compute_agreement_scores(
        pd.factorize(reference_labels)[0], labelled["cluster"].cat.codes.to_numpy()
    )
    return cells["cluster"].astype(object).map(names.to_dict()), {"column": column, **scores}
