from epiweave.assays.rna.normalisation import RnaFilterStepSettings, add_size_factors
from epiweave.assays.rna.selection import filter_genes
from epiweave.clustering.preclustering import compute_preliminary_clusters
from epiweave.io.results.h5ad import read_result, write_result
from epiweave.io.results.provenance import add_provenance_step
from epiweave.qc.cell_calling import require_embeddable_shape
from epiweave.runtime.job import Job, run_job


def main(job: Job[RnaFilterStepSettings]) -> None:
    data, barcodes = read_result(job.input.counts), read_result(job.input.qc).obs
    filtered, removed = filter_genes(data, job.settings["controls"], **job.settings["filter"])
    require_embeddable_shape(filtered.n_obs, filtered.n_vars, job.input.counts, removed)
    add_size_factors(filtered, data, barcodes, compute_preliminary_clusters, job.settings)
    filtered.uns = add_provenance_step(filtered.uns, "filter", job.settings, removed)
    write_result(filtered, job.output.filtered)


run_job(main, snakemake)  # type: ignore[name-defined]
