"""Topic tables: compositions, top features, gene sets and cross-assay correlations."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
import pandas as pd
from anndata import AnnData

from epiweave.differential.enrichment import GeneUniverse, compute_over_representation
from epiweave.differential.statistics import adjust_p_values
from epiweave.genome.genes import find_nearest_genes
from epiweave.io.gene_sets import GeneSets

MAX_TOP_FEATURES = 500
MAX_TOP_FEATURE_FRACTION = 0.1
# Genes with fewer counts rarely rank highly, and would inflate the enrichment of any set of highly
# expressed genes.
MIN_TESTED_GENE_COUNT = 30


def list_topic_names(by_topic: np.ndarray) -> list[str]:
    return [f"Topic {index + 1}" for index in range(by_topic.shape[1])]


def tabulate_compositions(data: AnnData) -> pd.DataFrame:
    proportions = np.asarray(data.obsm["X_topics"])
    return pd.DataFrame(proportions, data.obs_names, list_topic_names(proportions))


def tabulate_top_features(data: AnnData, genes: pd.DataFrame | None) -> pd.DataFrame:
    """Tabulate each topic's top features by decreasing activation."""
    activation, features = _get_activation(data), data.var.filter([]).rename_axis("feature")
    features = features.join(find_nearest_genes(data.var, genes)).reset_index()
    tables = []
    for index, name in enumerate(list_topic_names(activation)):
        rows = _select_top_features(activation[:, index])
        values = {
            "activation": activation[rows, index],
            "share": data.varm["topics"][rows, index],
        }
        tables.append(features.iloc[rows].assign(topic=name, **values))
    first_columns = ["topic", "feature", "activation", "share"]
    return pd.concat(tables, ignore_index=True)[[*first_columns, *features.columns[1:]]]


def find_enriched_gene_sets(data: AnnData, gene_sets: GeneSets) -> pd.DataFrame:
    """Test gene sets in each topic's top genes. P-values are adjusted across all topics."""
    is_tested = data.varm["topics"] @ data.uns["topics"]["counts"] >= MIN_TESTED_GENE_COUNT
    universe, activation = (
        GeneUniverse.from_gene_sets(data.var[is_tested], gene_sets),
        _get_activation(data)[is_tested],
    )
    tables = {
        name: compute_over_representation(universe, _select_top_features(topic_activation))
        for name, topic_activation in zip(list_topic_names(activation), activation.T, strict=True)
    }
    table = pd.concat(tables, names=["topic"]).reset_index("topic").reset_index(drop=True)
    table["adjusted_p"] = adjust_p_values(table["p"].to_numpy(float))
    return table[table["overlap"] > 0]


def correlate_topics(assays: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Compute Pearson's r between topic proportions, for each pair of paired assays."""
    rows = [
        (first, topic, second, other_topic, value)
        for first, second in combinations(assays, 2)
        if min(assays[first].shape[1], assays[second].shape[1]) > 1
        for topic, proportions in assays[first].items()
        for other_topic, value in assays[second].corrwith(proportions).items()
    ]
    return pd.DataFrame(rows, columns=["assay", "topic", "other_assay", "other_topic", "r"])


def _get_activation(data: AnnData) -> np.ndarray:
    return np.asarray(data.varm["topic_activation"])


def _select_top_features(activation: np.ndarray) -> np.ndarray:
    count = min(MAX_TOP_FEATURES, np.ceil(MAX_TOP_FEATURE_FRACTION * np.isfinite(activation).sum()))
    top_indices = np.argsort(-activation, kind="stable")[: int(count)]
    return top_indices[activation[top_indices] > 0]
