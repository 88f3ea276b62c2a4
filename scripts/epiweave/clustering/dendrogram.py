"""The cluster dendrogram, its bootstrap support, and coarse clusters cut from it."""

from typing import NamedTuple

import numpy as np
from scipy.cluster import hierarchy
from scipy.sparse import csr_matrix
from scipy.spatial.distance import squareform

from epiweave.clustering.scores import compute_silhouettes
from epiweave.numerics.grouped_sums import compute_centroids

BOOTSTRAP_COUNT = 100
FEATURE_BLOCK_COUNT = 200


class Dendrogram(NamedTuple):
    """`linkage` is a SciPy linkage matrix; `support` is each row's bootstrap fraction."""

    linkage: np.ndarray
    support: np.ndarray
    correlations: np.ndarray


def build_dendrogram(
    matrix: csr_matrix, coordinates: np.ndarray, labels: np.ndarray, rng: np.random.Generator
) -> Dendrogram:
    """Build an average-linkage tree of cluster profiles, with block-bootstrap support.

    A profile is the linear prediction of the features at the cluster's centroid in the embedding.
    Unlike the mean, it is not noisier for small clusters, and it excludes the covariates that were
    removed from the embedding. The bootstrap resamples blocks of features.
    """
    if (outliers := labels < 0).any():
        matrix, coordinates, labels = matrix[~outliers], coordinates[~outliers], labels[~outliers]
    centred = (coordinates - coordinates.mean(axis=0)).astype(float)
    centres = compute_centroids(centred, labels)
    weights = centred @ np.linalg.lstsq(centred.T @ centred, (centres - centres.mean(axis=0)).T)[0]
    profiles = matrix.T @ weights.astype(np.float32)
    feature_blocks = np.array_split(profiles.astype(float), min(FEATURE_BLOCK_COUNT, len(profiles)))
    products = np.array([block.T @ block for block in feature_blocks])
    linkage = _compute_linkage(products.sum(axis=0))
    resampled = [
        set(_list_clades(_compute_linkage(rng.choice(products, len(products)).sum(axis=0))))
        for _ in range(BOOTSTRAP_COUNT)
    ]
    support = [np.mean([clade in tree for tree in resampled]) for clade in _list_clades(linkage)]
    norms = np.sqrt(products.sum(axis=0).diagonal()) + 1e-30
    return Dendrogram(linkage, np.array(support), products.sum(axis=0) / np.outer(norms, norms))


def compute_coarse_clusters(
    linkage: np.ndarray, distances: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """Return each cluster's group at the tree cut that maximises the mean silhouette."""
    sizes = np.bincount(labels)

    def score_cut(groups: np.ndarray) -> float:
        weights = np.eye(groups.max() + 1)[groups] * sizes[:, None]
        return compute_silhouettes(
            distances @ (weights / weights.sum(axis=0)), groups[labels]
        ).mean()

    return max(hierarchy.cut_tree(linkage).T[:-1], key=score_cut)


def _compute_linkage(products: np.ndarray) -> np.ndarray:
    squared_distances = products.diagonal()[:, None] + products.diagonal() - 2 * products
    return hierarchy.average(np.sqrt(np.maximum(squareform(squared_distances, checks=False), 0)))


def _list_clades(linkage: np.ndarray) -> list[frozenset[int]]:
    members = [frozenset([leaf]) for leaf in range(len(linkage) + 1)]
    for left, right in linkage[:, :2].astype(int):
        members.append(members[left] | members[right])
    return members[len(linkage) + 1 :]
