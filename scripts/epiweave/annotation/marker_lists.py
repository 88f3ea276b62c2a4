"""Cluster annotation from user-supplied marker gene lists."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.special import ndtri

from epiweave.annotation.gene_signal import (
    UNKNOWN,
    build_smoothing_operator,
    compute_gene_moments,
    compute_group_means,
)
from epiweave.assays.protocol import Assay
from epiweave.errors import InputError, format_examples
from epiweave.numerics.sparse import compute_reciprocal
from epiweave.qc.features.gene_lookup import find_genes

SIGNIFICANCE_LEVEL = 0.01


def label_by_markers(
    data: AnnData, assay: Assay, marker_lists: Mapping[str, Sequence[str]], min_confidence: float
) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
    """Return each cell's cluster-level label and confidence, and the evidence tables.

    `data` must have genes as features, `obs["cluster"]` and `obsm["X_embedding"]`.
    """
    signal, clusters = assay.compute_gene_signal(data), data.obs["cluster"].array
    sd = compute_gene_moments(signal).sd
    membership, marker_table = _build_marker_membership(marker_lists, data.var, sd > 0)
    n_markers = membership.sum(axis=0)
    weights = membership * compute_reciprocal(n_markers) * compute_reciprocal(sd)[:, None]

    # Weight clusters equally in the baseline, so that a large cluster's markers still exceed it.
    means = compute_group_means(signal, clusters)
    baseline = means.mean(axis=0)
    effects = ((means - baseline) * compute_reciprocal(sd))[:, sd > 0]
    scores = (means - baseline) @ weights
    excess = (scores - effects.mean(axis=1, keepdims=True)) * np.sqrt(n_markers)
    null_threshold = -ndtri(SIGNIFICANCE_LEVEL / len(marker_lists)) * effects.std(
        axis=1, keepdims=True
    )
    is_significant = (excess > null_threshold) & (scores > 0)

    best_type = np.where(is_significant, scores, -np.inf).argmax(axis=1)
    # Include the cell's score: the neighbour mean alone agrees even with a mixed cluster.
    cell_scores = signal @ weights - baseline @ weights
    smoothed_scores = cell_scores + build_smoothing_operator(data.obsm["X_embedding"]) @ cell_scores
    is_concordant = (smoothed_scores.argmax(axis=1) == best_type[clusters.codes]) & (
        smoothed_scores.max(axis=1) > 0
    )
    confidence = np.bincount(clusters.codes, is_concordant) / np.bincount(clusters.codes)
    confidence *= is_significant.any(axis=1)
    is_labelled = is_significant.any(axis=1) & (confidence >= min_confidence)
    labels = np.where(is_labelled, np.array(list(marker_lists), object)[best_type], UNKNOWN)
    columns = {
        "marker_label": pd.Categorical(labels[clusters.codes]),
        "marker_confidence": confidence[clusters.codes].astype(np.float32),
    }
    pairs = pd.MultiIndex.from_product(
        [clusters.categories, marker_lists], names=["cluster", "cell_type"]
    )
    evidence = {
        "scores": pairs.to_frame(index=False).assign(score=scores.ravel()),
        "genes": marker_table,
    }
    return pd.DataFrame(columns, data.obs_names), evidence


def _build_marker_membership(
    marker_lists: Mapping[str, Sequence[str]], genes: pd.DataFrame, is_variable: np.ndarray
) -> tuple[np.ndarray, pd.DataFrame]:
    """Return the genes x cell types membership matrix, and the markers with a `used` flag."""
    marker_table = pd.DataFrame(
        [(cell_type, gene) for cell_type in marker_lists for gene in marker_lists[cell_type]],
        columns=["cell_type", "gene"],
    )
    rows = find_genes(genes, marker_table["gene"].tolist())
    is_used = np.append(is_variable, False)[rows]
    if not is_used.any():
        cause = (
            f"none of its genes ({format_examples(marker_table['gene'])}) "
            f"is measured in the data ({format_examples(genes.index)})"
        )
        raise InputError("Setting annotation.markers", cause, "Use the data's gene names")
    membership = np.zeros((len(genes), len(marker_lists)), bool)
    membership[
        rows[is_used], pd.Index(list(marker_lists)).get_indexer(marker_table["cell_type"])[is_used]
    ] = True
    return membership, marker_table.assign(used=is_used)
