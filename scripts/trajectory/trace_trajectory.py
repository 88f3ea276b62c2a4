from typing import ReadOnly, TypedDict

import numpy as np
from anndata import AnnData

from epiweave.io.results.h5ad import read_result, write_result
from epiweave.io.results.provenance import add_provenance_step
from epiweave.runtime.job import Job, run_job
from epiweave.settings import TrajectorySettings
from epiweave.trajectory.annotation import add_paga_layout, annotate_trajectory


class Settings(TypedDict):
    assay: ReadOnly[str]
    trajectory: ReadOnly[TrajectorySettings]
    labels: ReadOnly[str | None]
    seed: ReadOnly[int]


def main(job: Job[Settings]) -> None:
    data, settings = read_result(job.input.clustered, matrix=False), job.settings["trajectory"]
    rng = np.random.default_rng(job.settings["seed"])
    if job.settings["assay"] in job.input.rooted.read_text(encoding="utf-8").split():
        trajectory, removed = annotate_trajectory(data, settings, job.settings["labels"], rng)
        trajectory = add_paga_layout(trajectory, data, settings["paga_groups"], rng)
    else:
        trajectory, removed = AnnData(obs=data.obs[[]]), {}
    trajectory.uns |= add_provenance_step(
        {"provenance": data.uns["provenance"]}, "trajectory", settings, removed
    )
    write_result(trajectory, job.output.trajectory)


run_job(main, snakemake)  # type: ignore[name-defined]
