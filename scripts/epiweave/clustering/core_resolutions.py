"""CORE (Senabouth 2019): cut one Ward tree at many heights, and keep the most stable partition."""

from collections.abc import Callable
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import ward
from scipy.spatial.distance import cdist

from epiweave.clustering.tree_cut import UNASSIGNED, cut_tree_dynamically, renumber_by_size
from epiweave.numerics.neighbours import find_nearest_points

MAX_TREE_CELLS = 4000
MAX_OUTLIER_ROUNDS = 5


class CoreResult(NamedTuple):
    """`labels` is cells x resolutions, finest first; outliers are always `UNASSIGNED`.

    `table` has one row per resolution, and `chosen_index` is the selected row.
    """

    labels: np.ndarray
    table: pd.DataFrame
    chosen_index: int
    outliers: np.ndarray


def run_core_clustering(
    coordinates: np.ndarray,
    rng: np.random.Generator,
    *,
    embed_rows: Callable[[np.ndarray], np.ndarray] | None = None,
    n_resolutions: int = 40,
    min_size: int = 20,
    conservative: bool = True,
    remove_outliers: bool = True,
) -> CoreResult:
    """Cut a Ward tree at `n_resolutions` heights, and select the most stable partition.

    `embed_rows` recomputes coordinates for the rows that remain after outlier removal.
    `conservative` breaks ties in favour of fewer clusters.
    """
    rows = np.arange(len(coordinates))
    cut_tree = _build_tree_cutter(coordinates, min_size, rng)
    for _ in range(MAX_OUTLIER_ROUNDS if remove_outliers else 0):
        assigned = cut_tree(0) != UNASSIGNED
        if assigned.all():
            break
        rows = rows[assigned]
        cut_tree = _build_tree_cutter(
            embed_rows(rows) if embed_rows else coordinates[rows], min_size, rng
        )
    partitions = np.column_stack([cut_tree(t / n_resolutions) for t in range(1, n_resolutions + 1)])
    labels = np.full((len(coordinates), n_resolutions), UNASSIGNED, np.int32)
    labels[rows] = partitions
    table = compute_stability_table(partitions, cut_tree(0))
    chosen_index = choose_resolution(table, conservative)
    return CoreResult(labels, table, chosen_index, labels[:, chosen_index] == UNASSIGNED)


def compute_stability_table(partitions: np.ndarray, reference: np.ndarray) -> pd.DataFrame:
    """Tabulate stability: the fraction of cuts in a run of equal consecutive Rand indices."""
    from sklearn.metrics import adjusted_rand_score

    cuts = list(partitions.T)
    consecutive = [1.0] + [adjusted_rand_score(*pair) for pair in pairwise(cuts)]
    runs = _compute_run_lengths(consecutive)
    return pd.DataFrame(
        {
            "height": np.arange(1, len(cuts) + 1) / len(cuts),
            "stability": np.repeat(runs, runs) / len(cuts),
            "rand_index": [adjusted_rand_score(reference, cut) for cut in cuts],
            "consecutive_rand_index": consecutive,
            "n_clusters": partitions.max(axis=0) + 1,
        }
    )


def choose_resolution(table: pd.DataFrame, conservative: bool) -> int:
    """Select the coarsest cut if the first or last run dominates, else the most stable.

    The most stable cut is taken from the runs between the first and the last.
    """
    runs = _compute_run_lengths(table["consecutive_rand_index"].tolist())
    if runs[-1] >= len(table) / 2 or runs[0] > sum(runs[1:-1]):
        return len(table) - 1
    middle = table.reset_index(drop=True).iloc[runs[0] : -runs[-1]]
    sizes = middle.loc[middle["stability"] == middle["stability"].max(), "n_clusters"]
    return int(sizes.idxmin() if conservative else sizes.idxmax())


def _compute_run_lengths(values: list[float]) -> list[int]:
    return [len(list(run)) for _, run in groupby(values)]


def _build_tree_cutter(
    coordinates: np.ndarray, min_size: int, rng: np.random.Generator
) -> Callable[[float], np.ndarray]:
    """Return a function from split height to labels.

    Cells that are not in the tree's subsample get the label of their nearest sampled cell.
    """
    points, proxies = coordinates, np.arange(len(coordinates))
    if len(coordinates) > MAX_TREE_CELLS:
        points = coordinates[rng.choice(len(coordinates), MAX_TREE_CELLS, replace=False)]
        proxies = find_nearest_points(coordinates, points, 1).indices[:, 0]
    single_cluster = np.zeros(len(coordinates), int)
    if len(points) < 2 * min_size:
        return lambda _: single_cluster
    tree = ward(points)

    def cut_tree(split: float) -> np.ndarray:
        labels = cut_tree_dynamically(
            tree, lambda a, b: cdist(points[a], points[b]), min_size=min_size, split=split
        )
        return single_cluster if labels.max() == UNASSIGNED else renumber_by_size(labels[proxies])

    return cut_tree
