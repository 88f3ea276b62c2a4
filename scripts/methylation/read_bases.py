import pandas as pd

from epiweave.io.fasta import write_bases
from epiweave.runtime.job import Job, run_job


def main(job: Job[None]) -> None:
    contigs = write_bases(job.input.fasta, job.output.bases)
    pd.Series(dict(contigs.items())).to_csv(job.output.sizes, sep="\t", header=False)


run_job(main, snakemake)  # type: ignore[name-defined]
