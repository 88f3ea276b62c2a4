"""Test whether two clusters diverge by more than their constitutive features do.

A batch effect scales all features, whereas a change of cell type spares most constitutive ones.
"""

from itertools import permutations
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix

from epiweave.numerics.grouped_sums import sum_by_group
from epiweave.numerics.sparse import (
    compute_marginal_sums,
    compute_reciprocal,
    replace_values,
    scale_matrix,
)

# Fractions of all detections, with features ranked from the most widely detected.
CONTROL_FRACTION, TEST_FRACTION = 0.1, 0.5
# Cosine distances. Control features that differ by more than the first include markers.
MAX_BATCH_DISTANCE, MIN_EXCESS_DISTANCE = 0.3, 0.05
# Binarised features that are detected more often than this saturate in every batch.
MAX_BINARY_DETECTION = 0.5
MIN_Z_SCORE = 2
FOLD_COUNT = 10


class Estimates(NamedTuple):
    """Clusters by features: detection rates, relative abundances, and their sampling variances."""

    detection: np.ndarray
    means: np.ndarray
    variances: np.ndarray


class ClusterProfiles(NamedTuple):
    """Split-half estimates: each half ranks and weights features for the other, avoiding bias."""

    halves: list[Estimates]
    max_detection: float


def compute_cluster_profiles(
    matrix: csr_matrix, labels: np.ndarray, is_log_expression: bool
) -> ClusterProfiles:
    order = np.argsort(labels, kind="stable")
    estimate = _estimate_expression if is_log_expression else _estimate_poisson_rates
    halves = [estimate(matrix[rows], labels[rows]) for rows in (order[::2], order[1::2])]
    return ClusterProfiles(halves, 1 if is_log_expression else MAX_BINARY_DETECTION)


def _estimate_expression(log_values: csr_matrix, labels: np.ndarray) -> Estimates:
    values, sizes = (
        replace_values(log_values, np.expm1(log_values.data)),
        np.bincount(labels)[:, None],
    )
    values = scale_matrix(values, compute_reciprocal(compute_marginal_sums(values)[0]), None)
    detection, means, squares = (
        sum_by_group(values, labels, len(sizes), power) / sizes for power in range(3)
    )
    return Estimates(detection, means, (squares - means**2) / (sizes - 1))


def _estimate_poisson_rates(matrix: csr_matrix, labels: np.ndarray) -> Estimates:
    """Invert the detection probability, since accessibility may be binarised."""
    sizes = np.bincount(labels)[:, None]
    detection = sum_by_group(matrix, labels, len(sizes), 0) / (sizes + 0.5)
    rates, variances = -np.log1p(-detection), detection / (1 - detection) / sizes
    scale = compute_reciprocal(rates.sum(axis=1, keepdims=True))
    return Estimates(detection, rates * scale, variances * scale**2)


def is_divergent(
    first: ClusterProfiles, second: ClusterProfiles, first_cluster: int, second_cluster: int
) -> bool:
    """Return whether the cosine distance on test features exceeds that on control features."""
    halves = [
        Estimates(*map(np.vstack, zip(*arrays, strict=True)))
        for arrays in zip(first.halves, second.halves, strict=True)
    ]
    pair = [first_cluster, len(first.halves[0].means) + second_cluster]
    sums = [
        _sum_products(selection, held_out, pair, first.max_detection)
        for selection, held_out in permutations(halves)
    ]
    control, test = map(_compute_jackknife_distances, np.sum(sums, axis=0))
    excess = test.mean() - np.clip(control.mean(), 0, MAX_BATCH_DISTANCE)
    standard_error = test.std() * np.sqrt(FOLD_COUNT - 1)
    return bool(excess > MIN_EXCESS_DISTANCE and excess > MIN_Z_SCORE * standard_error)


def _sum_products(
    selection: Estimates, held_out: Estimates, pair: list[int], max_detection: float
) -> np.ndarray:
    """Return strata (control, test) x products (ab, a², b²) x feature folds."""
    detection, overall = selection.detection.mean(axis=0), selection.means.mean(axis=0)
    weights = detection * compute_reciprocal(
        overall * (overall + selection.means[pair].sum(axis=0))
    )
    means, variances = held_out.means[pair], held_out.variances[pair]
    products = weights * np.vstack([means.prod(axis=0), means**2 - variances])
    order = np.argsort(-detection, kind="stable")
    order = order[detection[order] <= max_detection]
    cumulative = detection[order].cumsum() * compute_reciprocal(detection[order].sum())
    strata = order[cumulative <= CONTROL_FRACTION], order[cumulative > 1 - TEST_FRACTION]
    return np.array(
        [
            [np.bincount(columns % FOLD_COUNT, row[columns], FOLD_COUNT) for row in products]
            for columns in strata
        ]
    )


def _compute_jackknife_distances(sums: np.ndarray) -> np.ndarray:
    """Leave out each fold in turn. The distance is NaN where a cluster has no signal."""
    cross, *squares = sums.sum(axis=1, keepdims=True) - sums
    return 1 - cross / np.sqrt(np.where(np.min(squares, axis=0) > 0, np.prod(squares, 0), np.nan))
