"""The joint embedding and clusters of paired cells."""

from collections.abc import Mapping
from typing import NamedTuple, ReadOnly, TypedDict

import numpy as np
import pandas as pd
from anndata import AnnData

from epiweave.assays.protocol import Assay
from epiweave.clustering.annotation import annotate_clusters, drop_clusters
from epiweave.clustering.large_datasets import ClusteringResult, OutOfCoreClusterer
from epiweave.clustering.methods import ClusteringInput
from epiweave.clustering.pairwise_features import resolve_criteria
from epiweave.embedding.integration.correction import select_graph_builder
from epiweave.embedding.joint import compute_component_weights, compute_joint_coordinates
from epiweave.embedding.profiles import Profiles
from epiweave.embedding.umap import compute_umap
from epiweave.errors import InputError
from epiweave.numerics.graphs import build_neighbour_graphs
from epiweave.numerics.row_blocks import RowBlocks
from epiweave.qc.barcode_pairing import merge_user_columns
from epiweave.qc.cell_calling import MIN_EMBEDDING_SIZE
from epiweave.settings import ClusteringSettings


class JointClusteringSettings(TypedDict):
    clustering: ReadOnly[ClusteringSettings]
    n_neighbours: ReadOnly[int]


class Modality(NamedTuple):
    """One assay's main feature space, on the paired cells. `profiles.matrix` is not loaded."""

    assay: Assay
    obs: pd.DataFrame
    coordinates: np.ndarray
    profiles: Profiles
    matrix: RowBlocks


def select_clustered_pairs(pairs: pd.DataFrame, clustered: Mapping[str, AnnData]) -> pd.DataFrame:
    """Return the rows of `pairs` whose cell every assay's `clustered` result has kept."""
    pairs = pairs.astype(dict.fromkeys(clustered, object))
    is_kept = [pairs[assay].isin(data.obs_names) for assay, data in clustered.items()]
    kept_pairs = pairs[np.all(is_kept, axis=0)]
    if len(kept_pairs) < MIN_EMBEDDING_SIZE:
        cause = f"only {len(kept_pairs)} of {len(pairs):,} paired cells are left in all assays"
        raise InputError("Setting clustering.drop", cause, "Drop fewer clusters")
    return kept_pairs


def cluster_paired_cells(
    pairs: pd.DataFrame,
    assays: Mapping[str, Modality],
    landmarks: np.ndarray,
    settings: JointClusteringSettings,
    rng: np.random.Generator,
) -> tuple[AnnData, dict[str, int]]:
    """Compute the joint embedding, graphs, UMAP and clusters.

    Also return the counts of removed cells.
    """
    embeddings = [modality.coordinates for modality in assays.values()]
    by_component = compute_component_weights(embeddings, rng)
    coordinates = compute_joint_coordinates(embeddings, by_component)
    weights = pd.Series(list(map(np.sum, by_component)), list(assays))
    obs = _build_joint_obs(
        pairs, [modality.obs.set_axis(pairs.index) for modality in assays.values()]
    )
    ranked = {assay: assays[assay] for assay in weights.sort_values(ascending=False).index}
    builder = select_graph_builder(next(iter(ranked.values())).profiles)
    graphs, neighbours = build_neighbour_graphs(coordinates, settings["n_neighbours"], builder)
    data = AnnData(
        obs=obs,
        obsm={
            "X_embedding": coordinates,
            "X_umap": compute_umap(graphs["connectivities"], coordinates, rng),
        },
        obsp=graphs,
        uns={"neighbors": neighbours, "weights": weights.to_frame("weight")},
    )
    clustering = _cluster_joint_embedding(data, ranked, landmarks, settings["clustering"], rng)
    return drop_clusters(annotate_clusters(data, clustering, rng), [])


def _cluster_joint_embedding(
    data: AnnData,
    assays: Mapping[str, Modality],
    landmarks: np.ndarray,
    settings: ClusteringSettings,
    rng: np.random.Generator,
) -> ClusteringResult:
    coordinates, separability = data.obsm["X_embedding"], settings["separability"]
    criteria = {
        assay: resolve_criteria(
            modality.assay, modality.obs["n_features"].iloc[landmarks], separability
        )
        for assay, modality in assays.items()
    }
    primary, *secondary = (
        ClusteringInput(data.obs, coordinates, modality.profiles, criteria[assay])
        for assay, modality in assays.items()
    )
    cells, matrices = (
        primary._replace(paired=tuple(secondary)),
        [modality.matrix for modality in assays.values()],
    )
    return OutOfCoreClusterer(cells, matrices, settings, rng).cluster(landmarks)


def _build_joint_obs(pairs: pd.DataFrame, tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Merge the assays' `obs`: sum the depths, and take the maximum doublet score."""
    obs = pairs[["sample", "barcode"]].join(
        [merge_user_columns(tables), tables[0].filter(["parent_cluster"])]
    )
    obs["depth"] = sum(table["depth"].astype(float) for table in tables)
    if scores := [table["doublet_score"] for table in tables if "doublet_score" in table]:
        obs["doublet_score"] = pd.concat(scores, axis=1).max(axis=1)
    return obs
