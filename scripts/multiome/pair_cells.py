from collections.abc import Sequence
from typing import ReadOnly, TypedDict

from anndata import AnnData

from epiweave.io.results.h5ad import read_result, write_result
from epiweave.io.results.provenance import add_provenance_step
from epiweave.qc.barcode_pairing import count_paired_cells, pair_cells
from epiweave.qc.cell_calling import select_kept_cells
from epiweave.runtime.job import Job, run_job


class Settings(TypedDict):
    assays: ReadOnly[Sequence[str]]
    samples: ReadOnly[Sequence[str]]


def main(job: Job[Settings]) -> None:
    tables = zip(job.settings["assays"], job.input.get_paths("qc"), strict=True)
    cells = {assay: select_kept_cells(read_result(path)).obs for assay, path in tables}
    pairs = pair_cells(cells, job.settings["samples"])
    removed = {
        f"cells kept in {assay} alone": len(assay_cells) - len(pairs)
        for assay, assay_cells in cells.items()
    }
    uns = add_provenance_step(
        {"overlap": count_paired_cells(cells, pairs)}, "pair", job.settings, removed
    )
    write_result(AnnData(obs=pairs, uns=uns), job.output.pairs)


run_job(main, snakemake)  # type: ignore[name-defined]
