"""Conversion of a partition to `obs` columns and `uns` tables, with metrics and flags."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.cluster.hierarchy import leaves_list

from epiweave.assays.protocol import Assay, QcMetric
from epiweave.clustering.consensus.coclustering import CoClustering
from epiweave.clustering.dendrogram import build_dendrogram, compute_coarse_clusters
from epiweave.clustering.flags import flag_clusters
from epiweave.clustering.large_datasets import ClusteringResult, OutOfCoreClusterer
from epiweave.clustering.methods import ClusteringInput
from epiweave.clustering.pairwise_features import find_pairwise_markers, resolve_criteria
from epiweave.clustering.partition import Partition
from epiweave.clustering.scores import compute_mean_cluster_distances, compute_silhouettes
from epiweave.embedding.landmarks import choose_landmarks
from epiweave.embedding.profiles import Profiles
from epiweave.errors import InputError, suggest_choice
from epiweave.numerics.grouped_sums import build_indicator_matrix, compute_centroids
from epiweave.numerics.row_blocks import RowBlocks
from epiweave.numerics.sparse import compute_reciprocal
from epiweave.settings import ClusteringSettings


def cluster_embedded_cells(
    data: AnnData,
    assay: Assay,
    profiles: Profiles,
    matrix: RowBlocks,
    settings: ClusteringSettings,
    seed: int,
) -> tuple[AnnData, pd.DataFrame]:
    """Return `data` with its clusters, and the markers of each pair of clusters."""
    landmarks = choose_landmarks(data.n_obs, data.uns["landmark_count"], seed)
    criteria = resolve_criteria(
        assay, data.obs["n_features"].iloc[landmarks], settings["separability"]
    )
    cells = ClusteringInput(data.obs, data.obsm["X_embedding"], profiles, criteria)
    rng = np.random.default_rng(seed)
    clustering = OutOfCoreClusterer(cells, [matrix], settings, rng).cluster(landmarks)
    data = annotate_clusters(data, clustering, rng, assay.qc_metrics)
    clusters = data.obs["cluster"].iloc[clustering.rows]
    return data, find_pairwise_markers(clustering.profiles, clusters, data.var_names, criteria)


def annotate_clusters(
    data: AnnData,
    result: ClusteringResult,
    rng: np.random.Generator,
    qc_metrics: Sequence[QcMetric] = (),
) -> AnnData:
    """Add the clusters to `data`, numbered from 1 in dendrogram order. Outliers get NaN."""
    partition, landmarks, profiles = result
    is_assigned = partition.labels >= 0
    coordinates, labels = data.obsm["X_embedding"][is_assigned], partition.labels[is_assigned]
    names = pd.Index([str(number + 1) for number in range(labels.max() + 1)])
    tables, coarse = dict(partition.tables), np.zeros(1, int)
    distances = compute_mean_cluster_distances(coordinates, labels)
    silhouette_scores = compute_silhouettes(distances, labels)
    if len(names) > 1:
        fitted = data.obsm["X_embedding"][landmarks], partition.labels[landmarks]
        tree = build_dendrogram(profiles.matrix, *fitted, rng)
        order = leaves_list(tree.linkage)
        position = np.concatenate([np.argsort(order), np.arange(len(names), 2 * len(names))])
        coarse = pd.factorize(compute_coarse_clusters(tree.linkage, distances, labels)[order])[0]
        labels = position[labels]
        tree.linkage[:, :2] = position[tree.linkage[:, :2].astype(int)]
        merges = pd.DataFrame(tree.linkage, columns=["left", "right", "height", "n_clusters"])
        tables["dendrogram"] = merges.assign(support=tree.support)
        tables["correlations"] = pd.DataFrame(tree.correlations[order][:, order], names, names)

    columns = {
        "cluster": pd.Categorical.from_codes(labels, names),
        "cluster_coarse": pd.Categorical.from_codes(coarse[labels], names[: coarse.max() + 1]),
    }
    obs = data.obs.join(pd.DataFrame(columns, data.obs_names[is_assigned]))
    obs["cluster_confidence"] = np.asarray(partition.confidence, np.float32)
    affinity = _compute_affinity(data, partition, labels)
    tables["affinity"] = pd.DataFrame(compute_centroids(affinity, labels), names, names)
    metrics = _compute_cell_metrics(affinity, labels).assign(silhouette=silhouette_scores)
    tables["summary"] = _summarise_clusters(obs[is_assigned], metrics, qc_metrics)
    resolutions = (
        {} if partition.resolutions is None else {"resolutions": partition.resolutions + 1}
    )
    uns, obsm = {**data.uns, "clusters": tables}, {**data.obsm, **resolutions}
    return AnnData(data.X, obs, data.var, uns, obsm=obsm, obsp=dict(data.obsp))


def drop_clusters(data: AnnData, drop: Sequence[object]) -> tuple[AnnData, dict[str, int]]:
    """Remove outliers and the clusters in `drop`, without renumbering the others."""
    clusters, dropped_names = data.obs["cluster"], set(map(str, drop))
    for name in dropped_names - set(clusters.cat.categories):
        hint = suggest_choice(name, clusters.cat.categories)
        raise InputError("Setting clustering.drop", f"unknown cluster {name}", hint)
    reasons = pd.Series(None, data.obs_names, object).mask(clusters.isna(), "outlier")
    reasons = reasons.mask(clusters.isin(dropped_names), "dropped cluster")
    if reasons.isna().all():
        return data, {}
    if reasons.notna().all():
        raise InputError("Setting clustering.drop", "all clusters are dropped", "Keep at least one")
    kept = data[reasons.isna().to_numpy()].copy()
    kept.uns["left_out"] = reasons.dropna().to_frame("status")
    return kept, reasons.value_counts().to_dict()


def _compute_affinity(data: AnnData, partition: Partition, labels: np.ndarray) -> np.ndarray:
    """Return cells x clusters: co-clustering over runs, or else the fraction of edge weight."""
    if partition.runs is not None:
        return CoClustering(partition.runs).compute_affinity(labels)
    is_assigned = partition.labels >= 0
    edges = (
        data.obsp["connectivities"][is_assigned][:, is_assigned] @ build_indicator_matrix(labels)
    ).toarray()
    return edges * compute_reciprocal(edges.sum(axis=1, keepdims=True))


def _compute_cell_metrics(affinity: np.ndarray, labels: np.ndarray) -> pd.DataFrame:
    is_assigned_cluster = np.eye(affinity.shape[1], dtype=bool)[labels]
    confusion = np.where(is_assigned_cluster, 0, affinity).max(axis=1) / affinity[
        is_assigned_cluster
    ].clip(1e-3)
    return pd.DataFrame({"cohesion": affinity[is_assigned_cluster], "confusion": confusion})


def _summarise_clusters(
    cells: pd.DataFrame, metrics: pd.DataFrame, qc_metrics: Sequence[QcMetric]
) -> pd.DataFrame:
    metrics = metrics.set_axis(cells.index).assign(confidence=cells["cluster_confidence"])
    clusters = metrics.groupby(cells["cluster"], observed=False)
    return clusters.median().assign(n_cells=clusters.size(), flag=flag_clusters(cells, qc_metrics))
