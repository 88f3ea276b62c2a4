from collections.abc import Sequence
from pathlib import Path
from typing import ReadOnly

import numpy as np
import pandas as pd
from anndata import AnnData

from epiweave.annotation.final_anndata import add_label_agreement
from epiweave.assays.registry import ASSAYS
from epiweave.differential.markers import MarkerStepSettings, extract_raw_values, find_markers
from epiweave.embedding.topics.annotation import combine_topic_coordinates
from epiweave.io.results.h5ad import read_result
from epiweave.io.results.h5mu import write_multiome
from epiweave.io.results.provenance import add_provenance_step
from epiweave.io.results.tables import write_table
from epiweave.io.spaces import load_genes
from epiweave.runtime.job import Job, run_job
from epiweave.settings import TrajectorySettings
from epiweave.trajectory.joint import add_joint_trajectory


class Settings(MarkerStepSettings):
    assays: ReadOnly[Sequence[str]]
    trajectory: ReadOnly[TrajectorySettings | None]
    labels: ReadOnly[str | None]
    seed: ReadOnly[int]


def main(job: Job[Settings]) -> None:
    joint, labels = read_result(job.input.clustered), job.settings["labels"]
    names = joint.obsm.pop("names").astype(object)
    add_label_agreement(joint, labels)
    if settings := job.settings["trajectory"]:
        add_joint_trajectory(joint, settings, labels, np.random.default_rng(job.settings["seed"]))
    final_paths = dict(zip(job.settings["assays"], job.input.get_paths("final"), strict=True))
    modalities = (
        read_result(path, matrix=False, cells=pd.Index(names[assay]))
        for assay, path in final_paths.items()
    )
    joint.obsm.update(
        combine_topic_coordinates(modalities, np.random.default_rng(job.settings["seed"]))
    )
    add_markers(joint, final_paths, names, job)
    write_multiome(joint, final_paths, names, job.output.multiome)
    write_table(joint.obs, job.output.cells)


def add_markers(
    joint: AnnData, final_paths: dict[str, Path], names: pd.DataFrame, job: Job[Settings]
) -> None:
    """Write each assay's markers of the joint clusters, and store them in `uns["markers"]`."""
    genes, joint.uns["markers"] = job.input.read_optional("genes", load_genes), {}
    for assay, table_path in zip(final_paths, job.output.get_paths("markers"), strict=True):
        counts = extract_raw_values(read_result(final_paths[assay], cells=pd.Index(names[assay])))
        counts.obs["cluster"] = joint.obs["cluster"].array
        table, rankings, settings = find_markers(counts, ASSAYS[assay], counts, genes, job.settings)
        write_table(table, table_path)
        entries = rankings | {"table": table, "missing_values": ASSAYS[assay].has_levels}
        joint.uns["markers"][assay] = add_provenance_step(entries, "markers", settings)


run_job(main, snakemake)  # type: ignore[name-defined]
