"""Methylation QC thresholds. None assumes a tissue's methylation level or a depth."""

from itertools import pairwise

import numpy as np

from epiweave.assays.methylation.contexts import format_level_column
from epiweave.qc.cell_calling import Threshold
from epiweave.qc.density import estimate_log_density, find_density_minima
from epiweave.qc.depth_model import fit_depth_model
from epiweave.qc.thresholds import compute_mad, compute_upper_threshold

MIN_LEVEL_MARGIN = 0.1
TOLERATED_NON_CONVERSION = 0.03
# Cells far from the median count as a population, not as outliers, from this size on.
MIN_POPULATION_FRACTION, MIN_POPULATION_CELLS = 0.05, 4
# A coverage mode counts as a plate if it has this many cells and is deeper than empty wells.
MIN_PLATE_CELLS = 8
MIN_PLATE_FOLD = 2
MAX_PLATE_FOLD = 100


def build_methylation_thresholds(context: str) -> list[Threshold]:
    """List the thresholds, level before coverage: failed conversion also lowers coverage."""
    level_metric = format_level_column(context)
    return [
        Threshold("min_level", level_metric, compute_min_level, "low global level"),
        Threshold("max_level", level_metric, compute_max_level, "high global level"),
        Threshold(
            "min_sites",
            "n_sites",
            find_sites_threshold,
            "too few sites",
            find_plate_sites_threshold,
        ),
        Threshold("max_sites", "n_sites", compute_upper_threshold, "too many sites"),
        Threshold(
            "max_mccc", format_level_column("CCC"), compute_max_mccc, "incomplete conversion"
        ),
        Threshold("max_mch", format_level_column("CH"), compute_max_level, "high CH level"),
        Threshold("max_tss_level", "tss_level", compute_max_level, "high level at TSSs"),
    ]


def find_sites_threshold(sites: np.ndarray) -> float:
    """Return the threshold of the shallowest plate, for a sample that may pool several."""
    return _compute_min_sites(*_select_shallowest_plate(sites[sites > 0]))


def find_plate_sites_threshold(sites: np.ndarray) -> float:
    boundary = max(fit_depth_model(sites).threshold, 1)
    return _compute_min_sites(sites[sites >= boundary], boundary)


def _compute_min_sites(plate_sites: np.ndarray, boundary: float) -> float:
    """Return the median less 3 log-scale MADs, between `boundary` and 2/3 of the median."""
    log_sites = np.log(plate_sites)
    return round(
        max(boundary, np.exp(np.median(log_sites) - max(3 * compute_mad(log_sites), np.log(1.5))))
    )


def _select_shallowest_plate(sites: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the shallowest mode that is a plate, and the density minimum below it."""
    model = fit_depth_model(sites)
    minima = find_density_minima(estimate_log_density(sites), MIN_PLATE_FOLD)
    for lower, upper in pairwise([0, *reversed(minima), np.inf]):
        mode = sites[(sites >= lower) & (sites < upper)]
        if len(mode) >= MIN_PLATE_CELLS and np.median(mode) * MAX_PLATE_FOLD >= model.typical_depth:
            return mode, lower
    return sites[sites >= model.threshold], model.threshold


def compute_max_level(levels: np.ndarray) -> float:
    """Return the median plus 5 MADs of the most methylated population."""
    min_cell_count = max(MIN_POPULATION_FRACTION * len(levels), MIN_POPULATION_CELLS)
    while True:
        threshold = float(np.median(levels)) + max(5 * compute_mad(levels), MIN_LEVEL_MARGIN)
        levels = levels[levels > threshold]
        if len(levels) < min_cell_count:
            return min(round(threshold, 3), 1)


def compute_min_level(levels: np.ndarray) -> float:
    return round(1 - compute_max_level(1 - levels), 3)


def compute_max_mccc(mccc: np.ndarray) -> float:
    """Return the upper outlier threshold, and at least `TOLERATED_NON_CONVERSION`.

    Neurons have a true mCCC of a few percent.
    """
    return round(max(compute_upper_threshold(mccc), TOLERATED_NON_CONVERSION), 4)
