"""Repeated clustering of subsamples, as input to one consensus split."""

import numpy as np

from epiweave.embedding.embed import Embedding
from epiweave.numerics.cluster_gaps import merge_close_clusters
from epiweave.numerics.graphs import build_shared_neighbour_graph
from epiweave.numerics.neighbours import (
    Neighbours,
    find_cell_neighbours,
    find_nearest_points,
    restrict_neighbours,
)
from epiweave.numerics.partitions import cluster_ward, detect_communities
from epiweave.settings import ClusteringSettings

SUBSAMPLE_FRACTION = 0.8
MAX_CELLS = 12_000
NEIGHBOUR_COUNT = 15
# Deliberately high: over-splitting is merged afterwards, but under-splitting is not recoverable.
RESOLUTION_RANGE = (1, 3)


def cluster_subsamples(
    embedding: Embedding, min_gap: float, settings: ClusteringSettings, rng: np.random.Generator
) -> np.ndarray:
    """Return runs x cells labels. Unsampled cells get their neighbours' majority label."""
    coordinates, signal = embedding.coordinates, embedding.signal
    pool = np.sort(rng.permutation(len(coordinates))[:MAX_CELLS])
    k = min(NEIGHBOUR_COUNT, max(len(pool) // 5, 2))
    pool_neighbours = find_cell_neighbours(coordinates[pool], 2 * k)
    voting_neighbours = (
        pool_neighbours
        if len(pool) == len(coordinates)
        else find_nearest_points(coordinates, coordinates[pool], 2 * k)
    )
    runs = []
    for resolution in np.geomspace(*RESOLUTION_RANGE, settings["n_runs"]):
        sampled_rows = np.sort(
            rng.permutation(len(pool))[: int(np.ceil(SUBSAMPLE_FRACTION * len(pool)))]
        )
        if settings["split"] == "ward":
            count = round(resolution * (signal.shape[1] + 1))
            sample_labels = cluster_ward(coordinates[pool[sampled_rows]], max(count, 2), rng)
        else:
            graph = build_shared_neighbour_graph(
                _select_sampled_neighbours(pool_neighbours, sampled_rows, len(pool), k)[
                    sampled_rows
                ]
            )
            sample_labels = detect_communities(graph, "leiden", resolution, rng)
        sample_labels = merge_close_clusters(
            signal[pool[sampled_rows]],
            sample_labels,
            min_gap,
            int(SUBSAMPLE_FRACTION * settings["min_size"]),
        )
        labels = _compute_majority_labels(
            sample_labels[_select_sampled_neighbours(voting_neighbours, sampled_rows, len(pool), k)]
        )
        labels[pool[sampled_rows]] = sample_labels
        runs.append(labels)
    return np.array(runs)


def _select_sampled_neighbours(
    neighbours: Neighbours, sampled_rows: np.ndarray, n_pooled: int, k: int
) -> np.ndarray:
    """Return `k` sampled neighbours per cell, padding short lists with the nearest one."""
    indices = restrict_neighbours(neighbours.indices, sampled_rows, n_pooled, k)
    return np.where(indices < 0, np.maximum(indices[:, :1], 0), indices)


def _compute_majority_labels(votes: np.ndarray) -> np.ndarray:
    n_cells, n_clusters = len(votes), votes.max() + 1
    keys = (np.arange(n_cells)[:, None] * n_clusters + votes).ravel()
    return np.bincount(keys, minlength=n_cells * n_clusters).reshape(n_cells, -1).argmax(axis=1)
