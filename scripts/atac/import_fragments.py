from typing import NotRequired, ReadOnly, TypedDict

from epiweave.assays.atac.fragments.importing import import_fragments
from epiweave.io.alignments.bam import BamReads
from epiweave.io.bed import read_contig_sizes
from epiweave.io.fragments.text import FragmentsFile
from epiweave.io.results.h5ad import write_result
from epiweave.io.results.provenance import add_provenance_step
from epiweave.io.spaces import load_genes
from epiweave.runtime.job import Job, run_job
from epiweave.settings import AtacBamSettings


class Settings(TypedDict):
    format: ReadOnly[str]
    bam: NotRequired[ReadOnly[AtacBamSettings]]


def main(job: Job[Settings]) -> None:
    path, bam_settings = job.input.reads, job.settings.get("bam")
    barcodes = import_fragments(
        BamReads(path, **bam_settings) if bam_settings else FragmentsFile(path),
        job.output.store,
        job.input.read_optional("sizes", read_contig_sizes),
        job.input.read_optional("genes", load_genes),
    )
    barcodes.uns = add_provenance_step(barcodes.uns, "import", job.settings)
    write_result(barcodes, job.output.barcodes)


run_job(main, snakemake)  # type: ignore[name-defined]
