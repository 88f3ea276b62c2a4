"""Differential features between two clusters, computed from per-cluster sums."""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtr

from epiweave.assays.protocol import Assay
from epiweave.assays.separability import SeparabilityCriteria
from epiweave.embedding.profiles import Profiles
from epiweave.numerics.grouped_sums import sum_by_group
from epiweave.numerics.sparse import compute_reciprocal
from epiweave.qc.metadata.batches import count_groups_by_batch
from epiweave.settings import ClusteringSeparabilitySettings

# Caps on sample size and -log10(p), so that cell count alone cannot split a cluster.
MAX_EFFECTIVE_CELLS = 300
MAX_FEATURE_SCORE = 20
PRIOR_DEGREES_OF_FREEDOM = 4
MARKERS_PER_DIRECTION = 20
# Ridge penalty, as a fraction of the batch size. It prevents a few misassigned cells from
# attributing a cell-type effect to a batch.
RIDGE = 0.05


def resolve_criteria(
    assay: Assay, features_per_cell: pd.Series, settings: ClusteringSeparabilitySettings
) -> SeparabilityCriteria:
    """Replace the `auto` values of `settings` with the defaults of `assay`."""
    defaults = assay.select_separability_criteria(features_per_cell)
    if not settings["min_score"] == settings["min_aggregate_score"] == "auto":
        defaults = defaults._replace(has_aggregate_fallback=False)
    if settings["min_score"] not in ("auto", None):
        defaults = defaults._replace(min_aggregate_score=None)
    overrides: dict[str, Any] = {key: value for key, value in settings.items() if value != "auto"}
    return defaults._replace(**overrides)


class FeatureMoments(NamedTuple):
    """Clusters x features arrays. With missing values, only observed entries are counted."""

    cell_counts: np.ndarray
    means: np.ndarray
    squared_deviations: np.ndarray
    detection: np.ndarray


def compute_feature_moments(profiles: Profiles, labels: np.ndarray) -> FeatureMoments:
    sizes = np.bincount(labels[labels >= 0])[:, None]
    stored_counts, sums, squares = (
        sum_by_group(profiles.matrix, labels, len(sizes), power) for power in range(3)
    )
    cell_counts = (
        stored_counts if profiles.missing_values else np.broadcast_to(sizes, stored_counts.shape)
    )
    squares = np.maximum(squares - sums**2 * compute_reciprocal(cell_counts), 0)
    sums, stored_counts = (
        adjust_sums_for_batches(sums, profiles, labels, 1),
        adjust_sums_for_batches(stored_counts, profiles, labels, 0),
    )
    return FeatureMoments(
        cell_counts, sums * compute_reciprocal(cell_counts), squares, stored_counts / sizes
    )


def adjust_sums_for_batches(
    sums: np.ndarray, profiles: Profiles, labels: np.ndarray, power: int
) -> np.ndarray:
    """Adjust per-cluster `sums` to a common batch composition.

    Batch effects are estimated within clusters and assumed to be equal in all clusters.
    """
    if profiles.batches is None or profiles.n_batches == 1:
        return sums
    counts = count_groups_by_batch(labels[labels >= 0], profiles.batches[labels >= 0])
    sizes, fractions = (
        counts.sum(axis=0),
        counts * compute_reciprocal(counts.sum(axis=1, keepdims=True)),
    )
    batches = np.where(labels >= 0, profiles.batches, -1)
    residual_sums = sum_by_group(profiles.matrix, batches, len(sizes), power) - fractions.T @ sums
    effects = np.linalg.solve(
        np.diag(sizes * (1 + RIDGE) + 1e-9) - counts.T @ fractions, residual_sums
    )
    adjusted = sums - counts @ effects
    return np.maximum(adjusted, 0) if (sums >= 0).all() else adjusted


def find_differential_features(
    cluster_moments: FeatureMoments, first: int, second: int, criteria: SeparabilityCriteria
) -> pd.DataFrame:
    """Return the features that meet `criteria`, indexed by column and sorted by p-value.

    A positive effect means higher in cluster `first`.
    """
    cell_counts, means, squares, detection = (array[[first, second]] for array in cluster_moments)
    max_detection = detection.max(axis=0)
    detected = (max_detection >= criteria.min_detection) & (cell_counts.min(axis=0) > 1)
    detected &= np.ptp(detection, axis=0) >= criteria.min_detection_difference * max_detection
    columns = np.flatnonzero(detected)
    residual_df = np.maximum(cell_counts.sum(axis=0) - 2, 1)
    prior_variance = np.median((squares.sum(axis=0) / residual_df)[columns]) if len(columns) else 0
    cell_counts, means, squares, residual_df = (
        array[..., columns] for array in (cell_counts, means, squares, residual_df)
    )
    variance = (squares.sum(axis=0) + PRIOR_DEGREES_OF_FREEDOM * prior_variance) / (
        residual_df + PRIOR_DEGREES_OF_FREEDOM
    )
    standard_error = np.sqrt(
        variance * (1 / np.minimum(cell_counts, MAX_EFFECTIVE_CELLS)).sum(axis=0) + 1e-30
    )
    t, effect = (means[0] - means[1]) / standard_error, _compute_effect(means, criteria.effect)
    candidates = np.flatnonzero((np.abs(effect) >= criteria.min_effect) & (np.abs(t) > 1))
    p = 2 * stdtr(residual_df[candidates] + PRIOR_DEGREES_OF_FREEDOM, -np.abs(t[candidates]))
    table = pd.DataFrame(
        {"effect": effect[candidates], "adjusted_p": p * len(max_detection)}, columns[candidates]
    )
    return table[table["adjusted_p"] < criteria.max_adjusted_p].sort_values(
        "adjusted_p", kind="stable"
    )


def find_pairwise_markers(
    profiles: Profiles, clusters: pd.Series, features: pd.Index, criteria: SeparabilityCriteria
) -> pd.DataFrame:
    """Return the top features higher in `cluster` than in `against`, for all cluster pairs."""
    cluster_moments, names = (
        compute_feature_moments(profiles, clusters.cat.codes.to_numpy()),
        clusters.cat.categories,
    )
    rows = []
    for first, second in combinations(range(len(names)), 2):
        table = find_differential_features(cluster_moments, first, second, criteria)
        for sign, high, low in ((1, first, second), (-1, second, first)):
            top_rows = table[sign * table["effect"] > 0].head(MARKERS_PER_DIRECTION).itertuples()
            rows += [
                (high, low, features[column], abs(effect), p) for column, effect, p in top_rows
            ]
    pairs = pd.DataFrame(rows, columns=["cluster", "against", "feature", "effect", "adjusted_p"])
    pairs = pairs.sort_values(["cluster", "against"], kind="stable")
    return pairs.assign(**{side: names[pairs[side].astype(int)] for side in ("cluster", "against")})


def compute_feature_score(differential_features: pd.DataFrame) -> float:
    return float(
        -np.log10(differential_features["adjusted_p"].clip(lower=10.0**-MAX_FEATURE_SCORE)).sum()
    )


def _compute_effect(means: np.ndarray, kind: str) -> np.ndarray:
    if kind == "ratio":
        floor = means.max(axis=0) / 100 + 1e-30
        return np.log2((means[0] + floor) / (means[1] + floor))
    return (means[0] - means[1]) / (np.log(2) if kind == "log" else 1)
