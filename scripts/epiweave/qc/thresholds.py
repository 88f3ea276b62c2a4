"""Data-driven QC thresholds that assume no sequencing depth or protocol."""

import numpy as np

from epiweave.qc.density import estimate_density, find_density_minima

MIN_SIGNAL_FOLD = 2.5
MIN_POPULATION_FRACTION = 0.15


def find_signal_threshold(values: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Separate a large population with under 40% of the others' signal, or else low outliers."""
    scale = float(np.quantile(values, 0.9)) or 1.0
    density = estimate_density(np.minimum(values, 2 * scale), scale / 12, weights)
    for minimum in find_density_minima(density, MIN_SIGNAL_FOLD):
        fraction = np.average(values < minimum, weights=weights)
        if min(fraction, 1 - fraction) >= MIN_POPULATION_FRACTION:
            return round(minimum, 3)
    median = float(np.median(values))
    return round(max(min(median - 3 * compute_mad(values), median / 2), 0), 3)


def compute_upper_threshold(values: np.ndarray) -> float:
    """Return the median plus 5 MADs, and at least twice the median."""
    median = float(np.median(values))
    return max(median + 5 * compute_mad(values), 2 * median) or float(values.max())


def compute_mad(values: np.ndarray) -> float:
    """Return the median absolute deviation, scaled to the SD of a normal distribution."""
    return 1.4826 * float(np.median(np.abs(values - np.median(values))))
