from typing import ReadOnly

from epiweave.assays.methylation.normalisation import normalise_levels
from epiweave.io.results.h5ad import read_result, write_result
from epiweave.io.results.provenance import add_provenance_step
from epiweave.runtime.job import Job, run_job
from epiweave.settings import MethylationNormalisationSettings


class Settings(MethylationNormalisationSettings):
    context: ReadOnly[str]


def main(job: Job[Settings]) -> None:
    data = normalise_levels(read_result(job.input.filtered), job.settings["context"], job.settings)
    data.uns = add_provenance_step(data.uns, "normalise", job.settings)
    write_result(data, job.output.normalised)


run_job(main, snakemake)  # type: ignore[name-defined]
