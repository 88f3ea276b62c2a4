"""Depth strata and log fold changes, shared by the differential tests."""

import numpy as np
from anndata import AnnData

from epiweave.assays.values import compute_linear_values, compute_size_factors
from epiweave.numerics.grouped_sums import sum_by_group
from epiweave.numerics.sparse import compute_reciprocal

MAX_STRATA = 20
CELLS_PER_STRATUM = 50


def assign_depth_strata(depth: np.ndarray) -> np.ndarray:
    """Assign each cell to a quantile bin of `depth`."""
    n_strata = int(np.clip(len(depth) // CELLS_PER_STRATUM, 1, MAX_STRATA))
    return np.searchsorted(np.quantile(depth, np.arange(1, n_strata) / n_strata), depth)


def compute_log_fold_changes(data: AnnData, groups: np.ndarray, n_groups: int) -> np.ndarray:
    """Return the log2 ratio of each group's normalised mean to that of the other cells.

    Both means get a pseudocount equal to half a count in the smaller side, which keeps the ratio
    finite and preserves its sign.
    """
    sums = sum_by_group(compute_linear_values(data), groups, n_groups)
    group_exposure = np.bincount(groups, compute_size_factors(data), n_groups)[:, None]
    rest_exposure = group_exposure.sum() - group_exposure
    pseudocount = 0.5 / np.maximum(np.minimum(group_exposure, rest_exposure), 1e-6)
    rest_means = (sums.sum(axis=0) - sums) * compute_reciprocal(rest_exposure)
    return np.log2(
        (sums * compute_reciprocal(group_exposure) + pseudocount) / (rest_means + pseudocount),
        dtype=np.float32,
    )
