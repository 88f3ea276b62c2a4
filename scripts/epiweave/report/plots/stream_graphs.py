"""Stream graphs and swarm plots along the lineage tree (following Lynch 2022)."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from epiweave.report.plots import panels as plots

POINTS_PER_BRANCH = 60
MAX_STREAM_WIDTH = 0.8
BRANCH_TRANSITION_LENGTH = 0.08


@dataclass(frozen=True)
class TreeLayout:
    """Plot coordinates of a lineage tree.

    `times` has each cell's pseudotime rank, so that dense pseudotime intervals are not compressed.
    `branches` is -1 for cells outside the tree. The other arrays are indexed by branch.
    """

    times: np.ndarray
    branches: np.ndarray
    names: pd.Index
    parents: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    offsets: np.ndarray

    @classmethod
    def from_anndata(cls, data: AnnData) -> TreeLayout:
        tree, pseudotime = data.uns["trajectory"]["branches"], data.obs["pseudotime"]
        times, parents = pseudotime.rank(pct=True).to_numpy(), tree["parent"].to_numpy()
        branches = tree.index.get_indexer(data.obs["branch"])
        starts = np.array([(pseudotime < t).sum() for t in tree["start"]]) / pseudotime.count()
        ends = np.array([times[branches == n].max(initial=t) for n, t in enumerate(starts)])
        ends[parents[1:]] = starts[1:]
        return cls(
            times, branches, tree.index, parents, starts, ends, _compute_branch_offsets(parents)
        )

    def compute_centre_line(self, branch: int, times: np.ndarray) -> np.ndarray:
        """Return y at `times`, with cosine easing from the parent's offset to the branch's."""
        origin, start = self.offsets[max(self.parents[branch], 0)], self.starts[branch]
        progress = np.clip(
            (times - start) / (min(BRANCH_TRANSITION_LENGTH, self.ends[branch] - start) + 1e-9),
            0,
            1,
        )
        return origin + (self.offsets[branch] - origin) * (1 - np.cos(np.pi * progress)) / 2

    def build_time_grid(self, branch: int) -> np.ndarray:
        return np.linspace(self.starts[branch], self.ends[branch], POINTS_PER_BRANCH)

    def select_branch_cells(self, branch: int) -> np.ndarray:
        rows = np.flatnonzero(self.branches == branch)
        return rows[np.argsort(self.times[rows], kind="stable")]


def draw_stream_graph(
    axes: Axes,
    tree_layout: TreeLayout,
    values: pd.DataFrame,
    title: str,
    colours: Sequence[str] = (),
) -> None:
    """Draw one band per column of `values`, with width proportional to its running mean.

    `values` must be non-negative or NaN.
    """
    matrix, widths = values.to_numpy(float), {}
    for branch in range(len(tree_layout.names)):
        if len(rows := tree_layout.select_branch_cells(branch)):
            means = np.nan_to_num(compute_running_means(matrix[rows])).T
            widths[branch] = [
                np.interp(
                    tree_layout.build_time_grid(branch), tree_layout.times[rows], column_means
                )
                for column_means in means
            ]
    scale = MAX_STREAM_WIDTH / (
        max(np.sum(branch_widths, axis=0).max() for branch_widths in widths.values()) or 1
    )
    colours = colours or list(map(plots.get_palette_colour, range(values.shape[1])))
    _draw_tree(axes, tree_layout, title)
    for branch, branch_widths in widths.items():
        grid, edges = (
            tree_layout.build_time_grid(branch),
            scale * np.cumsum([np.zeros(POINTS_PER_BRANCH), *branch_widths], axis=0),
        )
        edges += tree_layout.compute_centre_line(branch, grid) - edges[-1] / 2
        for index in range(len(branch_widths)):
            axes.fill_between(grid, *edges[index : index + 2], color=colours[index], lw=0)
    plots.add_legend(axes, list(values.columns), colours)


def draw_swarm_plot(axes: Axes, tree_layout: TreeLayout, values: pd.Series, title: str) -> None:
    """Draw one point per cell, coloured by categorical or numeric `values`."""
    heights = np.random.default_rng(0).uniform(
        -MAX_STREAM_WIDTH / 2, MAX_STREAM_WIDTH / 2, len(values)
    )
    for branch in range(len(tree_layout.names)):
        rows = tree_layout.select_branch_cells(branch)
        heights[rows] += tree_layout.compute_centre_line(branch, tree_layout.times[rows])
    on_tree = tree_layout.branches >= 0
    plots.scatter_cells(
        axes, np.column_stack([tree_layout.times, heights])[on_tree], values[on_tree], title
    )
    axes.set_axis_on()
    _draw_tree(axes, tree_layout, title)


def compute_running_means(values: np.ndarray) -> np.ndarray:
    """Smooth each column of `values` along the rows, ignoring NaN."""
    from scipy.ndimage import uniform_filter1d

    sums, weights = np.nan_to_num(values).astype(float), np.isfinite(values) * 1.0
    width = 2 * max(len(values) // 20, 5) + 1
    # Three box filters approximate a Gaussian filter, which would be quadratic in the cell count.
    for _ in range(3):
        sums, weights = (uniform_filter1d(array, width, axis=0) for array in (sums, weights))
    return np.divide(sums, weights, out=np.full(sums.shape, np.nan), where=weights > 1e-9)


def _compute_branch_offsets(parents: np.ndarray) -> np.ndarray:
    """Return y offsets: leaves evenly spaced, and each parent at its children's mean."""
    offsets, next_leaf = np.zeros(len(parents)), count()

    def assign_offset(branch: int) -> float:
        children = [assign_offset(child) for child in np.flatnonzero(parents == branch).tolist()]
        offsets[branch] = np.mean(children) if children else next(next_leaf)
        return offsets[branch]

    assign_offset(0)
    return offsets


def _draw_tree(axes: Axes, tree_layout: TreeLayout, title: str) -> None:
    for branch in range(len(tree_layout.names)):
        grid = tree_layout.build_time_grid(branch)
        axes.plot(
            grid, tree_layout.compute_centre_line(branch, grid), color=plots.GREY, lw=1, zorder=0
        )
    leaves = np.setdiff1d(range(len(tree_layout.names)), tree_layout.parents)
    for leaf, name in zip(leaves, plots.truncate_labels(tree_layout.names[leaves]), strict=True):
        axes.text(
            tree_layout.ends[leaf] + 0.01,
            tree_layout.offsets[leaf],
            name,
            va="center",
            weight="bold",
        )
    axes.set(title=title, xlabel="Pseudotime rank", xlim=(0, 1.2), yticks=[])
    axes.set_xticks(np.linspace(0, 1, 6))
    axes.spines["bottom"].set_bounds(0, 1)
    axes.spines["left"].set_visible(False)
