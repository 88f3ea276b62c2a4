from epiweave.embedding.topics.tables import find_enriched_gene_sets
from epiweave.io.gene_sets import read_gene_sets
from epiweave.io.results.h5ad import read_result
from epiweave.io.results.tables import write_table
from epiweave.runtime.job import Job, run_job


def main(job: Job[None]) -> None:
    gene_sets = read_gene_sets(job.input.get_paths("gene_sets"))
    write_table(find_enriched_gene_sets(read_result(job.input.topics), gene_sets), job.output.table)


run_job(main, snakemake)  # type: ignore[name-defined]
