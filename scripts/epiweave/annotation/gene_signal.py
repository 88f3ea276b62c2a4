"""Aggregation, moments and smoothing of the gene-level signal of any assay."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix

from epiweave.assays.values import compute_linear_values, get_value_scale
from epiweave.genome.intervals import find_overlapping_pairs
from epiweave.numerics.graphs import build_adjacency_matrix
from epiweave.numerics.grouped_sums import sum_by_group
from epiweave.numerics.moments import compute_mean_and_variance
from epiweave.numerics.neighbours import find_cell_neighbours
from epiweave.numerics.sparse import (
    compute_reciprocal,
    replace_values,
)
from epiweave.qc.features.feature_lists import select_shared_features

UNKNOWN = "unknown"
MAX_NEIGHBOURS = 30


class Moments(NamedTuple):
    mean: np.ndarray
    sd: np.ndarray


def attach_clusters(counts: AnnData, clustered: AnnData) -> AnnData:
    """Subset a gene matrix to the clustered cells, and attach their `obs` and embedding."""
    rows = counts.obs_names.get_indexer(clustered.obs_names)
    embedding = {"X_embedding": clustered.obsm["X_embedding"]}
    data = AnnData(counts.X[rows], clustered.obs, counts.var, counts.uns, obsm=embedding)
    return select_shared_features(data)


def aggregate_by_gene(data: AnnData, genes: pd.DataFrame) -> AnnData:
    """Aggregate regions over the genes that they overlap: sum counts, average levels."""
    pairs = find_overlapping_pairs(data.var, genes)
    weights = csr_matrix((np.ones(len(pairs[0]), np.float32), pairs), (data.n_vars, len(genes)))
    if get_value_scale(data) != "levels":
        sums = compute_linear_values(data) @ weights
        return AnnData(sums, data.obs, genes, {**data.uns, "values": "normalised"})
    # Offset by 1, so that the sparse product keeps observed levels of 0.
    sums = replace_values(data.X, data.X.data + 1) @ weights
    observed = replace_values(data.X, np.ones_like(data.X.data)) @ weights
    return AnnData(replace_values(sums, sums.data / observed.data - 1), data.obs, genes, data.uns)


def compute_gene_moments(signal: csr_matrix) -> Moments:
    """Compute each gene's mean and SD. A variance within rounding error is set to 0."""
    mean, variance = compute_mean_and_variance(signal)
    return Moments(mean, np.sqrt(np.where(variance > 1e-6 * mean**2, variance, 0)))


def compute_group_means(signal: csr_matrix, groups: pd.Categorical) -> np.ndarray:
    sizes = np.bincount(groups.codes, minlength=len(groups.categories))
    return sum_by_group(signal, groups.codes, len(sizes)) * compute_reciprocal(sizes)[:, None]


def build_smoothing_operator(embedding: np.ndarray) -> csr_matrix:
    """Build the kNN averaging operator. k grows with the square root of the cell count."""
    k = int(np.clip(np.sqrt(len(embedding)) / 3, min(5, len(embedding) - 1), MAX_NEIGHBOURS))
    indices = find_cell_neighbours(embedding, k).indices
    return build_adjacency_matrix(indices, np.full(indices.shape, 1 / k, np.float32))
