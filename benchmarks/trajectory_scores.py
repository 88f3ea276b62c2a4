"""Similarity of two cell trees, by the three dynverse metrics (Saelens 2019)."""

from itertools import combinations

import igraph
import numpy as np
import pandas as pd
from scipy.stats import spearmanr

from trajectory_data import Tree

N_WAYPOINTS = 100


def score_tree(truth: Tree, inferred: Tree) -> dict[str, float]:
    inferred = simplify_tree(inferred)
    metrics = {
        "edge accuracy": compute_edge_accuracy(truth, inferred),
        "branch F1": compute_branch_f1(truth.branches, inferred.branches),
        "pseudotime correlation": compute_distance_correlation(truth, inferred),
    }
    return metrics | {"geometric mean": float(np.prod(list(metrics.values())) ** (1 / 3))}


def simplify_tree(tree: Tree) -> Tree:
    """Merge each only child into its parent. Parents must precede their children."""
    merged = np.arange(len(tree.parents))
    for branch, parent in enumerate(tree.parents):
        if parent >= 0 and (tree.parents == parent).sum() == 1:
            merged[branch] = merged[parent]
    kept, numbers = np.unique(merged, return_inverse=True)
    parents = np.append(numbers, -1)[tree.parents[kept]]
    return Tree(parents, tree.starts[kept], numbers[tree.branches], tree.times)


def compute_edge_accuracy(truth: Tree, inferred: Tree) -> float:
    """Score the edge edit distance, via the maximum common subgraph."""
    true_graph, inferred_graph = (
        igraph.Graph([(parent + 1, branch + 1) for branch, parent in enumerate(tree.parents)])
        for tree in (truth, inferred)
    )
    common_edge_count = next(
        count
        for count in range(true_graph.ecount(), 0, -1)
        for edges in combinations(range(true_graph.ecount()), count)
        if inferred_graph.subisomorphic_lad(
            true_graph.subgraph_edges(list(edges))
        )  # a tuple is one edge
    )
    total = true_graph.ecount() + inferred_graph.ecount()
    return 1 - (total - 2 * common_edge_count) / (total - 2)


def compute_branch_f1(expected: np.ndarray, inferred: np.ndarray) -> float:
    contingency = pd.crosstab(expected, inferred).to_numpy()
    jaccard = contingency / (
        contingency.sum(axis=0) + contingency.sum(axis=1, keepdims=True) - contingency
    )
    return 2 / (1 / jaccard.max(axis=0).mean() + 1 / jaccard.max(axis=1).mean())


def compute_distance_correlation(truth: Tree, inferred: Tree) -> float:
    waypoints = np.random.default_rng(0).permutation(len(truth.times))[:N_WAYPOINTS]
    true_distances, inferred_distances = (
        compute_tree_distances(tree, waypoints).ravel() for tree in (truth, inferred)
    )
    return max(spearmanr(true_distances, inferred_distances).statistic, 0)


def compute_tree_distances(tree: Tree, waypoints: np.ndarray) -> np.ndarray:
    """Compute the geodesic distance along `tree` from each cell to each of `waypoints`."""
    on_path = np.eye(len(tree.parents), dtype=bool)
    for branch, parent in enumerate(tree.parents):
        if parent >= 0:
            on_path[branch] |= on_path[parent]
    divergence_times = np.where(on_path[:, None] & ~on_path[None], tree.starts, np.inf).min(axis=2)
    divergence_times = np.maximum(divergence_times, divergence_times.T)[
        np.ix_(tree.branches, tree.branches[waypoints])
    ]
    cell_times, waypoint_times = tree.times[:, None], tree.times[waypoints]
    return (
        cell_times
        + waypoint_times
        - 2 * np.minimum(divergence_times, np.minimum(cell_times, waypoint_times))
    )
