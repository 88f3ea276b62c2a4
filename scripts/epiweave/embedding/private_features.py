"""Choose the features to embed where samples have different feature lists.

Zeros for unlisted features would separate cells by sample, and the shared features alone miss a
cell type whose markers other samples filtered out. A list shows that its sample lacks a type if it
omits that type's markers far more often than other features of equal abundance. Those markers join
the shared features, with background values where they were not measured.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix
from scipy.special import bdtrc

from epiweave.numerics.cluster_gaps import NORMAL_SPLIT_GAP, merge_close_clusters
from epiweave.numerics.decomposition import decompose_matrix
from epiweave.numerics.grouped_sums import compute_centroids, sum_by_group
from epiweave.numerics.neighbours import compute_coarse_partition
from epiweave.numerics.sparse import (
    compute_marginal_sums,
    compute_reciprocal,
    normalise_rows,
    replace_values,
    scale_matrix,
    take_columns,
)
from epiweave.qc.features.feature_lists import find_measured_features, find_shared_features
from epiweave.qc.metadata.batches import group_rows_by_batch

MAX_CLUSTERED_CELLS = 5_000
MIN_CLUSTER_SIZE = 10
MAX_CLUSTER_COUNT = 30
COMPONENT_COUNT = 15
MIN_MARKER_FOLD_CHANGE = 3
MAX_MARKER_P = 0.01
ABUNDANCE_BIN_COUNT = 20
MIN_OMISSION_ODDS_RATIO = 3
MAX_OMISSION_P = 1e-4


class Background(NamedTuple):
    """Per feature, over cells of other types: detections, the sum of values, and total depth."""

    detections: np.ndarray
    sums: np.ndarray
    depths: np.ndarray


def select_embedding_features(
    matrix: csr_matrix, cells: pd.DataFrame, features: pd.DataFrame
) -> tuple[csr_matrix, np.ndarray]:
    """Return the matrix to embed, and the columns of `matrix` that it holds."""
    is_shared = find_shared_features(features)
    if is_shared.all():
        return matrix, np.arange(len(features))
    rng = np.random.default_rng(0)
    sample_codes, sample_names = pd.factorize(cells["sample"])
    is_measured = find_measured_features(features, sample_names)
    depths = take_columns(matrix, np.flatnonzero(is_shared)).getnnz(axis=1)
    totals = np.zeros((len(Background._fields), len(features)))
    for sample, rows in enumerate(group_rows_by_batch(sample_codes)):
        subset = rng.permutation(rows)[:MAX_CLUSTERED_CELLS]
        for columns, is_other in _find_private_markers(matrix[subset], is_measured, sample, rng):
            background_matrix = matrix[subset[is_other]]
            totals[:2, columns] += [
                compute_marginal_sums(background_matrix, power)[1][columns] for power in (0, 1)
            ]
            totals[2, columns] += depths[subset[is_other]].sum()
    background = Background(*totals)
    imputed = _draw_background(background, ~is_measured, sample_codes, depths, rng)
    columns = np.flatnonzero(is_measured.all(axis=0) | (background.depths > 0))
    return take_columns(matrix.astype(np.float32) + imputed, columns), columns


def _find_private_markers(
    matrix: csr_matrix, is_measured: np.ndarray, sample: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each type of `sample` that others lack, yield its markers and its background cells."""
    if matrix.shape[0] < 2 * MIN_CLUSTER_SIZE:
        return
    labels, centres = _cluster_cells(matrix, rng)
    detections = sum_by_group(matrix, labels, len(centres), 0)
    listed = np.flatnonzero(is_measured[sample])
    abundance_bins = pd.qcut(
        pd.Series(detections.sum(axis=0)[listed]).rank(method="first"), ABUNDANCE_BIN_COUNT, False
    ).to_numpy()
    is_omitted = ~is_measured[:, listed]
    private_markers = {}
    for cluster in range(len(centres)):
        distances = np.linalg.norm(centres - centres[cluster], axis=1)
        distant = detections[distances >= np.median(distances)].sum(axis=0)
        is_marker = _find_markers(detections[cluster], distant)[listed]
        lacks_type = np.array(
            [_has_omitted_markers(row, is_marker, abundance_bins) for row in is_omitted]
        )
        if lacks_type.any():
            # A feature omitted by a sample that has the type would split the type by sample.
            is_usable = is_omitted[lacks_type].any(axis=0) & ~is_omitted[~lacks_type].any(axis=0)
            private_markers[cluster] = listed[is_usable]
    for cluster, columns in private_markers.items():
        is_other = ~np.isin(np.arange(len(centres)), list(private_markers))
        if not is_other.any():
            is_other = np.arange(len(centres)) != cluster
        is_marker = _find_markers(detections[cluster], detections[is_other].sum(axis=0))
        yield columns[is_marker[columns]], is_other[labels]


def _cluster_cells(matrix: csr_matrix, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return labels and centroids from the detected features, which every assay has."""
    n_open = compute_marginal_sums(matrix, 0)[1]
    detected = replace_values(matrix, np.ones(matrix.nnz, np.float32))
    values = normalise_rows(
        scale_matrix(detected, None, compute_reciprocal(np.sqrt(n_open + n_open.mean() / 10)))
    )
    components = decompose_matrix(values, "pca", COMPONENT_COUNT, rng)
    points = components.vectors * np.sqrt(components.eigenvalues)
    cluster_count = min(len(points) // MIN_CLUSTER_SIZE, MAX_CLUSTER_COUNT)
    labels = compute_coarse_partition(points, cluster_count, rng)
    labels = merge_close_clusters(points, labels, NORMAL_SPLIT_GAP, MIN_CLUSTER_SIZE)
    return labels, compute_centroids(points, labels)


def _find_markers(detections: np.ndarray, reference_detections: np.ndarray) -> np.ndarray:
    """Return a marker mask, from a binomial test of `detections` against the reference."""
    totals = (detections + reference_detections).astype(int)
    odds = detections.sum() / max(reference_detections.sum(), 1)
    p = bdtrc(detections.astype(int) - 1, totals, odds / (1 + odds))
    return (p < MAX_MARKER_P) & (detections > MIN_MARKER_FOLD_CHANGE * odds * reference_detections)


def _has_omitted_markers(is_omitted: np.ndarray, is_marker: np.ndarray, bins: np.ndarray) -> bool:
    """Return whether markers are omitted more often than other features in the same `bins`."""
    if not is_marker.any():
        return False
    omitted, total = (
        np.bincount(bins, mask & ~is_marker) for mask in (is_omitted, np.ones_like(is_omitted))
    )
    expected = ((omitted + 0.5) / (total + 1))[bins[is_marker]].mean()
    count, observed = is_marker.sum(), is_omitted[is_marker].mean()
    is_enriched = observed * (1 - expected) > MIN_OMISSION_ODDS_RATIO * expected * (1 - observed)
    p = bdtrc(is_omitted[is_marker].sum() - 1, count, expected)
    return bool(is_enriched and p < MAX_OMISSION_P)


def _draw_background(
    background: Background,
    is_unmeasured: np.ndarray,
    sample_codes: np.ndarray,
    depths: np.ndarray,
    rng: np.random.Generator,
) -> csr_matrix:
    """Draw independent detections for the unmeasured entries, in proportion to `depths`."""
    rates = background.detections * compute_reciprocal(background.depths)
    width, entries = len(rates), []
    for is_missing, rows in zip(is_unmeasured, group_rows_by_batch(sample_codes), strict=True):
        columns = np.repeat(np.arange(width), rng.poisson(rates * is_missing * depths[rows].sum()))
        weights = (depths[rows] + 1) / (depths[rows] + 1).sum()
        entries.append(rng.choice(rows, len(columns), p=weights) * width + columns)
    rows, columns = np.divmod(np.unique(np.concatenate(entries)), width)
    values = (background.sums * compute_reciprocal(background.detections)).astype(np.float32)
    return csr_matrix((values[columns], (rows, columns)), (len(depths), width))
