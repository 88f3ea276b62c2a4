"""Batch integration that preserves batch-specific cell types.

Each batch is first translated as a whole. Harmony or BBKNN then removes the cell-type-specific
batch effects.
"""

from functools import partial

import numpy as np
from scipy.sparse import csr_matrix, diags

from epiweave.embedding.integration.balanced_neighbours import (
    build_balanced_graphs,
    build_balanced_graphs_by_group,
)
from epiweave.embedding.profiles import Profiles
from epiweave.numerics.decomposition import compute_principal_axes
from epiweave.numerics.graphs import GraphBuilder, build_knn_graphs
from epiweave.numerics.grouped_sums import (
    build_indicator_matrix,
    compute_centroids,
    renumber_labels,
)
from epiweave.numerics.neighbours import find_nearest_points
from epiweave.numerics.parallel import THREADS
from epiweave.numerics.partitions import detect_communities
from epiweave.numerics.sparse import compute_reciprocal
from epiweave.qc.metadata.batches import group_rows_by_batch

MAX_BATCH_COMPONENTS = 64
MIN_RETAINED_COMPONENTS = 24
ANCHOR_CELL_COUNT = 6_000
MIN_ANCHORS_PER_BATCH = 30
NEIGHBOUR_COUNT = 20
MIN_MUTUAL_CANDIDATES = 3
SHIFT_ROUNDS = 4
COMMUNITY_ROUNDS = 2
RIDGE_PENALTY = 2
CELLS_PER_CLUSTER = 30
MAX_HARMONY_CLUSTERS = 100
# Half of Harmony's default diversity penalty. The batches are already aligned, and a higher value
# over-corrects batch-specific cell types.
HARMONY_THETA = 1


def count_batch_components(profiles: Profiles) -> int:
    """Return the number of extra components to compute: one per additional batch."""
    return min(profiles.n_batches - 1, MAX_BATCH_COMPONENTS)


def select_graph_builder(profiles: Profiles) -> GraphBuilder:
    if profiles.integration == "bbknn" and profiles.batches is not None:
        groups = _get_batch_groups(profiles)
        return partial(build_balanced_graphs_by_group, batches=profiles.batches, groups=groups)
    return build_knn_graphs


def integrate_batches(
    scores: np.ndarray,
    weighted: np.ndarray,
    depth_scaling: np.ndarray,
    profiles: Profiles,
    rng: np.random.Generator,
) -> np.ndarray:
    """Remove batch effects from `scores`, and drop the components that only they occupied.

    Neighbours are found in `weighted`, which is less noisy. Batch effects scale with depth, like
    all signal, so `depth_scaling` is divided out during the correction.
    """
    assert profiles.batches is not None
    points = weighted / depth_scaling
    corrected = points.copy()
    for rows in group_rows_by_batch(_get_batch_groups(profiles)):
        if (batches := renumber_labels(profiles.batches[rows])).any():
            corrected[rows] = _correct_batches(points[rows], batches, profiles.integration, rng)
    scores = (
        scores
        - depth_scaling * (points - corrected) @ np.linalg.lstsq(weighted, scores, rcond=1e-6)[0]
    )
    scores -= scores.mean(axis=0)
    count = max(scores.shape[1] - count_batch_components(profiles), MIN_RETAINED_COMPONENTS)
    return scores @ compute_principal_axes(scores)[:, :count]


def _get_batch_groups(profiles: Profiles) -> np.ndarray:
    if profiles.batch_groups is None:
        return np.zeros(len(profiles.log_depth), np.intp)
    return profiles.batch_groups


def _correct_batches(
    points: np.ndarray, batches: np.ndarray, method: str | None, rng: np.random.Generator
) -> np.ndarray:
    anchor_rows = _sample_anchor_rows(batches, rng)
    corrected = points - _estimate_batch_shifts(points[anchor_rows], batches[anchor_rows])[batches]
    if method == "harmony":
        return _run_harmony(corrected, batches, rng)
    for _ in range(COMMUNITY_ROUNDS):
        groups = _detect_balanced_communities(corrected, batches, anchor_rows, rng)
        corrected = corrected - _estimate_batch_offsets(
            corrected, groups, renumber_labels(groups * len(batches) + batches)
        )
    return corrected


def _sample_anchor_rows(batches: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    batch_rows = group_rows_by_batch(batches)
    max_per_batch = max(ANCHOR_CELL_COUNT // len(batch_rows), MIN_ANCHORS_PER_BATCH)
    return np.sort(np.concatenate([rng.permutation(rows)[:max_per_batch] for rows in batch_rows]))


def _estimate_batch_shifts(points: np.ndarray, batches: np.ndarray) -> np.ndarray:
    """Estimate the per-batch translation that aligns mutual neighbours (Haghverdi 2018).

    Batch means would be confounded by cell-type composition, and Harmony alone cannot align distant
    batches.
    """
    membership = build_indicator_matrix(batches)
    shifts = np.zeros((membership.shape[1], points.shape[1]))
    for _ in range(SHIFT_ROUNDS):
        corrected = points - shifts[batches]
        graph = _build_mutual_neighbour_graph(corrected, batches)
        batch_laplacian = membership.T @ (diags(graph.sum(axis=1).A1) - graph)
        shifts += np.linalg.lstsq(
            (batch_laplacian @ membership).toarray(), batch_laplacian @ corrected, rcond=1e-9
        )[0]
    return shifts - shifts[batches].mean(axis=0)


def _build_mutual_neighbour_graph(points: np.ndarray, batches: np.ndarray) -> csr_matrix:
    """Build the graph of mutual nearest neighbours between batches.

    Long edges are down-weighted, because they connect cell types that have no counterpart.
    """
    batch_rows = [rows for rows in group_rows_by_batch(batches) if len(rows) > 1]
    k = max(NEIGHBOUR_COUNT // max(len(batch_rows), 1), MIN_MUTUAL_CANDIDATES)
    directed = csr_matrix((len(points),) * 2)
    for rows in batch_rows:
        queries = np.flatnonzero(batches != batches[rows[0]])
        indices, distances = find_nearest_points(
            points[queries], points[rows], min(k, len(rows) - 1)
        )
        edges = queries.repeat(indices.shape[1]), rows[indices].ravel()
        directed += csr_matrix((distances.ravel().astype(float) + 1e-12, edges), directed.shape)
    graph = directed.multiply(directed.T).tocsr()
    if graph.nnz:
        graph.data = (1 + graph.data / np.median(graph.data)) ** -2
    return graph


def _run_harmony(points: np.ndarray, batches: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    from harmonypy import run_harmony

    return run_harmony(
        points.T,
        {"batch": batches},
        "batch",
        theta=HARMONY_THETA,
        nclust=int(np.clip(len(points) // CELLS_PER_CLUSTER, 2, MAX_HARMONY_CLUSTERS)),
        random_state=int(rng.integers(2**31)),
        ncores=THREADS.get(),
        verbose=False,
    ).Z_corr


def _detect_balanced_communities(
    points: np.ndarray, batches: np.ndarray, anchor_rows: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Run Leiden on the BBKNN graph of `anchor_rows`; label other cells by nearest anchor."""
    normalised = points * compute_reciprocal(np.linalg.norm(points, axis=1, keepdims=True))
    graphs = build_balanced_graphs(normalised[anchor_rows], NEIGHBOUR_COUNT, batches[anchor_rows])
    groups = detect_communities(graphs.connectivities, "leiden", 1, rng)
    return renumber_labels(
        groups[find_nearest_points(normalised, normalised[anchor_rows], 1).indices[:, 0]]
    )


def _estimate_batch_offsets(
    points: np.ndarray, groups: np.ndarray, strata: np.ndarray
) -> np.ndarray:
    """Estimate each cell's batch offset within its group, by ridge regression (Park 2020)."""
    sizes = np.bincount(strata)[:, None]
    offsets = compute_centroids(points - compute_centroids(points, groups)[groups], strata)
    return (offsets * sizes / (sizes + RIDGE_PENALTY))[strata]
