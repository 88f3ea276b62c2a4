"""Weighted kernel density estimates, and their significant local minima."""

from typing import NamedTuple

import numpy as np

BINS_PER_BANDWIDTH = 6
LOG_BANDWIDTH = 0.12
# A minimum separates two modes if its density is below this fraction of both.
MAX_MINIMUM_RATIO = 0.7
MIN_Z_SCORE = 2.5


class Density(NamedTuple):
    """`heights` and their sampling `variances` at each value of `grid`."""

    grid: np.ndarray
    heights: np.ndarray
    variances: np.ndarray

    def is_significantly_higher(self, index: int, minimum: int) -> bool:
        """Compare the heights at two grid indices by both ratio and z-score."""
        high, low = self.heights[[index, minimum]]
        standard_error = np.sqrt(self.variances[[index, minimum]].sum())
        return bool(low < MAX_MINIMUM_RATIO * high and high - low > MIN_Z_SCORE * standard_error)


def estimate_density(values: np.ndarray, bandwidth: float, weights: np.ndarray | None) -> Density:
    step = bandwidth / BINS_PER_BANDWIDTH
    kernel = np.exp(-0.5 * np.linspace(-4, 4, 8 * BINS_PER_BANDWIDTH + 1) ** 2)
    edges = np.arange(values.min() - 5 * bandwidth, values.max() + 5 * bandwidth, step)
    weights = np.ones(len(values)) if weights is None else weights.astype(float)
    heights, variances = (
        np.convolve(np.histogram(values, edges, weights=weights**power)[0], kernel**power, "same")
        for power in (1, 2)
    )
    return Density(edges[:-1] + step / 2, heights, variances)


def estimate_log_density(values: np.ndarray, weights: np.ndarray | None = None) -> Density:
    """Estimate the density of log10 `values`. The grid is in the units of `values`."""
    density = estimate_density(np.log10(values), LOG_BANDWIDTH, weights)
    return density._replace(grid=10**density.grid)


def find_density_minima(density: Density, min_fold: float) -> list[float]:
    """Return the minima between modes at least `min_fold` apart, in descending order."""
    grid, heights, _ = density
    modes = 1 + np.flatnonzero((heights[1:-1] > heights[:-2]) & (heights[1:-1] >= heights[2:]))
    minima = []
    upper = modes[-1]
    for lower in modes[-2::-1]:
        between = heights[lower:upper]
        minimum = int(np.median(lower + np.flatnonzero(between == between.min())))
        is_separated = all(
            density.is_significantly_higher(mode, minimum) for mode in (lower, upper)
        )
        if is_separated and grid[upper] >= min_fold * grid[lower]:
            minima.append(float(grid[minimum]))
            upper = lower
        elif heights[lower] > heights[upper]:
            upper = lower
    return minima
