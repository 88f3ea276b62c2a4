from collections.abc import Sequence
from pathlib import Path
from typing import ReadOnly

import numpy as np
import pandas as pd
from anndata import AnnData

from epiweave.assays.protocol import Assay
from epiweave.assays.registry import ASSAYS
from epiweave.clustering.paired_cells import (
    JointClusteringSettings,
    Modality,
    cluster_paired_cells,
    select_clustered_pairs,
)
from epiweave.embedding.landmarks import choose_landmarks
from epiweave.embedding.profiles import Profiles, ProfileSettings
from epiweave.io.results.h5ad import read_lazy_result, read_result, write_result
from epiweave.io.results.provenance import add_provenance_step
from epiweave.qc.metadata.batches import load_batch_groups
from epiweave.runtime.job import Job, run_job


class Settings(JointClusteringSettings):
    assays: ReadOnly[Sequence[str]]
    profiles: ReadOnly[ProfileSettings]
    seed: ReadOnly[int]


def main(job: Job[Settings]) -> None:
    paired, assays = read_result(job.input.pairs), list(job.settings["assays"])
    clustered = {
        assay: read_result(path, matrix=False)
        for assay, path in zip(assays, job.input.get_paths("clustered"), strict=True)
    }
    pairs = select_clustered_pairs(paired.obs, clustered)
    modalities = {
        assay: read_modality_inputs(ASSAYS[assay], clustered[assay], path, pairs[assay], job)
        for assay, path in zip(assays, job.input.get_paths("normalised"), strict=True)
    }
    landmark_count = min(data.uns["landmark_count"] for data in clustered.values())
    landmarks = choose_landmarks(len(pairs), landmark_count, job.settings["seed"])
    rng = np.random.default_rng(job.settings["seed"])
    data, removed = cluster_paired_cells(pairs, modalities, landmarks, job.settings, rng)
    removed["cells that an assay left out after its qc"] = paired.n_obs - len(pairs)
    data.obsm["names"] = pairs.loc[data.obs_names, assays]
    data.uns |= add_provenance_step(paired.uns, "cluster", job.settings, removed)
    write_result(data, job.output.clustered)


def read_modality_inputs(
    assay: Assay, clustered: AnnData, path: Path, cells: pd.Series, job: Job[Settings]
) -> Modality:
    normalised, matrices = read_lazy_result(path, cells=pd.Index(cells))
    batch_groups = load_batch_groups(clustered.uns)
    profiles = Profiles.from_anndata(normalised, assay, job.settings["profiles"], batch_groups)
    rows, coordinates = clustered.obs_names.get_indexer(cells), clustered.obsm["X_embedding"]
    return Modality(assay, clustered.obs.iloc[rows], coordinates[rows], profiles, matrices["X"])


run_job(main, snakemake)  # type: ignore[name-defined]
