"""Inference of pseudotime, fates and a lineage tree from cell coordinates and a root."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.spatial.distance import cdist

from epiweave.errors import InputError
from epiweave.numerics.grouped_sums import subsample_rows
from epiweave.numerics.neighbours import find_nearest_points
from epiweave.settings import TrajectorySettings
from epiweave.trajectory.diffusion import (
    DiffusionMap,
    build_affinity_graph,
    build_denoised_graph,
    compute_diffusion_map,
    compute_edge_lengths,
)
from epiweave.trajectory.fates import compute_fate_probabilities
from epiweave.trajectory.local_maxima import (
    build_maximin_tree,
    compute_saddle_times,
    find_pseudotime_maxima,
)
from epiweave.trajectory.tree import LineageTree, build_lineage_tree

MIN_TRAJECTORY_CELLS = 15
CELLS_PER_NEIGHBOUR = 5
EARLY_PSEUDOTIME = 0.1
EARLY_QUANTILE = 0.2
MIN_TERMINAL_CELLS = 10
TERMINAL_CELL_FRACTION = 0.005
MAX_MEDOID_CELLS = 2_000


@dataclass(frozen=True)
class Trajectory:
    """`cells` are the rows connected to the root; the other fields cover only those cells.

    `root` and `terminals` are indices into `cells`. `terminal_labels` is the fate of each cell in a
    terminal state, and -1 for other cells.
    """

    cells: np.ndarray
    diffusion: DiffusionMap
    root: int
    terminals: list[int]
    terminal_labels: np.ndarray
    pseudotime: np.ndarray
    fates: np.ndarray
    tree: LineageTree


def infer_trajectory(
    coordinates: np.ndarray,
    is_root: np.ndarray,
    terminal_masks: Mapping[str, np.ndarray],
    settings: TrajectorySettings,
    rng: np.random.Generator,
) -> Trajectory:
    """Infer a trajectory. `is_root` and each of `terminal_masks` select a cell or a group.

    If `terminal_masks` is empty, terminal states are detected as maxima of pseudotime.
    """
    if len(coordinates) < MIN_TRAJECTORY_CELLS:
        cause = f"requires at least {MIN_TRAJECTORY_CELLS} cells; got {len(coordinates)}"
        raise InputError("Setting trajectory", cause, "Include more cells")
    k = min(settings["n_neighbours"], len(coordinates) // CELLS_PER_NEIGHBOUR)
    graph = build_affinity_graph(coordinates, k)
    component_labels = connected_components(graph, directed=False)[1]
    cells = np.flatnonzero(component_labels == np.bincount(component_labels[is_root]).argmax())
    graph = graph[cells][:, cells]

    diffusion = compute_diffusion_map(graph, settings["n_components"], rng)
    points = diffusion.multiscale_coordinates
    graph, root = build_denoised_graph(graph, points, k), _find_medoid(points, is_root[cells])
    pseudotime = dijkstra(compute_edge_lengths(graph, points), indices=root)
    pseudotime /= pseudotime.max()

    maximin_tree = build_maximin_tree(graph, pseudotime)
    if terminal_masks:
        terminals = _select_terminal_cells(
            {name: mask[cells] for name, mask in terminal_masks.items()}, points, pseudotime
        )
    else:
        maxima = find_pseudotime_maxima(maximin_tree, pseudotime, settings["min_prominence"], k)
        terminals = _drop_early_maxima(maxima, pseudotime, is_root[cells])
    terminal_labels = _label_terminal_states(points, root, terminals)
    fates = compute_fate_probabilities(graph, pseudotime, terminal_labels)
    tree = build_lineage_tree(
        fates,
        pseudotime,
        root,
        compute_saddle_times(maximin_tree, pseudotime, terminals),
        settings["branch_odds"],
    )
    return Trajectory(cells, diffusion, root, terminals, terminal_labels, pseudotime, fates, tree)


def _find_medoid(points: np.ndarray, members: np.ndarray) -> int:
    rows = np.flatnonzero(members)
    rows = subsample_rows(rows, MAX_MEDOID_CELLS)
    return int(rows[cdist(points[rows], points[rows]).sum(axis=1).argmin()])


def _drop_early_maxima(maxima: list[int], pseudotime: np.ndarray, is_root: np.ndarray) -> list[int]:
    """Drop early maxima: the root is rarely at the tip, and cells upstream are not a fate."""
    threshold = min(EARLY_PSEUDOTIME, np.quantile(pseudotime, EARLY_QUANTILE))
    return [
        maxima[0],
        *(cell for cell in maxima[1:] if pseudotime[cell] > threshold and not is_root[cell]),
    ]


def _select_terminal_cells(
    terminal_masks: Mapping[str, np.ndarray], points: np.ndarray, pseudotime: np.ndarray
) -> list[int]:
    """Select the medoid of each group's later half; its latest cell may be mislabelled."""
    names_by_cell = {int(pseudotime.argmin()): "the root"}
    for name, members in terminal_masks.items():
        source = f"Setting trajectory.terminal_states.{name}"
        if not members.any():
            cause = "not connected to the root in the neighbour graph"
            raise InputError(source, cause, "Remove it, or increase trajectory.n_neighbours")
        cell = _find_medoid(points, members & (pseudotime >= np.median(pseudotime[members])))
        if cell in names_by_cell:
            raise InputError(
                source,
                f"resolves to the same cell as {names_by_cell[cell]}",
                "Select another cell or group",
            )
        names_by_cell[cell] = repr(name)
    return list(names_by_cell)[1:]


def _label_terminal_states(points: np.ndarray, root: int, terminals: list[int]) -> np.ndarray:
    """Label each terminal cell's neighbourhood: a random walk rarely hits a single cell."""
    size = max(MIN_TERMINAL_CELLS, int(TERMINAL_CELL_FRACTION * len(points)))
    nearby_rows = np.unique(find_nearest_points(points[terminals], points, size).indices)
    terminal_labels = np.full(len(points), -1)
    terminal_labels[nearby_rows] = (
        cdist(points[nearby_rows], points[[root, *terminals]]).argmin(axis=1) - 1
    )
    terminal_labels[[root, *terminals]] = np.arange(-1, len(terminals))
    return terminal_labels
