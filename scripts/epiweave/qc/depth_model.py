"""The depth threshold between cells and background, from the barcodes' depths alone."""

from typing import NamedTuple

import numpy as np

from epiweave.qc.density import estimate_log_density, find_density_minima
from epiweave.qc.thresholds import compute_mad

MIN_CELL_COUNT = 20
# The usual minimum depth of a cell.
MAX_AMBIENT_DEPTH = 1_000
MAX_CELL_TYPE_FOLD = 15
# Unfiltered droplet data always has barcodes this shallow.
MAX_ERROR_DEPTH = 10
MAX_CHANNEL_CELLS = 20_000
MIN_MODE_FOLD = 4
MIN_CELL_READ_FRACTION = 0.05
# A channel's worth of barcodes this shallow is ambient, however few reads the deeper ones hold.
MAX_EMPTY_DEPTH = 300
AGGREGATE_FRACTION = 0.1
MAX_AGGREGATE_COUNT = 100
# With background, the search starts here, within a twentieth to a tenth of the typical depth.
USABLE_DEPTH = 500
OUTLIER_MADS = 4


class DepthModel(NamedTuple):
    """`typical_depth` is the cells' read-weighted median depth.

    `is_separated` is true if `threshold` lies at a density minimum.
    """

    threshold: float
    typical_depth: float
    has_background: bool
    is_separated: bool


def fit_depth_model(depths: np.ndarray) -> DepthModel:
    """Anchor the threshold to the cells' depth, then move it up to the next density minimum.

    Barcode errors and debris form a continuum between ambient barcodes and cells, so the lowest
    minimum lies below them, and aggregates put the highest one above the cells.
    """
    depths = np.sort(depths[depths > 0])[::-1]
    ambient_boundary = _find_ambient_boundary(depths)
    typical_depth = _compute_typical_depth(depths[depths >= ambient_boundary])
    start = max(np.clip(USABLE_DEPTH, typical_depth / 20, typical_depth / 10), ambient_boundary)
    # A shallow minority may be a cell type, and so may a majority that has a cell's depth.
    if not ambient_boundary and np.median(depths) >= min(start, MAX_AMBIENT_DEPTH):
        return DepthModel(_find_outlier_depth(depths, typical_depth), typical_depth, False, False)
    if minimum := _find_next_minimum(depths, start, typical_depth):
        return DepthModel(round(minimum), typical_depth, True, True)
    threshold = max(min(start, MAX_AMBIENT_DEPTH), ambient_boundary)
    return DepthModel(round(threshold), typical_depth, True, False)


def find_depth_threshold(depths: np.ndarray) -> float:
    return fit_depth_model(depths).threshold


def _find_outlier_depth(depths: np.ndarray, typical_depth: float) -> float:
    """Return a threshold for failed wells: far below the cells in both fold change and MADs."""
    log_depths = np.log(depths[depths >= min(typical_depth / 20, MAX_AMBIENT_DEPTH)])
    return round(
        min(
            typical_depth / 20,
            np.exp(np.median(log_depths) - OUTLIER_MADS * compute_mad(log_depths)),
        )
    )


def _find_ambient_boundary(depths: np.ndarray) -> float:
    """Return the density minimum above the ambient mode, or 0. `depths` are in descending order."""
    aggregate_count = AGGREGATE_FRACTION * np.sum(depths >= MAX_AMBIENT_DEPTH)
    min_cell_count = int(np.clip(aggregate_count, MIN_CELL_COUNT, MAX_AGGREGATE_COUNT))
    weights = np.minimum(depths, depths[min(min_cell_count, len(depths) // 2)]).astype(float)
    minima = find_density_minima(estimate_log_density(depths, weights), MIN_MODE_FOLD)
    for upper, lower in zip(minima, [*minima[1:], 0], strict=False):
        is_above, population = depths >= upper, depths[(depths >= lower) & (depths < upper)]
        is_empty = len(population) > MAX_CHANNEL_CELLS and np.median(population) < MAX_EMPTY_DEPTH
        has_reads = weights[is_above].sum() >= MIN_CELL_READ_FRACTION * weights.sum()
        has_cells = is_above.sum() >= min_cell_count and (has_reads or is_empty)
        if has_cells and _is_ambient(population, depths[is_above], depths[-1] <= MAX_ERROR_DEPTH):
            return upper
    return 0


def _is_ambient(population: np.ndarray, deeper: np.ndarray, is_unfiltered: bool) -> bool:
    """Return whether `population` outnumbers `deeper` and is implausible as a cell type."""
    depth = np.median(population)
    is_too_shallow = depth < min(MAX_AMBIENT_DEPTH, np.median(deeper) / MAX_CELL_TYPE_FOLD)
    is_too_large = is_unfiltered and len(population) > MAX_CHANNEL_CELLS
    return len(population) > len(deeper) and bool(is_too_shallow or is_too_large)


def _compute_typical_depth(depths: np.ndarray) -> float:
    """Return the read-weighted median of descending `depths`, with aggregates' weights capped."""
    aggregate_count = int(AGGREGATE_FRACTION * np.sum(depths >= MAX_AMBIENT_DEPTH))
    cap = depths[min(max(aggregate_count, MIN_CELL_COUNT), len(depths) // 2)]
    cumulative = np.minimum(depths, cap).astype(float).cumsum()
    return float(depths[np.searchsorted(cumulative, cumulative[-1] / 2)])


def _find_next_minimum(depths: np.ndarray, start: float, end: float) -> float | None:
    """Return the density minimum between `start` and the first significant rise, or None."""
    density = estimate_log_density(depths)
    minimum, last = np.searchsorted(density.grid, [start, end]).tolist()
    for index in range(minimum, last):
        if density.heights[index] < density.heights[minimum]:
            minimum = index
        elif density.is_significantly_higher(index, minimum):
            return float(density.grid[minimum])
    return None
