from epiweave.io.genes import read_genes
from epiweave.io.spaces import save_genes
from epiweave.runtime.job import Job, run_job


def main(job: Job[None]) -> None:
    save_genes(read_genes(job.input.genes), job.output.table)


run_job(main, snakemake)  # type: ignore[name-defined]
