"""The `embed` step: the embedding, neighbour graphs and UMAP of a normalised matrix."""

from dataclasses import replace
from typing import ReadOnly

import numpy as np
from anndata import AnnData

from epiweave.assays.protocol import Assay
from epiweave.embedding.covariates import build_component_tables, select_technical_columns
from epiweave.embedding.embed import Embedding, compute_components, compute_embedding
from epiweave.embedding.integration.batch_groups import find_batch_groups
from epiweave.embedding.integration.correction import select_graph_builder
from epiweave.embedding.landmarks import (
    choose_landmarks,
    compute_landmark_count,
    project_non_landmarks,
)
from epiweave.embedding.profiles import Profiles, ProfileSettings
from epiweave.embedding.umap import compute_umap
from epiweave.numerics.graphs import build_neighbour_graphs
from epiweave.numerics.row_blocks import RowBlocks
from epiweave.qc.metadata.batches import get_batch_labels, store_batch_groups


class EmbedStepSettings(ProfileSettings):
    seed: ReadOnly[int]


def select_landmark_rows(
    cell_count: int, entry_count: int, settings: EmbedStepSettings
) -> np.ndarray:
    landmark_count = settings["landmarks"]
    if landmark_count == "auto":
        landmark_count = compute_landmark_count(cell_count, entry_count)
    return choose_landmarks(cell_count, landmark_count, settings["seed"])


def annotate_embedding(
    data: AnnData,
    matrix: RowBlocks,
    assay: Assay,
    landmarks: np.ndarray,
    settings: EmbedStepSettings,
) -> tuple[AnnData, dict[str, object]]:
    """Embed `matrix`, whose annotations are `data`. Also return the resolved settings."""
    profiles, rng = (
        Profiles.from_anndata(data, assay, settings),
        np.random.default_rng(settings["seed"]),
    )
    n_components = None if settings["n_components"] == "auto" else settings["n_components"]
    landmark_profiles = profiles.load_cells(matrix, landmarks)
    decomposition = project_non_landmarks(
        compute_components(landmark_profiles, rng, n_components),
        landmark_profiles,
        matrix,
        landmarks,
    )
    obsm, batch_groups = dict(data.obsm), []
    if profiles.n_batches > 1:
        unintegrated = compute_embedding(
            decomposition,
            replace(profiles, integration=None),
            np.random.default_rng(settings["seed"]),
            n_components,
        )
        obsm["X_unintegrated"] = unintegrated.coordinates
        if settings["integration"]["require_shared_types"]:
            names = get_batch_labels(data.obs, settings["integration"]["batch"]).iloc[landmarks]
            subset = Embedding(*(array[landmarks] for array in unintegrated))
            batch_groups = find_batch_groups(landmark_profiles, subset, names)
            profiles = Profiles.from_anndata(data, assay, settings, batch_groups)
    del landmark_profiles
    obsm["X_embedding"] = coordinates = compute_embedding(
        decomposition, profiles, rng, n_components
    ).coordinates
    graphs, neighbours = build_neighbour_graphs(
        coordinates, settings["n_neighbours"], select_graph_builder(profiles)
    )
    obsm["X_umap"] = compute_umap(graphs["connectivities"], coordinates, rng)
    covariates = select_technical_columns(data.obs).assign(
        depth=profiles.log_depth, **profiles.covariates
    )
    uns = (
        data.uns
        | store_batch_groups(batch_groups)
        | {
            "landmark_count": len(landmarks),
            "neighbors": neighbours,
            "components": build_component_tables(decomposition, covariates),
        }
    )
    resolved = {**settings, "remove_depth": profiles.remove_depth, "landmarks": len(landmarks)}
    resolved |= {"batch_groups": batch_groups} if batch_groups else {}
    return AnnData(None, data.obs, data.var, uns, obsm=obsm, obsp=graphs), resolved
