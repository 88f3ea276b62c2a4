"""The lineage tree implied by fate probabilities (after Lynch 2022)."""

from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np

# Added to every probability, so that the ratio of two negligible probabilities is near 1.
PSEUDO_PROBABILITY = 0.01


@dataclass(frozen=True)
class LineageTree:
    """Branch 0 is the trunk, whose parent is -1. Parents precede their children.

    `fates` is a branches x fates mask of reachable fates. `branches` is each cell's branch.
    """

    parents: np.ndarray
    starts: np.ndarray
    fates: np.ndarray
    branches: np.ndarray


@dataclass(frozen=True, eq=False)
class _Lineage:
    """One fate, or several fates up to the `branch_time` at which they diverge.

    `log_ratio` is the log of each cell's probability of the lineage over the root's. `members`
    marks the cells biased towards it.
    """

    fates: list[int]
    log_ratio: np.ndarray
    members: np.ndarray
    branch_time: float = np.inf
    children: tuple[_Lineage, ...] = ()


def build_lineage_tree(
    fates: np.ndarray, pseudotime: np.ndarray, root: int, saddle_times: np.ndarray, odds: float
) -> LineageTree:
    """Merge the two lineages that diverge latest, until one remains.

    Two lineages diverge when most of their cells are committed, with odds over `odds` times the
    root's, and no later than their entry in the fates x fates `saddle_times`.
    """

    def compute_log_ratio(fate_indices: list[int]) -> np.ndarray:
        probabilities = fates[:, fate_indices].sum(axis=1) + PSEUDO_PROBABILITY
        return np.log(probabilities / probabilities[root])

    @cache
    def compute_branch_time(a: _Lineage, b: _Lineage) -> float:
        members = a.members | b.members
        is_committed = np.abs(a.log_ratio - b.log_ratio)[members] > np.log(odds)
        saddle_time = saddle_times[np.ix_(a.fates, b.fates)].max()
        return min(
            _find_change_point(pseudotime[members], is_committed),
            saddle_time,
            a.branch_time,
            b.branch_time,
        )

    lineages = [
        _Lineage([fate], compute_log_ratio([fate]), compute_log_ratio([fate]) >= 0)
        for fate in range(len(saddle_times))
    ]
    while len(lineages) > 1:
        a, b = max(combinations(lineages, 2), key=lambda pair: compute_branch_time(*pair))
        fate_indices = a.fates + b.fates
        merged = _Lineage(
            fate_indices,
            compute_log_ratio(fate_indices),
            a.members | b.members,
            compute_branch_time(a, b),
            (a, b),
        )
        lineages = [merged, *(lineage for lineage in lineages if lineage not in (a, b))]
    return _assign_branches(lineages[0], pseudotime)


def _assign_branches(trunk: _Lineage, pseudotime: np.ndarray) -> LineageTree:
    """Assign each cell to a branch, following the larger `log_ratio` up to its pseudotime."""
    order, parents, starts = [trunk], [-1], [0.0]
    branches = np.zeros(len(pseudotime), int)
    for branch, lineage in enumerate(order):
        if lineage.children:
            first, second = lineage.children
            is_downstream = (branches == branch) & (pseudotime > lineage.branch_time)
            branches[is_downstream] = (
                len(order) + (second.log_ratio > first.log_ratio)[is_downstream]
            )
            order += lineage.children
            parents += [branch] * 2
            starts += [lineage.branch_time] * 2
    is_reachable = np.array([np.isin(range(len(trunk.fates)), lineage.fates) for lineage in order])
    return LineageTree(np.array(parents), np.array(starts), is_reachable, branches)


def _find_change_point(pseudotime: np.ndarray, is_committed: np.ndarray) -> float:
    """Return the pseudotime that best separates uncommitted from committed cells."""
    order = np.argsort(pseudotime, kind="stable")
    return float(pseudotime[order][np.cumsum(np.where(is_committed[order], -1, 1)).argmax()])
