from collections.abc import Mapping
from typing import ReadOnly, TypedDict

from epiweave.annotation.reference import (
    compute_label_profiles,
    detect_assay,
    match_reference_genes,
    read_gene_matrix,
)
from epiweave.assays.registry import ASSAYS
from epiweave.io.results.h5ad import write_result
from epiweave.io.spaces import load_genes
from epiweave.runtime.job import Job, run_job
from epiweave.settings import AnnotationReferenceSettings


class Settings(TypedDict):
    reference: ReadOnly[AnnotationReferenceSettings]
    upstream: ReadOnly[Mapping[str, int]]
    labels_regions: ReadOnly[bool]


def main(job: Job[Settings]) -> None:
    path, settings = job.input.reference, job.settings["reference"]
    assay = (
        detect_assay(path, ASSAYS.values())
        if settings["assay"] == "auto"
        else ASSAYS[settings["assay"]]
    )
    genes = job.input.read_optional("genes", load_genes)
    data = read_gene_matrix(path, assay, genes, job.settings["upstream"][assay.name])
    profiles = compute_label_profiles(data, assay, settings["labels"], str(path))
    if job.settings["labels_regions"]:  # fail early if it has too few of the genome's genes
        match_reference_genes(profiles, load_genes(job.input.genes))
    write_result(profiles, job.output.profiles)


run_job(main, snakemake)  # type: ignore[name-defined]
