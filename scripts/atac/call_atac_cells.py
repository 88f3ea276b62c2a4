from functools import partial
from pathlib import Path

from anndata import AnnData

from epiweave.assays.atac.cell_calling import (
    AtacCallingSettings,
    call_atac_cells,
    count_store_windows,
    read_matrix_rows,
    tile_store_windows,
)
from epiweave.io.bed import read_bed
from epiweave.io.results.h5ad import read_result, write_result
from epiweave.qc.cell_calling import build_sample_record
from epiweave.runtime.job import Job, run_job


def main(job: Job[AtacCallingSettings]) -> None:
    imported, is_matrix = (
        read_result(job.input.imported, matrix=False),
        not job.input.get_paths("store"),
    )
    load_counts = (
        partial(read_matrix_rows, job.input.imported, imported)
        if is_matrix
        else partial(count_store_windows, job.input.store, imported)
    )
    features = imported.var if is_matrix else tile_store_windows(imported)
    listed_path, blacklist = (
        job.input.read_optional("listed", Path),
        job.input.read_optional("blacklist", read_bed),
    )
    cells, thresholds = call_atac_cells(
        imported.obs,
        load_counts,
        features,
        listed_path,
        blacklist,
        job.settings,
        is_matrix=is_matrix,
    )
    record = build_sample_record(imported.uns, thresholds, job.settings)
    write_result(AnnData(obs=cells, uns=record), job.output.cells)


run_job(main, snakemake)  # type: ignore[name-defined]
