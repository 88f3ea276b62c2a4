"""Basic clustering algorithms: graph community detection, k-means and Ward linkage."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_matrix, triu

from epiweave.numerics.graphs import seed_igraph
from epiweave.numerics.grouped_sums import renumber_labels
from epiweave.numerics.neighbours import find_nearest_points

MAX_WARD_CELLS = 4_000
_MAX_BISECTIONS = 20


def detect_communities(
    graph: csr_matrix, method: str, resolution: float, rng: np.random.Generator
) -> np.ndarray:
    """Optimise modularity with `method`, which is `leiden` or `louvain`."""
    import igraph

    edges = triu(graph, 1).tocoo()
    network = igraph.Graph(graph.shape[0], zip(edges.row.tolist(), edges.col.tolist(), strict=True))
    seed_igraph(rng)
    weights = edges.data.tolist()
    if method == "louvain":
        return np.array(network.community_multilevel(weights, resolution=resolution).membership)
    return np.array(network.community_leiden("modularity", weights, resolution).membership)


def search_resolution(
    count: int, cluster_at_resolution: Callable[[float], np.ndarray]
) -> np.ndarray:
    """Bisect the resolution, and return labels with `count` clusters or the least excess."""
    low, high = np.log([1e-3, 100.0])
    labels = None
    for _ in range(_MAX_BISECTIONS):
        middle = (low + high) / 2
        trial_labels = cluster_at_resolution(float(np.exp(middle)))
        if trial_labels.max() + 1 == count:
            return trial_labels
        if trial_labels.max() + 1 > count:
            labels, high = trial_labels, middle
        else:
            low = middle
    return trial_labels if labels is None else labels


def cluster_kmeans(coordinates: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    from sklearn.cluster import KMeans

    model = KMeans(min(count, len(coordinates)), n_init=10, random_state=rng.integers(2**31))
    return renumber_labels(model.fit_predict(coordinates))


def cluster_ward(coordinates: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Apply Ward linkage to a subsample; other cells get their nearest sampled cell's label."""
    from scipy.cluster import hierarchy

    sample = coordinates[np.sort(rng.permutation(len(coordinates))[:MAX_WARD_CELLS])]
    labels = hierarchy.fcluster(hierarchy.ward(sample), count, "maxclust") - 1
    if len(sample) == len(coordinates):
        return labels
    return labels[find_nearest_points(coordinates, sample, 1).indices[:, 0]]
