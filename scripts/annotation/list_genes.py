from typing import ReadOnly, TypedDict

from epiweave.annotation.features import find_genes_within, locate_features
from epiweave.io.matrices.external_h5ad import read_external_annotations
from epiweave.io.results.tables import write_table
from epiweave.io.spaces import load_genes
from epiweave.runtime.job import Job, run_job


class Settings(TypedDict):
    distance: ReadOnly[int]


def main(job: Job[Settings]) -> None:
    (_, features), genes = (
        read_external_annotations(job.input.final),
        load_genes(job.input.genes),
    )
    pairs = find_genes_within(locate_features(features, genes), genes, job.settings["distance"])
    write_table(pairs, job.output.table)


run_job(main, snakemake)  # type: ignore[name-defined]
