from typing import ReadOnly

import numpy as np
from anndata import AnnData

from epiweave.embedding.landmarks import choose_landmarks
from epiweave.io.results.h5ad import read_lazy_result, write_result
from epiweave.io.results.provenance import add_provenance_step
from epiweave.io.results.tables import write_table
from epiweave.io.spaces import load_genes
from epiweave.qc.features.feature_lists import select_shared_features
from epiweave.regulation.links.detection import (
    LinkStepSettings,
    find_coaccessible_peaks,
    find_gene_links,
)
from epiweave.runtime.job import Job, run_job

MAX_REPORTED_LINKS = 2_000


class Settings(LinkStepSettings):
    seed: ReadOnly[int]


def main(job: Job[Settings]) -> None:
    settings, rng = job.settings, np.random.default_rng(job.settings["seed"])
    if (genes := job.input.read_optional("genes", load_genes)) is None:
        atac = read_subsample(job, "")
        links = find_coaccessible_peaks(atac, settings, rng)
    else:
        atac = read_subsample(job, "mod/atac")
        links = find_gene_links(read_subsample(job, "mod/rna"), atac, genes, settings, rng)
    write_table(links.table, job.output.table)
    summary = {
        "bands": links.bands,
        "strongest": links.table[:MAX_REPORTED_LINKS],
        "n_cells": atac.n_obs,
    }
    write_result(AnnData(uns=add_provenance_step(summary, "links", settings)), job.output.summary)


def read_subsample(job: Job[Settings], group: str) -> AnnData:
    """Read a random subsample of `group`. The same seed selects the same paired cells."""
    data, matrices = read_lazy_result(job.input.final, group=group)
    rows = choose_landmarks(data.n_obs, job.settings["max_cells"], job.settings["seed"])
    return select_shared_features(
        AnnData(matrices["X"][rows].load(), data.obs.iloc[rows], data.var)
    )


run_job(main, snakemake)  # type: ignore[name-defined]
