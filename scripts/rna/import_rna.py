from typing import ReadOnly, TypedDict

from epiweave.assays.protocol import ValueScale
from epiweave.assays.rna.matrices import import_expression
from epiweave.io.results.h5ad import write_result
from epiweave.io.results.provenance import add_provenance_step
from epiweave.runtime.job import Job, run_job


class Settings(TypedDict):
    format: ReadOnly[str]
    values: ReadOnly[ValueScale]


def main(job: Job[Settings]) -> None:
    data = import_expression(job.input.matrix, job.settings["format"], job.settings["values"])
    data.uns = add_provenance_step({"values": job.settings["values"]}, "import", job.settings)
    write_result(data, job.output.counts)


run_job(main, snakemake)  # type: ignore[name-defined]
