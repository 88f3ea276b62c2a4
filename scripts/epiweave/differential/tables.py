"""Marker tables, and their equivalent in scanpy's `rank_genes_groups` format."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from epiweave.differential.statistics import DifferentialResult, adjust_p_values, build_result_table
from epiweave.differential.volcano import label_highlighted_genes, select_volcano_points
from epiweave.genome.genes import find_nearest_genes
from epiweave.settings import MarkersSettings

RANKED_FEATURE_COUNT = 100
EFFECT_TABLE_FEATURE_COUNT = 10
_SCANPY_FIELDS = {
    "names": "feature",
    "scores": "score",
    "logfoldchanges": "effect",
    "pvals": "p",
    "pvals_adj": "adjusted_p",
}


def build_marker_tables(
    result: DifferentialResult,
    clusters: Sequence[str],
    features: pd.DataFrame,
    genes: pd.DataFrame | None,
    settings: MarkersSettings,
    test: str,
    *,
    two_sided: bool = False,
    highlighted_genes: Sequence[str] = (),
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Return the significant markers, ranked within each cluster, and the entries for `uns`.

    The volcano plots include `highlighted_genes`, whether significant or not.
    """
    significant, top_ranked, points = [], [], []
    gene_annotation = find_nearest_genes(features, genes if highlighted_genes else None).join(
        features.filter(["feature_id"])
    )
    gene_labels = label_highlighted_genes(
        gene_annotation.reset_index(names="feature"), highlighted_genes
    )
    for row, cluster in enumerate(clusters):
        effect, score = result.effect[row], result.score[row]
        table = build_result_table(result, row)
        table["adjusted_p"] = adjust_p_values(table["p"].to_numpy())
        if result.p is not None and table["effect"].notna().any():
            points.append(select_volcano_points(table, gene_labels).assign(cluster=cluster))
        effect_size, ranking_score = (
            (np.abs(effect), np.abs(score)) if two_sided else (effect, score)
        )
        order = np.argsort(-ranking_score, kind="stable")
        is_significant = (table["adjusted_p"].to_numpy() < settings["max_adjusted_p"]) & (
            effect_size >= settings["min_effect"]
        )
        top_ranked.append(table.iloc[order[:RANKED_FEATURE_COUNT]].assign(cluster=cluster))
        selected = (
            order[:RANKED_FEATURE_COUNT] if result.p is None else order[is_significant[order]]
        )
        significant.append(table.iloc[selected].assign(cluster=cluster))
    markers = _annotate_markers(pd.concat(significant), features, genes)
    top_indices = pd.concat(
        table.head(EFFECT_TABLE_FEATURE_COUNT) for table in significant
    ).index.unique()
    return markers, {
        "rank_genes_groups": _to_scanpy_ranking(
            _annotate_markers(pd.concat(top_ranked), features, None), test
        ),
        "marker_volcanoes": pd.concat(points or [pd.DataFrame()], ignore_index=True),
        "marker_effects": pd.DataFrame(
            result.effect[:, top_indices].T, features.index[top_indices], list(clusters)
        ),
    }


def _annotate_markers(
    rows: pd.DataFrame, features: pd.DataFrame, genes: pd.DataFrame | None
) -> pd.DataFrame:
    gene_annotation = find_nearest_genes(features.iloc[rows.index], genes)
    table = rows.assign(
        feature=gene_annotation.index,
        nearest_gene=gene_annotation["nearest_gene"].array,
        gene_distance=gene_annotation["gene_distance"].astype("Int64").array,
    )
    columns = [
        "cluster",
        "feature",
        "effect",
        "adjusted_p",
        "nearest_gene",
        "gene_distance",
        "score",
        "p",
    ]
    return table[columns].reset_index(drop=True)


def _to_scanpy_ranking(top_ranked: pd.DataFrame, test: str) -> dict[str, Any]:
    by_cluster = dict(list(top_ranked.groupby("cluster", sort=False)))
    ranking: dict[str, Any] = {
        field: np.rec.fromarrays(
            [np.asarray(rows[column]) for rows in by_cluster.values()], names=list(by_cluster)
        )
        for field, column in _SCANPY_FIELDS.items()
        if by_cluster  # empty if no peaks were called
    }
    ranking["params"] = {
        "groupby": "cluster",
        "reference": "rest",
        "method": test,
        "use_raw": False,
        "corr_method": "benjamini-hochberg",
    }
    return ranking
