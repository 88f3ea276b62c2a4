"""Variably methylated regions (Kremer 2024)."""

import logging

import numpy as np
import pandas as pd

from epiweave.assays.methylation.calls.store import CallStore
from epiweave.assays.methylation.counting import MAX_BLOCK_BASES
from epiweave.assays.methylation.regions.sliding_windows import SlidingWindows
from epiweave.assays.methylation.regions.smoothing import read_residuals
from epiweave.numerics.parallel import map_ordered
from epiweave.settings import MethylationVariableRegionsSettings

log = logging.getLogger(__name__)

STEP = 100


def find_variable_regions(
    store: CallStore, settings: MethylationVariableRegionsSettings
) -> pd.DataFrame:
    """Select the windows with the highest between-cell variance, and merge overlaps."""
    windows = SlidingWindows(settings["width"] // STEP * STEP, STEP)
    variances = compute_window_variances(
        store, windows, cap_min_cells(settings["min_cells"], store.n_cells)
    )
    finite_variances = variances[np.isfinite(variances)]
    cutoff = (
        np.quantile(finite_variances, 1 - settings["share"], overwrite_input=True)
        if len(finite_variances)
        else 0
    )
    is_selected = variances > cutoff
    starts, ends = windows.merge_selected(is_selected)
    log.info(
        "%d regions with excess variance > %.3g, from %d windows",
        len(starts),
        cutoff,
        len(finite_variances),
    )
    totals = np.add.reduceat(np.where(is_selected, variances, 0), starts // STEP)
    top_indices = np.sort(np.argsort(-totals, kind="stable")[: settings["max_regions"]])
    return store.to_intervals(starts[top_indices], ends[top_indices])


def cap_min_cells(min_cells: int, n_cells: int) -> int:
    """Cap `min_cells` at `max(n_cells // 3, 2)`, so that small data sets retain features."""
    return min(min_cells, max(n_cells // 3, 2))


def compute_window_variances(
    store: CallStore, windows: SlidingWindows, min_cells: int
) -> np.ndarray:
    """Return each window's variance minus its sampling variance, or NaN below `min_cells`.

    The raw variance would rank windows by sampling noise, which peaks at intermediate levels.
    """

    def scan_block(block: tuple[int, int]) -> np.ndarray:
        calls, residuals = read_residuals(store, block[0], block[1] + windows.width)
        moments, noise = windows.compute_moments(calls, residuals, np.arange(store.n_cells), *block)
        excess = moments.variance - noise * (1 - 1 / np.maximum(moments.n_cells, 1))
        return np.where(moments.n_cells >= min_cells, excess, np.nan).astype(np.float32)

    return np.concatenate(
        list(map_ordered(scan_block, store.split_axis(MAX_BLOCK_BASES, windows.step)))
    )
