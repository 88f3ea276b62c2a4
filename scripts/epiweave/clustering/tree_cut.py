"""The dynamic hybrid tree cut (Langfelder, Zhang and Horvath 2008)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

UNASSIGNED = -1

# Computes the distances between two lists of leaves, so the full matrix is never materialised.
DistanceFunction = Callable[[Sequence[int], Sequence[int]], np.ndarray]


class _Thresholds(NamedTuple):
    min_size: int
    cut_height: float
    max_scatter: float
    min_gap: float
    min_split_height: float


@dataclass(eq=False)
class _Branch:
    """A basic branch with `members` in merge order, or a composite of `basic_branches`."""

    members: list[int]
    merge_height: float
    basic_branches: list[_Branch] = field(default_factory=list)
    is_absorbed: bool = False


def cut_tree_dynamically(
    tree: np.ndarray,
    distances: DistanceFunction,
    *,
    min_size: int = 20,
    scatter: float = 0.73,
    split: float = 0.0,
    cut_height: float | None = None,
    assign_globally: bool = False,
) -> np.ndarray:
    """Label the leaves of a SciPy linkage from 0 by descending cluster size, or `UNASSIGNED`.

    Merges above `cut_height` are ignored. `scatter` (maximum core scatter) and `split` (minimum
    split height) are fractions of the height range below it. Unassigned leaves join a cluster of
    their composite branch or, with `assign_globally`, the nearest of all clusters.
    """
    thresholds = _compute_thresholds(tree[:, 2], min_size, scatter, split, cut_height)
    branches, host_branches = _build_branches(tree, distances, thresholds)
    clusters = [
        branch
        for branch in branches
        if not branch.is_absorbed and len(branch.members) >= min_size
        if _is_distinct(branch, distances, thresholds)
    ]
    labels = np.full(len(tree) + 1, UNASSIGNED)
    for label, cluster in enumerate(clusters):
        labels[cluster.members] = label
    for leaves in _group_unassigned_leaves(labels, branches, distances, thresholds):
        candidates = [
            c for c in clusters if assign_globally or c in host_branches.get(leaves[0], [])
        ]
        if (
            nearest := _find_nearest_cluster(leaves, candidates, distances, thresholds.cut_height)
        ) is not None:
            labels[leaves] = clusters.index(nearest)
    return renumber_by_size(labels)


def renumber_by_size(labels: np.ndarray) -> np.ndarray:
    order = np.argsort(-np.bincount(labels[labels != UNASSIGNED]), kind="stable")
    return np.append(np.argsort(order), UNASSIGNED)[labels]


def _compute_thresholds(
    heights: np.ndarray, min_size: int, scatter: float, split: float, cut_height: float | None
) -> _Thresholds:
    base, max_height = heights[max(round(0.05 * len(heights)), 1) - 1], heights[-1]
    cut_height = (
        base + 0.99 * (max_height - base) if cut_height is None else min(cut_height, max_height)
    )
    span = cut_height - base
    return _Thresholds(
        min_size,
        cut_height,
        base + scatter * span,
        0.75 * (1 - scatter) * span,
        base + split * span,
    )


def _build_branches(
    tree: np.ndarray, distances: DistanceFunction, thresholds: _Thresholds
) -> tuple[list[_Branch], dict[int, list[_Branch]]]:
    """Return all basic branches, and those of the composite that absorbed each leaf."""
    nodes = [_Branch([leaf], thresholds.cut_height) for leaf in range(len(tree) + 1)]
    basic_branches, host_branches = [], {}
    for left, right, height, size in tree[tree[:, 2] <= thresholds.cut_height].tolist():
        pair = sorted((nodes[int(left)], nodes[int(right)]), key=lambda node: len(node.members))
        pair[0].merge_height = pair[1].merge_height = height
        failed = next((node for node in pair if _should_absorb(node, distances, thresholds)), None)
        if size == 2:
            merged = _Branch([int(left), int(right)], thresholds.cut_height)
            basic_branches.append(merged)
        elif failed is None:
            merged = _Branch(
                [],
                thresholds.cut_height,
                [p for node in pair for p in node.basic_branches or [node]],
            )
        else:
            merged, failed.is_absorbed = pair[pair[0] is failed], True
            merged.merge_height = thresholds.cut_height
            if merged.basic_branches:
                host_branches.update(dict.fromkeys(failed.members, merged.basic_branches))
            else:
                merged.members += failed.members
        nodes.append(merged)
    return basic_branches, host_branches


def _should_absorb(branch: _Branch, distances: DistanceFunction, thresholds: _Thresholds) -> bool:
    return not branch.basic_branches and (
        len(branch.members) < max(thresholds.min_size, 2)
        or branch.merge_height < thresholds.min_split_height
        or not _is_distinct(branch, distances, thresholds)
    )


def _is_distinct(branch: _Branch, distances: DistanceFunction, thresholds: _Thresholds) -> bool:
    """Return whether the branch's core meets the `max_scatter` and `min_gap` thresholds."""
    base = thresholds.min_size / 2 + 1
    core = branch.members[: int(base + max(len(branch.members) - base, 0) ** 0.5)]
    scatter = distances(core, core).sum() / (len(core) * (len(core) - 1))
    return scatter <= thresholds.max_scatter and branch.merge_height - scatter >= thresholds.min_gap


def _group_unassigned_leaves(
    labels: np.ndarray,
    branches: list[_Branch],
    distances: DistanceFunction,
    thresholds: _Thresholds,
) -> list[list[int]]:
    """Group the unassigned leaves: distinct branches stay together, others are singletons."""
    group_labels = np.arange(len(labels))
    for group_label, branch in enumerate(branches, len(labels)):
        is_unassigned = branch.is_absorbed and labels[branch.members[0]] == UNASSIGNED
        if is_unassigned and _is_distinct(branch, distances, thresholds):
            group_labels[branch.members] = group_label
    groups = np.unique(group_labels[labels == UNASSIGNED])
    return [np.flatnonzero(group_labels == group).tolist() for group in groups]


def _find_nearest_cluster(
    leaves: list[int], clusters: list[_Branch], distances: DistanceFunction, cut_height: float
) -> _Branch | None:
    """Return the cluster at minimum mean distance, if within `cut_height` or its radius."""
    if not clusters:
        return None
    means = [distances(leaves, cluster.members).mean() for cluster in clusters]
    nearest = clusters[int(np.argmin(means))]
    members = nearest.members
    if min(means) < cut_height or min(means) < distances(members, members).sum(1).max() / (
        len(members) - 1
    ):
        return nearest
    return None
