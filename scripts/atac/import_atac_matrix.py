from typing import ReadOnly, TypedDict

from epiweave.assays.atac.matrices import import_matrix
from epiweave.io.results.h5ad import write_result
from epiweave.io.results.provenance import add_provenance_step
from epiweave.runtime.job import Job, run_job


class Settings(TypedDict):
    format: ReadOnly[str]


def main(job: Job[Settings]) -> None:
    counts = import_matrix(job.input.matrix, job.settings["format"])
    counts.uns = add_provenance_step({}, "import", job.settings)
    write_result(counts, job.output.counts)


run_job(main, snakemake)  # type: ignore[name-defined]
