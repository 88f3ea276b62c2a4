from pathlib import Path

from anndata import AnnData

from epiweave.assays.rna.cell_calling import RnaCallingSettings, call_singlet_cells
from epiweave.io.results.h5ad import read_result, write_result
from epiweave.qc.cell_calling import build_sample_record
from epiweave.runtime.job import Job, run_job


def main(job: Job[RnaCallingSettings]) -> None:
    data, listed_path = read_result(job.input.imported), job.input.read_optional("listed", Path)
    cells, thresholds = call_singlet_cells(data, listed_path, job.settings)
    record = build_sample_record(data.uns, thresholds, job.settings)
    write_result(AnnData(obs=cells, uns=record), job.output.cells)


run_job(main, snakemake)  # type: ignore[name-defined]
