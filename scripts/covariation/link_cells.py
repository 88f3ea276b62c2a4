from typing import ReadOnly

import numpy as np

from epiweave.covariation.graph import build_programme_graph
from epiweave.io.results.h5ad import read_result, write_result
from epiweave.io.results.provenance import add_provenance_step
from epiweave.runtime.job import Job, run_job
from epiweave.settings import CovariationSettings


class Settings(CovariationSettings):
    seed: ReadOnly[int]


def main(job: Job[Settings]) -> None:
    programme, rng = read_result(job.input.programme), np.random.default_rng(job.settings["seed"])
    graph = build_programme_graph(programme, job.settings["n_neighbours"], rng)
    unlinked = {"cells with no neighbour": (graph.obsm["links"][:, 0] < 0).sum()}
    graph.uns = add_provenance_step(programme.uns, "graph", job.settings, unlinked)
    write_result(graph, job.output.graph)


run_job(main, snakemake)  # type: ignore[name-defined]
