"""Simulation of cell coordinates along a known tree."""

from collections.abc import Sequence

import numpy as np
import pandas as pd


def simulate_lineages(
    parents: Sequence[int], n_cells: int, seed: int, *, noise: float = 0.1, n_axes: int = 20
) -> tuple[np.ndarray, pd.DataFrame]:
    """Return coordinates, and each cell's `branch` and `time`. Cell 0 is the earliest.

    Each branch has length 1 along a separate axis. The root branch's parent is -1.
    """
    rng, starts = np.random.default_rng(seed), np.zeros((len(parents), n_axes))
    for branch, parent in enumerate(parents[1:], 1):
        starts[branch] = starts[parent] + np.eye(n_axes)[parent]
    branches, progress = rng.integers(len(parents), size=n_cells), rng.random(n_cells)
    branches[0], progress[0] = 0, 0
    coordinates = starts[branches] + progress[:, None] * np.eye(n_axes)[branches]
    truth = pd.DataFrame({"branch": branches, "time": coordinates.sum(axis=1)})
    return (coordinates + rng.normal(0, noise, coordinates.shape)).astype(np.float32), truth
