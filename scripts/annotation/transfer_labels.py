from typing import ReadOnly, TypedDict

import numpy as np
from anndata import AnnData

from epiweave.annotation.gene_signal import attach_clusters
from epiweave.annotation.label_transfer import transfer_labels
from epiweave.assays.registry import ASSAYS
from epiweave.io.results.h5ad import read_result, write_result
from epiweave.io.results.provenance import add_provenance_step
from epiweave.runtime.job import Job, run_job
from epiweave.settings import AnnotationReferenceSettings


class Settings(TypedDict):
    assay: ReadOnly[str]
    reference: ReadOnly[AnnotationReferenceSettings]
    min_confidence: ReadOnly[float]
    seed: ReadOnly[int]


def main(job: Job[Settings]) -> None:
    data = attach_clusters(
        read_result(job.input.counts), read_result(job.input.cells, matrix=False)
    )
    reference, settings = read_result(job.input.reference), job.settings
    rng = np.random.default_rng(settings["seed"])
    labels, n_genes = transfer_labels(
        data, ASSAYS[settings["assay"]], reference, settings["min_confidence"], rng
    )
    evidence = {"reference": {**reference.uns, "n_genes": n_genes, "labels": reference.obs}}
    uns = add_provenance_step({"annotation": evidence}, "transfer_labels", settings)
    write_result(AnnData(obs=labels, uns=uns), job.output.labels)


run_job(main, snakemake)  # type: ignore[name-defined]
