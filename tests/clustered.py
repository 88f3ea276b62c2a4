"""Test helpers that embed and cluster a count matrix without running the workflow."""

import numpy as np
import pandas as pd

from epiweave.assays.atac.normalisation import normalise_accessibility_blocks
from epiweave.assays.registry import ASSAYS
from epiweave.clustering.methods import ClusteringInput, find_clusters
from epiweave.clustering.pairwise_features import resolve_criteria
from epiweave.embedding.embed import compute_components, compute_embedding
from epiweave.embedding.profiles import Profiles
from epiweave.numerics.row_blocks import RowBlocks
from epiweave.numerics.sparse import compute_marginal_sums, log_normalise
from epiweave.runtime.settings.validation import complete_settings


def build_clustering_settings(**overrides):
    return complete_settings({"samples": "", "clustering": overrides})["clustering"]


def embed_counts(counts, assay="atac", seed=0, obs=None, covariates=(), separability=None):
    rng = np.random.default_rng(seed)
    obs = pd.DataFrame(obs, range(counts.shape[0]))
    is_rna = assay == "rna"
    profiles = Profiles(
        log_normalise(counts)
        if is_rna
        else normalise_accessibility_blocks(
            RowBlocks.from_matrix(counts), method="balanced", binarise=True
        ).load(),
        np.log1p(compute_marginal_sums(counts)[0]),
        obs[list(covariates)],
        log_expression=is_rna,
    )
    separability_settings = build_clustering_settings(separability=separability)["separability"]
    criteria = resolve_criteria(
        ASSAYS[assay], pd.Series(counts.getnnz(axis=1)), separability_settings
    )
    return ClusteringInput(
        obs,
        compute_embedding(compute_components(profiles, rng), profiles, rng).coordinates,
        profiles,
        criteria,
    )


def cluster_cells(cells, seed=0, **settings):
    return find_clusters(cells, build_clustering_settings(**settings), np.random.default_rng(seed))
