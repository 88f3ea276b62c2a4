"""Downsampling of test results for volcano plots."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from epiweave.qc.features.gene_lookup import find_genes

GRID_SIZE = 150
MIN_P_VALUE = 1e-300
_LABEL_COLUMNS = {"nearest_gene": "nearest_gene", "feature_id": "feature", "feature": "feature"}


def label_highlighted_genes(features: pd.DataFrame, genes: Sequence[str]) -> np.ndarray:
    """Return each row's gene name in the data if `genes` has its name or ID, else ''."""
    requested, gene_labels = pd.DataFrame(index=list(genes)), np.full(len(features), "", object)
    for column, label_column in _LABEL_COLUMNS.items():
        if genes and column in features:
            is_requested = find_genes(requested, list(map(str, features[column]))) >= 0
            gene_labels = np.where(
                is_requested, features[label_column].to_numpy(object), gene_labels
            )
    return gene_labels


def select_volcano_points(table: pd.DataFrame, gene_labels: np.ndarray) -> pd.DataFrame:
    """Select one feature per grid square, and the most significant of each labelled gene."""
    is_measured = table["effect"].notna().to_numpy()
    table, gene_labels = table[is_measured], gene_labels[is_measured]
    effect = table["effect"].to_numpy(float)
    height = -np.log10(np.maximum(table["p"].to_numpy(), MIN_P_VALUE))
    column, row = (np.rint(GRID_SIZE * (v - v.min()) / (np.ptp(v) or 1)) for v in (effect, height))
    is_plotted = ~pd.Index(column * (GRID_SIZE + 1) + row).duplicated()
    genes, candidates = np.full(len(table), "", object), np.flatnonzero(gene_labels != "")
    top_rows = pd.Series(height[candidates], candidates).groupby(gene_labels[candidates]).idxmax()
    genes[top_rows.to_numpy(int)] = top_rows.index
    points = pd.DataFrame(
        {
            "effect": effect,
            "height": height,
            "adjusted_p": table["adjusted_p"].to_numpy(),
            "gene": genes,
        }
    )
    return points[is_plotted | (genes != "")]
