from collections.abc import Sequence
from typing import NotRequired, ReadOnly, TypedDict

from epiweave.assays.methylation.calls.importing import import_cytosine_tables
from epiweave.assays.methylation.calls.reading import CellReader
from epiweave.io.bed import read_contig_sizes
from epiweave.io.cytosines.layouts import build_custom_layout
from epiweave.io.fasta import open_bases
from epiweave.io.input_formats import CYTOSINE_SUFFIXES, find_cell_files
from epiweave.io.results.h5ad import write_result
from epiweave.io.results.provenance import add_provenance_step
from epiweave.io.spaces import load_genes
from epiweave.runtime.job import Job, run_job
from epiweave.settings import MethylationCustomSettings


class Settings(TypedDict):
    format: ReadOnly[str]
    custom: NotRequired[ReadOnly[MethylationCustomSettings]]
    contexts: ReadOnly[Sequence[str]]
    chunk: ReadOnly[int]
    n_chunks: ReadOnly[int]


def main(job: Job[Settings]) -> None:
    settings = job.settings
    files = list(find_cell_files(job.input.directory, CYTOSINE_SUFFIXES).items())
    chunk_files = dict(files[settings["chunk"] :: settings["n_chunks"]])
    reader = CellReader(
        settings["contexts"],
        build_custom_layout(settings["custom"]) if "custom" in settings else settings["format"],
        job.input.read_optional("sizes", read_contig_sizes),
        job.input.read_optional("bases", open_bases),
    )
    cells = import_cytosine_tables(
        chunk_files, reader, job.output.calls, job.input.read_optional("genes", load_genes)
    )
    shared_settings = {
        key: value for key, value in settings.items() if key not in ("chunk", "n_chunks")
    }
    cells.uns = add_provenance_step(cells.uns, "import", shared_settings)
    write_result(cells, job.output.cells)


run_job(main, snakemake)  # type: ignore[name-defined]
