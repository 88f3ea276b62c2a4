"""Motif result tables, and selection of the motifs that the report plots."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from epiweave.regulation.motifs.enrichment import compute_motif_enrichment, select_top_motifs
from epiweave.regulation.motifs.topics import compare_topics, compute_topic_enrichment

N_PLOTTED_MOTIFS = 8


def build_enrichment_tables(
    data: AnnData, hits: AnnData, markers: pd.DataFrame, compared_topics: Sequence[int]
) -> dict[str, pd.DataFrame]:
    by_cluster = markers.groupby("cluster", sort=False)["feature"]
    sets = {str(name): hits.obs_names.isin(features) for name, features in by_cluster}
    tables = {"cluster_enrichment": compute_motif_enrichment(hits, sets, "cluster")}
    if "topics" in data.varm:
        activation = np.asarray(data.varm["topic_activation"])
        tables["topic_enrichment"] = compute_topic_enrichment(hits, activation)
        tables["topic_comparison"] = compare_topics(hits, activation, compared_topics)
    return tables


def rank_by_variability(motifs: pd.DataFrame, variability: np.ndarray) -> pd.DataFrame:
    table = motifs.assign(variability=variability).reset_index(names="motif")
    return table.sort_values("variability", ascending=False, kind="stable", ignore_index=True)


def select_plotted_motifs(tables: dict[str, pd.DataFrame]) -> list[str]:
    """Select each cluster's top motif, then the most variable, at most one per family."""
    top_motifs = select_top_motifs(tables["cluster_enrichment"], 1).sort_values("p", kind="stable")
    ranked = pd.concat(
        table[["motif", "family"]] for table in (top_motifs, tables["variability"].dropna())
    )
    return list(ranked.drop_duplicates("family")["motif"][:N_PLOTTED_MOTIFS])
