from epiweave.embedding.topics.tables import tabulate_compositions, tabulate_top_features
from epiweave.io.results.h5ad import read_result
from epiweave.io.results.tables import write_table
from epiweave.io.spaces import load_genes
from epiweave.runtime.job import Job, run_job


def main(job: Job[None]) -> None:
    data = read_result(job.input.topics)
    write_table(data.obs.join(tabulate_compositions(data)), job.output.compositions)
    write_table(
        tabulate_top_features(data, job.input.read_optional("genes", load_genes)),
        job.output.features,
    )


run_job(main, snakemake)  # type: ignore[name-defined]
