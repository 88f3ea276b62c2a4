"""Genomic distances from features to genes and to other features."""

from collections.abc import Mapping
from itertools import permutations

import numpy as np
import pandas as pd

from epiweave.genome.contigs import Contigs
from epiweave.genome.genes import compute_tss_positions
from epiweave.genome.intervals import (
    COORDINATES,
    find_overlapping_pairs,
    has_coordinates,
    index_intervals,
)
from epiweave.qc.features.gene_lookup import find_genes


def locate_features(features: pd.DataFrame, genes: pd.DataFrame | None) -> pd.DataFrame:
    """Return the coordinates and `row` of each feature that has a position.

    Features without coordinates are looked up in `genes`.
    """
    if has_coordinates(features):
        return features[COORDINATES].assign(row=np.arange(len(features)))
    if genes is None:
        return pd.DataFrame(columns=[*COORDINATES, "row"], dtype=int)
    gene_rows = find_genes(genes, features.index.tolist())
    rows = np.flatnonzero(gene_rows >= 0)
    return genes[COORDINATES].iloc[gene_rows[rows]].set_axis(features.index[rows]).assign(row=rows)


def find_genes_within(
    features: pd.DataFrame, genes: pd.DataFrame, max_distance: int
) -> pd.DataFrame:
    """List the feature-gene pairs within `max_distance` of the gene body, nearest first."""
    windows = genes.assign(start=genes["start"] - max_distance, end=genes["end"] + max_distance)
    feature_rows, gene_rows = (
        find_overlapping_pairs(features, windows) if len(features) else np.empty((2, 0), int)
    )
    nearby_genes, tss = genes.iloc[gene_rows], compute_tss_positions(genes)[gene_rows]
    start, end = features[["start", "end"]].to_numpy()[feature_rows].T
    columns = {
        "feature": features.index[feature_rows],
        "gene": nearby_genes.index,
        "distance": _compute_distances(
            start, end, nearby_genes["start"].to_numpy(), nearby_genes["end"].to_numpy()
        ),
        "tss_distance": _compute_distances(start, end, tss, tss + 1),
    }
    order = np.lexsort((gene_rows, columns["tss_distance"], columns["distance"], feature_rows))
    return pd.DataFrame(columns).iloc[order]


def find_nearest_features(features: pd.DataFrame, targets: pd.DataFrame) -> pd.DataFrame:
    """Find each feature's nearest target on the same contig, if there is one.

    Both tables come from `locate_features`.
    """
    feature_rows = target_rows = distances = np.empty(0, int)
    if len(features) and len(targets):
        feature_rows, target_rows, distances = _find_nearest_intervals(features, targets)
    return pd.DataFrame(
        {
            "feature": features.index[feature_rows],
            "nearest": targets.index[target_rows],
            "distance": distances,
            "row": features["row"].to_numpy()[feature_rows],
            "nearest_row": targets["row"].to_numpy()[target_rows],
        }
    )


def _find_nearest_intervals(
    features: pd.DataFrame, targets: pd.DataFrame
) -> tuple[np.ndarray, ...]:
    """Choose between two candidates for the nearest target of each feature.

    They are the target with the largest end among those that start before the feature's midpoint,
    and the first target that starts after it.
    """
    contigs = Contigs.from_intervals(features, targets)
    index, (start, end) = index_intervals(targets, contigs), contigs.map_to_axis(features)
    starts, ends = index.starts[:-1], index.ends[:-1]
    is_running_max = ends == np.maximum.accumulate(ends)
    max_end_index = np.maximum.accumulate(np.where(is_running_max, np.arange(len(ends)), 0))
    next_index = np.searchsorted(starts, (start + end) // 2, side="right")
    candidates = np.array(
        [max_end_index[np.maximum(next_index - 1, 0)], np.minimum(next_index, len(ends) - 1)]
    )
    is_same_contig = contigs.map_from_axis(starts[candidates])[0] == contigs.map_from_axis(start)[0]
    distances = np.where(
        is_same_contig, _compute_distances(start, end, starts[candidates], ends[candidates]), np.inf
    )
    feature_rows = np.flatnonzero(is_same_contig.any(axis=0))
    side = distances.argmin(axis=0)[feature_rows]
    return (
        feature_rows,
        index.rows[candidates[side, feature_rows]],
        distances[side, feature_rows].astype(int),
    )


def _compute_distances(
    start: np.ndarray, end: np.ndarray, other_start: np.ndarray, other_end: np.ndarray
) -> np.ndarray:
    """Compute interval distances: 0 for overlapping intervals, 1 for book-ended ones."""
    return np.maximum(np.maximum(other_start - end, start - other_end) + 1, 0)


def tabulate_nearest_features(features: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Tabulate the nearest feature in each other assay, for each assay's located `features`."""
    nearest = {
        (a, b): find_nearest_features(features[a], features[b])
        for a, b in permutations(features, 2)
    }
    pairs = pd.concat(nearest, names=["assay", "nearest_assay", None]).reset_index()
    return pairs[["assay", "feature", "nearest_assay", "nearest", "distance"]]
