from typing import ReadOnly

import numpy as np

from epiweave.covariation.permutation import compute_shuffled_correlations
from epiweave.covariation.tables import (
    build_shuffle_anndata,
)
from epiweave.io.results.h5ad import read_result, write_result
from epiweave.io.results.provenance import add_provenance_step
from epiweave.io.results.tables import write_table
from epiweave.qc.features.feature_lists import select_shared_features
from epiweave.runtime.job import Job, run_job
from epiweave.settings import CovariationSettings


class Settings(CovariationSettings):
    seed: ReadOnly[int]


def main(job: Job[Settings]) -> None:
    data = select_shared_features(read_result(job.input.filtered))
    graph = read_result(job.input.graph)
    rng = np.random.default_rng(job.settings["seed"])
    shuffled = build_shuffle_anndata(compute_shuffled_correlations(data, graph, job.settings, rng))
    removed = {"cells too shallow or with no donor": data.n_obs - shuffled.uns["n_cells"]}
    shuffled.uns = add_provenance_step(graph.uns, "shuffle", job.settings, removed) | shuffled.uns
    write_result(shuffled, job.output.shuffled)
    write_table(shuffled.uns["pairs"], job.output.pairs)
    write_table(shuffled.uns["modules"], job.output.modules)


run_job(main, snakemake)  # type: ignore[name-defined]
