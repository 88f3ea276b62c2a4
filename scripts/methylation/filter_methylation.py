from typing import NotRequired, ReadOnly, TypedDict

from epiweave.assays.methylation.selection import filter_methylation_matrix
from epiweave.io.bed import read_bed
from epiweave.io.results.h5ad import read_result, write_result
from epiweave.io.results.provenance import add_provenance_step
from epiweave.qc.cell_calling import require_embeddable_shape
from epiweave.runtime.job import Job, run_job
from epiweave.settings import IntegrationSettings, MethylationFilterSettings


class Settings(TypedDict):
    filter: ReadOnly[MethylationFilterSettings]
    filter_cells: ReadOnly[bool]
    integration: NotRequired[ReadOnly[IntegrationSettings]]


def main(job: Job[Settings]) -> None:
    data, removed = filter_methylation_matrix(
        read_result(job.input.counts),
        job.input.read_optional("blacklist", read_bed),
        job.settings["filter"],
        job.settings["filter_cells"],
        job.settings.get("integration"),
    )
    require_embeddable_shape(data.n_obs, data.n_vars, job.input.counts, removed)
    data.uns = add_provenance_step(data.uns, "filter", job.settings, removed)
    write_result(data, job.output.filtered)


run_job(main, snakemake)  # type: ignore[name-defined]
