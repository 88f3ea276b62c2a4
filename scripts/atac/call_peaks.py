from typing import ReadOnly, TypedDict

import MACS3  # noqa: F401  (so that its version is recorded)

from epiweave.assays.atac.peaks import call_peaks
from epiweave.assays.atac.spaces import open_fragment_stores
from epiweave.io.bed import read_bed, write_bed
from epiweave.io.results.h5ad import read_result, write_elements
from epiweave.io.results.provenance import add_provenance_step
from epiweave.qc.cell_calling import select_kept_cells
from epiweave.runtime.job import Job, run_job
from epiweave.settings import AtacPeaksSettings


class Settings(TypedDict):
    peaks: ReadOnly[AtacPeaksSettings]
    seed: ReadOnly[int]


def main(job: Job[Settings]) -> None:
    cells = select_kept_cells(read_result(job.input.cells, matrix=False))
    peaks = call_peaks(
        open_fragment_stores(cells, job.input.get_paths("stores")),
        cells.obs.get("cluster"),
        job.input.read_optional("blacklist", read_bed),
        job.settings["peaks"],
        job.settings["seed"],
    )
    write_bed(peaks, job.output.peaks, ["score"])
    write_elements(job.output.record, uns=add_provenance_step({}, "call_peaks", job.settings))


run_job(main, snakemake)  # type: ignore[name-defined]
