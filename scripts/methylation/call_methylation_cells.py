from functools import partial
from pathlib import Path
from typing import ReadOnly, TypedDict

from anndata import AnnData

from epiweave.assays.methylation.calls.importing import join_chunks
from epiweave.assays.methylation.plates import read_plate_codes
from epiweave.assays.methylation.thresholds import build_methylation_thresholds
from epiweave.io.bed import read_contig_sizes
from epiweave.io.results.h5ad import read_result, write_result
from epiweave.io.spaces import load_genes
from epiweave.qc.cell_calling import apply_thresholds, build_sample_record, initialise_status
from epiweave.runtime.job import Job, run_job
from epiweave.settings import MethylationQcSettings


class Settings(TypedDict):
    sample: ReadOnly[str]
    qc: ReadOnly[MethylationQcSettings]
    context: ReadOnly[str]


def main(job: Job[Settings]) -> None:
    sample_name, thresholds = (
        job.settings["sample"],
        build_methylation_thresholds(job.settings["context"]),
    )
    imported = join_chunks(
        [read_result(path) for path in job.input.get_paths("chunks")],
        job.input.read_optional("sizes", read_contig_sizes),
        job.input.read_optional("genes", load_genes),
        f"Sample {sample_name!r}",
    )
    cells = initialise_status(imported.obs, "n_sites", job.input.read_optional("listed", Path))
    plates = job.input.read_optional(
        "metadata", partial(read_plate_codes, sample_name, cells.index)
    )
    cells, applied_thresholds = apply_thresholds(
        cells, thresholds, job.settings["qc"], sample_name, plates
    )
    record = build_sample_record(imported.uns, applied_thresholds, job.settings)
    write_result(AnnData(obs=cells, uns=record), job.output.cells)


run_job(main, snakemake)  # type: ignore[name-defined]
