from typing import ReadOnly

import numpy as np

from epiweave.covariation.metacells import find_metacells
from epiweave.covariation.tables import build_metacell_anndata
from epiweave.io.results.h5ad import read_result, write_result
from epiweave.io.results.provenance import add_provenance_step
from epiweave.io.results.tables import write_table
from epiweave.qc.features.feature_lists import select_shared_features
from epiweave.runtime.job import Job, run_job
from epiweave.settings import CovariationSettings


class Settings(CovariationSettings):
    seed: ReadOnly[int]


def main(job: Job[Settings]) -> None:
    graph, settings = read_result(job.input.graph), job.settings
    links, rng = graph.obsm["links"], np.random.default_rng(settings["seed"])
    groups = find_metacells(links, settings["metacell_size"], settings["n_resamples"], rng)
    data = select_shared_features(read_result(job.input.filtered))
    metacells = build_metacell_anndata(data, graph, groups, rng)
    outliers = {"cells in no metacell": int((groups < 0).sum())}
    metacells.uns |= add_provenance_step(graph.uns, "metacells", settings, outliers)
    write_result(metacells, job.output.metacells)
    write_table(metacells.uns["cells"], job.output.cells)


run_job(main, snakemake)  # type: ignore[name-defined]
