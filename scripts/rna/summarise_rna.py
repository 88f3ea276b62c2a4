from epiweave.assays.rna.summary import summarise_expression
from epiweave.io.results.h5ad import read_result, write_result
from epiweave.runtime.job import Job, run_job
from epiweave.settings import ReportSettings


def main(job: Job[ReportSettings]) -> None:
    summary = summarise_expression(read_result(job.input.final), job.settings["genes"])
    write_result(summary, job.output.summary)


run_job(main, snakemake)  # type: ignore[name-defined]
