from typing import ReadOnly, TypedDict

from anndata import AnnData

from epiweave.assays.protocol import ValueScale
from epiweave.assays.rna.matrices import stack_expression
from epiweave.io.results.h5ad import read_result, write_result
from epiweave.io.results.provenance import add_provenance_step
from epiweave.qc.cell_calling import select_kept_cells
from epiweave.qc.features.sample_matrices import read_sample_matrices
from epiweave.runtime.job import Job, run_job


class Settings(TypedDict):
    values: ReadOnly[ValueScale]


def main(job: Job[Settings]) -> None:
    cells = select_kept_cells(read_result(job.input.cells))
    samples = read_sample_matrices(cells.obs, job.input.get_paths("data"))
    counts, genes = stack_expression(samples)
    uns = add_provenance_step(cells.uns, "count", job.settings) | {"values": job.settings["values"]}
    write_result(AnnData(counts, cells.obs, genes, uns), job.output.counts)


run_job(main, snakemake)  # type: ignore[name-defined]
