from typing import ReadOnly

from anndata import AnnData

from epiweave.assays.registry import ASSAYS
from epiweave.differential.markers import MarkerStepSettings, find_markers
from epiweave.io.results.h5ad import read_result, write_result
from epiweave.io.results.provenance import add_provenance_step
from epiweave.io.results.tables import write_table
from epiweave.io.spaces import load_genes
from epiweave.runtime.job import Job, run_job


class Settings(MarkerStepSettings):
    assay: ReadOnly[str]
    keep_matrices: ReadOnly[bool]


def main(job: Job[Settings]) -> None:
    clustered = read_result(job.input.clustered, matrix=False)
    counts = read_result(job.input.counts, cells=clustered.obs_names)
    genes = job.input.read_optional("genes", load_genes)
    assay = ASSAYS[job.settings["assay"]]
    table, rankings, settings = find_markers(counts, assay, clustered, genes, job.settings)
    write_table(table, job.output.table)

    result = AnnData(
        counts.X if job.settings["keep_matrices"] else None,
        obs=clustered.obs.join(
            counts.obs.filter(["frip"]).drop(columns=clustered.obs.columns, errors="ignore")
        ),
        var=counts.var,
        obsm=dict(clustered.obsm),
        obsp=dict(clustered.obsp),
        uns=add_provenance_step(clustered.uns, "markers", settings) | rankings,
    )
    write_result(result, job.output.markers)


run_job(main, snakemake)  # type: ignore[name-defined]
